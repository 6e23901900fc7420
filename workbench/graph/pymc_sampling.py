"""What sampling needs of PyMC: the log posterior for JAX, and samplers for discrete variables."""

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

_STATISTICS = ("lp", "energy", "diverging", "acceptance_rate", "n_steps", "tree_depth", "reached_max_treedepth")


def traceable_log_posterior(graph: ModelGraph) -> Callable[[Any], Any] | None:
    """PyMC's own, in the model's coordinates; None if JAX cannot run or differentiate it."""
    model = graph.compiled
    if not all(term.functions.by_jax("gradient") for term in model.posterior.terms if isinstance(term, GraphTerm)):
        return None
    is_rebased = not np.array_equal(model.basis, np.eye(model.size))

    def log_posterior(x: Any) -> Any:
        return function(model.basis @ x[: model.size], x[model.size :]) if is_rebased else function(x, x[:0])

    try:
        with interpreting():
            (logp,), layout = graph.builder.detached([graph.log_posterior()])
            function = translated(logp, layout)
            load_jax().eval_shape(load_jax().grad(log_posterior), model.start)
    except Exception:  # an operation that JAX lacks can fail in any way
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
    """Draws by chain, in PyMC's unconstrained coordinates, and the samplers' statistics."""
    with quietly():
        continuous = graph.fitted_model.continuous_value_vars
        is_tuned = acceptance and continuous and graph.has_gradient
        tree = pm.sample(
            draws,
            tune=tune,
            step=pm.NUTS(continuous, target_accept=acceptance, model=graph.fitted_model) if is_tuned else None,
            chains=chains,
            cores=1,
            model=graph.fitted_model,
            nuts_sampler="pymc",
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            callback=lambda **_: advance(1),
            idata_kwargs={"include_transformed": True},
        )
    columns = [tree.posterior[value.name].to_numpy().reshape(chains, draws, -1) for value in graph.builder.start]
    statistics = {name: values.to_numpy() for name, values in tree.sample_stats.items() if name in _STATISTICS}
    return np.concatenate(columns, axis=-1).astype(float), {name: v for name, v in statistics.items() if v.ndim == 2}
