"""Statistics that are computed from data and predictions, with no search for a model's maximum.

binary_scores  How well predicted risks match binary outcomes: Brier's score, the AUC and the calibration line.
incidence      The cumulative incidence of an event, its risk by a time, and the restricted mean time.
log_rank       The log-rank test, and Gray's.
heterogeneity  How far the estimates of a meta-analysis differ: Cochran's Q, I² and their weights.
time_to_event  The Kaplan–Meier curve, Harrell's concordance, and the scores for a test of proportional hazards.
two_groups     Two groups' crude means, risks or rates, and their difference and ratio.
"""
