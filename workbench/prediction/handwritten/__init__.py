"""Predictions from a model that was written in PyMC."""
