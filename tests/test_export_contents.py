"""The methods paragraph, the first table and the crude tables, from records that are built by hand."""

from math import log, nan

import pytest

from workbench.report.export.characteristics_table import characteristics_caption, characteristics_table
from workbench.report.export.crude_tables import crude_tables
from workbench.report.export.methods.paragraphs import methods
from workbench.results.records.report_data import Characteristics, ReportData
from workbench.results.records.run_results import Results


def lr_test(p, kind="lr", reason="default"):
    analytic = "lr" if kind == "simulated" else kind
    reported = {"kind": kind, "reason": reason, "p": p, "analytic": analytic}
    return {"statistic": 1.0, "df": 1, "p": p, "reported": reported}


def contrast(variable, ratio, low, high, kind="profile", **levels):
    ends = (log(low), log(high))
    return {"variable": variable, "estimate": log(ratio), "interval": ends, "interval_kind": kind, **levels}


def arm(level, *ratio_and_ends, **kind):
    return contrast("arm", *ratio_and_ends, level=level, reference="a", **kind)


def predictor(name, *contrasts, test=None):
    return {"terms": [name], "coefficients": [name], "contrasts": contrasts} | (test or lr_test(0.03))


def estimate(value, low, high):
    reported = {"kind": "profile", "reason": "default", "estimate": value, "interval": (low, high)}
    return {"estimate": value, "se": 0.1, "reported": reported}


ARM = predictor("arm", arm("b", 2, 1.25, 3.2))
AGE = predictor("age", contrast("age", 1.5, 0.75, 3), test=lr_test(0.25))


def model(name="m", mle=None, regression=None, **fields):
    """Return a logistic regression of died on arm and age, with some of its fields replaced."""
    parameters = {"age": estimate(log(1.5), log(0.75), log(3))}
    return {
        "name": name,
        "n": 100,
        "k": 3,
        "family": "bernoulli",
        "mle": {"status": "ok", "message": None, "loglik": -50.0, "aic": 106.0, "parameters": parameters} | (mle or {}),
        "regression": {
            "formula": "died ~ arm + age",
            "family": "bernoulli",
            "link": "logit",
            "ratio_name": "odds ratio",
            "references": {"arm": "a"},
            "outcome": {"scale": "probability", "link_scale": "log_odds", "event": {"variable": "died", "value": "1"}},
            "parameters": {"age": {"role": "coefficient", "term": [{"variable": "age"}]}},
            "predictors": {"arm": ARM, "age": AGE},
        }
        | (regression or {}),
    } | fields


def results_of(*models, data=None, lr_tests=()):
    return Results(
        format=5,
        level=0.95,
        title="A trial",
        introduction="",
        data={"source": "trial.csv", "rows_read": 100, "rows_used": 100} | (data or {}),
        models=models,
        lr_tests=lr_tests,
        not_compared=(),
        comparable=[[each["name"] for each in models]],
        provenance={"command": None, "seed": 7, "versions": {"pymc": "1.2", "python": "3.4", "numpy": "5.6"}},
    )


def report_data_of(results, **model_data):
    return ReportData(columns=(), models=[{"equations": ()} | model_data] * len(results.models))


def paragraph(*models, model_data=None, **fields):
    results = results_of(*models, **fields)
    return " ".join(methods(results, report_data_of(results, **(model_data or {}))).values())


def test_the_methods_of_a_plain_fit_say_this_and_no_more():
    assert paragraph(model()) == (
        "We analysed 100 rows. We fitted a logistic regression of died with arm and age. The reference level was a for "
        "arm. The event was died = 1. "
        "Parameters were estimated by maximum likelihood, and the maximum was confirmed by Newton-Raphson "
        "iteration. The 95% confidence intervals are from the profile likelihood. For each predictor, all the terms "
        "that contain it were tested together, by likelihood ratio tests. We used PyMC 1.2 and Python 3.4, with the "
        "seed 7."
    )


def test_the_methods_count_rows_observations_events_and_what_was_left_out():
    data = {"rows_read": 1200, "missing": {"lost": 1, "total": 101, "unit": "row"}, "totals_left_out": 2}
    data |= {"rows_excluded": 1099, "subset": {"condition": "age >= 18", "unknown": 9}}
    assert paragraph(model(), data=data, model_data={"tally": {"total": 2500, "events": 40}}).startswith(
        "The data held 1,200 rows. The condition for inclusion was age ≥ 18, which excluded 1,099 (9 of them because "
        "a missing value left it unknown). We left out 1 row with a missing value, so this is a complete-case "
        "analysis. We analysed 100 rows, which stood for 2,500 observations, with 40 events. We left out 2 rows "
        "of the file that held totals of the others."
    )


def test_an_exposure_is_not_a_number_of_observations():
    text = paragraph(model(), model_data={"tally": {"total": 2500, "events": 40, "is_exposure": True}})
    assert text.startswith("We analysed 100 rows, with 40 events.")


