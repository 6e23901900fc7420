"""The prior that the reader drags, in Chromium, against closed forms and real refits."""

import shlex
from collections import defaultdict

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import Z, model_of
from pytest import approx
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, logit, logsumexp

import workbench as wb
from workbench.diagnostics.pictures import live_priors
from workbench.diagnostics.pictures.likelihood_for_priors import affordable_curves
from workbench.fitting.fit import read_model
from workbench.formula.language.typed_priors import split_setting
from workbench.graph.declaration import declarations_of
from workbench.options import Options
from workbench.report.html import page as report_page

rng = np.random.default_rng(8)
TRIAL = pd.DataFrame({"arm": np.repeat(["control", "drug"], 200), "age": rng.normal(60, 10, 400).round()})
TRIAL["died"] = rng.binomial(1, expit((TRIAL.age - 60) / 20 - 0.5 * (TRIAL.arm == "drug")))
TRIAL["dose"] = rng.choice(["high", "low", "none's $0"], 400)
TRIAL["days"] = np.ceil(rng.exponential(np.exp(5 + (TRIAL.arm == "drug") - 0.5 * (TRIAL.dose == "low"))))
TRIAL["ward"] = np.arange(400) // 10
TRIAL["score"] = 1.5 * (TRIAL.arm == "drug") + rng.normal(size=40)[TRIAL.ward] + rng.normal(size=400)
NOISE = rng.normal(size=25)
NOISE -= NOISE.mean()


@pytest.fixture(scope="module", autouse=True)
def without_other_figures():
    """They take most of a page's time, and the tool draws its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_page, "figures_of", lambda *_: defaultdict(list))
        yield


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    run = wb.regress(TRIAL, "died ~ age + arm", effect="arm", better="lower", label={"arm": "Treatment"})
    return run.save(tmp_path_factory.mktemp("trial"))


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    """Normal means with a standard error of 0.2, which lie 2.4, 10 and 30 of them from zero, and two bounded ones."""

    def build():
        for name, z, prior_sd in [("near", 2.4, 3), ("clear", 10, 0.05), ("far", 30, 10)]:
            pm.Normal(f"y_{name}", pm.Normal(name, 0, prior_sd), 1, observed=NOISE + 0.2 * z)
        pm.Poisson("visits", pm.Gamma("rate", 2, 1), observed=[3, 1, 4, 1, 5])
        pm.Binomial("cured", 20, pm.Beta("share", 2, 2), observed=[3])

    return wb.fit(model_of(build), profile=False).save(tmp_path_factory.mktemp("by_hand"))


def shown(page):
    """The median, the interval and the probability that the page names."""
    line = page.locator("#prior output [data-values]:not(.tipping)")
    return [*map(float, line.get_attribute("data-values").split())] if line.count() else None


def choose(page, name):
    page.locator("#prior [name=parameter]").select_option(label=name)


def chosen(page):
    return page.locator("#prior [name=parameter] option:checked").inner_text()


def typed_prior(page):
    """The page's --prior, as a shell and the command would read it."""
    option, setting = shlex.split(page.locator("#prior code").inner_text())
    assert option == "--prior"
    return dict([split_setting(setting)])


def quantiles(grid, log_density):
    shares = cumulative_trapezoid(np.exp(log_density - log_density.max()), initial=0)
    return np.interp([0.5, 0.025, 0.975], shares / shares[-1], grid)


def set_prior(page, centre, width):
    page.locator("#prior [name=centre]").fill(str(centre))
    page.locator("#prior [name=width]").fill(str(width))


def test_it_opens_on_the_effect_and_speaks_of_benefit_only_there(open_page, trial):
    page = open_page(trial)
    assert chosen(page) == "Treatment drug against control"
    assert "Probability of benefit (a value below 1)" in page.locator("#prior output").inner_text()
    assert page.locator("#prior code").inner_text() == '--prior "arm[T.drug]=Normal(0, 2.5)"'
    choose(page, "age, per unit")
    assert "Probability that it is above 1" in page.locator("#prior output").inner_text()
    assert "benefit" not in page.locator("#prior").inner_text().lower()


