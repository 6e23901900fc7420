"""Frozen, typed records of a run, and their saved form."""
