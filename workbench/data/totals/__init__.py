"""Rows that are sums of other rows, and so no observations."""
