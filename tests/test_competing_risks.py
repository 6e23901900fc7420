"""Cumulative incidences from cause-specific hazards, against R and against the closed form for exponentials."""

import numpy as np
import pytest
from fates import EXPECTED, NEW, RISKS, ROWS, derived, fitted
from helpers import Z, said
from pytest import approx

import workbench as wb

OUTCOME = "Surv(time, fate == 1, competing = fate == 2)"
FORMULA = f"{OUTCOME} ~ arm + x"
MODELS = {
    "cox": (FORMULA, {}),
    "strata": (f"{FORMULA} + strata(site)", {}),
    "late": ("Surv(start, time, fate == 1, competing = fate == 2) ~ arm + x", {"cluster": "id"}),
    "weibull": (FORMULA, {"family": "weibull"}),
    "lognormal": (FORMULA, {"family": "lognormal"}),
    "loglogistic": (FORMULA, {"family": "loglogistic"}),
}


def log_log(risk):
    return np.log(-np.log1p(-np.asarray(risk)))


@pytest.mark.parametrize("name", MODELS)
def test_cumulative_incidences_are_those_of_r(name):
    formula, options = MODELS[name]
    expected = EXPECTED[name]
    run = fitted(formula, **options, **{"cluster": "ward"} if "family" in options else {})
    assert derived(run, RISKS) == approx(expected["incidence"]["estimate"], abs=2e-5)
    assert derived(run, RISKS, "se") == approx(expected["incidence"]["se"], rel=1e-3)
    if "clustered" in expected and "family" in options:
        assert derived(run, RISKS, "se_robust") == approx(expected["clustered"]["se"], rel=1e-4)
    assert "rmst[arm=0]" not in run.mle.derived

    competing = run.results.models[0].regression.competing
    coefficients = [competing.mle.parameters[label] for label in ("arm", "x")]
    assert [each.estimate for each in coefficients] == approx(expected["competing"]["estimate"], rel=1e-6)
    assert [each.se for each in coefficients] == approx(expected["competing"]["se"], rel=1e-5)
    if name == "cox":
        assert competing.checks.proportional_hazards == approx(expected["competing_zph"])

    predicted, risks = run.predict(NEW), np.array(expected["predicted"]["estimate"])
    assert predicted["mean"].to_numpy() == approx(risks, abs=1e-4)
    if name in ("cox", "strata"):
        reach = Z * np.array(expected["predicted"]["se"]) / (1 - risks) / -np.log1p(-risks)
        assert log_log(predicted["high"]) - log_log(predicted["mean"]) == approx(reach, rel=2e-3)


@pytest.mark.slow
def test_the_posterior_holds_both_causes_and_their_clusters(tmp_path):
    run = fitted(FORMULA, cluster="ward", sample=True, derive={"half": "`mean[arm=1]` / 2"})
    expected = EXPECTED["cox"]
    assert derived(run, RISKS, "se_robust") == approx(expected["clustered"]["se"], rel=1e-3)
    assert derived(run, ["half"]) == approx([expected["incidence"]["estimate"][1] / 2], abs=2e-5)
    for i, label in enumerate(RISKS):
        summary, se = run.posterior.derived[label], expected["incidence"]["se"][i]
        assert summary.mean == approx(expected["incidence"]["estimate"][i], abs=0.2 * se)
        assert summary.sd == approx(se, rel=0.07)
        assert np.ptp(summary.robust) == approx(2 * 2.045 * expected["clustered"]["se"][i], rel=0.08)
    ratio = np.exp(expected["competing"]["estimate"][0])
    assert f"For the competing event, fate = 2, the adjusted cause-specific hazard ratio is {ratio:.2f} (" in said(run)
    assert (
        f"The adjusted cumulative incidence of fate = 1 by time 10 is {expected['incidence']['estimate'][1]:.1%}"
        in said(run)
    )
    assert "Proportional hazards of the competing event: met" in said(run)
    run.save(tmp_path / "run")
    predicted = wb.load(tmp_path / "run").predict(NEW)
    assert predicted["posterior_mean"].to_numpy() == approx(expected["predicted"]["estimate"], abs=0.015)
    assert predicted["high"].to_numpy() == approx(run.predict(NEW)["high"].to_numpy())


def test_exponentials_have_their_closed_form_and_validate_counts_a_competing_event_as_known():
    run = fitted(f"{OUTCOME} ~ arm", family="exponential")
    arm = ROWS[ROWS.arm == 1]
    rate, other = ((arm.fate == fate).sum() / arm.time.sum() for fate in (1, 2))
    for time in (0.01, 10, 1000):
        risk = rate / (rate + other) * -np.expm1(-(rate + other) * time)
        assert run.predict(NEW, time=time)["mean"][1] == approx(risk, rel=1e-6)

    uncensored = ROWS[ROWS.fate > 0]
    has_event = (uncensored.fate == 1) & (uncensored.time <= 10)
    brier = np.mean((run.predict(uncensored)["mean"].to_numpy() - has_event) ** 2)
    assert run.validate(uncensored).scores.brier == approx(brier)


def test_weights_repeat_rows():
    rows = ROWS.head(80).assign(n=np.arange(80) % 3 + 1)
    weighted = fitted(FORMULA, rows, weights="n", robust=True)
    repeated = fitted(FORMULA, rows.loc[rows.index.repeat(rows.n)].reset_index(drop=True), robust=True)
    for key in ("estimate", "se", "se_robust"):
        assert derived(weighted, RISKS, key) == approx(derived(repeated, RISKS, key))


def test_with_no_competing_event_nothing_competes():
    run = fitted("Surv(time, fate == 1, competing = fate == 3) ~ arm + x")
    assert derived(run, ["rmst[arm=0]"]) == approx(EXPECTED["cox"]["rmst"]["estimate"][:1], rel=1e-5)
    assert any("nothing is taken to compete" in note for note in run.results.data.notes)


@pytest.mark.slow
def test_a_separated_competing_event_withholds_the_risks():
    run = fitted(FORMULA, ROWS[(ROWS.fate != 2) | (ROWS.arm == 0)])
    assert run.mle.status == "ok" and derived(run, RISKS) == [None] * 3
    assert "that of the competing event has no finite estimate" in said(run)
    with pytest.raises(wb.InputError, match="no cumulative incidence"):
        run.predict(NEW)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, fate == 1, competing = fate > 0) ~ arm", "whichever came first"),
        ("Surv(time, fate == 1, competing = TRUE) ~ arm", "which a competing one"),
        ("Surv(time, fate == 1, competing = site) ~ arm", "competing = site == 3"),
        (f"{OUTCOME} ~ arm + (1 | ward)", "Random effects cannot be combined"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, message):
    with pytest.raises(wb.InputError, match=message):
        fitted(formula, family="weibull")
