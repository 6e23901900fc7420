"""Results to findings, figures, a page and terminal tables. Nothing here computes a statistic."""
