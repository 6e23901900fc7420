"""Translate ("lower") a PyTensor graph to a `RowTerm`, which NumPy evaluates row by row with nothing to compile.

Take the log density of `pm.Poisson("y", pm.math.exp(X @ beta + tau * z[group]), observed=y)`.

1. `cutting` replaces each linear predictor, and each large array of data, by a placeholder. Here the predictors are
   η₀ = X @ beta, η₁ = log τ and η₂ = z[group]. `cut_graph` knows the shapes and the fixed values in what is left.
2. `to_row_term` follows one row's element back through that graph, and writes it as a scalar expression:
   y·η − exp(η) − log Γ(y + 1), where η = η₀ + exp(η₁)·η₂. `operations` has the scalar form of each operation.
3. `reference` runs PyMC's own graph on a few rows, so that the fit can check the translation against it.

Steps 1 and 2 raise `NotRowwiseError` if a row needs another row's outcome, a long sum or an unknown operation. The
graph then takes the general path, in `workbench.graph.backends`.
"""
