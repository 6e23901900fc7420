"""Maxima that are not regular: on a boundary, at infinity, along a ridge or on a kink."""
