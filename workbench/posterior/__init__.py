"""This package draws from a model's posterior, and judges the model by those draws.

It works on the same densities as maximum likelihood does, with the priors added, and knows nothing of PyMC.
`workbench.fitting.bayesian` chooses among its samplers, and turns what they give into records.

    samplers/              the samplers, and the modes and coordinates that guide them
    criteria/              cross-validation, the evidence, and sensitivity to the prior
    draws                  `Draws`, which every sampler returns, with its effective sample size and R-hat
    integrated_likelihood  one parameter's likelihood with the others integrated out, for trying any prior on it
    importance_weights     the efficiency of importance weights, their Pareto smoothing, and when to trust them
    arviz                  the import of ArviZ's statistics
"""
