"""The cells of one column to numbers, truth values or labels."""
