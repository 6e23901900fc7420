"""From declared models to the records of a run: which statistics are computed, and what is said of them."""
