"""The report's tables, as rows of text that the page, the terminal and the exports each lay out in their own way.

text_table         The form that every table has.
answer             The main table, of the MLE beside the posterior.
estimate_tables    Each parameter's estimates by every method.
regression_tables  A formula's ratios, subgroups, average risks and tests of terms.
class_tables       What is known of each unit's discrete latent value.
effect_tables      The effects that --effect names.
model_effects      The same effects under each model.
subgroup_tables    Those effects in the subgroups of --by.
survival_tables    A time to an event, as observed and as modelled.
competing_tables   The cause-specific ratios of an event and of the one that competes with it.
meta_tables        A meta-analysis by each method, and its studies.
weight_tables      The balance and the effect under propensity weights.
comparison_tables  Information criteria, likelihood ratio tests and Bayes factors.
prediction_tables  How well a model predicts.
check_tables       The data as read, the fit, the optimiser and the sampler.
teaching           How the likelihood is built and climbed.
"""
