"""R-style formulas, turned into ordinary PyMC models. A formula is parsed here, and never evaluated as Python.

A formula passes through these steps, and each imports only those before it.

1. `language` parses it, expands its terms and evaluates its variables.
2. `families` says what each family is, and reads the outcome as the family's kind takes it.
3. `design` turns the terms into design matrices.
4. `learning` learns from one table all that puts the coefficients and their priors on a scale: a `LearntDesign`.
5. `regression` applies that to the rows of the same table, or of any other, with any `weights` of a survey or a
   propensity.
6. `builder` declares the regression as a PyMC model.

`plan` takes a user's request through all six, on the `chosen_rows` of a table. `meta_analysis` checks what --se asks of
it, and `missing_values` what --impute and --imputed do. `partitions` plans on a table too large for memory. After the
fit, `targets` gives the model's mean on any rows, with the integrals of `over_time`, and `meaning` says what its
coefficients mean.
"""
