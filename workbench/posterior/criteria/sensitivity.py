from workbench.posterior.criteria import power_scaling as _moved

power_scaling = _moved.power_scaling  # FORWARD
