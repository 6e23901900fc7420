"""This package holds what every layer uses: errors, wording, arrays, progress, threads and the loading of JAX.

Its modules are small because they are split by what they import. `errors`, `words`, `progress`, `turns` and `xla` load
no numerical library, so that the command starts quickly. `arrays` and `threads` load NumPy, and `confidence` SciPy.
"""
