"""What an answer leads with, how it writes a year, and what it advises. All the data are simulated."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import model_of, said

import workbench as wb
from workbench.fitting.bayesian.convergence_advice import ModelForm, doubts_about
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.options import Options
from workbench.posterior.draws import Draws
from workbench.report.figures.estimate_figures import answer_figures
from workbench.report.names.numbers import brief, interval, precise, time_text
from workbench.report.tables.answer import answer_table
from workbench.report.tables.estimate_tables import estimate_table
from workbench.results.records.base import updated

SITE = np.repeat(np.arange(12), 30)
X = np.random.default_rng(1).normal(size=(len(SITE), 10))
Y = np.random.default_rng(2).normal(SITE / 4 + X[:, 0])


def answer_labels(results):
    return [row[0] for row in answer_table(results, 30).rows]


def test_shared_and_derived_quantities_lead_and_baselines_are_left_to_the_full_table():
    def build():
        baseline = pm.Normal("baseline", 0, 100, shape=12)
        slope = pm.Normal("slope", 0, 10, shape=2)
        pm.Deterministic("doubled", 2 * baseline)
        pm.Deterministic("gap", slope[0] - slope[1])
        pm.Normal("y", baseline[SITE] + X[:, :2] @ slope, pm.HalfNormal("sigma"), observed=Y)

    run = wb.fit(model_of(build), sample=False, profile=False)
    assert answer_labels(run.results) == [
        *("gap", "sigma", "slope[0]", "slope[1]"),
        "… and 24 more of doubled and baseline",
    ]
    assert len(answer_figures(run.results)) == 4
    assert [row[0] for row in estimate_table(run.results, 4).rows[:4]] == ["sigma", "gap", "slope[0]", "slope[1]"]
    slopes = sm.OLS(Y, np.column_stack([X[:, :2], np.eye(12)[SITE]])).fit().params
    assert f"By maximum likelihood, gap is {slopes[0] - slopes[1]:.2f}" in said(run)
    assert "The findings leave out 24 more estimates, of baseline and doubled." in said(run)

    older = updated(run.results, models=(updated(run.results.models[0], array_of={}, by_group=()),))
    assert answer_labels(older)[-1] == "… and 20 more"


def test_a_long_array_of_slopes_is_shared_and_follows_the_single_numbers():
    def build():
        pm.Normal("y", X @ pm.Normal("slope", 0, 10, shape=10), pm.HalfNormal("sigma"), observed=Y)

    results = wb.fit(model_of(build), sample=False, profile=False).results
    assert answer_labels(results)[:-1] == ["sigma", *(f"slope[{i}]" for i in range(7))]


def test_the_means_of_many_arms_are_no_baselines():
    def build():
        pm.Normal("y", pm.Normal("arm", 0, 100, shape=12)[SITE], pm.HalfNormal("sigma"), observed=Y)

    results = wb.fit(model_of(build), sample=False, profile=False).results
    assert answer_labels(results) == ["sigma", *(f"arm[{i}]" for i in range(7)), "… and 5 more of arm"]


def test_treatments_effects_and_what_is_made_of_slopes_are_no_baselines():
    def build():
        baseline = pm.Normal("baseline", 0, 100, shape=10)
        effect = pm.Normal("effect", 0, 100, shape=3)
        slope = pm.Normal("slope", 0, 10, shape=10)
        pm.Deterministic("ratio", np.exp(slope))
        treatment = np.arange(len(SITE)) % 4
        mean = baseline[SITE % 10] + pm.math.concatenate([[0.0], effect])[treatment] + X @ slope
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=Y)

    results = wb.fit(model_of(build), sample=False, profile=False).results
    assert results.models[0].by_group == ("baseline",)
    assert {"ratio[0]", "effect[0]", "effect[2]"} <= set(answer_labels(results))


def test_a_value_of_four_digits_has_no_separator():
    assert (brief(1890.0), precise(1890.26, 2.0), time_text(1890.0)) == ("1890", "1890.26", "1890")
    assert interval((1886.0, 1896.0)) == "1886 to 1896"
    assert (brief(9999.7), brief(-12345.0)) == ("10,000", "−12,345")


def test_years_have_no_separator_where_counts_keep_theirs(tmp_path):
    rng = np.random.default_rng(3)
    year = rng.integers(1980, 2020, 1200)
    table = pd.DataFrame({"year": year, "y": rng.normal((year - 2000) / 10)})
    run = wb.regress(table, "y ~ year", effect=["year=1990,2000"], sample=False)
    text = run.details()
    assert "2000 against 1990" in text
    assert "1,200" in text
    assert not any(f"{year:,}" in text for year in range(1980, 2020))


def no_hierarchy():
    pm.Gumbel("y", pm.Normal("mu"), pm.HalfNormal("beta"), observed=Y)


def centred():
    pm.Normal("y", pm.Normal("u", 0, pm.HalfNormal("tau"), shape=12)[SITE], observed=Y)


def non_centred():
    pm.Normal("y", (pm.HalfNormal("tau") * pm.Normal("z", shape=12))[SITE], observed=Y)


def gamma_rates():
    pm.Poisson("y", pm.Gamma("rate", 2, pm.HalfNormal("b"), shape=12)[SITE], observed=SITE)


def advice(form, *, diverges=False, is_stuck=False, is_improper=False, modes=1, **options):
    chains = np.random.default_rng(4).normal(size=(4, 500, 1))
    chains[0] += 5 * is_stuck
    draws = Draws(chains, "NUTS", {"diverging": np.array([2 * diverges])})
    return doubts_about(draws, form, Options(**options), is_improper, modes)[-1]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (no_hierarchy, "Look for a boundary at which the density drops to zero"),
        (gamma_rates, "Look for a boundary at which the density drops to zero"),
        (centred, "If the data say little about each value of u, try the non-centred form."),
        (non_centred, "If the data say much about each value of z, try the centred form."),
    ],
)
def test_only_a_hierarchy_is_told_of_its_other_form(build, words):
    graph = ModelGraph(Declaration("model", model_of(build)))
    text = advice(ModelForm.of(graph, graph.compiled), diverges=True)
    assert text.startswith("Try --target-accept 0.995, or tighter priors.")
    assert words in text
    assert text.count("centred") == words.count("centred")


def test_advice_is_on_the_deepest_cause_and_is_what_the_user_can_still_do():
    plain, formula = ModelForm(), ModelForm(is_formula=True)
    assert advice(plain, diverges=True, is_stuck=True, is_improper=True) == "Use a proper prior."
    assert advice(plain, is_stuck=True, modes=2).startswith("The posterior has 2 modes. If they are relabellings")
    assert "Simplify the formula" in advice(formula, is_stuck=True, modes=2)
    assert advice(formula, diverges=True, target_accept=0.999) == (
        "The steps are already short, so try tighter priors with --prior."
    )
    assert advice(formula, is_stuck=True) == (
        "Set --draws well above 500 for longer chains, or set tighter priors with --prior."
    )
    assert advice(plain, is_stuck=True).endswith("parameters that the data can hardly tell apart.")
    assert "k could not be summed out" in advice(ModelForm(discrete=("k",)), is_stuck=True)
    assert advice(ModelForm(centred=("u",)), is_stuck=True).endswith("try the non-centred form.")
