"""Tests of proportional hazards and odds: with offsets, and under other codings of one model. Simulated data."""

import numpy as np
import pandas as pd
import pytest
from helpers import estimates
from pytest import approx
from scipy import stats
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import workbench as wb
from workbench.diagnostics.fit import proportionality

rng = np.random.default_rng(22)
ROWS = pd.DataFrame({"x": rng.normal(size=500), "site": rng.choice(["a", "b", "c"], 500), "died": 1})
ROWS["load"] = 0.6 * ROWS.x + rng.normal(size=500)
ROWS["time"] = np.exp(0.5 * ROWS.x + ROWS.load) * rng.weibull(4, 500)
ROWS["grade"] = np.digitize(0.5 * ROWS.x + ROWS.load + rng.logistic(size=500), [-1, 0, 1.5])


def model_of(formula, table=ROWS, **options):
    return wb.regress(table, formula, sample=False, profile=False, **options).results.models[0]


def score_p(loglik, point, df):
    score, hessian = approx_fprime(point, loglik, centered=True), approx_hess(point, loglik)
    return stats.chi2.sf(score @ np.linalg.solve(-hessian, score), df)


def drift_p(columns, offset):
    """Of the first column's hazard ratio, from the partial likelihood written out. No times tie."""
    curve, at_risk = SurvfuncRight(ROWS.time, ROWS.died), ROWS.time.to_numpy() >= ROWS.time.to_numpy()[:, None]
    share_before = 1 - np.append(1, curve.surv_prob)[np.searchsorted(curve.surv_times, ROWS.time)]

    def loglik(v):
        eta = columns @ v[:-1] + offset + v[-1] * np.outer(share_before, columns[:, 0])
        return eta.trace() - np.log((np.exp(eta) * at_risk).sum(axis=1)).sum()

    return score_p(loglik, np.append(PHReg(ROWS.time, columns, offset=offset).fit().params, 0), 1)


def test_a_weibulls_offset_moves_the_log_hazard_by_a_multiple_of_itself():
    checks = model_of("Surv(time, died) ~ x + offset(load)", family="weibull").checks
    assert checks.proportional_hazards == approx(drift_p(ROWS[["x", "load"]].to_numpy(), np.zeros(500)), rel=1e-3)
    assert checks.proportional_hazards > 0.05


@pytest.mark.parametrize("offset", ["2 * x", "0 * x + 1"])
def test_a_weibulls_offset_that_adds_nothing_changes_nothing(offset):
    checks = model_of(f"Surv(time, died) ~ x + offset({offset})", family="weibull").checks
    assert checks.proportional_hazards == approx(drift_p(ROWS[["x"]].to_numpy(), np.zeros(500)), rel=1e-3)


def test_a_cox_models_offset_is_held():
    checks = model_of("Surv(time, died) ~ x + offset(-4 * load)").checks
    assert checks.proportional_hazards == approx(drift_p(ROWS[["x"]].to_numpy(), -4 * ROWS.load.to_numpy()), rel=1e-3)


def test_proportional_odds_with_an_offset():
    model = model_of("grade ~ x + offset(load)", family="cumulative")
    x, load = ROWS[["x"]].to_numpy(), ROWS[["load"]].to_numpy()

    def loglik(v):
        below = expit(v[1:4] - load - x * (v[0] + np.append(0, v[4:])))
        return np.log(np.diff(below, prepend=0, append=1)[np.arange(500), ROWS.grade]).sum()

    assert model.checks.proportional_odds == approx(score_p(loglik, np.append(estimates(model.mle), [0, 0]), 2), 1e-3)


@pytest.mark.parametrize(("outcome", "family"), [("Surv(time, died)", "cox"), ("grade", "cumulative")])
@pytest.mark.parametrize("most_rows", [500, 300])
def test_a_columns_p_depends_on_no_reference_origin_or_order(outcome, family, most_rows, monkeypatch):
    monkeypatch.setattr(proportionality, "_MOST_ROWS", most_rows)
    recoded = ROWS.assign(x=2000 - 5 * ROWS.x, site=ROWS.site.replace("a", "z")).sample(frac=1, random_state=1)
    one, other = (
        model_of(f"{outcome} ~ site * x + I(x^2) + load", table, family=family).checks for table in (ROWS, recoded)
    )
    assert one.proportional_by_column == approx(other.proportional_by_column, rel=1e-4)
