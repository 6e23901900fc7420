"""Choose a sampler for a model, and run it. The first of these that applies, and that succeeds, gives the draws.

1. With the groups' effects integrated out, Metropolis on the parameters alone.
2. With one mode and no latent variables, independence Metropolis from an approximation at the mode.
3. With many parameters too, split Hamiltonian Monte Carlo. It goes first where the second would be slow.
4. With latent variables, Hamiltonian Monte Carlo whose steps shorten where they must.
5. With a gradient, and JAX to run it, NUTS in whitened coordinates. If that diverges, the fourth is tried after all.
6. PyMC's own compound sampler, which also takes discrete variables.

The first four are quick, and are tried only under `--sampler auto`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pymc.exceptions import SamplingError

from workbench.common import xla
from workbench.common.arrays import random_stream
from workbench.common.progress import Progress
from workbench.graph.pymc_sampling import sample_with_pymc, traceable_log_posterior
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.reading.steps import compared_variables
from workbench.inference.irregular.smoothness import jumps_along
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point
from workbench.options import Options
from workbench.posterior.draws import CHAINS, Draws, NoDrawsError, NoStartError
from workbench.posterior.importance_weights import efficiency
from workbench.posterior.samplers.coordinates import Frame
from workbench.posterior.samplers.hamiltonian import hamiltonian
from workbench.posterior.samplers.independence_metropolis import independence_metropolis
from workbench.posterior.samplers.large_tables import quick_to_score
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated, marginal_metropolis
from workbench.posterior.samplers.nuts import Effort, Settings, nuts
from workbench.posterior.samplers.proposal import Proposal, weighted_draws
from workbench.posterior.samplers.split_hamiltonian import split_hamiltonian
from workbench.posterior.samplers.transitions import Joint
from workbench.posterior.samplers.transport import transported
from workbench.posterior.samplers.whitening import whitened

_PYMC_DRAWS = 2000  # in each chain
_PYMC_TUNING_STEPS = 1000
_MANY_PARAMETERS = 50  # beyond which NUTS needs far more gradients than split Hamiltonian Monte Carlo does
_TOO_MANY_TO_ADAPT = 100  # parameters, beyond which a pilot run seldom improves the independent proposals
_TRIAL_PROPOSALS = 200
_WASTEFUL = 0.4  # an efficiency of theirs, below which split Hamiltonian Monte Carlo is the quicker
_MOST_TESTED_FOR_JUMPS = 50  # coordinates
_MOST_COMPILED_CELLS = 50_000_000  # rows × parameters; JAX keeps copies of the data


def jumps_of_posterior(graph: ModelGraph, seed: int) -> dict[int, float]:
    """Return the coordinates in which the posterior jumps, as at a change point, each with its prior's spread."""
    model = graph.compiled.summed_model
    compared = compared_variables(graph.fitted_model)
    suspects = [variable for variable in (*model.parameters, *model.latents) if variable.name in compared]
    axes = [axis for variable in suspects for axis in variable.coordinates]
    if not model.is_differentiable or not 0 < len(axes) <= _MOST_TESTED_FOR_JUMPS:
        return {}
    spreads = np.pad(prior_spread(model), (0, len(model.start) - model.size), constant_values=1.0)
    # Move off the start, where the two sides of a change point are often alike.
    x = model.start + 0.2 * np.minimum(spreads, 1.0) * random_stream(seed, "steps").standard_normal(len(spreads))
    return {axis: float(spreads[axis]) for axis in axes if jumps_along(model.posterior, x, axis, spreads[axis])}


def sample(
    graph: ModelGraph,
    model: CompiledModel,
    modes: list[Point],
    integrated: GroupsIntegrated | None,
    jumps: dict[int, float],
    effort: Effort,
    options: Options,
    progress: Progress,
    share: int | None = None,
) -> Draws:
    """Return draws from the posterior, by the first sampler that suits it.

    Parameters
    ----------
    model
        The graph's own, or that with its angles kept to one turn.
    modes
        The posterior's modes, if any was found.
    integrated
        The posterior with the groups' effects integrated out, if that could be done.
    jumps
        As `jumps_of_posterior` gives them.
    effort
        How hard NUTS is to try.
    share
        As for `independence_metropolis`. The other samplers take their usual draws.

    Raises
    ------
    NoDrawsError
        If no sampler can begin.
    """
    rng = random_stream(options.seed, "posterior")
    seed = int(rng.integers(2**31))
    title = f"{model.name}: posterior"

    may_split = options.sampler == "auto" and len(modes) == 1 and _has_many_parameters_in_designs(model)

    def by_metropolis() -> Draws | None:
        with progress.stage(title):
            return _by_metropolis(model, modes, integrated, rng, options, share)

    def by_splitting() -> Draws | None:
        if not may_split:
            return None
        return split_hamiltonian(model.posterior, modes[0], rng, options.draws, options.target_accept, progress, title)

    if may_split and _are_proposals_wasteful(model, modes[0], options.seed):
        draws = by_splitting() or by_metropolis()
    else:
        draws = by_metropolis() or by_splitting()
    if draws:
        return draws
    # An integral that is taken anew for every gradient is too slow for the many that NUTS needs.
    has_slow_gradient = graph.compiled.kind.has_random_effects and not model.latents
    if not model.is_differentiable or has_slow_gradient or not xla.is_usable():
        if model.kind.is_partitioned:  # PyMC's graph has only the sample
            raise NoDrawsError("There are no draws: only PyMC's own sampler suits this model, and it needs every row.")
        return _by_pymc(graph, seed, options, progress, title)
    settings = Settings(seed, effort, options.draws, options.target_accept)
    return _by_gradient(graph, model, modes, jumps, settings, options.sampler == "auto", progress, title)


