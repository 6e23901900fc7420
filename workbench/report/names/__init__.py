"""What models, quantities and numbers are called in a report.

reading_order   A run's records as a reader meets them: labelled, and with levels in natural order.
model_labels    Models' labels, and what each adds to another.
formula_words   A formula's variables and terms.
quantity_names  Parameters, quantities and events.
measures        The measures of effects, and the units of a sample.
contrast_words  What each contrast compares.
subgroup_words  What a subgroup analysis estimates, and from which models.
observed_words  What is observed of a time to an event.
competing_words The ratios of both causes, where an event competes.
meta_words      The parts of a meta-analysis, and the scale of its effects.
weight_words    What is called otherwise under a survey's design or propensity weights.
sample_words    The sample of a table that stayed in its files.
score_names     The scores of prediction.
reported_tests  The tests that a report quotes.
effect_numbers  A quantity's estimate with its interval.
numbers         The formats of numbers.
"""
