"""Add to PyMC the distributions and likelihoods that formulas need and that it lacks.

- `centred_normal` is the joint prior of a formula's coefficients.
- `custom` has censored survival times with late entry, ordered outcomes and hurdle counts. Each is an ordinary random
  variable, whose log density the rest of the package reads like any other.
- `partial_likelihood` puts the likelihood of a Cox model or a conditional logit into a graph, as one node.
"""
