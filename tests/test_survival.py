"""Times to an event, against statsmodels and against sums that are written out."""

import numpy as np
import pandas as pd
import pytest
from helpers import Z, estimates, said
from pytest import approx
from scipy import optimize, stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import workbench as wb
from workbench.formula.families.baseline_hazard import Baseline

rng = np.random.default_rng(14)
ROWS = pd.DataFrame({"x": rng.normal(size=150), "arm": rng.integers(2, size=150), "site": rng.integers(3, size=150)})
_time, _lost = 12 * rng.weibull(1.4, 150) * np.exp(-0.4 * ROWS.x + 0.5 * ROWS.arm), rng.uniform(3, 40, 150)
ROWS = ROWS.assign(time=np.ceil(np.minimum(_time, _lost)), died=(_time < _lost) * 1, n=rng.integers(1, 4, 150))
ROWS["start"] = np.floor(ROWS.time * rng.random(150) * (rng.random(150) < 0.6))
X = ROWS[["x", "arm"]].to_numpy()
LAWS = {
    "exponential": lambda scale: stats.expon(scale=scale),
    "weibull": lambda scale, shape: stats.weibull_min(shape, scale=scale),
    "loglogistic": lambda scale, shape: stats.fisk(shape, scale=scale),
    "lognormal": lambda scale, sigma: stats.lognorm(sigma, scale=scale),
}


def fitted(formula="Surv(time, died) ~ x + arm", table=ROWS, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False} | options)


def efron(eta_at, rows=ROWS, weights=1.0, start=0):
    """Each row's weight multiplies its risk and its own term."""
    total, weights, time = 0.0, weights * np.ones(len(rows)), rows.time.to_numpy()
    for t in np.unique(time[rows.died == 1]):
        eta, dies = eta_at(t), (time == t) & (rows.died.to_numpy() == 1)
        risks, tied = weights * np.exp(eta) * ((start < t) & (time >= t)), np.arange(dies.sum()) / dies.sum()
        total += weights[dies] @ eta[dies] - weights[dies].mean() * np.log(risks.sum() - tied * risks[dies].sum()).sum()
    return total


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("has_strata", [False, True])
def test_cox_with_ties_late_entry_and_strata(is_late, has_strata):
    run = fitted(f"Surv({'start, ' * is_late}time, died) ~ x + arm" + " + strata(site)" * has_strata)
    entry, strata = ROWS.start + 0.5 if is_late else None, ROWS.site if has_strata else None
    peer = PHReg(ROWS.time, X, ROWS.died, entry, strata, ties="efron").fit()
    assert (run.mle.loglik, run.results.models[0].n) == (approx(peer.llf), ROWS.died.sum())
    assert (estimates(run.mle), estimates(run.mle, "se")) == (approx(peer.params), approx(peer.bse))


def test_frequencies_are_repeated_rows():
    one, other = (
        fitted(table=table, weights=weights, effect="arm", time=10).results.models[0]
        for table, weights in ((ROWS, "n"), (ROWS.loc[ROWS.index.repeat(ROWS.n)], None))
    )
    for figures in (
        lambda m: [m.n, m.mle.loglik, m.checks.concordance, m.checks.proportional_hazards],
        lambda m: [e.se_robust for e in (m.mle.parameters | m.mle.derived).values()],
    ):
        assert figures(one) == approx(figures(other))


