"""The order of the work. No statistic is computed here."""
