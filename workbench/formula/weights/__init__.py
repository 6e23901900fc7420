"""The weights of a survey or of a propensity, as the `Weighting` of a regression's rows.

weighted_request  reads --propensity, and refuses what cannot go with either kind of weights
survey            a survey's design, from its columns
propensity        the model of the exposure, and the weights that it gives
weighted_baseline the uncertainty of a Cox model's baseline hazard under either
"""
