"""Describe a hand-written model's arrays, so that its answer can tell what all rows share from each group's own."""

from workbench.fitting.fit import Fit
from workbench.graph.pytensor_modes import interpreting

_FEWEST_GROUPS = 3  # two values with rows of their own are more often two arms than two baselines


def array_of(fit: Fit) -> dict[str, str]:
    """Return the variable's name for each label of a parameter or a derived quantity that has several values."""
    variables = (*fit.model.parameters, *fit.model.derived)
    return {label: variable.name for variable in variables if len(variable.labels) > 1 for label in variable.labels}


def arrays_by_group(fit: Fit) -> tuple[str, ...]:
    """Return the names of the arrays that have a value for each group of rows, as the baselines of studies have.

    A parameter has if its values enter separate rows, which the slopes in `X @ beta` do not. A derived quantity has if
    it is as long as the longest such parameter.
    """
    parts = fit.graph.parts
    lengths = {variable.name: len(variable.labels) for variable in fit.model.parameters}
    arrays = [rv for rv in parts.parameters if lengths.get(rv.name, 0) >= _FEWEST_GROUPS]
    with interpreting():
        names = [rv.name for rv in arrays if parts.groups(rv).count >= _FEWEST_GROUPS]
    longest = max((lengths[name] for name in names), default=None)
    return (*names, *(variable.name for variable in fit.model.derived if len(variable.labels) == longest))
