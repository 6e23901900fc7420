"""A PyTensor graph to NumPy code that evaluates it row by row."""
