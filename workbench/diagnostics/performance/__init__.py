"""How well a model predicts: discrimination and calibration.

risk_curves          ROC, calibration and net benefit, from any risks and outcomes
discrimination       the curves on the fitted rows
optimism             the scores corrected by the bootstrap, for --validate
external_validation  the scores on rows that had no part in the fit
"""
