"""What is asked of a fit: means on any rows, effects, ratios, tests of terms and functions of the parameters."""
