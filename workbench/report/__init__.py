"""A run's records as words, tables and figures. Nothing here computes a statistic, or needs PyMC.

Imports point down this list:

- `html`, `terminal` and `export` lay the report out, each for its medium.
- `sections` declares the report's sections and their tables, for both the page and the terminal.
- `figures` draws.
- `findings` writes the sentences, and `tables` the tables. Neither imports the other.
- `names` has the words and the formats of numbers that all of those share.
"""
