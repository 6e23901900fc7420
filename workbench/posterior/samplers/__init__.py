"""This package holds the samplers, and the modes and coordinates that guide them.

There are five samplers. The first four are much the quicker, but return None where they fail their own checks.

    independence_metropolis    for a posterior with one mode and no latent variables
    marginal_metropolis        the same, with small independent sets of latent variables integrated out
    split_hamiltonian          for one mode and many parameters, where independence Metropolis fails
    hamiltonian                for other latent variables, such as fields, and wherever NUTS diverges
    nuts                       for any other posterior that has a gradient

With a discrete parameter or a jump, `place_metropolis` is tried before them all.

Before any of them runs:

    angles          keeps each angle to one turn, so that the posterior is proper
    labellings      keeps classes that can swap to one labelling
    modes           finds the posterior's modes

The Metropolis samplers use:

    proposal        the distributions that they propose from, and how those are adapted
    large_tables    short cuts that spare a pass over every row (the search for modes has one too)

Hamiltonian Monte Carlo and NUTS use:

    whitening       works out coordinates in which the posterior is nearly a standard normal
    coordinates     the maps from those coordinates to the model's, in a form that JAX can trace
    transitions     a batch of NUTS's transitions, as one compiled function
    leapfrog        the trajectories of all Hamiltonian Monte Carlo's chains, as one compiled function

For a field with few hyperparameters, Hamiltonian Monte Carlo has better coordinates:

    transport       the map by Laplace's approximation given the hyperparameters, worked out on a grid of them
    field_factor    the factor of the field's covariance in that map
    normal_scores   the part of it that makes the hyperparameters themselves nearly normal
    interpolation   splines and compressed tables over that grid
"""
