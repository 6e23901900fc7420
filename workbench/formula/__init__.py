"""R-style formulas to ordinary PyMC models. A formula is parsed here, and never evaluated as Python."""
