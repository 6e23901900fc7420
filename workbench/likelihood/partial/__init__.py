"""Partial and conditional likelihoods: Cox's, and that of matched sets."""