POSTERIOR = {"status": "ok", "message": None, "method": "NUTS", "draws": 4000, "ess": 812.3, "rhat": 1.0012}
SIMULATED_ARM = predictor("arm", arm("b", 2, 1.25, 3.2), test=lr_test(0.03, "simulated", "few_events"))


@pytest.mark.parametrize(
    ("fields", "said", "not_said"),
    [
        ({"mle": {"status": "boundary"}}, "iteration. The maximum lay on the boundary", "not identified"),
        ({"mle": {"status": "separated"}}, "separated, so some estimates are infinite", "confirmed"),
        ({"mle": {"parameters": {}}}, "No maximum likelihood estimate could be computed", "confidence intervals"),
        (
            {"mle": {"criterion": "adaptive quadrature", "quadrature": {"nodes": 9, "error": 0.0}}},
            "by adaptive quadrature (9 nodes)",
            "Laplace",
        ),
        (
            {"mle": {"sandwich": {"asked": True, "cluster": "ward", "rows": 100, "clusters": 20}}},
            "clustered by ward (20 clusters)",
            "varied more",
        ),
        ({"mle": {"sandwich": {"asked": False, "rows": 100}}}, "varied more than the model allows", "clustered"),
        ({"regression": {"weights": "count"}}, "as many times as its count", "case-control"),
        ({"regression": {"case_control": True}}, "only odds ratios are reported", "as many times"),
        (
            {"regression": {"predictors": {"arm": SIMULATED_ARM, "age": AGE}}},
            "with simulated p-values, or else by likelihood ratio tests.",
            "Wald",
        ),
        (
            {"posterior": POSTERIOR},
            "by NUTS (4,000 draws; lowest effective sample size 812; highest R-hat 1.001), and is summarised",
            "failed",
        ),
        ({"posterior": POSTERIOR | {"status": "unreliable"}}, "It failed its checks", "credible"),
    ],
)
def test_each_clause_of_the_methods_follows_the_record(fields, said, not_said):
    text = paragraph(model(**fields))
    assert said in text
    assert not_said not in text


def test_the_methods_mark_intervals_of_two_kinds_in_one_table():
    predictors = {"arm": predictor("arm", arm("b", 2, 1.25, 3.2, kind="wald")), "age": AGE}
    text = paragraph(model(regression={"predictors": predictors}))
    assert "the tables mark: Wald intervals, from the observed information; from the profile likelihood." in text


def test_the_methods_say_how_models_were_compared_and_chosen():
    worse = model("small", mle={"aic": 116.0}, rank={"delta_aic": 10.0, "delta_bic": 8.0})
    best = model("large", rank={"delta_aic": 0.0, "delta_bic": 0.0})
    test = {"null": "small", "alternative": "large", "boundary": True} | lr_test(0.001)
    text = paragraph(worse, best, lr_tests=[test])
    assert "those of “large”, which had the lowest AIC; the intervals do not allow for that choice." in text
    assert "compared by AIC and BIC. Nested models were compared by likelihood ratio tests, against a mixture" in text


def test_the_methods_describe_six_models_and_count_the_rest():
    text = paragraph(*(model(f"Model {i}", description=f"number {i}") for i in range(1, 9)))
    assert "We fitted 8 models: Model 1 is number 1;" in text
    assert "Model 6 is number 6; and 2 more." in text


def first_table(*columns, by="dose", groups=("120+", "40-79"), **fields):
    sample = Characteristics(by=by, groups=groups, sizes=(10, 4, 6), columns=columns, **fields)
    results = results_of(model())
    return characteristics_caption(sample, results), characteristics_table(sample, results)


def test_the_first_table_has_its_groups_in_natural_order_and_percentages_of_what_is_known():
    caption, table = first_table({"name": "sex", "levels": {"f": (3, 1, 2), "m": (5, 3, 2)}, "missing": (2,)})
    assert caption == "Characteristics of the sample, by dose"
    headings = [heading.replace("\u00a0", " ") for heading in table.columns]
    assert headings == ["Characteristic", "All (n = 10)", "dose 40-79 (n = 6)", "dose 120+ (n = 4)"]
    assert table.rows == [
        ["sex f, n (%)", "3 (37.5%)", "2 (50.0%)", "1 (25.0%)"],
        ["sex m, n (%)", "5 (62.5%)", "2 (50.0%)", "3 (75.0%)"],
        ["sex, missing, and left out", "2", "–", "–"],
    ]


def test_a_measurement_has_the_precision_of_its_spread_and_a_dash_where_it_has_none():
    statistics = {
        "mean": (60.04, 61, 59),
        "sd": (12, nan, 11),
        "lower": (50, 61, 51),
        "median": (60, 61, 58),
        "upper": (70, 61, 69),
    }
    _, table = first_table({"name": "age", "statistics": statistics, "missing": (0, 0, 0)})
    assert table.rows[0] == ["age, mean (SD)", "60.0 (12.0)", "59.0 (11.0)", "61.0 (–)"]
    assert table.rows[1][:2] == ["age, median (IQR)", "60.0 (50.0 to 70.0)"]
    assert table.notes == ("No value is missing.",)


