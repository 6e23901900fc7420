"""Give the samplers what they need from PyMC: the log posterior for JAX, and PyMC's own step methods.

The step methods serve the models that the other samplers cannot, such as those with discrete variables.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from workbench.common.arrays import Array
from workbench.common.xla import load_jax
from workbench.graph.backends.by_jax import translated
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.pytensor_modes import interpreting, quietly
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.summed_for_jax import traceable_summed_posterior

_STATISTICS = ("lp", "energy", "diverging", "acceptance_rate", "n_steps", "tree_depth", "reached_max_treedepth")


def traceable_log_posterior(graph: ModelGraph) -> Callable[[Any], Any] | None:
    """Return PyMC's log posterior as a JAX function of the compiled model's coordinates.

    Return None if JAX cannot run it or cannot differentiate it.
    """
    model = graph.compiled
    if model.discrete:
        return traceable_summed_posterior(graph)
    general_terms = [term for term in model.posterior.terms if isinstance(term, GraphTerm)]
    if not all(term.functions.uses_jax("gradient") for term in general_terms):
        return None
    is_rebased = not np.array_equal(model.basis, np.eye(model.size))

    def log_posterior(x: Any) -> Any:
        if is_rebased:
            return in_pymc_coordinates(model.basis @ x[: model.size], x[model.size :])
        return in_pymc_coordinates(x, x[:0])

    try:
        with interpreting():
            (logp,), layout = graph.builder.detached([graph.log_posterior()])
            in_pymc_coordinates = translated(logp, layout)
            jax = load_jax()
            jax.eval_shape(jax.grad(log_posterior), model.start)  # This traces the gradient without compiling it.
    except Exception:  # An operation that JAX lacks can fail in any way.
        return None
    return log_posterior


def sample_with_pymc(
    graph: ModelGraph,
    chains: int,
    draws: int,
    tune: int,
    acceptance: float | None,
    seed: int,
    advance: Callable[[int], None],
) -> tuple[Array, dict[str, Array]]:
    """Sample the posterior with `pm.sample`, one chain after another.

    Parameters
    ----------
    draws, tune
        How many steps each chain keeps, and how many it spends on tuning before those.
    acceptance
        The target acceptance rate of NUTS, or None for PyMC's own.
    advance
        Called with 1 after each step, to show progress.

    Returns
    -------
    points
        The draws in PyMC's unconstrained coordinates, with the axes (chain, draw, coordinate).
    statistics
        The samplers' statistics by name, each with the axes (chain, draw).
    """
    model = graph.fitted_model
    with quietly():
        continuous = model.continuous_value_vars
        step = None  # PyMC chooses a method for each variable that has none.
        if acceptance and continuous and graph.has_gradient:
            step = pm.NUTS(continuous, target_accept=acceptance, model=model)
        tree = pm.sample(
            draws,
            tune=tune,
            step=step,
            chains=chains,
            cores=1,
            model=model,
            nuts_sampler="pymc",
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            callback=lambda **_: advance(1),
            idata_kwargs={"include_transformed": True},
        )
    columns = [tree.posterior[value.name].to_numpy().reshape(chains, draws, -1) for value in graph.builder.start]
    statistics = {
        name: values.to_numpy()
        for name, values in tree.sample_stats.items()
        if name in _STATISTICS and values.ndim == 2  # One that several step methods report has a third axis.
    }
    return np.concatenate(columns, axis=-1).astype(float), statistics
