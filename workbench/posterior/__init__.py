"""The posterior from the same densities with their priors: draws, their diagnostics, LOO and the evidence."""
