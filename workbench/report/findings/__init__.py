"""A report's sentences: its answer, its cautions, its assumptions, and what is said beside each table.

opening            Puts the findings in order, and in their places. Start here.
answers            The answer: the main model's estimates, or those of --derive.
effect_findings    The answer and the rest for the effects that --effect names.
subgroup_findings  Those effects within the subgroups of --by.
estimate_phrases   Estimates with their intervals, as parts of sentences.
references         How each reference level was chosen.
assumptions        The list of assumptions, with their verdicts.
associations       Which predictors are associated with the outcome.
model_support      Which model the data support.
disagreement       Whether the MLE and the posterior agree.
observed_findings  What is observed of a time to an event.
survival_findings  The likelihoods of times to an event and of matched sets, and their cautions.
competing_findings The ratios of a competing event, and the cautions of its fit.
time_findings      Modelled restricted means, and times that are known only within intervals.
meta_findings      The answer, the lesson and the cautions of a meta-analysis.
refit_findings     What the bootstrap and the simulations showed.
cautions           Puts the cautions in order, and has those that any model may earn.
misfit             Cautions that the outcomes are not distributed as the model says.
proportionality    Cautions that hazards or odds are not proportional.
effect_cautions    Cautions that a named effect claims too much.
group_cautions     Cautions that the groups are few or small.
place_cautions     What is said of a discrete parameter, a change point or a kink.
robust_errors      What is said where robust standard errors are reported.
weight_findings    What is said of a survey's design, and of propensity weights.
imputation_findings What is said of imputed values, and of pooling.
complete_case_findings  The complete cases, beside the pooled result.
cohort_findings    Those of `workbench validate`.
"""
