"""A run's folder on disk. `run_folder` saves and opens one, and the other modules serve it."""
