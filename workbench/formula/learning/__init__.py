"""Learn from one table all that sets the scale of a model's coefficients and priors, for other tables to share."""
