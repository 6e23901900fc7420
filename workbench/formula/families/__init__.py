"""The families, their kinds of outcome and their links, and a formula's outcome as each family takes it.

catalogue        The list of families. A new one goes here.
family           What a family declares, and what its kind of outcome must do.
kinds/           A class for each kind of outcome.
links            The link functions.
supports         The values that an outcome may take.
outcome          The default family, and the refusal of one that does not suit the formula.
response         The reading of an outcome as numbers, events or levels.
times            The reading of Surv(...).
intervals        Times that are only known to lie within intervals.
scales           The names of the scales of the outcome and the coefficients.
baseline_hazard  A Cox model's cumulative hazard.
"""
