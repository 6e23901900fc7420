"""Learn from one table all that sets the scale of a model's coefficients and priors, for other tables to share.

model_frame     A formula, a family and a link on some rows, with no prior yet.
default_priors  The default priors, scaled to those rows.
learnt_design   All that was learnt, as one value that holds no rows.
"""
