"""The sentences with which a report opens: its results, and its cautions. `opening.findings` puts them in order."""