def test_a_prior_far_from_the_draws_gives_what_its_refit_does(open_page, trial):
    page = open_page(trial)
    set_prior(page, 2, 1.5)
    refit = wb.regress(TRIAL, "died ~ age + arm", priors=typed_prior(page), profile=False, seed=3)
    expected, (*ratios, benefit) = refit.posterior.parameters["arm[T.drug]"], shown(page)
    assert np.log(ratios) == approx([expected.median, *expected.interval], abs=0.15 * expected.sd)
    assert benefit == approx(1 - expected.p_positive, abs=0.02)


def test_a_cox_model_is_turned_to_the_effects_reference(open_page, tmp_path):
    formula = "Surv(days, died) ~ dose + arm"
    run = wb.regress(TRIAL, formula, effect=["dose=low,none's $0"], time=100, profile=False)
    page = open_page(run.save(tmp_path))
    assert chosen(page) == "dose none's $0 against low"
    set_prior(page, 1.5, 1.2)
    assert 'write relevel(dose, "low") for dose in the formula' in page.locator("#prior .refit").inner_text()
    priors, against_low = typed_prior(page), shown(page)[:3]
    refit = wb.regress(TRIAL, formula.replace("dose", 'relevel(dose, "low")'), priors=priors, profile=False)
    expected = refit.posterior.parameters[next(iter(priors))]
    assert np.log(against_low) == approx([expected.median, *expected.interval], abs=0.15 * expected.sd)

    choose(page, "dose high against low")
    assert shown(page)[0] == approx(np.exp(-run.posterior.parameters["dose[T.low]"].median), rel=0.02)
    set_prior(page, np.exp(0.5), np.exp(Z * 0.1))
    assert typed_prior(page) == {"dose[T.low]": "Normal(-0.5, 0.1)"}


@pytest.mark.slow
def test_the_tipping_point_of_a_mixed_model_is_that_of_quadrature(open_page, tmp_path):
    priors = {"Intercept": "Normal(0, 1000)", "sigma": "HalfNormal(2)", "1|ward_sigma": "HalfNormal(2)"}
    page = open_page(wb.regress(TRIAL, "score ~ arm + (1 | ward)", priors=priors, profile=False).save(tmp_path))
    page.get_by_role("button", name="Go to the tipping point").click()
    width = float(page.locator("#prior .tipping").get_attribute("data-values"))

    # The wards are of one size, so the likelihood factors into their means and the spread within them.
    means = TRIAL.groupby("ward").score.mean().to_numpy()
    within = ((TRIAL.score - means[TRIAL.ward]) ** 2).sum()
    effects = np.linspace(-1, 2, 400)
    between = 39 * np.var(means - effects[:, None] * (np.arange(40) >= 20), axis=1, ddof=1)
    sigma, tau = np.meshgrid(np.linspace(0.7, 1.3, 40), np.linspace(0.4, 3, 80))
    variance = tau**2 + sigma**2 / 10
    logs = -360 * np.log(sigma) - within / (2 * sigma**2) - (sigma**2 + tau**2) / 8 - 39 / 2 * np.log(variance)
    logliks = logsumexp(logs - between[:, None, None] / (2 * variance), axis=(1, 2))
    assert shown(page)[:3] == approx(quantiles(effects, logliks - (effects / width) ** 2 / 2), abs=0.05 * width)
    assert shown(page)[1] == approx(0, abs=1e-3 * width)


def test_under_clusters_it_is_rescaled_as_a_refit_is_whatever_the_other_priors(open_page, tmp_path):
    table = TRIAL.assign(twin=(TRIAL.arm == "drug") + 0.05 * np.cos(np.arange(400)))
    options, priors = {"cluster": "ward", "profile": False}, {"twin": "Normal(0, 0.02)"}
    page = open_page(wb.regress(table, "score ~ arm + twin", priors=priors, **options).save(tmp_path))
    choose(page, "arm drug against control")
    set_prior(page, 0, 0.6)
    assert "Posterior, rescaled for robust standard errors" in page.locator("#prior output").inner_text()
    refit = wb.regress(table, "score ~ arm + twin", priors=priors | typed_prior(page), **options)
    low, high = refit.posterior.parameters["arm[T.drug]"].robust
    assert shown(page)[1:3] == approx([low, high], abs=0.04 * (high - low))


