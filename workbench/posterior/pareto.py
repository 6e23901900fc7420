from workbench.posterior import importance_weights as _moved

smoothed_rows = _moved.pareto_smoothed_rows  # FORWARD
