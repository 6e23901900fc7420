"""Whether a fitted model describes its data."""
