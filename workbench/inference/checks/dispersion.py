"""Whether counts vary more than their model allows.

With each row's fitted mean μ and variance v, Pearson's statistic X² = Σ (y − μ)²/v is near its degrees of freedom,
n − k, if the model is right (McCullagh and Nelder, "Generalized Linear Models").

One event where next to none was expected can make X² as large as it likes. So overdispersion is declared only if a
damped ratio agrees, in which no row has a large weight: Σ (y − μ)²/(v + 1) over its expectation, Σ v/(v + 1).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm
from workbench.likelihood.term import weighted
from workbench.results.records.check_results import MISFIT_P, OVERDISPERSED

_NO_VARIANCE = 1e-20  # a row with less is certain, as under separation, and adds nothing to X²


class Dispersion(NamedTuple):
    """How the spread of some counts, and their number of zeros, compare with the fitted model's."""

    ratio: float  # X² over its degrees of freedom; NaN if it has none
    p: float  # of X²
    is_excessive: bool | None  # None where that cannot be judged
    zeros: float
    zeros_expected: float
    zeros_variance: float


class _Sums(NamedTuple):
    """Weighted sums over the rows."""

    pearson: float
    damped_squares: float
    damped_expected: float
    zeros: float
    zeros_expected: float
    zeros_variance: float


def has_dispersion(model: CompiledModel) -> bool:
    """Return whether the model has one outcome, which counts more than a single trial."""
    if len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return False
    outcome = model.outcomes[0]
    is_single_trial = outcome.is_binary and (outcome.trials is None or outcome.trials.max() <= 1)
    return outcome.is_count and outcome.mean is not None and outcome.variance is not None and not is_single_trial


def dispersion_of(maximum: Maximum) -> Dispersion | None:
    """Return the dispersion, if the model has one."""
    model = maximum.model
    if not has_dispersion(model):
        return None
    outcome, known = model.outcomes[0], model.kind.sums_of_checks
    sums = _Sums(*known.dispersion) if known else dispersion_sums(model, maximum.with_latents(maximum.limit_point))
    n = model.units.sample_size
    df = n - maximum.rank if n > maximum.rank else np.nan
    p = chdtrc(df, sums.pearson)
    is_excessive = None
    # Outcomes of 0 and 1 cannot vary by more than their mean implies, whatever X² makes of them.
    if df > 0 and outcome.values.max() > 1:
        damped = sums.damped_squares / sums.damped_expected * n
        is_excessive = bool(min(sums.pearson, damped) / df > OVERDISPERSED and p < MISFIT_P)
    return Dispersion(sums.pearson / df, p, is_excessive, sums.zeros, sums.zeros_expected, sums.zeros_variance)


def dispersion_sums(model: CompiledModel, x: Array) -> _Sums:
    """Return all the sums from one pass over the rows, in blocks if the terms go row by row."""
    outcome, weights = model.outcomes[0], model.likelihood.weights
    assert outcome.mean
    assert outcome.variance
    counts = outcome.values
    terms = [outcome.mean, outcome.variance, model.log_chance_of_zero()]
    block_length = CHUNK if all(isinstance(term, RowTerm) for term in terms) else len(counts)

    def of_block(start: int) -> Array:
        rows = slice(start, start + block_length)
        block_terms = [term.take(rows) if isinstance(term, RowTerm) else term for term in terms]
        mean, variance, log_chance_of_zero = (term.rows(x) for term in block_terms)
        y = counts[rows]
        squares = (y - mean) ** 2
        chance_of_zero = np.exp(log_chance_of_zero)
        summands = (  # in the order of the fields of `_Sums`
            np.where(variance > _NO_VARIANCE, squares / variance, 0.0),
            squares / (variance + 1),
            variance / (variance + 1),
            y == 0,
            chance_of_zero,
            chance_of_zero * (1 - chance_of_zero),
        )
        block_weights = None if weights is None else weights[rows]
        return np.array([weighted(summand, block_weights).sum() for summand in summands])

    return _Sums(*np.asarray(sum(in_parallel(of_block, range(0, len(counts), block_length)))))
