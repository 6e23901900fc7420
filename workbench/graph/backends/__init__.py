"""JAX and PyTensor, for graphs that cannot be evaluated row by row."""
