"""Whether counts vary more than their model allows."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm
from workbench.likelihood.term import Term, weighted
from workbench.results.records.run_results import MISFIT_P, OVERDISPERSED

_NO_VARIANCE = 1e-20


class Dispersion(NamedTuple):
    ratio: float  # Pearson's χ² over its degrees of freedom; NaN if it has none
    p: float
    is_excessive: bool | None
    zeros: float
    zeros_expected: float
    zeros_variance: float


def dispersion_of(maximum: Maximum) -> Dispersion | None:
    """Of one outcome that counts more than a single trial."""
    model = maximum.model
    if len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return None
    (outcome,), rows = model.outcomes, model.units.sample_size
    is_single = outcome.is_binary and (outcome.trials is None or outcome.trials.max() <= 1)
    if not outcome.is_count or outcome.mean is None or outcome.variance is None or is_single:
        return None
    pearson, squares, allowed, *zeros = _sums(maximum, outcome.mean, outcome.variance)
    df = rows - maximum.rank if rows > maximum.rank else np.nan
    # Outcomes of 0 and 1 cannot vary by more than their mean implies, whatever Pearson's χ² makes of them.
    is_judged, p = df > 0 and outcome.values.max() > 1, chdtrc(df, pearson)
    is_excessive = bool(min(pearson, squares / allowed * rows) / df > OVERDISPERSED and p < MISFIT_P)
    return Dispersion(pearson / df, p, is_excessive if is_judged else None, *zeros)


def _sums(maximum: Maximum, *moments: Term) -> Array:
    """Pearson's χ²; a steadier sum of squares, and its expectation; the zeros, and their expectation and variance.

    One event where next to none was expected can make Pearson's χ² as large as it likes.
    """
    likelihood, values, x = (
        maximum.model.likelihood,
        maximum.model.outcomes[0].values,
        maximum.with_latents(maximum.limit_point),
    )
    terms = [*moments, maximum.model.log_chance_of_zero()]
    step = CHUNK if all(isinstance(term, RowTerm) for term in terms) else len(values)

    def of_block(start: int) -> Array:
        rows = slice(start, start + step)
        mean, variance, log_chance = ((t.take(rows) if isinstance(t, RowTerm) else t).rows(x) for t in terms)
        y, chance = values[rows], np.exp(log_chance)
        squares = (y - mean) ** 2
        spread = (
            np.where(variance > _NO_VARIANCE, squares / variance, 0.0),
            squares / (variance + 1),
            variance / (variance + 1),
        )
        parts = (*spread, y == 0, chance, chance * (1 - chance))
        return np.array(
            [weighted(p, None if likelihood.weights is None else likelihood.weights[rows]).sum() for p in parts]
        )

    return np.asarray(sum(in_parallel(of_block, range(0, len(values), step))))
