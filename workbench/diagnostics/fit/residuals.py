"""Randomised quantile residuals: where each outcome lies in its own fitted distribution.

With Fᵢ the fitted distribution function of observation i, draw uᵢ uniformly between Fᵢ(yᵢ−) and Fᵢ(yᵢ). The two differ
only for a count or a censored time. If the model is right the uᵢ are uniform, and the residuals Φ⁻¹(uᵢ) are standard
normal. See Dunn and Smyth (1996), "Randomized quantile residuals".

Uniformity is judged by Neyman's (1937) smooth test. With mₖ the mean over the observations of the k-th Legendre
polynomial of 2u − 1, scaled to a variance of 1, n (m₁² + … + m₄²) is χ² with 4 degrees of freedom. Under sampling or
propensity weights the means are weighted, and the weighting gives their covariance.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc, eval_legendre, ndtri

from workbench.common.arrays import Array, random_stream
from workbench.fitting.fit import Fit
from workbench.graph.reading.predictive import cdf_on_rows
from workbench.inference.hypothesis.score_test import zero_totals_test
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.weighting import Weighting
from workbench.results.records.check_results import MISFIT_P, Residuals
from workbench.results.records.report_data import Curve

_MOST_ROWS = 5000  # a larger table is sampled
_FEWEST_ROWS = 20
_LARGEST_SUMMED_COUNT = 2000
_NEAREST = 1e-9  # to 0 or 1, so that every residual is finite
_MATERIAL_MEAN = 0.05  # of a polynomial whose SD is 1; a smaller departure is not named, however significant
_CURVE_POINTS = 120

type _Departure = Literal["low", "high", "wide", "narrow", "left", "right", "heavy", "light"]

# What it means that the mean of the first, second, third or fourth polynomial is negative, or positive.
_DEPARTURES: tuple[tuple[_Departure, _Departure], ...] = (
    ("low", "high"),
    ("narrow", "wide"),
    ("left", "right"),
    ("light", "heavy"),
)


class UniformResiduals(NamedTuple):
    """The u of some observations, with any weighting of their rows."""

    values: Array
    weighting: Weighting | None


def residuals_of(fit: Fit, seed: int) -> Residuals | None:
    """Return the smooth test of the residuals, or None if the model has none.

    The test is conservative, since the parameters were fitted to the same rows.
    """
    residuals = uniform_residuals(fit, seed)
    if residuals is None:
        return None
    uniforms, weighting = residuals
    degrees = 1 + np.arange(len(_DEPARTURES))
    polynomials = eval_legendre(degrees, 2 * uniforms[:, None] - 1) * np.sqrt(2 * degrees + 1)
    if weighting:
        polynomials *= weighting.weights[:, None]
    means = polynomials.mean(axis=0)
    if weighting is None:
        p = float(chdtrc(len(degrees), len(uniforms) * means @ means))
    elif test := zero_totals_test(polynomials, weighting):
        p = test.p
    else:
        return None
    worst = int(np.argmax(np.abs(means)))
    departure = None
    if p < MISFIT_P and abs(means[worst]) > _MATERIAL_MEAN:
        if_negative, if_positive = _DEPARTURES[worst]
        departure = if_positive if means[worst] > 0 else if_negative
    return Residuals(rows=len(uniforms), p=p, departure=departure)


def residual_curve(fit: Fit, seed: int) -> Curve | None:
    """Return the residuals' normal Q-Q plot. Its points are evenly spaced, so that the tails keep every row."""
    residuals = uniform_residuals(fit, seed)
    if residuals is None:
        return None
    uniforms, weighting = residuals
    weights = np.ones(len(uniforms)) if weighting is None else weighting.weights[np.argsort(uniforms)]
    expected = ndtri((np.cumsum(weights) - weights / 2) / len(uniforms))
    evenly_spaced = np.linspace(expected[0], expected[-1], _CURVE_POINTS)
    kept = np.unique(np.searchsorted(expected, evenly_spaced).clip(max=len(uniforms) - 1))
    return Curve(x=expected[kept], y=ndtri(np.sort(uniforms))[kept])


def uniform_residuals(fit: Fit, seed: int) -> UniformResiduals | None:
    """Return u for each observation, or for a sample of very many, in the rows' order. None if it cannot be had."""
    model, maximum = fit.model, fit.mle.maximum
    if maximum is None or not _has_a_distribution_for_each_row(fit) or round(model.units.sample_size) < _FEWEST_ROWS:
        return None
    rng = random_stream(seed, "residuals")
    x = _with_latents_drawn(model, maximum.limit_point, rng)
    if x is None:
        return None
    rows = model.units.sample_observations(_MOST_ROWS, rng)
    steps = _steps_of_cdf(fit, x, rows)
    if steps is None:
        return None
    lower, upper = steps
    uniforms = lower + (upper - lower) * rng.random(len(rows))
    if not np.isfinite(uniforms).all():
        return None
    weighting = model.weighting.of_rows(rows) if model.weighting else None
    return UniformResiduals(np.clip(uniforms, _NEAREST, 1 - _NEAREST), weighting)


def _has_a_distribution_for_each_row(fit: Fit) -> bool:
    model = fit.model
    if len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return False
    if model.kind.rows_have_latents and not fit.has_groups:
        return False
    (rv,) = fit.graph.model.observed_RVs
    return bool(rv.ndim == 1 and not rv.owner.op.ndim_supp)


def _with_latents_drawn(model: CompiledModel, x: Array, rng: np.random.Generator) -> Array | None:
    """Return x followed by a draw of any latents given the data. Their modes would lie too near the data."""
    marginal = model.laplace()
    if marginal is None:
        return x
    mode = marginal.mode(x)
    if mode is None:
        return None
    deviations = mode.factor.correlate(rng.standard_normal(len(mode.x) - len(x)))
    return mode.x + np.pad(deviations, (len(x), 0))


def _steps_of_cdf(fit: Fit, x: Array, rows: Array) -> tuple[Array, Array] | None:
    """Return F(y−) and F(y) in these rows."""
    graph, model = fit.graph, fit.model
    (rv,), (outcome,) = graph.model.observed_RVs, model.outcomes
    y = outcome.values

    def cdf(values: Array) -> Array:
        return cdf_on_rows(graph, graph.distribution(rv), values, model.to_pymc(x), rows)

    try:
        upper = cdf(y)
        if not outcome.is_mass.any():
            return upper, upper
        return cdf(y - 1 if outcome.is_count else np.nextafter(y, -np.inf)), upper
    except (NotImplementedError, TypeError):  # PyMC lacks that function, or has it for one value at a time
        if not outcome.is_count or not model.likelihood.is_rowwise:
            return None
        if y.min() < 0 or y[rows].max() > _LARGEST_SUMMED_COUNT:
            return None
        return _steps_by_summing(model.likelihood.row_terms[0].take(rows), x)


def _steps_by_summing(term: RowTerm, x: Array) -> tuple[Array, Array]:
    """Return F(y−) and F(y) of a count, by adding up the probabilities from 0."""
    y = term.data[0]
    probabilities = (np.exp(term.with_outcome(np.full(term.length, k)).rows(x)) * (k < y) for k in range(y.max()))
    below = sum(probabilities, np.zeros(term.length))
    return below, below + np.exp(term.rows(x))
