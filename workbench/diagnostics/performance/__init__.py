"""How well a model predicts: discrimination and calibration."""
