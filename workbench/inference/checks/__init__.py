"""Checks of the assumptions behind a fit's figures."""
