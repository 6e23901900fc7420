"""The marginal likelihood of a model with latent variables u, such as random effects: L(θ) = ∫ exp f(θ, u) du.

Here f is the joint log density: the log-likelihood of the rows, plus the log density of the latents. A point x holds
the `size` parameters θ and then the latents. A *set* is a group of latents that is independent of all others given θ,
as one clinic's intercept and slope are, so that the integral is a product over the sets. Start reading at `laplace`.

What every method needs
    structure            which latents meet in the Hessian, and the independent sets
    latent_derivatives   each term's sparse second and third derivatives in the latents
    sparse_cholesky      the factorisation of that Hessian, and the entries of its inverse
    banded_cholesky      the same for the part of it that is a band, as on a map
    sets                 the joint log density of each set, at many nodes at once
    gauss_hermite        nodes and weights for an expectation over standard normals

The methods. `workbench.likelihood.integration` chooses among the first four.
    laplace              `Marginal`: the latents' mode, and Laplace's method, for any structure
    quadrature           adaptive quadrature about that mode, for sets of up to three latents
    nested_quadrature    the same for nested intercepts, however many there are in a set
    general_quadrature   the same for a graph that cannot be evaluated row by row
    importance_sampling  a check of Laplace's method where the sets are too large for quadrature
    second_peaks         a check that the latents have no other peak than their mode
    lattice              unbiased estimates at many θ at once, with draws of the latents, for a sampler
"""
