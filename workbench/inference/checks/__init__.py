"""Checks of the assumptions behind a fit's figures. Each returns facts, which other packages put into words.

dispersion         Whether counts vary more than their model allows, and how many zeros it expects.
incidental         Whether many parameters each rest on a few rows, which biases the others.
outlying_rows      Whether the fit rests on a few rows that lie far from the rest.
prior_share        Whether a latent variable's fixed prior is too vague to be part of the model.
total_probability  Whether a custom distribution's probabilities add up to more than one.
"""
