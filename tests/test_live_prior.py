"""The prior that the reader drags, in Chromium, against closed forms and real refits."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import Z, model_of
from pytest import approx
from scipy import stats
from scipy.special import expit

import workbench as wb

rng = np.random.default_rng(8)
TRIAL = pd.DataFrame({"arm": np.repeat(["control", "drug"], 200), "age": rng.normal(60, 10, 400).round()})
TRIAL["died"] = rng.binomial(1, expit((TRIAL.age - 60) / 20 - 0.5 * (TRIAL.arm == "drug")))
OUTCOMES = rng.normal(size=25)
OUTCOMES += 0.48 - OUTCOMES.mean()  # 2.4 standard errors


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    return wb.regress(TRIAL, "died ~ arm + age", effect="arm").save(tmp_path_factory.mktemp("trial"))


@pytest.fixture(scope="module")
def normal_mean(tmp_path_factory):
    def build():
        pm.Normal("y", pm.Normal("shift", 0, 3), 1, observed=OUTCOMES)
        pm.Poisson("visits", pm.Gamma("rate", 2, 1), observed=[3, 1, 4, 1, 5])

    return wb.fit(model_of(build)).save(tmp_path_factory.mktemp("mean"))


def shown(page):
    """The median, the interval and the probability of benefit."""
    line = page.locator("#prior output [data-values]:not(.tipping)")
    return [*map(float, line.get_attribute("data-values").split())] if line.count() else None


def set_prior(page, centre, width):
    page.locator("#prior [name=centre]").fill(str(centre))
    page.locator("#prior [name=width]").fill(str(width))


@pytest.mark.parametrize(("centre", "width"), [(0.0, 0.3), (-0.7, 0.25)])
def test_an_odds_ratio_moves_as_in_a_refit(open_page, trial, centre, width):
    page = open_page(trial)
    assert page.locator("#prior select[name=parameter] option:checked").inner_text() == "arm drug against control"
    set_prior(page, np.exp(centre), np.exp(Z * width))
    refit = wb.regress(TRIAL, "died ~ arm + age", priors={"arm": f"Normal({centre}, {width})"}, profile=False, seed=3)
    expected, (*ratios, benefit) = refit.posterior.parameters["arm[T.drug]"], shown(page)
    assert np.log(ratios) == approx([expected.median, *expected.interval], abs=0.2 * expected.sd)
    assert benefit == approx(1 - expected.p_positive, abs=0.02)


def test_the_tipping_point_is_that_of_a_conjugate_normal(open_page, normal_mean):
    page = open_page(normal_mean)
    found = float(page.locator("#prior .tipping").get_attribute("data-values"))
    assert found == approx(0.2 * Z / np.sqrt(2.4**2 - Z**2), rel=0.2)
    assert page.locator("#prior [data-draw=tipping]").get_attribute("d")
    page.get_by_role("button", name="Go to the tipping point").click()
    assert shown(page)[1] == approx(0, abs=0.01)


def test_a_positive_parameter_takes_a_lognormal(open_page, normal_mean):
    page = open_page(normal_mean)
    page.locator("#prior [name=parameter]").select_option(label="rate")
    set_prior(page, 2, np.exp(Z * 0.3))
    rates = np.linspace(0.3, 8, 20_000)
    shares = np.cumsum(rates**14 * np.exp(-5 * rates) * stats.lognorm.pdf(rates, 0.3, scale=2))
    assert shown(page)[:3] == approx(np.interp([0.5, 0.025, 0.975], shares / shares[-1], rates), rel=0.04)


def test_it_withholds_what_the_draws_cannot_show(open_page, trial):
    page = open_page(trial)
    set_prior(page, 2, 1.2)
    assert shown(page) is None
    assert "--prior 'arm[T.drug]=Normal(0.6931, 0.093)'" in page.locator("#prior output").inner_text()
    assert not page.locator("#prior [data-draw=posterior]").get_attribute("d")
    page.locator("#prior [name=width]").fill("")
    assert page.locator("#prior [name=width]").get_attribute("aria-invalid") == "true"


def test_keys_and_dragging_move_the_posterior_and_not_the_likelihood(open_page, trial):
    page = open_page(trial)
    profile, wide = page.locator("#prior [data-draw=profile]").get_attribute("d"), shown(page)
    page.get_by_label("The prior's width").focus()
    for _ in range(4):
        page.keyboard.press("PageDown")
    sceptical = shown(page)
    box = page.locator("#prior svg").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    assert wide[0] < sceptical[0] > shown(page)[0]
    assert page.locator("#prior [data-draw=profile]").get_attribute("d") == profile


def test_no_tipping_point_is_denied_from_the_draws_of_a_narrow_prior(open_page, tmp_path):
    model = model_of(lambda: pm.Normal("y", pm.Normal("shift", 0, 0.05), 1, observed=OUTCOMES + 0.3))
    words = open_page(wb.fit(model).save(tmp_path)).locator("#prior .tipping").inner_text()
    assert words == "The saved draws cannot show the tipping point."


def test_a_skewed_likelihood_gets_no_normal_approximation(open_page, tmp_path):
    table = pd.DataFrame({"arm": ["a", "b"], "died": [1, 46], "lived": [115, 167]})
    words = (
        open_page(wb.regress(table, "cbind(died, lived) ~ arm").save(tmp_path)).locator("#prior .tipping").inner_text()
    )
    assert words.endswith("The saved draws can follow no further.")


def test_under_an_interaction_it_says_where_an_effect_holds(open_page, tmp_path):
    page = open_page(wb.regress(TRIAL, "died ~ arm * age").save(tmp_path))
    names = page.locator("#prior [name=parameter] option").all_inner_texts()
    assert sorted(names) == ["age, per unit, where arm is control", "arm drug × age"]
