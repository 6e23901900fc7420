"""Whether a fit can be trusted, and how it stands beside others."""
