"""Covariances other than the inverse of the observed information.

sandwich         The robust covariance, and the effective sample size on which a robust standard error rests.
design_effects   Where the robust covariance differs most from the model's, and whether that could be chance.
linear_gaussian  The exact t and F distributions of a linear gaussian model.
reml             Restricted maximum likelihood for a linear mixed model, with Satterthwaite's degrees of freedom.
hartung_knapp    What takes their place where the rows' variances are known, as in a meta-analysis.

Each covariance reaches its users as an `Uncertainty`. Which one is reported is decided in `workbench.fitting`.
"""
