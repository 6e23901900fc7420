"""The right side of a formula on some rows of a table: its design matrices, its groupings and their centring.

column_types   Reads each column as the formulas use it: as labels, as numbers, or as it stands.
complete_rows  Chooses the rows that the formulas can use.
matrix         Turns terms into the columns of a design matrix.
linear         Gives each parameter that has a formula its linear predictor.
groupings      Finds the strata, and the groups of the random effects.
centring       Centres a design, for the default priors.
"""
