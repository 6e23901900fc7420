"""What a regression's coefficients mean: their descriptions, their equations, and the contrasts that they make.

parameter_descriptions  What each parameter is, as a saved record.
regression_equations    The model as equations.
power_bases             Splines and polynomials as sums of powers.
inputs                  Each column as an amount or a choice among levels.
contrasts               A column's effect as linear combinations of the coefficients.
time_unit               The unit of a time to an event.
subgroup_formulas       The formulas in which an effect may differ between subgroups, or may not.
marginality             Which terms lie within which.
"""
