"""This package handles studies, which are Python files that declare PyMC models.

`bundled` finds a study or starts a new one, `loader` runs it, and `used_columns` works out which columns it uses.
`formula_study` reads one that lists formulas in place of models.
"""
