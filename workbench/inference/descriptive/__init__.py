"""Statistics that are computed from data and predictions, with no search for a model's maximum.

binary_scores  How well predicted risks match binary outcomes: Brier's score, the AUC and the calibration line.
time_to_event  Kaplan and Meier's curve, Harrell's concordance, and the scores for a test of proportional hazards.
two_groups     Two groups' crude means, risks or rates, and their difference and ratio.
"""
