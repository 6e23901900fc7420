"""This package sets the order of the work on a run, from reading its models to comparing them. It has no statistic."""
