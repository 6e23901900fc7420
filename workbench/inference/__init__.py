"""Maximum likelihood: plain functions of an objective, with no knowledge of PyMC or of any one family."""
