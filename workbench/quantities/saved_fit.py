"""Each fit in the form that `predict` takes."""

import numpy as np

from workbench.common.arrays import random_stream
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import as_reported
from workbench.formula.language.usage import columns_of
from workbench.formula.regression import Regression
from workbench.inference.irregular.limit import Limit
from workbench.inference.mle.estimates import PointEstimate
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import Transform
from workbench.quantities.group_effects import saved_groupings
from workbench.results.records.base import extended
from workbench.results.records.saved_fits import (
    Probe,
    SavedBaseline,
    SavedFit,
    SavedFormula,
    SavedLimit,
    SavedSandwich,
    Vector,
)

_MOST_SAVED = 400_000  # numbers of a baseline


def saved_fit(fit: Fit) -> SavedFit | None:
    if (intervals := fit.mle.summariser) is None:
        return None
    maximum, regression, basis = intervals.maximum, fit.regression, fit.model.basis
    found = (
        as_reported(intervals.by_model, maximum, regression)
        if regression
        else intervals.by_model.mapped(basis @ maximum.x, basis)
    )
    sandwich = intervals.sandwich if intervals.sandwich_use else None
    saved = None
    if sandwich:
        saved = SavedSandwich(
            root=sandwich.covariance_factor.T.tolist(),
            blind=sandwich.inestimable.T.tolist(),
            df=sandwich.df,
            asked=intervals.is_robust_asked,
        )
    return extended(
        SavedFit(
            point=found.point.tolist(),
            root=found.covariance_factor.T.tolist(),
            flats=found.null_space.T.tolist(),
            variables={variable.name: variable.labels for variable in fit.model.parameters},
        ),
        formula=_formula(fit, regression, maximum) if regression else None,
        probe=None if regression else _probe(maximum),
        sandwich=saved,
        guesses=dict(fit.graph.declaration.guesses) or None,
        limit=_limit(found.limit),
        is_at_barrier=maximum.is_at_barrier,
        declared_rows=None if regression else _declared_rows(fit.mle.estimates, maximum),
    )


def _declared_rows(estimates: list[PointEstimate], maximum: Maximum) -> dict[str, int | Vector]:
    """Return what the covariance on the declared scale needs, since a saved run has no model to give the transforms."""
    rows: dict[str, int | Vector] = {}
    for estimate in estimates:
        if estimate.variable.transform is Transform.IDENTITY:
            rows[estimate.label] = estimate.variable.coordinates[estimate.index]
        else:
            rows[estimate.label] = tuple((estimate.gradient @ maximum.covariance_factor).tolist())
    return rows


def _limit(limit: Limit | None) -> SavedLimit | None:
    if limit is None:
        return None
    return SavedLimit(step=limit.step.tolist(), ways=limit.ways.T.tolist())


def _formula(fit: Fit, regression: Regression, maximum: Maximum) -> SavedFormula:
    numbers = regression.variables.frame[list(columns_of(tuple(regression.formula.predictors)))].select_dtypes("number")
    return extended(
        SavedFormula(
            text=regression.formula.text,
            dot=regression.formula.dot,
            family=regression.family,
            link=regression.link,
            memory=regression.variables.memory,
            parameters=regression.targets.labels,
            groupings=tuple(saved_groupings(fit, maximum)) if regression.groupings else (),
            weights=regression.weight_column,
            ranges={name: (column.min(), column.max()) for name, column in numbers.items()},
            case_control=regression.question.case_control,
        ),
        levels=regression.response.levels,
        time=regression.targets.time,
        baseline=_baseline(fit),
    )


def _baseline(fit: Fit) -> SavedBaseline | None:
    if (baseline := fit.targets.baseline) is None:
        return None
    return SavedBaseline(**{name: values.tolist() for name, values in baseline.thinned(_MOST_SAVED)._asdict().items()})


def _probe(maximum: Maximum) -> Probe | None:
    """Off the maximum, where a coefficient may be zero, or so large that the rows no longer feel it."""
    model, direction = maximum.model, random_stream(0, "probe").normal(size=len(maximum.x))
    for distance in (0.1, 1e-3, 1e-5):
        x = maximum.interior + distance * direction
        if np.isfinite(loglik := model.objective().evaluate(x, 0).value):
            return Probe(point=(model.basis @ x).tolist(), loglik=loglik)
    return None
