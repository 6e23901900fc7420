"""Choose a sampler for a model, and run it."""

import numpy as np
from scipy import sparse

from workbench.arrays import Array, stream
from workbench.density.model import CompiledModel
from workbench.density.term import Point
from workbench.graph.reading import ModelGraph
from workbench.graph.sampling import compiled_log_posterior, sample_with_pymc
from workbench.inference.curvature import Curvature
from workbench.latent.laplace import Marginal
from workbench.options import Options
from workbench.posterior.draws import CHAINS, Draws
from workbench.posterior.independence import independence_metropolis
from workbench.posterior.nuts import Effort, Frame, LogDensity, nuts
from workbench.progress import Progress

_BY_BLAS_FROM = 20_000  # rows, from which the row-by-row density beats a compiled graph
_PYMC_DRAWS = 2000


def sample(
    graph: ModelGraph,
    model: CompiledModel,
    modes: list[Point],
    may_be_improper: bool,
    options: Options,
    progress: Progress,
) -> Draws:
    """`model` is the graph's own, or that with its angles kept to one turn."""
    rng = stream(options.seed, "posterior")
    seed, title = int(rng.integers(2**31)), f"{model.name}: posterior"
    if not model.is_differentiable:
        with progress.stage(title, CHAINS * _PYMC_DRAWS * 3 // 2) as advance:
            chains, divergences = sample_with_pymc(graph, CHAINS, _PYMC_DRAWS, seed, advance)
        in_own_coordinates = model.from_pymc(chains.reshape(-1, chains.shape[-1])).reshape(chains.shape)
        return Draws(in_own_coordinates, "PyMC's compound sampler", divergences)
    with progress.stage(title):
        may_be_quick = options.sampler == "auto" and len(modes) == 1 and not model.latents
        if may_be_quick and (draws := independence_metropolis(model.posterior, modes[0], rng)):
            return draws
        is_large = model.likelihood.length >= _BY_BLAS_FROM
        frame = _frame(model, modes)
        is_compiled = model is graph.compiled and not (is_large and model.posterior.row_terms)
        log_density = _by_numba(graph) if is_compiled else _by_terms(model)
        # At a dose of zero, PyTensor's gradient is 0·∞ everywhere. Ours is not, but it is slower.
        if not any(np.isfinite(log_density(x)[1]).all() for x in (frame.origin, model.start)):
            log_density = _by_terms(model)
    effort = Effort.TOKEN if may_be_improper else Effort.ONE_RUN if is_large else Effort.SECOND_RUN
    return nuts(log_density, frame, seed, effort, progress, f"{title} by NUTS")


def _by_terms(model: CompiledModel) -> LogDensity:
    posterior = model.posterior
    return lambda x: posterior.evaluate(x, 1)[1:3]


def _by_numba(graph: ModelGraph) -> LogDensity:
    function, model = compiled_log_posterior(graph), graph.compiled
    if np.array_equal(model.basis, np.eye(model.size)):
        return function

    def in_own_coordinates(x: Array) -> tuple[float, Array]:
        value, gradient = function(model.to_pymc(x))
        return value, np.append(gradient[: model.size] @ model.basis, gradient[model.size :])

    return in_own_coordinates


def _frame(model: CompiledModel, modes: list[Point]) -> Frame:
    """Chains start in every mode, so that R-hat shows whether they can pass between them."""
    size = len(model.start)
    unshaped = Frame(model.start, sparse.eye_array(size, format="csr"), [np.zeros(size)])
    if not modes:
        return unshaped
    root = Curvature.at(modes[0]).root
    if not model.latents:
        return Frame(modes[0].x, root, [np.linalg.solve(root, mode.x - modes[0].x) for mode in modes])
    # The latents follow the parameters as their conditional mode does, and scatter about it by their own SDs.
    marginal = Marginal(model)
    # Along a spread that is ill determined, that mode's path is too curved for a straight line to help.
    is_vague = model.bounded & (np.linalg.norm(root, axis=1) > 0.05)
    following, mode = marginal.sensitivity(modes[0].x, root * ~is_vague[:, None]), marginal.mode(modes[0].x)
    if mode is None or not np.isfinite(following).all():
        return unshaped
    following[: model.size] = root
    spreads = np.sqrt(mode.factor.inverse[marginal.structure.pattern.diagonal])
    axes = sparse.hstack(
        [sparse.csr_array(following), sparse.diags_array(spreads, offsets=-model.size, shape=(size, len(spreads)))],
        format="csr",
    )
    return Frame(mode.x, axes.toarray() if size < 200 else axes, [np.zeros(size)])
