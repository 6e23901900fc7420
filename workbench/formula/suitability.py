from workbench.formula.families import outcome

as_fitted = outcome.as_fitted  # FORWARD
