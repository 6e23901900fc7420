"""The report's figures, drawn with Matplotlib. `gallery` chooses a run's figures, and `canvas` gives them one look."""
