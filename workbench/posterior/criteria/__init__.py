"""Criteria for comparing models by their posteriors: cross-validation and the evidence."""
