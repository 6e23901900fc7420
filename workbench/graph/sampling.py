"""What sampling needs of PyMC: a compiled log posterior, and samplers for discrete variables."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import grad

from workbench.arrays import Array
from workbench.graph.modes import quietly
from workbench.graph.reading import ModelGraph


def compiled_log_posterior(graph: ModelGraph) -> Callable[[Array], tuple[float, Array]]:
    """Value and gradient in PyMC's unconstrained coordinates. NUTS calls it often enough to repay numba."""
    x = pt.dvector("x")
    with quietly():
        logp = rewrite_pregrad(graph.builder.in_terms_of(x, [graph.log_posterior()])[0])
        return pm.compile([x], [logp, grad(logp, x)], mode="NUMBA", trust_input=True)  # type: ignore[no-any-return]


def sample_with_pymc(
    graph: ModelGraph, chains: int, draws: int, seed: int, advance: Callable[[int], None]
) -> tuple[Array, int]:
    """Draws by chain, in PyMC's unconstrained coordinates, and the number of divergences."""
    with quietly():
        tree = pm.sample(
            draws,
            tune=draws // 2,
            chains=chains,
            cores=1,
            model=graph.model,
            nuts_sampler="pymc",
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            callback=lambda **_: advance(1),
            idata_kwargs={"include_transformed": True},
        )
    columns = [tree.posterior[value.name].to_numpy().reshape(chains, draws, -1) for value in graph.builder.start]
    divergences = int(tree.sample_stats["diverging"].sum()) if "diverging" in tree.sample_stats else 0
    return np.concatenate(columns, axis=-1).astype(float), divergences
