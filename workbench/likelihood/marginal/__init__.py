"""Latent variables, and the ways to integrate them out."""