def test_it_withholds_a_prior_under_which_the_classes_of_a_mixture_could_swap(open_page, tmp_path):
    def build():
        means = pm.math.stack([pm.Normal("low", 20, 1), pm.Normal("high", 30, 20)])
        pm.NormalMixture("y", w=[0.5, 0.5], mu=means, sigma=1, observed=np.append(NOISE + 20, NOISE + 40))

    page = open_page(wb.fit(model_of(build), profile=False).save(tmp_path))
    choose(page, "low")
    set_prior(page, 20.2, Z * 0.2)
    assert shown(page)[0] == approx(20.1, abs=0.02)
    set_prior(page, 30, Z * 20)  # the two priors are now alike, so half of the posterior is at 40
    assert "Withheld: the likelihood has another peak" in page.locator("#prior output").inner_text()


def test_under_separation_it_agrees_with_quadrature(open_page, tmp_path):
    table = pd.DataFrame({"arm": ["a", "b"], "died": [9, 0], "lived": [11, 20]})
    run = wb.regress(table, "cbind(died, lived) ~ arm", priors={"Intercept": "Normal(0, 2)"}, profile=False)
    page = open_page(run.save(tmp_path))
    effects, intercepts = np.linspace(-60, 10, 3000), np.linspace(-6, 4, 200)[:, None]
    of_control = stats.binom.logpmf(9, 20, expit(intercepts)) + stats.norm.logpdf(intercepts, 0, 2)
    logliks = logsumexp(of_control - 20 * np.logaddexp(0, intercepts + effects), axis=0)
    for centre, width in [(0, 0.3), (0, 10), (3, 0.5)]:
        set_prior(page, np.exp(centre), np.exp(Z * width))
        expected = quantiles(effects, logliks + stats.norm.logpdf(effects, centre, width))
        assert np.log(shown(page)[:3]) == approx(expected, abs=0.02 * width)


def test_tipping_points_and_posteriors_are_those_of_a_conjugate_normal(open_page, by_hand):
    page = open_page(by_hand)
    for name, z in [("near", 2.4), ("clear", 10), ("far", 30)]:
        choose(page, name)
        found = float(page.locator("#prior .tipping").get_attribute("data-values"))
        assert found == approx(0.2 * Z / np.sqrt(z**2 - Z**2), rel=2e-3)
        assert page.locator("#prior [data-draw=tipping]").get_attribute("d")
        for centre, width in [(-2, 0.1), (1, 1e-4), (0, 1e4)]:
            set_prior(page, centre, Z * width)
            sd = (25 + width**-2) ** -0.5
            mean = sd**2 * (25 * 0.2 * z + centre / width**2)
            assert shown(page)[:3] == approx([mean, mean - Z * sd, mean + Z * sd], abs=0.01 * sd)
    assert page.locator("#prior code").inner_text() == 'pm.Normal("far", mu=0, sigma=10000)'


def test_bounded_parameters_take_a_normal_on_their_log_or_logit(open_page, by_hand):
    page = open_page(by_hand)
    grid = np.linspace(-4, 4, 8000)
    choose(page, "rate")
    set_prior(page, 12, np.exp(Z * 0.2))
    log_density = 14 * grid - 5 * np.exp(grid) + stats.norm.logpdf(grid, np.log(12), 0.2)
    assert np.log(shown(page)[:3]) == approx(quantiles(grid, log_density), abs=0.005)
    assert page.locator("#prior code").inner_text() == 'pm.LogNormal("rate", mu=2.4849, sigma=0.2)'
    choose(page, "share")
    set_prior(page, 0.8, np.exp(Z * 0.4))
    log_density = stats.binom.logpmf(3, 20, expit(grid)) + stats.norm.logpdf(grid, logit(0.8), 0.4)
    assert logit(shown(page)[:3]) == approx(quantiles(grid, log_density), abs=0.01)


def test_it_withholds_what_lies_beyond_the_saved_likelihood(open_page, by_hand):
    page = open_page(by_hand)
    set_prior(page, 1000, 0.5)
    assert shown(page) is None
    assert "Withheld: this prior takes the posterior beyond" in page.locator("#prior output").inner_text()
    assert page.locator("#prior code").inner_text() == 'pm.Normal("near", mu=1000, sigma=0.2551)'
    assert not page.locator("#prior [data-draw=posterior]").get_attribute("d")
    page.locator("#prior [name=width]").fill("")
    assert page.locator("#prior [name=width]").get_attribute("aria-invalid") == "true"