def test_the_sandwich_sums_each_clusters_whole_influence():
    mle = fitted("Surv(start, time, died) ~ x + arm", ROWS.assign(id=ROWS.index // 10), cluster="id").mle
    start, clusters = ROWS.start.to_numpy(), np.arange(150) // 10

    def loglik(v):
        return efron(lambda t: X @ v[:2], weights=v[2:][clusters], start=start)

    hessian = approx_hess(np.append(estimates(mle), np.ones(15)), loglik)
    moves = np.linalg.solve(hessian[:2, :2], hessian[:2, 2:])
    assert estimates(mle, "se_robust") == approx(np.sqrt((moves**2).sum(axis=1) * 15 / 14), rel=1e-3)


def test_concordance_the_median_and_the_test_of_proportional_hazards():
    (model,) = fitted().results.models
    beta, time, died = estimates(model.mle), ROWS.time.to_numpy(), ROWS.died.to_numpy() == 1
    pairs = died[:, None] & ((time > time[:, None]) | ((time == time[:, None]) & ~died))
    assert model.checks.concordance == approx(((X @ beta)[:, None] > X @ beta)[pairs].mean())
    curve = SurvfuncRight(time, died)
    assert model.regression.survival.groups[0].median == curve.quantile(0.5)
    before = dict(zip(curve.surv_times, np.append(1, curve.surv_prob), strict=False))

    def loglik(v):
        return efron(lambda t: X @ (v[:2] + v[2:] * (1 - before[t])))

    score, hessian = approx_fprime(at := np.append(beta, [0, 0]), loglik, centered=True), approx_hess(at, loglik)
    assert model.checks.proportional_hazards == approx(stats.chi2.sf(score @ np.linalg.solve(-hessian, score), 2), 1e-3)


def test_crossing_hazards_are_named_with_a_way_out():
    time = np.random.default_rng(1).weibull(np.where(ROWS.arm, 0.6, 3))
    text = said(fitted(table=ROWS.assign(time=time, died=1)))
    assert "the hazard ratios of arm" in text
    assert "strata(arm)" in text
    assert "not proportional" not in said(fitted())


def test_a_cox_risk_has_the_baselines_uncertainty(tmp_path):
    table = ROWS.assign(time=ROWS.time + np.arange(150) / 1000)
    fitted(table=table).save(tmp_path)
    run, peer, new = wb.load(tmp_path), PHReg(table.time, X, table.died).fit(), np.array([0.5, 1.0])
    risks = np.exp((X - new) @ peer.params) * (
        table.time.to_numpy() >= table.time[(table.died == 1) & (table.time <= 10)].to_numpy()[:, None]
    )
    steps = 1 / risks.sum(axis=1)
    slopes = steps**2 @ risks @ (X - new)
    error = np.sqrt(steps @ steps + slopes @ peer.cov_params() @ slopes) / steps.sum()
    found = run.predict({"x": [0.5], "arm": [1]}, time=10)[["mean", "low", "high"]].to_numpy()[0]
    assert found == approx(-np.expm1(-steps.sum() * np.exp(error * np.array([0, -Z, Z]))))
    assert run.predict(table[:1], time=1000)["mean"].isna().all()
    with pytest.raises(wb.InputError, match="--time"):
        run.predict(table)


def test_cox_effects_average_the_rows_risks_unless_they_may_be_pieces():
    run = fitted(effect="arm", time=10)
    expected = [run.predict(ROWS.assign(arm=arm))["mean"].mean() for arm in (0, 1)]
    assert [run.mle.derived[f"mean[arm={arm}]"].estimate for arm in (0, 1)] == approx(expected)
    for formula, time, reason in (("time", 1000, "after the last follow-up"), ("start, time", 10, "pieces of one")):
        run = fitted(f"Surv({formula}, died) ~ x + arm", effect="arm", time=time)
        assert run.mle.derived["mean[arm=1]"].estimate is None
        assert reason in said(run)


def test_an_average_over_many_strata_has_each_baselines_own_chance():
    rng, site = np.random.default_rng(5), np.repeat(np.arange(450), 6)
    table = pd.DataFrame({"site": site, "arm": rng.integers(2, size=2700), "died": np.tile([1, 1, 1, 1, 1, 0], 450)})
    time = np.where(table.died, rng.exponential(np.exp(0.4 * table.arm)), 50)
    time[::6] = rng.uniform(0, 0.5, 450)
    run = fitted("Surv(time, died) ~ arm + strata(site)", table.assign(time=time), effect="arm", time=0.5, sample=True)
    beta, time, arm = run.mle.parameters["arm"], time.reshape(450, 6), table.arm.to_numpy().reshape(450, 1, 6)

    def breslow_steps(b):
        return (time <= 0.5) / ((time[:, None] >= time[..., None]) * np.exp(b * (arm - 1))).sum(axis=2)

    def risk(b):
        return -np.expm1(-breslow_steps(b).sum(axis=1)).mean()

    steps, slope = breslow_steps(beta.estimate), (risk(beta.estimate + 1e-5) - risk(beta.estimate - 1e-5)) / 2e-5
    se = np.sqrt(np.exp(-2 * steps.sum(axis=1)) @ (steps**2).sum(axis=1) / 450**2 + (slope * beta.se) ** 2)
    estimate, summary = run.mle.derived["mean[arm=1]"], run.posterior.derived["mean[arm=1]"]
    assert (estimate.estimate, estimate.se) == approx((risk(beta.estimate), se))
    assert (summary.mean, summary.sd) == (approx(estimate.estimate, abs=0.15 * se), approx(se, rel=0.06))


def test_a_thinned_baseline_keeps_the_steps_that_matter():
    strata, times = np.repeat([0, 1], [5, 20_000]), np.append(np.arange(1.0, 6), np.arange(1.0, 20_001))
    baseline = Baseline(np.full(2, 20_000), strata, times, np.log(times), 1 / times, np.zeros((len(times), 1)), [0])
    thinned = baseline.thinned(1000)
    assert len(thinned.times) < 3000
    for time in (2, 4, 777, 12_345):
        assert np.exp(thinned.at(time)[0]) == approx([min(time, 5), time], rel=0.004)


def test_the_posterior_of_a_cox_model_is_the_partial_likelihood_times_the_prior():
    run = fitted("Surv(time, died) ~ arm", priors={"arm": "Normal(0, 0.3)"}, sample=True)
    grid = np.linspace(-1.5, 0.7, 89)
    logs = np.array([efron(lambda t, b=b: X[:, 1] * b) for b in grid]) + stats.norm.logpdf(grid, 0, 0.3)
    weights = np.exp(logs - logs.max())
    assert run.posterior.parameters["arm"].mean == approx(np.average(grid, weights=weights), abs=0.012)
    assert run.posterior.log_evidence == approx(logs.max() + np.log(weights.sum() * 0.025), abs=0.02)
    assert "The posterior is that partial likelihood times the priors" in said(run)
    slope = run.pymc_model().compile_dlogp(mode="FAST_COMPILE")({"beta": np.zeros(1)})
    assert slope[0] == approx((efron(lambda t: X[:, 1] * 1e-5) - efron(lambda t: X[:, 1] * -1e-5)) / 2e-5, 1e-5)


@pytest.mark.parametrize("family", LAWS)
def test_parametric_families_with_late_entry(family):
    run = fitted("Surv(start, time, died) ~ x + arm", family=family)

    def loglik(v):
        law = LAWS[family](np.exp(v[0] + X @ v[1:3]), *v[3:])
        return (np.where(ROWS.died, law.logpdf(ROWS.time), law.logsf(ROWS.time)) - law.logsf(ROWS.start)).sum()

    v = estimates(run.mle)
    assert run.mle.loglik == approx(-optimize.minimize(lambda v: -loglik(v), v + 0.05).fun, abs=1e-5)
    assert estimates(run.mle, "se") == approx(np.sqrt(np.linalg.inv(-approx_hess(v, loglik)).diagonal()), rel=1e-4)
    law = LAWS[family](np.exp(v[0] + X[:3] @ v[1:3]), *v[3:])
    assert run.predict(ROWS[:3], time=8)["mean"].to_numpy() == approx(law.cdf(8))
    plain = fitted("time ~ x + arm", family=family)
    v = estimates(plain.mle)
    assert plain.predict(ROWS[:3])["mean"].to_numpy() == approx(
        LAWS[family](np.exp(v[0] + X[:3] @ v[1:3]), *v[3:]).mean()
    )


def test_a_weibull_has_hazard_ratios_and_contains_the_exponential():
    results = fitted(family=["exponential", "weibull", "cox"], simulate=20).results
    *_, arm, shape = estimates(results.models[1].mle)
    assert results.models[1].regression.hazard_ratios["arm"].estimate == approx(np.exp(-shape * arm))
    assert [(test.df, test.p_simulated) for test in results.lr_tests] == [(1, approx(1 / 21))]
    assert list(map(len, results.comparable)) == [2, 1]
    assert "no data can be drawn" in results.models[2].simulation.message


@pytest.mark.parametrize(("family", "limit"), [("cox", -np.inf), ("weibull", np.inf)])
def test_an_arm_with_no_event_is_separated(family, limit):
    table = ROWS.assign(died=ROWS.died * (1 - ROWS.arm))
    run, rest = (
        fitted(table=table, family=family, profile=True),
        fitted("Surv(time, died) ~ x", table[table.arm == 0], family=family),
    )
    assert (run.mle.status, run.mle.parameters["arm"].estimate) == ("separated", limit)
    assert (run.mle.loglik, run.mle.parameters["x"].se) == approx((rest.mle.loglik, rest.mle.parameters["x"].se))
    assert np.isfinite(run.mle.parameters["arm"].profile).sum() == 1


def test_validation_weights_for_censoring_and_the_bootstrap_corrects_the_concordance():
    noise = ROWS.assign(**{f"z{j}": np.random.default_rng(j).normal(size=150) for j in range(8)})
    run = fitted("Surv(time, died) ~ . - start - n", noise, validate=40, jobs=1)
    (model,), scores = run.results.models, run.validate(noise, time=12).scores
    assert model.validation.apparent["concordance"] == approx(model.checks.concordance) == scores.concordance
    assert 0.01 < model.checks.concordance - model.validation.concordance < 0.08
    curve = SurvfuncRight(ROWS.time, ROWS.died)
    assert scores.mean_observed == approx(1 - curve.surv_prob[curve.surv_times <= 12][-1], abs=2e-3)
    assert scores.mean_predicted == approx(run.predict(noise, time=12)["mean"].mean())


@pytest.mark.parametrize("family", ["cox", "lognormal"])
def test_the_calculator_gives_what_predict_does(family, open_page, tmp_path):
    run = fitted(family=family, time=10)
    page = open_page(run.save(tmp_path))
    page.get_by_label("x", exact=True).fill("1.5")
    page.locator("#calculator select").select_option(index=1)
    shown = page.locator("output [data-values]").first.get_attribute("data-values").split()
    assert list(map(float, shown)) == approx(run.predict({"x": [1.5], "arm": [1]}).to_numpy()[0, 2:], rel=1e-5)
    assert "Number at risk" in run.html


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time - 3, died) ~ x", {}, "is negative, .* in row"),
        ("Surv(time, start, died) ~ x", {}, "is not after time, .* in row"),
        ("Surv(start, died) ~ x", {"family": "weibull"}, "start is 0 in row"),
        ("Surv(time, died + 1) ~ x", {}, r"Say which: Surv\(time, died \+ 1 == 2\)"),
        ("Surv(time, died) ~ x + (1 | site)", {}, "takes no random effect"),
        ("Surv(time, died) ~ x", {"family": "poisson"}, "is a time to an event"),
        ("died ~ x", {"time": 3}, "--time is for a time to an event"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(wb.InputError, match=message):
        fitted(formula, **options)
