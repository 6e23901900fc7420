"""Reduce a fit to what `predict` and `validate` need of it, which a run saves in fits.json."""

import numpy as np

from workbench.common.arrays import random_stream
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.summariser import Summariser, WaldSummariser
from workbench.fitting.pooled.summariser import PooledSummariser
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.language.usage import columns_of
from workbench.formula.over_time.competing_cause import CompetingCause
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
    SavedBetween,
    SavedCompetingCause,
    SavedFit,
    SavedFormula,
    SavedLimit,
    SavedSandwich,
    Vector,
)

_MOST_BASELINE_NUMBERS = 400_000
_MOST_NUMBERS_OF_DRAWS = 100_000  # of a competing cause's parameters
_PROBE_DISTANCES = (0.1, 1e-3, 1e-5)  # each is tried until the log-likelihood there is finite


def saved_fit(fit: Fit) -> SavedFit | None:
    """Return a fit's entry in fits.json, or None if it has no maximum.

    A formula's estimates are saved on the reported scale, and a hand-written model's in PyMC's coordinates.
    """
    summariser, maximum = fit.summariser, fit.mle.maximum
    if summariser is None or maximum is None:
        return None
    regression = fit.regression
    if regression:
        uncertainty = summariser.as_reported(summariser.by_model, fit.model, regression)
    else:
        uncertainty = summariser.by_model.mapped(fit.model.basis @ maximum.x, fit.model.basis)
    saved = extended(
        SavedFit(
            point=uncertainty.point.tolist(),
            root=uncertainty.covariance_factor.T.tolist(),
            flats=uncertainty.null_space.T.tolist(),
            variables={variable.name: variable.labels for variable in fit.model.parameters},
        ),
        sandwich=_sandwich(fit),
        between=_between(summariser),
        guesses=dict(fit.graph.declaration.guesses) or None,
        limit=_limit(uncertainty.limit),
        is_at_barrier=maximum.is_at_barrier,
    )
    if regression:
        return extended(saved, formula=_formula(fit, regression))
    return extended(saved, probe=_probe(maximum), declared_rows=_declared_rows(fit.mle.estimates, maximum))


def _between(summariser: WaldSummariser) -> SavedBetween | None:
    uncertainty = summariser.by_model
    if not isinstance(summariser, PooledSummariser) or uncertainty.between is None:
        return None
    factor, tables = uncertainty.between
    return SavedBetween(root=summariser.whitened(factor).T.tolist(), tables=tables, df=uncertainty.df)


def _sandwich(fit: Fit) -> SavedSandwich | None:
    """Return the robust covariance, if robust standard errors are reported."""
    summariser = fit.summariser
    assert isinstance(summariser, Summariser | PooledSummariser)
    sandwich = summariser.sandwich
    if not sandwich or not summariser.sandwich_use:
        return None
    return SavedSandwich(
        root=sandwich.covariance_factor.T.tolist(),
        blind=sandwich.inestimable.T.tolist(),
        df=sandwich.df,
        asked=summariser.sandwich_use.asked,
        is_weighted=summariser.sandwich_use.weights is not None,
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


def _formula(fit: Fit, regression: Regression) -> SavedFormula:
    numbers = regression.variables.frame[list(columns_of(tuple(regression.formula.predictors)))].select_dtypes("number")
    observed = {name: regression.observed_values(name) for name in numbers}
    errors = regression.formula.standard_errors
    return extended(
        SavedFormula(
            text=regression.formula.text,
            dot=regression.formula.dot,
            family=regression.family,
            link=regression.link,
            memory=regression.variables.memory,
            parameters=regression.targets.labels,
            groupings=tuple(saved_groupings(fit)) if regression.groupings else (),
            weights=regression.weight_column,
            ranges={name: (column.min(), column.max()) for name, column in observed.items()},
            case_control=regression.question.case_control,
        ),
        standard_errors=errors.text if errors else None,
        levels=regression.response.levels,
        time=regression.targets.time,
        baseline=_baseline(fit.targets.baseline),
        is_competed=fit.targets.is_competed,
        competing=_competing_cause(fit.targets.competing),
    )


def _competing_cause(cause: CompetingCause | None) -> SavedCompetingCause | None:
    if cause is None:
        return None
    draws = np.empty(0) if cause.draws is None else cause.draws
    return SavedCompetingCause(
        point=cause.point.tolist(),
        root=cause.covariance_factor.T.tolist(),
        flats=cause.null_space.T.tolist(),
        baseline=_baseline(cause.baseline),
        sandwich=tuple(matrix.T.tolist() for matrix in cause.sandwich) if cause.sandwich else None,
        draws=draws[:: 1 + draws.size // _MOST_NUMBERS_OF_DRAWS].tolist(),
    )


def _baseline(whole: Baseline | None) -> SavedBaseline | None:
    if whole is None:
        return None
    baseline = whole.thinned(_MOST_BASELINE_NUMBERS)
    return SavedBaseline(
        ends=baseline.ends.tolist(),
        strata=baseline.strata.tolist(),
        times=baseline.times.tolist(),
        intercepts=baseline.intercepts.tolist(),
        errors=baseline.errors.tolist(),
        means=baseline.means.tolist(),
    )


def _probe(maximum: Maximum) -> Probe | None:
    """Return a point and its log-likelihood, by which `predict` checks that a study still declares the same model.

    The point is off the maximum, since there a coefficient may be zero, or so large that the rows no longer feel it.
    """
    model = maximum.model
    direction = random_stream(0, "probe").normal(size=len(maximum.x))
    direction[maximum.held] = 0.0
    for distance in _PROBE_DISTANCES:
        x = maximum.interior + distance * direction
        loglik = model.objective().evaluate(x, 0).value
        if np.isfinite(loglik):
            return Probe(point=(model.basis @ x).tolist(), loglik=loglik)
    return None
