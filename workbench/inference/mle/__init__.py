"""The search for the maximum, and the estimates there."""