def _by_metropolis(
    model: CompiledModel,
    modes: list[Point],
    integrated: GroupsIntegrated | None,
    rng: np.random.Generator,
    options: Options,
    share: int | None,
) -> Draws | None:
    """Return the draws of a quick sampler, or None if neither applies or the one that does gives up."""
    if options.sampler != "auto":
        return None
    if integrated:
        return marginal_metropolis(integrated, modes[0], options.draws, share)
    likelihood = model.kind.closed_form(model)
    if len(modes) == 1 and likelihood is not None:
        log_posterior = quick_to_score(likelihood, model.prior + model.log_jacobian, modes[0])
        return independence_metropolis(log_posterior, modes[0], rng, options.draws, share=share)
    return None


def _has_many_parameters_in_designs(model: CompiledModel) -> bool:
    has_latents = bool(model.latents) or model.kind.has_random_effects
    has_designs = model.likelihood.has_fast_derivatives or model.kind.is_partitioned
    return model.size > _MANY_PARAMETERS and not has_latents and has_designs


def _are_proposals_wasteful(model: CompiledModel, mode: Point, seed: int) -> bool:
    """Return whether few proposals from the approximation at the mode would count, and it could not be improved."""
    if model.size <= _TOO_MANY_TO_ADAPT:
        return False
    rng = random_stream(seed, "trial proposals")
    _, log_weights = weighted_draws(model.posterior, Proposal.at_mode(mode), _TRIAL_PROPOSALS, rng)
    return efficiency(log_weights) < _WASTEFUL


def _by_gradient(
    graph: ModelGraph,
    model: CompiledModel,
    modes: list[Point],
    jumps: dict[int, float],
    settings: Settings,
    may_choose: bool,
    progress: Progress,
    title: str,
) -> Draws:
    """Run NUTS or, if the sampler may be chosen and the posterior suits it, Hamiltonian Monte Carlo."""
    with progress.stage(title):
        # It is not so once angles are kept to a turn or classes to one labelling, or where the graph has only a sample.
        has_graphs_density = model.log_jacobian is graph.compiled.log_jacobian and not model.kind.is_partitioned
        is_huge = model.likelihood.is_rowwise and model.likelihood.length * model.size > _MOST_COMPILED_CELLS
        log_posterior = traceable_log_posterior(graph) if has_graphs_density and not is_huge else None

    def by_hamiltonian() -> Draws | None:
        if log_posterior is None or not may_choose or jumps or settings.effort is Effort.TOKEN:
            return None
        with progress.stage(title):
            frame = transported(model, modes[0]) if modes else None
            frame = frame or whitened(model, modes) or Frame.unshaped(model.start)
        rng = random_stream(settings.seed, "hamiltonian")
        target = log_posterior if model.latents else _zero_where_undefined(log_posterior)
        return hamiltonian(target, frame, rng, settings.draws, settings.acceptance, progress, title)

    if model.latents:
        return by_hamiltonian() or _by_nuts(log_posterior, model, modes, jumps, settings, progress, title)
    draws = _by_nuts(log_posterior, model, modes, jumps, settings, progress, title)
    if draws.divergences and len(modes) <= 1:
        return by_hamiltonian() or draws
    return draws


def _zero_where_undefined(log_posterior: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return the log posterior with −∞ for NaN, as independence Metropolis takes it.

    A `logp` that is written by hand is often NaN outside its support. With latents, a NaN is likelier to be a
    covariance that could not be factorised, which may hide real mass.
    """
    xp = xla.load_jax().numpy
    return lambda x: xp.nan_to_num(log_posterior(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf)


def _by_nuts(
    log_posterior: Callable[[Any], Any] | None,
    model: CompiledModel,
    modes: list[Point],
    jumps: dict[int, float],
    settings: Settings,
    progress: Progress,
    title: str,
) -> Draws:
    """Run NUTS on PyMC's graph compiled by JAX if there is that, and otherwise on the model's terms, more slowly."""
    with progress.stage(title):
        frame = whitened(model, modes) or Frame.unshaped(model.start)
        from_terms = replace(Joint.calling(model.posterior, model.posterior.length), stepped=jumps)
    if log_posterior is None:
        return nuts(from_terms, frame, settings, progress, title)
    try:
        return nuts(Joint(log_posterior, stepped=jumps), frame, settings, progress, title)
    except NoStartError:  # at a dose of zero, the graph's gradient is 0·∞ everywhere, and that of the terms is not
        return nuts(from_terms, frame, settings, progress, title)


def _by_pymc(graph: ModelGraph, seed: int, options: Options, progress: Progress, title: str) -> Draws:
    length = options.draws or _PYMC_DRAWS
    try:
        with progress.stage(title, CHAINS * (length + _PYMC_TUNING_STEPS)) as advance:
            chains, statistics = sample_with_pymc(
                graph, CHAINS, length, _PYMC_TUNING_STEPS, options.target_accept, seed, advance
            )
    except SamplingError:
        raise NoStartError from None
    points = graph.compiled.from_pymc(chains.reshape(-1, chains.shape[-1]))
    return Draws(points.reshape(chains.shape), "PyMC's compound sampler", statistics)