def test_without_an_integrated_likelihood_it_reweights_the_draws(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(live_priors, "affordable_curves", lambda model: 0)
    model = model_of(lambda: pm.Normal("y", pm.Normal("shift", 0, 3), 1, observed=NOISE + 0.48))
    page = open_page(wb.fit(model, profile=False).save(tmp_path))
    found = float(page.locator("#prior .tipping").get_attribute("data-values"))
    assert found == approx(0.2 * Z / np.sqrt(2.4**2 - Z**2), rel=0.2)
    set_prior(page, 1000, 1.1)
    assert "too few of the saved draws" in page.locator("#prior output").inner_text()


def test_arrow_keys_lead_to_no_error(open_page, trial):
    page = open_page(trial)
    set_prior(page, 0.5, 1.5)
    for name in ("centre", "width"):
        field = page.locator(f"#prior [name={name}]")
        before = float(field.input_value())
        for _ in range(3):
            field.press("ArrowDown")
        assert 0.8 * before < float(field.input_value()) < before
        assert shown(page)


def swipe(page, across, down):
    """Move a finger from the middle of the figure."""
    page.locator("#prior svg").scroll_into_view_if_needed()
    box = page.locator("#prior svg").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for step in range(11):
        point = {"x": x + across * step / 10, "y": y + down * step / 10}
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_finger_that_scrolls_leaves_the_prior_alone(open_page, trial):
    page = open_page(trial, 390)
    set_prior(page, 1, 2)
    before = shown(page)
    swipe(page, -60, 5)
    dragged = shown(page)
    assert dragged[0] < before[0]
    assert page.locator("#prior [name=width]").input_value() == "2"
    swipe(page, 20, 90)
    assert shown(page) == dragged


def test_keys_and_dragging_move_the_posterior_and_not_the_likelihood(open_page, trial):
    page = open_page(trial)
    likelihood, wide = page.locator("#prior [data-draw=likelihood]").get_attribute("d"), shown(page)
    page.get_by_label("The prior's width").focus()
    for _ in range(4):
        page.keyboard.press("PageDown")
    sceptical = shown(page)
    box = page.locator("#prior svg").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    assert wide[0] < sceptical[0] > shown(page)[0]
    assert page.locator("#prior [data-draw=likelihood]").get_attribute("d") == likelihood


def test_under_an_interaction_it_says_where_an_effect_holds(open_page, tmp_path):
    page = open_page(wb.regress(TRIAL, "died ~ arm * age", profile=False).save(tmp_path))
    names = page.locator("#prior [name=parameter] option").all_inner_texts()
    assert sorted(names) == ["age, per unit, where arm is control", "arm drug × age"]


def test_a_meta_analysis_opens_on_its_pooled_ratio(open_page, tmp_path):
    logs, errors = np.array([-0.5, -0.9, -0.3, -0.7, -0.6]), np.array([0.15, 0.3, 0.2, 0.25, 0.1])
    table = pd.DataFrame({"trial": list("abcde"), "rr": np.exp(logs), "se": errors})
    priors = {"1|trial_sigma": "HalfNormal(0.5)"}
    run = wb.regress(table, "log(rr) ~ 1 + (1 | trial)", se="se", better="lower", priors=priors, profile=False)
    page = open_page(run.save(tmp_path))
    assert chosen(page) == "pooled rr"
    set_prior(page, 1, np.exp(Z * 0.2))
    assert "Probability of benefit (a value below 1)" in page.locator("#prior output").inner_text()
    effects, taus = np.linspace(-2, 2, 800), np.linspace(0.002, 2.5, 300)[:, None]
    of_trials = stats.norm.logpdf(logs, effects[:, None, None], np.hypot(errors, taus)).sum(axis=2)
    logliks = logsumexp(of_trials + stats.halfnorm.logpdf(taus.T, scale=0.5), axis=1)
    assert np.log(shown(page)[:3]) == approx(quantiles(effects, logliks - (effects / 0.2) ** 2 / 2), abs=0.01)


@pytest.mark.parametrize(("size", "has_curves"), [(20, True), (150, False)])
def test_a_large_joint_outcome_is_too_dear_for_an_integrated_likelihood(size, has_curves):
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mean") * np.ones(size), np.eye(size) + 0.5, observed=np.arange(size) / size)
    (declaration,) = declarations_of({"joint": model}, {}, "The models")
    assert bool(affordable_curves(read_model(declaration, Options()).compiled)) == has_curves
