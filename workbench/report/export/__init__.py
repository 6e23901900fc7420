"""A saved run as a Word, LaTeX or Markdown document.

`paper` chooses the contents, as a list of `blocks`. `word`, `latex` and `markdown` each set those in one format, and
`export_files` writes the result to disk.
"""
