"""Whether a fitted model describes its data.

residuals        randomised quantile residuals
agreement        observed outcomes beside expected ones
outcome_checks   dispersion and zeros of counts, and scores of a binary outcome's risks
proportionality  whether one ratio holds at all times, or at all thresholds
influence        whether a few rows decide a result
laplace_check    Laplace's approximation against a more exact integral
"""
