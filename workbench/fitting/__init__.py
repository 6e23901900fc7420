"""Fit one model, by maximum likelihood and by Bayes. Start with `fit.py`, which calls the rest in order.

    clusters             which cluster each row is in
    derived/             the quantities that are asked for beyond the parameters
    frequentist/         the maximum, with its status, intervals and tests
    bayesian/            the posterior
    pooled/              both again, over several completed tables
    partitioned/         both again, for a table that stays in its files
    parameters           the change from the coordinates of the search to the parameters as they are reported
    design_places        where a formula's designs lie in the terms of its model
    competing_fit        what a cumulative incidence needs of the competing event's fit
    labelled_covariance  their covariance, as a table
    data_tree            the draws, in ArviZ's layout

The numerical methods are in `inference`, `posterior` and `resampling`. This package chooses among them, and turns what
they find into records.
"""
