"""The prediction for a new row whose latent class is unknown: the mean over the classes, Σₖ P(z = k) E[y | z = k]."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace

from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.graph.nodes import value_ancestors
from workbench.graph.observed_variables import arguments, family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.model_graph import ModelGraph


def check_free_of_classes(graph: ModelGraph, tensor: Tensor) -> None:
    """Raise `InputError` if a tensor depends on a discrete latent variable, whose value a new row does not have."""
    has_other_latents = len(graph.parts.latents) > len(graph.discrete_ranges)
    if graph.discrete_ranges and (has_other_latents or _discrete_latents_in(graph, tensor)):
        names = graph.discrete_ranges
        raise InputError(
            f"This needs the value of {listing(names)}, which is not known for a new row. Predictions are averaged "
            "over a latent class only where each row has one of its own, and there is no other latent variable. "
            "Otherwise pass run.draws() to pm.sample_posterior_predictive."
        )


def mean_over_classes(graph: ModelGraph, mean: Tensor) -> Tensor:
    """Return a mean averaged over each row's own latent class. Without such a class, it is returned as it is."""
    latents = _discrete_latents_in(graph, mean)
    if not latents or not _has_a_class_for_each_row(graph):
        return mean
    (rv,) = latents
    low, high, _ = graph.discrete_ranges[rv.name]
    value, distribution = graph.model.rvs_to_values[rv], graph.distribution(rv)

    terms = []
    for k in range(int(low.min()), int(high.max()) + 1):
        in_every_row = pt.constant(np.full(1, k, value.dtype))
        if family_of(rv) == "categorical":  # whose log density indexes by the rows that were fitted
            probability = arguments(distribution)[0][..., k]
        else:
            probability = pt.exp(pm.logp(distribution, in_every_row, warn_rvs=False))
        terms.append(probability * clone_replace(mean, {value: in_every_row}, rebuild_strict=False))
    return pt.add(*terms)


def _discrete_latents_in(graph: ModelGraph, tensor: Tensor) -> list[Tensor]:
    entering = value_ancestors([tensor])
    discrete = (graph.model[name] for name in graph.discrete_ranges)
    return [rv for rv in discrete if graph.model.rvs_to_values[rv] in entering]


def _has_a_class_for_each_row(graph: ModelGraph) -> bool:
    model = graph.compiled
    discrete = model.discrete
    if discrete is None or [len(latent.shape) for latent in model.latents] != [1] or not discrete.are_ranges_short:
        return False
    rows = np.arange(model.likelihood.length)
    return np.array_equal(discrete.set_of_latent, rows) and np.array_equal(discrete.set_of_row[rows], rows)
