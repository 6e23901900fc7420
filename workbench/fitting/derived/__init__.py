"""The quantities that are asked of a model beyond its parameters.

    exposures           the values that --effect compares, and the subgroups of --by
    average_effects     the means at those values, with their differences and ratios
    cox_effects         the same for a Cox model, which can have them only once it is fitted
    derive              the quantities of --derive, whose arithmetic is in `derive_expressions`
    intraclass          the intraclass correlation

Each is a `Variable`, a function of the model's coordinates, and is summarised as a parameter is.
"""
