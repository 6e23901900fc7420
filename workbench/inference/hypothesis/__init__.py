"""Tests of hypotheses.

likelihood_ratio  The p value of a likelihood ratio (LR) statistic, and which likelihoods may be compared at all.
restricted_fit    The maximum with some coefficients held at zero, which gives the statistic for dropping them.
nesting           Whether one model is a special case of another, and whether that case is a regular one.
row_matching      The least squares problem by which `nesting` makes one model reproduce another.
few_groups        A small-sample distribution for the LR statistic in a mixed model.
score_test        Rao's score test, which needs no fit of the larger model.
"""
