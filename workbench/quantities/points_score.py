"""A points score from a logit: small whole numbers to add up at the bedside."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.common.arrays import Array
from workbench.formula.design.matrix import design_matrix
from workbench.formula.language.bases import mean_and_sd, weighted_quantiles
from workbench.formula.meaning.inputs import Input, round_step
from workbench.inference.descriptive.binary_scores import Tally, auc, logistic_lines
from workbench.quantities.mean_surface import MeanSurface
from workbench.results.records.regression_results import Score, ScoreItem

_MOST_POINTS = 10  # for the strongest predictor
_MOST_ITEMS = 20
_MOST_BANDS = 6


def points_score(surface: MeanSurface) -> Score | None:
    regression, targets, point = surface.regression, surface.targets, surface.uncertainty.point
    terms = [term for term in regression.formula.terms if term]
    if not terms:
        return None
    columns_of = {term: {name for node in term for name in node.columns} for term in terms}
    if regression.offset is not None or any(len(columns) != 1 for columns in columns_of.values()):
        return Score(message="Points add up only in a model with no interaction and no offset.")
    if len(surface.shown) < len(surface.inputs) or len(surface.inputs) > _MOST_ITEMS:
        return Score(message="The model has too many predictors or levels for a score that is added up by hand.")
    if surface.uncertainty.null_space.any():
        return Score(message="Some coefficients have no finite estimate, and so no number of points.")

    rows = targets.on(surface.frame)
    design = design_matrix(regression.formula.terms, rows).whole
    bands, contributions = [], []
    for item in surface.inputs:
        own = regression.design.columns_of(
            [p for p in regression.design.pieces if columns_of.get(p.term) == {item.name}]
        )
        labels, codes = _bands(item, surface.frame[item.name], surface.weights)
        by_band = np.bincount(codes, surface.sizes * (design[:, own] @ point[own])) / np.bincount(codes, surface.sizes)
        bands.append((labels, codes))
        contributions.append(by_band - by_band.min())
    unit = max(contribution.max() for contribution in contributions) / _MOST_POINTS
    if not unit > 0:
        return None
    points = [np.round(contribution / unit).astype(int) for contribution in contributions]
    totals = np.sum([own[codes] for own, (_, codes) in zip(points, bands, strict=True)], axis=0)

    response = regression.response
    events = response.values[surface.rows] * (1 if surface.weights is None else surface.weights)
    tally = Tally(events, surface.sizes - events)
    # Fitted to the totals themselves, so that rounding and banding leave the table calibrated.
    line = logistic_lines((totals - totals.mean())[None] * unit, tally)[0]
    possible = np.arange(sum(own.max() for own in points) + 1)
    risk = expit(line[0] + line[1] * unit * (possible - totals.mean()))
    if not np.isfinite(risk).all():
        return Score(message="The totals separate the outcomes, so no risk can be fitted to them.")
    fitted = targets.means(rows)[None].rows(point)
    gaps = np.abs(risk[totals] - fitted)
    return Score(
        items=tuple(
            ScoreItem(predictor=item.name, points=dict(zip(labels, own.tolist(), strict=True)))
            for item, (labels, _), own in zip(surface.inputs, bands, points, strict=True)
        ),
        risks=tuple(risk.tolist()),
        totals_seen=(int(totals.min()), int(totals.max())),
        auc=auc(1.0 + totals, tally),
        auc_lost=auc(fitted, tally) - auc(1.0 + totals, tally),
        mean_risk_gap=np.average(gaps, weights=surface.sizes),
        largest_risk_gap=gaps.max(),
    )


def _bands(item: Input, column: pd.Series, weights: Array | None) -> tuple[list[str], Array]:
    """A level each, or bands between round numbers. None is empty."""
    if item.labels:
        return item.labels, pd.Index(item.values).get_indexer(column)
    values = column.to_numpy(float)
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_BANDS:
        return [f"{value:g}" for value in distinct], codes
    step = round_step(mean_and_sd(values, weights)[1] / 2)
    low, high = weighted_quantiles(values, weights, np.array([0.05, 0.95]))
    step *= np.ceil(max(high - low, step) / step / (_MOST_BANDS - 2))
    cuts = np.array([float(f"{cut:.12g}") for cut in step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)])
    cuts = cuts if len(cuts) else distinct[[len(distinct) // 2]]
    occupied, codes = np.unique(np.searchsorted(cuts, values, "right"), return_inverse=True)
    cuts = cuts[occupied[1:] - 1]
    if not len(cuts):
        return ["any"], codes
    return [f"under {cuts[0]:g}", *(f"{a:g} to under {b:g}" for a, b in pairwise(cuts)), f"{cuts[-1]:g} or more"], codes
