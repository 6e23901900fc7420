"""Covariances other than the inverse of the observed information."""
