"""Distributions and likelihoods that PyMC lacks."""
