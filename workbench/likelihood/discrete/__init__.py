"""The likelihood of a model with discrete latent variables z, such as class labels: L(θ) = Σ_z exp f(θ, z).

Here f is the joint log density of the data and z. A *set* is a group of discrete latents that is independent of all the
others given θ, with the rows that depend on it, so the sum is a product over the sets. A *state* is one combination of
the values of a set's latents. Its *share* is its fraction of the set's sum, which is its probability given the data.

    latent_sets    the latents' ranges and their sets
    windows        which of a latent's values are summed over, and the check that the others do not matter
    state_rows     a term's rows in every state at once
    state_blocks   sets that are alike, and their sums
    derivatives    of those sums, by Louis's identity
    summed_term    the sums as a `Term`, with a row for each set. Start reading here
    grid           the sums integrated over a random effect, as a `Term` too
    conditional    the latents given the data: their probabilities, draws of them, and each row given the others

`workbench.likelihood.summation` offers all this as a `LikelihoodKind`.
"""
