"""The frozen, typed records that a run saves. A field's name is a key in a file, and so is never changed.

base                What all records share, with `updated` and `extended`.
run_results         The top level of results.json.
saved_options       Its `options` block.
model_results       One model's record, which gathers the next four.
mle_results         The maximum likelihood fit.
posterior_results   The posterior.
check_results       The checks.
regression_results  What a formula's model says, which gathers the next three.
predictor_results   Each predictor's test, contrasts and ratios.
effect_results      The effects that --effect names.
subgroup_results    Those effects in the subgroups of --by.
observed_results    What the data show with no model.
time_results        The fit of a competing event, and the kinds of censored time.
meta_results        The summary of a meta-analysis.
weight_results      A survey's design, and propensity weights.
imputation_results  What was imputed, and the fit of the complete cases.
descriptions        What a formula's numbers mean.
p_value_results     Tests and their p-values.
reported            Which interval and which p-value are reported.
report_data         exhibits.json, which holds what the report draws.
equations           The equations in it.
fitted_equations    The fitted equation in it, for an export.
prior_curves        What it holds for trying another prior.
saved_fits          fits.json, which holds what `predict` needs.
private             private.json, which may not be passed on.
cohort_scores       What `workbench validate` finds.
"""
