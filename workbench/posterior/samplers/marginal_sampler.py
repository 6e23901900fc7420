from workbench.posterior.samplers import marginal_metropolis as _moved

GroupsIntegrated = _moved.GroupsIntegrated  # FORWARD
groups_integrated = _moved.groups_integrated  # FORWARD
marginal_metropolis = _moved.marginal_metropolis  # FORWARD
