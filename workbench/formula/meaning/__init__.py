"""What a regression's coefficients mean."""
