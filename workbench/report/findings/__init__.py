"""The sentences of the findings."""
