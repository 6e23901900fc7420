"""Optimisers of a smooth function. They know nothing of statistics."""
