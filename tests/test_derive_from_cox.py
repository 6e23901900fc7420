"""--derive on the effects of a Cox model, and on effects that are withheld. Simulated data."""

import numpy as np
import pandas as pd
import pytest
from helpers import said
from pytest import approx

import workbench as wb

rng = np.random.default_rng(4)
ROWS = pd.DataFrame({"x": rng.normal(size=200), "arm": rng.integers(2, size=200), "died": rng.integers(2, size=200)})
ROWS["time"] = rng.exponential(np.exp(ROWS.arm - 0.3 * ROWS.x))
ROWS["fate"] = rng.integers(3, size=200)
DERIVE = ["size = abs(`difference[arm=1 vs 0]`)", "hr = exp(arm)", "large = size > 0.1"]


def fitted(formula="Surv(time, died) ~ arm + x", **options):
    return wb.regress(ROWS, formula, **{"effect": "arm", "time": 1, "derive": DERIVE, "profile": False} | options)


def test_an_effect_is_built_on_alone_and_with_parameters():
    # Hazards are proportional, so this ratio of cumulative hazards is exp(arm), and the baseline's chance cancels.
    gap = "gap = log(1 - mean[arm=1]) / log(1 - mean[arm=0]) + hr + 0 * arm"
    run = fitted("Surv(time, died) ~ arm", derive=[*DERIVE, gap], robust=True)
    mle, posterior = run.mle.derived, run.posterior.derived
    difference, drawn = mle["difference[arm=1 vs 0]"], posterior["difference[arm=1 vs 0]"]
    assert (mle["size"].estimate, mle["size"].se) == approx((-difference.estimate, difference.se))
    assert posterior["size"].interval == approx([-end for end in drawn.interval[::-1]], abs=1e-3)
    assert (mle["gap"].estimate, mle["gap"].se) == approx((2 * mle["hr"].estimate, 2 * mle["hr"].se))
    assert (mle["gap"].se_robust, posterior["gap"].sd) == approx((2 * mle["hr"].se_robust, 2 * posterior["hr"].sd))
    assert (mle["large"].estimate, mle["large"].se) == (1, None)
    assert 0.5 < posterior["large"].mean < 1
    assert "probability that large is true" in said(run)


@pytest.mark.parametrize(
    ("outcome", "options", "reason"),
    [
        ("time, died", {"time": 1000}, "after the last follow-up"),
        ("time / 3, time, died", {}, "pieces of one"),
        ("time / 3, time, died", {"family": "exponential"}, "pieces of one"),
        ("time, fate == 2", {}, "compet"),
    ],
)
def test_what_is_built_on_a_withheld_effect_is_null(outcome, options, reason):
    run = fitted(f"Surv({outcome}) ~ arm + x", **options)
    assert [run.mle.derived[name].estimate is None for name in ("size", "hr", "large")] == [True, False, True]
    assert run.posterior.derived["size"].mean is None
    assert reason in said(run)
    assert run.html


def test_a_slip_is_named_and_not_the_effect_beside_it():
    with pytest.raises(wb.InputError, match="uses xx, which no model has"):
        fitted(derive="a = ratio[arm=1 vs 0] * xx")
