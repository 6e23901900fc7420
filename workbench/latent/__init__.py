"""Latent variables, integrated out by the Laplace approximation."""
