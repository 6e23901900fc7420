"""Randomised quantile residuals (Dunn and Smyth, 1996): where each outcome lies in its own fitted distribution."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, eval_legendre, ndtri

from workbench.common.arrays import Array, random_stream
from workbench.fitting.fit import Fit
from workbench.graph.reading.predictive import cdf_on_rows
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.results.records.report_data import Curve
from workbench.results.records.run_results import MISFIT_P, Residuals

_MOST_ROWS = 5000
_FEWEST_ROWS = 20
_MOST_SUMMED = 2000  # counts
_NEAREST = 1e-9  # to 0 or 1
_MATTERS = 0.05  # the mean of a polynomial whose SD is 1
_POINTS = 120
# What it means that the first, second, third or fourth polynomial is low or high.
_DEPARTURES: Any = (("low", "high"), ("narrow", "wide"), ("left", "right"), ("light", "heavy"))


def _shares(fit: Fit, seed: int) -> Array | None:
    """Uniform if the model is right. A count, or a censored time, is anywhere in the step that it has."""
    graph, model, maximum, rng = fit.graph, fit.model, fit.mle.maximum, random_stream(seed, "residuals")
    if (
        not maximum
        or len(model.outcomes) != 1
        or len(model.likelihood.terms) != 1
        or (model.latents and not fit.has_groups)
    ):
        return None
    (rv,), (outcome,), weights, x = (
        graph.model.observed_RVs,
        model.outcomes,
        model.likelihood.weights,
        maximum.limit_point,
    )
    total = round(model.likelihood.total_weight)
    if rv.ndim != 1 or rv.owner.op.ndim_supp or total < _FEWEST_ROWS:
        return None
    if model.latents:  # the modes lie too near the data, and a draw does not
        if (mode := Marginal(model).mode(x)) is None:
            return None
        x = mode.x + np.pad(mode.factor.correlate(rng.standard_normal(len(mode.x) - len(x))), (len(x), 0))
    rows = np.sort(rng.choice(total, min(total, _MOST_ROWS), replace=False))
    rows, y = rows if weights is None else np.searchsorted(np.cumsum(weights), rows, "right"), outcome.values

    def cdf(values: Array) -> Array:
        return cdf_on_rows(graph, graph.distribution(rv), values, model.to_pymc(x), rows)

    try:
        upper = cdf(y)
        lower = cdf(y - 1 if outcome.is_count else np.nextafter(y, -np.inf)) if outcome.is_mass.any() else upper
    except (NotImplementedError, TypeError):  # PyMC lacks that function, or has it for one value at a time
        if not outcome.is_count or not model.likelihood.row_terms or y.min() < 0 or y[rows].max() > _MOST_SUMMED:
            return None
        lower, upper = _summed(model.likelihood.row_terms[0].take(rows), x)
    shares = lower + (upper - lower) * rng.random(len(rows))
    return np.clip(shares, _NEAREST, 1 - _NEAREST) if np.isfinite(shares).all() else None


def _summed(term: RowTerm, x: Array) -> tuple[Array, Array]:
    """The chance of a count below each row's own, and of one no higher."""
    y = term.data[0]
    chances = (np.exp(term.with_outcome(np.full(term.length, k)).rows(x)) * (k < y) for k in range(y.max()))
    below = sum(chances, np.zeros(term.length))
    return below, below + np.exp(term.rows(x))


def residuals_of(fit: Fit, seed: int) -> Residuals | None:
    """By Neyman's smooth test, which errs on the safe side since the parameters were fitted."""
    if (shares := _shares(fit, seed)) is None:
        return None
    degrees = 1 + np.arange(len(_DEPARTURES))
    means = eval_legendre(degrees[:, None], 2 * shares - 1).mean(axis=1) * np.sqrt(2 * degrees + 1)
    p, worst = float(chdtrc(len(degrees), len(shares) * means @ means)), int(np.argmax(np.abs(means)))
    departs = p < MISFIT_P and abs(means[worst]) > _MATTERS
    return Residuals(rows=len(shares), p=p, departure=_DEPARTURES[worst][int(means[worst] > 0)] if departs else None)


def residual_curve(fit: Fit, seed: int) -> Curve | None:
    """Evenly along the normal's quantiles, so that the tails have every row."""
    if (shares := _shares(fit, seed)) is None:
        return None
    expected = ndtri((np.arange(len(shares)) + 0.5) / len(shares))
    shown = np.unique(
        np.searchsorted(expected, np.linspace(expected[0], expected[-1], _POINTS)).clip(max=len(shares) - 1)
    )
    return Curve(x=expected[shown], y=ndtri(np.sort(shares))[shown])
