"""The log posterior with its discrete latents summed out, as a JAX function, so that NUTS need not call back to NumPy.

It is PyMC's own graph, run in every state of the sets at once, with a log-sum-exp over each set's states. It is used
only if its value and its gradient agree with those of the summed model, since reverse-mode differentiation may give NaN
where a state is impossible. A window over a long range cannot be compiled.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pytensor.tensor as pt

from workbench.common.arrays import Array
from workbench.common.xla import load_jax
from workbench.graph.backends.by_jax import translated
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.density import nearby
from workbench.likelihood.discrete.state_blocks import all_states

_TOLERANCE = 1e-7


def traceable_summed_posterior(graph: ModelGraph) -> Callable[[Any], Any] | None:
    """Return the summed model's log posterior as a JAX function of its coordinates, or None if that cannot be had."""
    model = graph.compiled
    if model.discrete is None or not model.discrete.are_ranges_short:
        return None
    posterior = model.summed_model.posterior
    expected = posterior.evaluate(nearby(posterior, model.summed_model.start), 1)
    try:
        with interpreting():
            log_posterior = _log_posterior(graph)
            jax = load_jax()
            value, gradient = jax.jit(jax.value_and_grad(log_posterior))(expected.x)
    except Exception:  # An operation that JAX lacks can fail in any way, and so can rows that are laid out otherwise.
        return None
    agrees = np.allclose([value, *gradient], [expected.value, *expected.gradient], _TOLERANCE, _TOLERANCE)
    return log_posterior if agrees else None


def _log_posterior(graph: ModelGraph) -> Callable[[Any], Any]:
    jax, model, discrete = load_jax(), graph.compiled, graph.compiled.discrete
    assert discrete is not None
    summed_latents = list(compress(graph.parts.latents, discrete.is_summed))
    summed = [*graph.model.observed_RVs, *graph.parts.likelihood_potentials, *summed_latents]
    others = [*(rv for rv in graph.free if rv not in summed_latents), *graph.parts.prior_potentials]
    rows = pt.concatenate([logp.ravel() for logp in graph.fitted_model.logp(summed, sum=False)])
    rest = pt.add(graph.fitted_model.logp(others), *graph.missing_constants.values())
    rows_at, rest_at = (_in_coordinates(graph, part) for part in (rows, rest))
    states, log_weights = all_states(discrete)

    def log_posterior(x: Any) -> Any:
        by_state = jax.vmap(rows_at, (None, 0))(x, states)
        by_set = jax.ops.segment_sum(by_state.T, discrete.set_of_row, discrete.set_count)
        return jax.nn.logsumexp(by_set + log_weights.T, axis=1).sum() + rest_at(x, model.start[discrete.first :])

    return log_posterior


def _in_coordinates(graph: ModelGraph, part: Tensor) -> Callable[[Any, Array], Any]:
    """Return a graph as a function of the summed model's coordinates, and of the discrete latents' values."""
    (detached,), layout = graph.builder.detached([part])
    function, model, xp = translated(detached, layout), graph.compiled, load_jax().numpy
    return lambda x, values: function(xp.concatenate([model.basis @ x[: model.size], x[model.size :]]), values)
