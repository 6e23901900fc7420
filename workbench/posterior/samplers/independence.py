from workbench.posterior.samplers import independence_metropolis as _moved

independence_metropolis = _moved.independence_metropolis  # FORWARD
