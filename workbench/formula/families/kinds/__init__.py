"""A class for each kind of outcome. `family.OutcomeKind` says what each must do.

A report reads the catalogue of families, and must open without PyMC or pandas. So a kind is handed PyMC by the
builder, and its methods import the readers of tables only when they are called.
"""
