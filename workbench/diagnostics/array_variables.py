"""Describe a hand-written model's arrays, so that its answer can tell what all rows share from each group's own."""

from workbench.fitting.fit import Fit
from workbench.graph.nodes import value_ancestors
from workbench.graph.pytensor_modes import interpreting
from workbench.likelihood.model import Transform

_FEWEST_GROUPS = 3  # two values with rows of their own are more often two arms than two baselines


def array_of(fit: Fit) -> dict[str, str]:
    """Return the variable's name for each label of a parameter or a derived quantity that has several values."""
    variables = (*fit.model.parameters, *fit.model.derived)
    return {label: variable.name for variable in variables if len(variable.labels) > 1 for label in variable.labels}


def arrays_by_group(fit: Fit) -> tuple[str, ...]:
    """Return the names of the arrays that are taken for baselines, as of studies or sites.

    They are the longest of the parameters whose values enter separate rows, which the slopes in `X @ beta` do not, and
    the derived quantities that are made of them value by value. A shorter such array may hold treatments' effects.
    If the model has nothing else but spreads and other bounded parameters, the arrays are what it is about.
    """
    parts = fit.graph.parts
    lengths = {variable.name: len(variable.labels) for variable in fit.model.parameters}
    arrays = [rv for rv in parts.parameters if lengths.get(rv.name, 0) >= _FEWEST_GROUPS]
    unbounded = {variable.name for variable in fit.model.parameters if variable.transform is Transform.IDENTITY}
    if len(arrays) == 1 and unbounded <= {arrays[0].name}:  # spares following every row through the graph
        return ()
    with interpreting():
        by_group = [rv for rv in arrays if parts.groups(rv).count >= _FEWEST_GROUPS]
    longest = max((lengths[rv.name] for rv in by_group), default=0)
    baselines = [rv for rv in by_group if lengths[rv.name] == longest]
    names = [rv.name for rv in baselines]
    if unbounded <= set(names):
        return ()

    derived_lengths = {variable.name: len(variable.labels) for variable in fit.model.derived}
    for quantity in fit.graph.model.deterministics:
        if derived_lengths.get(quantity.name) == longest and not value_ancestors([quantity]).isdisjoint(baselines):
            names.append(quantity.name)
    return tuple(names)
