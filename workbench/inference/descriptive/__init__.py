"""Statistics that need no fitted model."""
