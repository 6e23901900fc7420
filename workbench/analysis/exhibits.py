"""What the report draws. It is worked out only when a report is wanted."""

from itertools import takewhile

import numpy as np
import pandas as pd

from workbench.density.model import Transform
from workbench.diagnostics.agreement import agreements
from workbench.diagnostics.curves import parameter_curves
from workbench.diagnostics.discrimination import discrimination
from workbench.faults import Faults
from workbench.fitting.fitted import Fitted
from workbench.formula.equations import regression_equations
from workbench.graph.modes import interpreting
from workbench.inference.maximum import Maximum
from workbench.inference.search import LARGE
from workbench.options import Options
from workbench.quantities.calculator import calculator
from workbench.quantities.regression import coefficient_draws, effects_of
from workbench.results.exhibits import (
    Calculator,
    ColumnSummary,
    EffectCurve,
    ModelExhibits,
    SearchPath,
    SeparationPlot,
    Surface,
)
from workbench.results.math import Equation

_MOST_COLUMNS = 60
_MOST_POINTS = 400


def model_exhibits(fit: Fitted, options: Options, is_scored: bool) -> ModelExhibits:
    faults, maximum = Faults(), fit.mle.maximum
    attempt = faults.attempt
    by_bins, by_groups = attempt("the figures of fit", lambda: agreements(fit, options)) or ([], [])
    effects, scorer = attempt("the figures of effects", lambda: _effects(fit, options, is_scored)) or ([], None)
    return ModelExhibits(
        equations=tuple(attempt("the equations", lambda: _equations(fit)) or ()),
        curves=attempt("the likelihood's curves", lambda: parameter_curves(fit, options)) or (),
        effects=tuple(effects),
        discrimination=attempt("the ROC curve", lambda: discrimination(fit)),
        calculator=scorer,
        frequencies=tuple(by_bins),
        groups=tuple(by_groups),
        search=attempt("the search's path", lambda: _search_path(maximum)) if maximum and len(maximum.x) else None,
        separation=attempt("the figure of separation", lambda: _separation(maximum)) if maximum else None,
    ).adding(faults=tuple(faults.said) or None)


def _equations(fit: Fitted) -> list[Equation]:
    with interpreting():
        if fit.regression:
            return regression_equations(fit.regression)
        return fit.graph.typesetter.equations(fit.graph.parts.latents)


def _effects(fit: Fitted, options: Options, is_scored: bool) -> tuple[list[EffectCurve], Calculator | None]:
    if not (regression := fit.regression) or not (effects := effects_of(fit, regression, options)):
        return [], None
    is_reliable = fit.posterior and fit.posterior.record.status == "ok"
    draws = coefficient_draws(fit, regression) if is_reliable else None
    return effects.curves(), calculator(effects, draws) if is_scored else None


def _search_path(maximum: Maximum) -> SearchPath:
    # The last leap to a limit gains nothing, and would squeeze the rest of the picture.
    first, second = (
        list(takewhile(lambda point: maximum.is_regular or point.value < maximum.value - 1e-6, path)) or path[:1]
        for path in (maximum.search_path, maximum.optimum.path)
    )
    path = [*first, *second]
    model = maximum.model
    search = SearchPath(values=[point.value for point in path], newton_from=len(first))
    if model.size > 2 or model.latents or model.likelihood.length > LARGE:
        return search
    points = np.array([point.x for point in path]) @ model.basis.T
    errors = np.linalg.norm(model.basis @ maximum.root, axis=1)
    reach = np.where(errors > 0, np.minimum(2.5 * errors, 4 + np.ptp(points, axis=0)), 0.0)
    centre = model.basis @ maximum.x if maximum.is_regular else points[-1]
    low, high = np.minimum(points.min(axis=0), centre - reach), np.maximum(points.max(axis=0), centre + reach)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    axes = np.linspace(low - margin, high + margin, 45).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, model.size)
    labels = [
        variable.labels[i] + ("" if variable.transform is Transform.IDENTITY else ", unconstrained")
        for variable in model.parameters
        for i in range(len(variable.coordinates))
    ]
    drops = model.likelihood.totals(model.from_pymc(grid)) - maximum.value
    return search.adding(surface=Surface(labels=tuple(labels), axes=tuple(axes), values=drops, path=tuple(points.T)))


def _separation(maximum: Maximum) -> SeparationPlot | None:
    separation, model = maximum.separation, maximum.model
    if separation is None or not model.outcomes or not model.likelihood.row_terms:
        return None
    term, outcome = model.likelihood.row_terms[0], model.outcomes[0]
    direction = np.append(separation.direction, np.zeros(len(model.start) - model.size))
    moves = [np.broadcast_to(design(direction) - design(0 * direction), term.length) for design in term.designs]
    position, separated = max(moves, key=lambda move: np.abs(move).max()), separation.rows[: term.length]
    rows = np.concatenate(
        [(part := np.flatnonzero(kind))[:: 1 + len(part) // _MOST_POINTS] for kind in (separated, ~separated)]
    )
    values = outcome.values if outcome.trials is None else outcome.values / np.maximum(outcome.trials, 1)
    return SeparationPlot(
        position=(position * separated)[rows], outcome=values[rows], separated=tuple(separated[rows].tolist())
    )


def column_summaries(table: pd.DataFrame | dict[str, pd.Series]) -> tuple[ColumnSummary, ...]:
    found = []
    for name, column in list(table.items())[:_MOST_COLUMNS]:
        summary = ColumnSummary(name=str(name), missing=int(column.isna().sum()))
        is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        if is_number and column.notna().any():
            numbers = {"mean": column.mean(), "sd": column.std(), "least": column.min(), "most": column.max()}
            summary = ColumnSummary(**summary.model_dump(exclude_unset=True), **numbers)
        if not is_number or column.iloc[:1000].nunique() <= 8:
            counts = column.value_counts()
            counts = counts.sort_index() if len(counts) <= 8 else counts
            levels = tuple(
                (f"{level:g}" if is_number else str(level)[:60], int(n)) for level, n in counts.head(8).items()
            )
            summary = summary.adding(levels=levels, level_count=len(counts))
        found.append(summary)
    return tuple(found)
