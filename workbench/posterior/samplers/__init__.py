"""The samplers, and the modes and coordinates that guide them."""
