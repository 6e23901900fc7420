"""This package judges and compares models by their posteriors.

loo              leave-one-out cross-validation, by Pareto-smoothed importance sampling
logo             leave-one-group-out cross-validation of a hierarchical model
redraw           for both of those, a new posterior where the draws of the whole cannot be reweighted
evidence         the marginal likelihood, by importance or bridge sampling, and under wider and narrower priors
power_scaling    the sensitivity of a quantity's posterior to the prior and to the likelihood
"""
