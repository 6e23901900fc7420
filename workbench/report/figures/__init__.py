"""The report's figures, drawn with Matplotlib.

gallery              Chooses a run's figures.
canvas               Gives them one look.
interval_strips      Draws the rows of every forest plot.
estimate_figures     Forest plots, and each parameter's curves.
regression_figures   A formula's fitted means and named effects.
curve_figures        A spline as a ratio against a reference value.
subgroup_forest      The forest plot of --by, for print.
kaplan_meier_figure  The observed curves of a time to an event, for print.
survival_figures     The fitted curves beside them, and hazard ratios over time.
meta_figures         The forest and funnel plots of a meta-analysis.
weight_figures       The overlap and the balance under propensity weights.
group_figures        The shrinkage of the groups' effects.
fit_figures          Observed against expected, residuals, discrimination and separation.
computation_figures  The optimiser's path and the sampler's traces.
cohort_figures       Those of `workbench validate`.
"""
