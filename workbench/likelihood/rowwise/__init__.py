"""Likelihoods that are sums over rows, each a function of a few linear predictors."""
