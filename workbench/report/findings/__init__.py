"""The sentences with which a report opens: its results, and its cautions.

opening            Puts the findings in order. Start here.
effect_findings    The effects that --effect names.
headline           The main model's estimates.
associations       Which predictors are associated with the outcome.
model_support      Which model the data support.
disagreement       Whether the MLE and the posterior agree.
survival_findings  Times to an event, and the designs that share their methods.
refit_findings     What the bootstrap and the simulations showed.
cautions           Puts the cautions in order, and has those that any model may earn.
misfit             Cautions that the outcomes are not distributed as the model says.
effect_cautions    Cautions that a named effect claims too much.
group_cautions     Cautions that the groups are few or small.
place_cautions     What is said of a discrete parameter, a change point or a kink.
robust_errors      What is said where robust standard errors are reported.
cohort_findings    Those of `workbench validate`.
"""
