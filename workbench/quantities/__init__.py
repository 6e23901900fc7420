"""What is worked out from a finished fit: effects, ratios, tests of terms, curves, scores and descriptive tables."""
