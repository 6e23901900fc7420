"""What a regression's coefficients mean: their descriptions, their equations, and the contrasts that they make."""
