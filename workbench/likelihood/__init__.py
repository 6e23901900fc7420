"""Likelihoods and other log densities, evaluated with NumPy. `workbench.graph` derives them from a PyMC model.

A `Term` has a value for each row, a `Density` is a weighted sum of terms, and a `CompiledModel` holds a model's
densities. Its `SamplingUnits` say what the rows stand for, with a `Weighting` where their weights are no counts. Its
`LikelihoodKind` says how the rows make up the function that is maximised: as a plain sum (`rowwise`), within risk sets
or matched sets (`partial`), or with latent variables integrated out (`marginal`).
"""
