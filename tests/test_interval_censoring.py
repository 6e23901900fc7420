"""Left and interval censoring, against survreg and against SciPy's distributions."""

import numpy as np
import pandas as pd
import pytest
from fates import EXPECTED, ROWS, derived, fitted
from helpers import estimates, said
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.formula.builder import log_densities
from workbench.formula.families.intervals import Intervals
from workbench.formula.families.response import Response

FORMULA = 'Surv(left, right, type = "interval2") ~ arm + x'
LAWS = {"weibull": stats.weibull_min(2), "lognormal": stats.lognorm(2), "loglogistic": stats.fisk(2)}


@pytest.mark.parametrize("family", LAWS)
def test_the_fit_is_survregs(family):
    run = fitted(FORMULA, family=family, effect=["arm"] if family == "weibull" else [])
    expected = EXPECTED[family]["interval"]
    assert (run.results.models[0].n, run.results.models[0].family) == (len(ROWS), family)
    assert run.mle.loglik == approx(expected["loglik"])
    assert estimates(run.mle)[:3] == approx(expected["estimate"], rel=1e-6)
    assert estimates(run.mle, "se")[:3] == approx(expected["se"], rel=1e-5)
    if family == "weibull":
        assert run.results.models[0].regression.observed.figures == {}
        assert run.validate(ROWS).scores.log_score == approx(expected["loglik"] / len(ROWS))
        exact, left_censored = (ROWS.left == ROWS.right).sum(), ROWS.left.isna().sum()
        assert f"{left_censored} known only to have come by some time and {exact} known exactly." in said(run)


def test_left_censoring_is_survregs():
    run = fitted('Surv(time, fate > 0, type = "left") ~ arm + x', family="weibull", effect=[])
    assert run.mle.loglik == approx(EXPECTED["weibull"]["left_loglik"])


def test_zero_and_infinity_are_open_ends_and_only_a_row_with_neither_end_is_missing():
    extra = pd.DataFrame({"left": [0, np.nan], "right": [np.inf, np.nan], "arm": 1, "x": 0.0})
    table = pd.concat([ROWS.fillna({"left": 0, "right": np.inf}), extra], ignore_index=True)
    run = fitted(FORMULA, table, family="weibull", simulate=20, jobs=1)
    assert (run.mle.status, run.mle.loglik) == ("ok", approx(EXPECTED["weibull"]["interval"]["loglik"]))
    assert run.results.data.rows_used == len(ROWS) + 1
    at = dict(zip(run.mle.parameters, estimates(run.mle), strict=True))
    risks = stats.weibull_min(at["shape"], scale=np.exp(at["Intercept"] + at["x"] * table.x[:-1])).cdf(10)
    assert derived(run, ["mean[arm=0]"]) == approx([risks.mean()])
    assert "like intervals cannot be drawn" in said(run) + run.html


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the branches that are not taken
@pytest.mark.parametrize("family", LAWS)
def test_the_far_tails_keep_their_digits(family):
    left, right = np.array([1e-12, 20.0, 0.0, 20.0]), np.array([2e-12, 21.0, 1e-12, np.inf])
    if family != "weibull":
        left[1::2], right[1] = 1e12, 2e12
    intervals, law = Intervals(left, right), LAWS[family]
    found = log_densities(family, [np.ones(4), np.full(4, 2.0)], Response("t", intervals.middles, intervals=intervals))
    survival = (lambda t: 1 / (1 + t**2)) if family == "loglogistic" else law.sf
    chances = np.where(left < 1, law.cdf(right) - law.cdf(left), survival(left) - survival(right))
    assert found == approx(np.log(chances), rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        (FORMULA, None, "--family weibull"),
        ('Surv(right, left, type = "interval2") ~ arm', "weibull", "no sooner than it starts"),
        ('Surv(left, right, fate, type = "interval") ~ arm', "weibull", "interval2"),
        ('Surv(left, right, type = "interval2", competing = fate == 2) ~ arm', "weibull", "competing events"),
        ('Surv(left, right, type = "interval2") ~ arm + left', "weibull", "cannot predict itself"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, family, message):
    with pytest.raises(wb.InputError, match=message):
        fitted(formula, **{"family": family} if family else {})


def test_intervals_with_the_same_middles_are_other_observations():
    rows = ROWS[(ROWS.left >= 2) & (ROWS.left < ROWS.right)]
    wider = 'Surv(left - 1, right + 1, type = "interval2") ~ arm'
    results = wb.regress(rows, FORMULA, wider, family="weibull", sample=False, profile=False).results
    assert [len(group) for group in results.comparable] == [1, 1] and not results.lr_tests


@pytest.mark.parametrize("ends", ["left - lag, right - lag", "left, ifelse(lag == 0, right, 99)"])
def test_a_missing_value_of_another_column_opens_no_end(ends):
    table = ROWS.assign(lag=np.where(ROWS.id <= 20, np.nan, 0.0))
    run = fitted(f'Surv({ends}, type = "interval2") ~ arm', table, family="weibull", effect=[])
    assert run.results.data.rows_used == len(ROWS) - 20


@pytest.mark.parametrize("ends", ["ifelse(exact == 1, right, left), right", "left, ifelse(exact == 1, left, right)"])
def test_an_end_that_only_some_rows_borrow_may_be_open_in_the_rest(ends):
    table = ROWS.assign(left=ROWS.left.where(ROWS.left > 0), right=ROWS.right.where(ROWS.right < np.inf))
    table["exact"] = 1 * (table.left == table.right)
    assert table.left.isna().any() and table.right.isna().any()
    run = fitted(f'Surv({ends}, type = "interval2") ~ arm', table, family="weibull", effect=[])
    assert run.results.data.rows_used == len(ROWS)
