"""Turn a logistic regression into a points score: small whole numbers to add up at the bedside.

Each predictor is cut into bands. A band's points are its mean contribution to the log-odds, above that of the
predictor's lowest band, in units that give the strongest predictor ten points. This follows Sullivan, Massaro and
D'Agostino (2004), except that the risk of each total comes from a logistic regression on the totals themselves.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.common.arrays import Array
from workbench.formula.design.matrix import design_matrix
from workbench.formula.language.bases import mean_and_sd, weighted_quantiles
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Variables
from workbench.formula.meaning.inputs import Input, round_step
from workbench.inference.descriptive.binary_scores import EventCounts, auc, logistic_lines
from workbench.quantities.mean_surface import MeanSurface
from workbench.results.records.regression_results import Score, ScoreItem

_MOST_POINTS = 10  # for the strongest predictor
_MOST_ITEMS = 20
_MOST_BANDS = 6
_INNER_RANGE = np.array([0.05, 0.95])  # the quantiles between which an amount is cut


class _Bands(NamedTuple):
    """The bands of one predictor. None is empty."""

    labels: list[str]
    codes: Array  # each row's band


def points_score(surface: MeanSurface) -> Score | None:
    """Return the score of a logit, or a record that says why it has none. Return None if nothing affects the risk."""
    if not any(surface.regression.formula.terms):
        return None
    if obstacle := _obstacle(surface):
        return Score(message=obstacle)
    variables = surface.targets.on(surface.frame)
    design = design_matrix(surface.regression.formula.terms, variables).whole
    bands = {item.name: _bands(item, surface.frame[item.name], surface.weights) for item in surface.inputs}
    log_odds = {name: _log_odds_by_band(surface, design, name, bands[name].codes) for name in bands}
    log_odds_per_point = max(by_band.max() for by_band in log_odds.values()) / _MOST_POINTS
    if not log_odds_per_point > 0:
        return None
    points = {name: np.round(by_band / log_odds_per_point).astype(int) for name, by_band in log_odds.items()}
    return _calibrated_score(surface, variables, bands, points, log_odds_per_point)


def _obstacle(surface: MeanSurface) -> str | None:
    """Return why the model can have no score, for the user."""
    regression = surface.regression
    if regression.offset is not None or any(len(columns_of(term)) != 1 for term in regression.formula.terms if term):
        return "Points add up only in a model with no interaction and no offset."
    if len(surface.varied_inputs) < len(surface.inputs) or len(surface.inputs) > _MOST_ITEMS:
        return "The model has too many predictors or levels for a score that is added up by hand."
    if surface.uncertainty.null_space.any():
        return "Some coefficients have no finite estimate, and so no number of points."
    return None


def _log_odds_by_band(surface: MeanSurface, design: Array, name: str, codes: Array) -> Array:
    """Return a predictor's mean contribution to the log-odds in each of its bands, less the lowest of those."""
    layout = surface.regression.design
    columns = layout.columns_of([piece for piece in layout.pieces if columns_of(piece.term) == (name,)])
    by_row = design[:, columns] @ surface.uncertainty.point[columns]
    by_band = np.bincount(codes, surface.sizes * by_row) / np.bincount(codes, surface.sizes)
    return np.asarray(by_band - by_band.min())


def _calibrated_score(
    surface: MeanSurface,
    variables: Variables,
    bands: dict[str, _Bands],
    points: dict[str, Array],
    log_odds_per_point: float,
) -> Score:
    """Return the score with the risk of each total, and with what it loses beside the model."""
    totals = np.sum([points[name][bands[name].codes] for name in bands], axis=0)
    regression = surface.regression
    events = (regression.response.values * regression.units.row_weights)[surface.rows]
    tally = EventCounts(events, surface.sizes - events)
    # The risks are fitted to the totals themselves, so that rounding and banding leave the table calibrated.
    intercept, slope = logistic_lines((totals - totals.mean())[None] * log_odds_per_point, tally)[0]
    possible_totals = np.arange(sum(by_band.max() for by_band in points.values()) + 1)
    risk_by_total = expit(intercept + slope * log_odds_per_point * (possible_totals - totals.mean()))
    if not np.isfinite(risk_by_total).all():
        return Score(message="The totals separate the outcomes, so no risk can be fitted to them.")
    fitted_risks = surface.targets.means(variables)[None].rows(surface.uncertainty.point)
    gaps = np.abs(risk_by_total[totals] - fitted_risks)
    auc_of_score = auc(1.0 + totals, tally)
    return Score(
        items=tuple(
            ScoreItem(predictor=name, points=dict(zip(bands[name].labels, points[name].tolist(), strict=True)))
            for name in bands
        ),
        risks=tuple(risk_by_total.tolist()),
        totals_seen=(int(totals.min()), int(totals.max())),
        auc=auc_of_score,
        auc_lost=auc(fitted_risks, tally) - auc_of_score,
        mean_risk_gap=np.average(gaps, weights=surface.sizes),
        largest_risk_gap=gaps.max(),
    )


def _bands(item: Input, column: pd.Series, weights: Array | None) -> _Bands:
    """Return a band for each level or each of a few values, or else bands between round numbers."""
    if item.labels:
        return _Bands(item.labels, pd.Index(item.values).get_indexer(column))
    values = column.to_numpy(float)
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_BANDS:
        return _Bands([f"{value:g}" for value in distinct], codes)
    cuts = _round_cuts(values, weights)
    if not len(cuts):
        cuts = distinct[[len(distinct) // 2]]
    occupied, codes = np.unique(np.searchsorted(cuts, values, "right"), return_inverse=True)
    cuts = cuts[occupied[1:] - 1]
    if not len(cuts):
        return _Bands(["any"], codes)
    inner_labels = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
    return _Bands([f"under {cuts[0]:g}", *inner_labels, f"{cuts[-1]:g} or more"], codes)


def _round_cuts(values: Array, weights: Array | None) -> Array:
    """Return a few evenly spaced round numbers within the inner range of the values. There may be none."""
    _, sd = mean_and_sd(values, weights)
    step = round_step(sd / 2)
    low, high = weighted_quantiles(values, weights, _INNER_RANGE)
    inner_bands = _MOST_BANDS - 2  # the first and the last are open
    step *= np.ceil(max(high - low, step) / step / inner_bands)
    multiples = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return np.array([float(f"{cut:.12g}") for cut in multiples])  # so that 3 × 0.1 is 0.3
