"""Refitting a model to many data sets that are resampled or simulated.

- `bootstrap` (--validate) and `simulation` (--simulate) are jobs, which `tasks` runs in batches, here or on a cluster.
  Both refit by `batch` where they can.
- `null_distribution` gives a simulated p-value where events are too few for the χ². Its data sets come from
  `experiments`, by way of `conditional_draws` and in the `canonical_order`, and `suprema` refits them.
"""
