from workbench.posterior.samplers import large_tables as _moved

quick_to_score = _moved.quick_to_score  # FORWARD
