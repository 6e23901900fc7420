"""The HTML pages: a run's report, and that of a validation. Each is one file, which works offline."""
