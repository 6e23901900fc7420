"""Checks of a finished fit, and comparisons between fits. Nothing here changes an estimate.

fit/               whether a model describes its data: residuals, dispersion, influence, proportionality
performance/       how well it predicts: ROC and calibration curves, optimism, scores on other rows
pictures/          the numbers behind the figures that show the method
comparison         likelihood-ratio tests, and which models can be compared at all
integrals          the error of Laplace's approximation, as it bears on a comparison
model_ranks        AIC, BIC and LOO weights, and Bayes factors
refits             --validate and --simulate
remarks            notes on how a model was read
array_variables    which of a hand-written model's arrays have a value for each group
column_summaries   the table's columns as they were read
"""
