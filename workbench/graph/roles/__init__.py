"""Which variables of a graph are parameters, latent variables or predictions."""
