"""The quantities that are asked of a model beyond its parameters.

    exposures           the values that --effect compares, and the subgroups of --by
    populations         the rows that an effect is averaged over
    average_effects     the means at those values, with their differences and ratios
    restricted_means    the restricted mean survival times at those values
    effects_after_fit   all of those for a Cox model or under competing risks, which need more than the parameters
    derive              the quantities of --derive, whose arithmetic is in `derive_expressions`
    intraclass          the intraclass correlation

Each is a `Variable`, a function of the model's coordinates, and is summarised as a parameter is.
"""
