"""The modelled restricted mean survival times, against R and against integrals of the model's own risks."""

import numpy as np
import pytest
from fates import EXPECTED, ROWS, derived, fitted
from helpers import said
from pytest import approx
from scipy import integrate, stats

LABELS = ("rmst[arm=0]", "rmst[arm=1]", "rmst_difference[arm=1 vs 0]")
OUTCOME = "Surv(time, fate == 1, competing = FALSE)"
FORMULA = f"{OUTCOME} ~ arm + x"
MODELS = {
    "cox": (FORMULA, {"sample": True}),
    "strata": (f"{FORMULA} + strata(site)", {}),
    "weibull": (FORMULA, {"family": "weibull", "sample": True}),
    "lognormal": (FORMULA, {"family": "lognormal"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_restricted_means_are_those_of_r(name):
    formula, options = MODELS[name]
    run, expected = fitted(formula, **options), EXPECTED[name]["rmst"]
    assert derived(run, LABELS) == approx(expected["estimate"], abs=1e-4)
    assert derived(run, LABELS, "se") == approx(expected["se"], rel=1e-3)
    if options.get("sample"):
        for label, estimate, se in zip(LABELS, expected["estimate"], expected["se"], strict=True):
            summary = run.posterior.derived[label]
            assert (summary.mean, summary.sd) == (approx(estimate, abs=0.25 * se), approx(se, rel=0.07))


def test_the_sentence_has_both_means_and_their_difference():
    at_0, at_1, difference = EXPECTED["cox"]["rmst"]["estimate"]
    run = fitted(FORMULA, label={"fate == 1": "relapse", "time": "years"})
    assert (
        f"The modelled restricted mean time free of relapse, up to 10 years, is {at_1:.2f} years for arm 1, against "
        f"{at_0:.2f} for 0: a difference of {difference:.3f} years (95% CI"
    ) in said(run)


def test_a_cox_model_has_none_beyond_the_follow_up():
    assert derived(fitted(FORMULA, time=500), LABELS) == [None] * 3


def test_with_random_effects_the_mean_is_over_new_groups():
    run = fitted(f"{OUTCOME} ~ arm + (1 | ward)", ROWS.head(150), family="lognormal")
    at = {label: each.estimate for label, each in run.mle.parameters.items()}
    time = stats.lognorm(np.hypot(at["sigma"], at["1|ward_sigma"]), scale=np.exp(at["Intercept"]))
    assert derived(run, LABELS[:1]) == approx([integrate.quad(time.sf, 0, 10)[0]], rel=1e-6)
