"""This package holds the samplers, and the modes and coordinates that guide them.

There are three samplers. The first two are much the quicker, but return None where they fail their own checks.

    independence_metropolis    for a posterior with one mode and no latent variables
    marginal_metropolis        the same, with small independent sets of latent variables integrated out
    nuts                       for any other posterior that has a gradient

With a discrete parameter or a jump, `place_metropolis` is tried before them all.

Before any of them runs:

    angles          keeps each angle to one turn, so that the posterior is proper
    modes           finds the posterior's modes

The Metropolis samplers use:

    proposal        the distributions that they propose from, and how those are adapted
    large_tables    short cuts that spare a pass over every row (the search for modes has one too)

NUTS uses:

    whitening       works out coordinates in which the posterior is nearly a standard normal
    coordinates     the maps from those coordinates to the model's, in a form that JAX can trace
    transitions     a batch of transitions, as one compiled function
"""