def test_the_column_that_makes_the_groups_has_only_its_missing_values():
    _, table = first_table({"name": "dose", "levels": {"120+": (4, 4, 0), "40-79": (6, 0, 6)}, "missing": (3, 0, 0)})
    assert table.rows == [["dose, missing, and left out", "3", "–", "–"]]


def test_people_are_counted_once_and_before_their_rows():
    units = [{"rows": rows, "observations": rows, "groups": {"id": ids}} for rows, ids in ((10, 4), (4, 2), (6, 3))]
    _, table = first_table(
        {"name": "fever", "levels": {"yes": (5, 2, 3)}, "missing": (0,)},
        {"name": "smoker", "levels": {"yes": (1, 1, 0)}, "missing": (0,), "per": "id", "sizes": (4, 2, 3)},
        units=units,
    )
    assert [row[:2] for row in table.rows] == [
        ["Counted once for each id"],
        ["smoker yes, n (%)", "1 (25.0%)"],
        ["Counted once for each row"],
        ["fever yes, n (%)", "5 (50.0%)"],
    ]
    assert "Where one id has rows in several columns, it counts in each." in table.notes[0]


def tables_of(fitted, **model_data):
    results = results_of(fitted)
    return list(crude_tables(results, report_data_of(results, **model_data)))


CRUDE = {
    "arm": {
        "contrasts": [arm("b", 3, 1.5, 6, kind="wald")],
        "tallies": {"a": {"total": 60, "events": 10}, "b": {"total": 40, "events": 15}},
    }
}


def test_crude_estimates_stand_beside_adjusted_ones_with_their_counts():
    ((caption, table),) = tables_of(model(), crude=CRUDE, tally={"total": 100, "events": 25})
    assert caption == "Crude and adjusted odds ratio of died = 1"
    assert table.columns == ["Predictor", "Events/total", "Crude (95% CI)", "Adjusted (95% CI)", "p"]
    assert table.rows == [
        ["arm a", "10/60", "1 (reference)", "1 (reference)", ""],
        ["arm b vs a", "15/40", "3.00 (1.50 to 6.00)*", "2.00 (1.25 to 3.20)", "0.030"],
        ["age, per unit", "25/100", "", "1.50 (0.750 to 3.00)", "0.25"],
    ]
    assert "* marks Wald intervals" in table.notes[0]
    assert "Where none is given" in table.notes[0]


def test_a_factor_of_three_levels_has_its_p_value_on_a_row_of_its_own():
    predictors = {"arm": predictor("arm", arm("b", 2, 1, 4), arm("c", 3, 1, 9))}
    ((caption, table),) = tables_of(model(regression={"predictors": predictors}))
    assert caption == "Odds ratio of died = 1"
    assert table.columns == ["Predictor", "Estimate (95% CI)", "p"]
    p_values = [(row[0], row[-1]) for row in table.rows]
    assert p_values == [("arm, overall", "0.030"), ("arm a", ""), ("arm b vs a", ""), ("arm c vs a", "")]


def test_within_groups_an_estimate_is_unadjusted_and_not_crude():
    grouped = model(regression={"formula": "died ~ arm + age + (1 | ward)", "has_groups": True})
    ((caption, table),) = tables_of(grouped, crude=CRUDE)
    assert caption == "Unadjusted and adjusted odds ratio of died = 1 (subject-specific, for a given ward)"
    assert "that predictor alone, with the same random intercepts" in table.notes[0]


def test_standardised_risks_stand_beside_the_observed_ones_in_percent():
    def quantity(contrast, level):
        return {"contrast": contrast, "scale": "risk", "column": "arm", "level": level}

    comparison = {"level": "b", "n": 100, "reference_mean": "r0", "mean": "r1", "difference": "rd", "ratio": "rr"}
    regression = {
        "effects": [{"column": "arm", "reference": "a", "is_amount": False, "comparisons": [comparison]}],
        "quantities": {"r0": quantity("value", "a"), "r1": quantity("value", "b"), "rd": quantity("difference", "b")},
        "observed": {"figures": {"rd": {"estimate": 0.2, "interval": (0.05, 0.35)}}},
    }
    derived = {"r0": estimate(0.2, 0.1, 0.3), "r1": estimate(0.3, 0.2, 0.4), "rd": estimate(0.1, -0.05, 0.25)}
    _, (caption, table) = tables_of(model(mle={"derived": derived}, regression=regression))
    assert caption == "Crude and standardised effects"
    assert table.rows == [
        ["arm b vs a: died = 1"],
        ["Risk at a, %", "–", "20.0 (10.0 to 30.0)"],
        ["Risk at b, %", "–", "30.0 (20.0 to 40.0)"],
        ["Risk difference, % points", "20.0 (5.0 to 35.0)", "10.0 (−5.0 to 25.0)"],
    ]
    assert "Newcombe's interval" in table.notes[0]
    assert len(tables_of(model(mle={"derived": derived}, regression=regression | {"observed": None}))) == 1
