"""This package does likelihood inference, as plain functions of a compiled model. It knows nothing of PyMC.

mle          The search for the maximum, and the estimates there. Start with `mle.search.maximise`.
irregular    Maxima on a boundary, at infinity, along a ridge or on a kink.
places       Discrete parameters, jumps and kinks, which are held while the rest is maximised.
uncertainty  An estimate with its covariance, from which come Wald intervals and tests.
covariance   Covariances other than the inverse information: the sandwich, REML and the exact gaussian one.
profile      Profile likelihood intervals.
hypothesis   Likelihood-ratio and score tests.
checks       Checks of a fit's assumptions.
descriptive  Statistics that need no fitted model.
"""
