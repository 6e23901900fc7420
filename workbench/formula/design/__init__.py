"""A formula's right side to design matrices."""
