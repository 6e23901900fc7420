"""What is worked out from a finished fit: effects, ratios, tests of terms, curves, scores and descriptive tables.

regression_summary   all that is recorded of a formula's model; start here
predictors           the test of each term and column, by way of `coefficient_tests` and `pooled_tests`
predictor_contrasts  each predictor's effect on the scale of the link
mean_surface         its effect on the outcome itself: curves and average risks
curve_shapes         a spline's knots, and what would make it straight
ratio_curves         a spline as a contrast against a reference value
fitted_equation      the equation from which a reader can predict
effects/             the effects that --effect names
meta_analysis        the pooled effect, the heterogeneity and the studies of --se
group_effects        each group's random effect
observed_times       the rates, risks and tests that a follow-up shows with no model
survival_curves      the Kaplan–Meier curves or cumulative incidences, and the fitted ones
time_axis            the round times at which those at risk are counted
characteristics      the first table of a paper
weight_summary       a survey's design, and the overlap and balance under propensity weights
imputation_summary   what was missing, and the imputed values beside the observed
counts               rows, observations, events and people
calculator           the report's risk calculator, with `calculator_trees` and `points_score`
bands                an interval for each of many rows
quoted_figures       a ratio or a difference as the report quotes it
saved_fit            what `predict` and `validate` need of a fit
"""
