"""The summariser under an uncertainty alone, and its choice of the interval and the p-value to report."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.fitting.frequentist.summariser import WaldSummariser
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Variable
from workbench.likelihood.rowwise.expression import ExprMath, predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.results.records import p_value_results
from workbench.results.records.mle_results import Estimate, RemlEstimate, SandwichUse
from workbench.results.records.run_results import LrTest
from workbench.results.reporting_rule import with_reported_interval, with_reported_test

ASKED = SandwichUse(asked=True, rows=100)
NEEDED = SandwichUse(asked=False, rows=100)
# Two estimates with the variances 0.09 and 0.25, and the covariance 0.12. The df are such as Rubin's rules give.
POOLED = Uncertainty(np.array([1.0, 2.0]), np.array([[0.3, 0.0], [0.4, 0.3]]), np.empty((2, 0)), df=8)
T_8 = stats.t.ppf(0.95, 8)
SE_OF_DIFFERENCE = np.sqrt(0.09 + 0.25 - 2 * 0.12)


def variable(expression, limits=None):
    term = RowTerm(expression, (Design.of_coordinate(0), Design.of_coordinate(1)), (), 1)
    return Variable.scalar("quantity", term, limits)


DIFFERENCE = variable(predictor(1) - predictor(0))


def test_an_uncertainty_alone_gives_a_wald_interval_on_its_own_df():
    estimate = WaldSummariser(POOLED, 0.9).of_variable(DIFFERENCE)
    assert (estimate.estimate, estimate.se) == approx((1.0, SE_OF_DIFFERENCE))
    assert (estimate.reported.kind, estimate.reported.reason) == ("wald", "no_profile")
    assert estimate.reported.interval == approx(stats.t.interval(0.9, 8, 1.0, SE_OF_DIFFERENCE))


def test_a_ratio_has_the_interval_of_its_logarithm():
    ratio = variable(ExprMath.exp(predictor(1) - predictor(0)), (0.0, np.inf))
    estimate = WaldSummariser(POOLED, 0.9).of_variable(ratio)
    assert estimate.reported.interval == approx(np.exp(stats.t.interval(0.9, 8, 1.0, SE_OF_DIFFERENCE)))


def test_a_quantity_that_the_data_do_not_determine_has_nothing_to_report():
    summariser = WaldSummariser(replace(POOLED, null_space=np.array([[1.0], [1.0]])), 0.9)
    undetermined = summariser.of_variable(variable(predictor(0) + predictor(1)))
    assert (undetermined.estimate, undetermined.se, undetermined.reported) == (None, None, None)
    assert summariser.of_variable(DIFFERENCE).se == approx(SE_OF_DIFFERENCE)


@pytest.mark.parametrize(
    ("use", "kind", "reason", "stretch"),
    [(None, "wald", "no_profile", 1), (ASKED, "robust", "robust_asked", 2), (NEEDED, "robust", "robust_needed", 2)],
)
def test_a_sandwich_is_reported_only_where_it_is_in_use(use, kind, reason, stretch):
    doubled = replace(POOLED, covariance_factor=2 * POOLED.covariance_factor)
    summariser = WaldSummariser(POOLED, 0.9, doubled, use)
    estimate = summariser.of_variable(DIFFERENCE)
    assert estimate.se_robust == approx(2 * SE_OF_DIFFERENCE)
    assert (estimate.reported.kind, estimate.reported.reason) == (kind, reason)
    assert estimate.reported.interval[1] == approx(1 + T_8 * stretch * SE_OF_DIFFERENCE)
    test = summariser.with_reported_test(p_value_results.Test(statistic=5, df=1, p=0.03), lambda uncertainty: 2.0)
    assert test.reported.p == approx(stats.f.sf(2, 1, 8) if use else 0.03)


REML = RemlEstimate(estimate=1.1, interval=(0.3, 1.9))


@pytest.mark.parametrize(
    ("candidates", "kind", "reason", "value", "lacks_robust"),
    [
        ({"profile": (0.1, 2.1)}, "profile", "default", 1.0, False),
        ({"profile": (None, 2.1)}, "wald", "no_profile", 1.0, False),
        ({"profile": (0.1, 2.1), "adjusted": (-1, 3)}, "adjusted", "few_groups", 1.0, False),
        ({"profile": (0.1, 2.1), "exact": (-1, 3)}, "exact", "linear_gaussian_model", 1.0, False),
        ({"adjusted": (-1, 3), "reml": REML}, "reml", "linear_mixed_model", 1.1, False),
        ({"reml": REML, "robust": (-2, 4)}, "robust", "robust_asked", 1.0, False),
        ({"profile": (0.1, 2.1), "robust": None}, "profile", "default", 1.0, True),
    ],
)
def test_the_interval_to_report(candidates, kind, reason, value, lacks_robust):
    estimate = Estimate(estimate=1.0, se=0.5, wald=(0.0, 2.0), **candidates)
    reported = with_reported_interval(estimate, ASKED).reported
    assert (reported.kind, reported.reason, reported.estimate) == (kind, reason, value)
    assert reported.interval == (REML.interval if kind == "reml" else getattr(estimate, kind))
    assert reported.lacks_robust == lacks_robust


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        ({}, ("lr", "default", 0.01)),
        ({"p_exact": 0.02}, ("exact", "linear_gaussian_model", 0.02)),
        ({"p_reml": 0.02, "p_robust": 0.03}, ("robust", "robust_needed", 0.03)),
        ({"p_exact": 0.02, "p_robust": None}, ("robust", "robust_needed", None)),
        ({"p_adjusted": None}, ("adjusted", "few_groups", None)),
        ({"p_simulated": 0.04, "p_robust": 0.03}, ("simulated", "few_events", 0.04)),
        ({"p_simulated": 0.04, "p_robust": 0.06}, ("robust", "few_events", 0.06)),
        ({"p_simulated": None}, ("simulated", "few_events", None)),
    ],
)
def test_the_p_value_to_report_is_the_same_for_a_term_and_for_two_models(candidates, expected):
    figures = {"statistic": 6.6, "df": 1, "p": 0.01, **candidates}
    of_models = LrTest(null="a", alternative="b", boundary=False, needs_simulation="p_simulated" in figures, **figures)
    for test in (p_value_results.Test(**figures), of_models):
        reported = with_reported_test(test, NEEDED).reported
        assert (reported.kind, reported.reason, reported.p) == expected


@pytest.mark.parametrize(("p", "expected"), [(0.01, ("simulated", 0.005)), (1e-9, ("lr", 1e-9))])
def test_a_simulation_that_was_asked_for_is_reported_unless_it_cannot_reach_so_low(p, expected):
    simulation = {"p_simulated": 0.005, "p_simulated_error": 0.005}
    test = LrTest(null="a", alternative="b", statistic=9, df=1, p=p, boundary=False, **simulation)
    reported = with_reported_test(test, None).reported
    assert (reported.kind, reported.p) == expected


def without_choices(saved):
    if isinstance(saved, dict):
        return {key: without_choices(value) for key, value in saved.items() if key != "reported"}
    return [without_choices(item) for item in saved] if isinstance(saved, list) else saved


@pytest.mark.parametrize(("options", "kind"), [({}, "exact"), ({"robust": True}, "robust")])
def test_a_run_that_was_saved_without_the_choices_gets_them_as_it_is_opened(options, kind, tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"arm": list("ab") * 20, "sex": list("ffmm") * 10, "y": rng.normal(size=40)})
    run = wb.regress(table, "y ~ arm", "y ~ arm * sex", effect="arm", by="sex", sample=False, **options)
    run.save(tmp_path)
    saved = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert saved["models"][0]["mle"]["parameters"]["arm[T.b]"]["reported"]["kind"] == kind
    assert saved["lr_tests"][0]["reported"]["kind"] == kind
    for model in saved["models"]:
        del model["regression"]["subgroup_analyses"]  # format 4 had none
    (tmp_path / "results.json").write_text(json.dumps(without_choices(saved) | {"format": 4}), encoding="utf-8")
    assert json.loads(wb.load(tmp_path).results.to_json()) == saved
