"""What a journal asks of an export: each model's effect, p-values, curves, the full equation and validation.

The tables are simulated. Expected values are from statsmodels, or from the printed page itself where `predict` is the
thing to agree with.
"""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.duration.hazard_regression import PHReg

import workbench as wb
from workbench.common.errors import InputError
from workbench.formula.language import bases
from workbench.formula.language.syntax import parse
from workbench.formula.meaning.power_bases import as_powers
from workbench.inference.descriptive.time_to_event import concordance, concordance_error
from workbench.likelihood.partial.follow_up import FollowUp

QUICK = {"sample": False, "profile": False}
KNOTS = (45, 55, 65, 75)
SPLINE = "rcs(age, c(45, 55, 65, 75))"


def simulated(seed, n=240):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(60, 10, n).round(1), "arm": rng.choice(list("abc"), n)})
    table["dose"] = rng.lognormal(0, 0.5, n).round(2)
    table["site"] = rng.choice(["north", "south"], n)
    eta = 0.003 * (table.age - 58) ** 2 - 0.5 * (table.arm == "c") - 0.3
    time, censoring = rng.exponential(np.exp(-eta)) * 10, rng.uniform(0, 30, n)
    return table.assign(
        days=np.minimum(time, censoring),
        died=(time < censoring).astype(int),
        ill=rng.binomial(1, special.expit(eta)),
        score=eta + rng.normal(size=n),
    )


TABLE = simulated(1)


def exported(run, folder, *model, **keywords):
    return run.export(folder / "paper.md", *model, **keywords)[0].read_text(encoding="utf-8").replace("\\", "")


def table_of(paper, caption):
    """Return a table's rows of cells, and its note."""
    lines, note = re.search(rf"\.\*\* {re.escape(caption)}.*\n\n((?:\|.*\n)+)\n(.*)", paper).groups()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines()[2:]], note


def number(text):
    return float(text.replace("−", "-"))


def natural_basis(age):
    """Return the truncated powers of Hastie, Tibshirani and Friedman, which span the same curves as rcs."""

    def bend(knot):
        return (np.maximum(age - knot, 0) ** 3 - np.maximum(age - KNOTS[-1], 0) ** 3) / (KNOTS[-1] - knot)

    return np.column_stack([age, *(bend(knot) - bend(KNOTS[-2]) for knot in KNOTS[:-2])])


def cox(*columns):
    fit = PHReg(TABLE.days, np.column_stack(columns).astype(float), TABLE.died, ties="efron").fit()
    return fit, fit.model.loglike(fit.params)


@pytest.fixture(scope="module")
def trial():
    formulas = ["Surv(days, died) ~ arm", "Surv(days, died) ~ arm + dose", f"Surv(days, died) ~ arm + {SPLINE}"]
    return wb.regress(TABLE, *formulas, effect="arm=b,a,c", label="died=death", sample=False)


def test_a_contrast_has_the_likelihood_ratio_p_value_of_merging_its_two_levels(trial):
    a, c = trial["1"].regression.predictors["arm"].contrasts
    _, full = cox(TABLE.arm == "a", TABLE.arm == "c")
    for contrast, other in ((a, "c"), (c, "a")):
        assert contrast.p == pytest.approx(stats.chi2.sf(2 * (full - cox(TABLE.arm == other)[1]), 1), rel=1e-5)


@pytest.mark.parametrize(("options", "covariance"), [({}, "nonrobust"), ({"robust": True}, "HC0")])
def test_a_contrasts_p_value_is_of_the_same_kind_as_its_interval(options, covariance):
    run = wb.regress(TABLE, "score ~ arm * site", **QUICK, **options)
    other = smf.ols("score ~ arm * site", TABLE).fit(cov_type=covariance)
    contrast = run["1"].regression.predictors["arm"].contrasts[-1]
    assert (contrast.level, contrast.within) == ("c", {"site": "south"})
    assert contrast.p == pytest.approx(float(other.t_test("arm[T.c] + arm[T.c]:site[T.south] = 0").pvalue), rel=1e-6)


def test_in_a_mixed_model_an_interval_at_the_level_of_its_p_value_ends_at_zero():
    table = TABLE.assign(ward=np.arange(len(TABLE)) % 12)
    table["score"] += table.ward % 3
    contrast = wb.regress(table, "score ~ arm + (1 | ward)", **QUICK)["1"].regression.predictors["arm"].contrasts[1]
    again = wb.regress(table, "score ~ arm + (1 | ward)", level=1 - contrast.p, **QUICK)
    assert contrast.interval_kind == "reml"
    assert min(map(abs, again["1"].regression.predictors["arm"].contrasts[1].interval)) < 1e-6


def test_every_model_has_its_row_whatever_its_aic(trial, tmp_path):
    paper = exported(trial, tmp_path)
    rows, note = table_of(paper, "The effect of arm under each model")
    fit, _ = cox(TABLE.arm == "a", TABLE.arm == "c", TABLE.dose)
    model, n, events, estimate, _ = rows[rows.index(["**arm c vs b: hazard ratio of death**", *[""] * 4]) + 2]
    assert (model, int(n), int(events)) == ("Model 2", len(TABLE), TABLE.died.sum())
    assert number(estimate.split()[0]) == pytest.approx(np.exp(fit.params[1]), abs=6e-4)
    assert note.startswith("Model 1 is unadjusted. Model 2 is adjusted for dose. Model 3 is adjusted for a restricted")
    assert "those of Model 3, which had the lowest AIC" in paper
    assert "had knots at 45, 55, 65 and 75." in paper
    assert "The event was death. The time scale was that of “days”." in paper
    assert re.search(r"\| Characteristic \| All .*? \| b .*? \| a .*? \| c ", paper)


def test_a_chosen_model_is_that_of_the_text_and_no_aic_chose_it(trial, tmp_path):
    paper = exported(trial, tmp_path, 2)
    assert "The main estimates are those of Model 2. " in paper
    assert "## Results\n\nIn Model 2 (" in paper
    assert "lowest AIC;" not in paper
    assert "Adjusted estimates are from Model 2," in paper
    rows, _ = table_of(paper, "Crude and adjusted hazard ratio")
    assert rows[-1][0] == "dose, per unit"
    assert number(rows[-1][2].split()[0]) == pytest.approx(np.exp(cox(TABLE.dose)[0].params[0]), abs=6e-3)
    with pytest.raises(InputError, match="no model called 4"):
        trial.export(tmp_path / "other.md", 4)


def test_a_spline_is_a_ratio_against_the_median_with_a_test_of_non_linearity(trial):
    arms = (TABLE.arm == "a", TABLE.arm == "c")
    fit, curved = cox(natural_basis(TABLE.age), *arms)
    _, straight = cox(TABLE.age, *arms)
    test = trial["3"].regression.predictors["age"].nonlinearity
    assert (test.df, test.statistic) == (2, pytest.approx(2 * (curved - straight), rel=1e-6))

    (curve,) = trial._files.report_data.models[2].ratio_curves
    assert curve.reference == pytest.approx(TABLE.age.median())
    change = natural_basis(np.array(curve.x)) - natural_basis(np.array([curve.reference]))
    errors = np.sqrt(np.einsum("ij,jk,ik->i", change, fit.cov_params()[:3, :3], change))
    assert curve.estimate == pytest.approx(change @ fit.params[:3], abs=1e-4)
    assert curve.high == pytest.approx(change @ fit.params[:3] + stats.norm.ppf(0.975) * errors, abs=1e-4)
    assert "Hazard ratio by age, against" in trial.html


@pytest.mark.parametrize(
    ("call", "learnt", "basis"),
    [
        ("ns(x, 4)", [1990, 1991, 1991, 2004, 2020], bases.natural_spline),
        ("bs(x, df = 6)", [0.1, 0.5, 0.5, 3, 80], lambda x, knots: bases.b_spline(x, knots, 3)),
        ("bs(x, df = 3, degree = 1)", [-9, -2, 4, 7], lambda x, knots: bases.b_spline(x, knots, 1)),
        ("poly(x, 4)", bases.learn_polynomial(np.arange(2000.0, 2020), None, 4), bases.polynomial),
    ],
)
def test_a_basis_is_its_sum_of_powers_even_with_repeated_knots_and_beyond_them(call, learnt, basis):
    ends = (1995, 2025) if call.startswith("poly") else (learnt[0] - 3, learnt[-1] + 3)
    x = np.linspace(*ends, 101)
    wanted = basis(x, learnt)
    columns = as_powers(parse(call), wanted.shape[1], {str(parse(call)): learnt})
    sums = [sum(multiple * power.at(x) for power, multiple in column.items()) for column in columns]
    assert np.transpose(sums) == pytest.approx(wanted, rel=1e-6, abs=1e-6)


def by_hand(paper, rows):
    """Return the linear predictor of the printed equation for these rows, and its other parameters."""
    printed, note = table_of(paper, "The full equation")
    names = {name: column.to_numpy() for name, column in rows.items()} | {"max": np.maximum, "log": np.log}
    if scaling := re.search(r"standardised dose is dose less (\S+), divided by (\S+)\.", note):
        names["standardised"] = (rows.dose.to_numpy() - number(scaling[1])) / number(scaling[2])
    total, others = 0.0, None
    for term, coefficient in printed:
        if term.startswith("**Other"):
            others = {}
        elif others is not None:
            others[term] = number(coefficient)
        else:
            code = re.sub(r"\[(\w+) is (\w+)\]", r"(\1 == '\2')", re.sub("Intercept|Constant", "1", term))
            code = code.replace("log dose", "log(dose)").replace("standardised dose", "standardised")
            code = code.translate(str.maketrans({"−": "-", "×": "*", "²": "**2", "³": "**3"}))
            total = total + number(coefficient) * eval(code, {}, names)
    return total, others


NEW_ROWS = simulated(2, 30).assign(age=np.linspace(20, 100, 30))


def test_the_printed_equation_of_a_logit_gives_what_predict_does(tmp_path):
    run = wb.regress(TABLE, "ill ~ ns(age, 3) * site + poly(log(dose), 2) + arm", **QUICK)
    paper = exported(run, tmp_path)
    assert "The risk of ill = 1 is 1 / (1 + exp(−LP))." in paper
    assert special.expit(by_hand(paper, NEW_ROWS)[0]) == pytest.approx(run.predict(NEW_ROWS)["mean"], abs=1e-6)


def test_the_printed_equation_and_baseline_of_a_cox_model_give_what_predict_does(tmp_path):
    run = wb.regress(TABLE, "Surv(days, died) ~ rcs(age, 4) + scale(dose) + arm + strata(site)", time=7.5, **QUICK)
    paper = exported(run, tmp_path)
    rows, note = table_of(paper, "The baseline survival")
    north, south = (number(row[1]) for row in rows if row[0] == "7.5")
    survival = np.where(NEW_ROWS.site == "north", north, south) ** np.exp(by_hand(paper, NEW_ROWS)[0])
    assert 1 - survival == pytest.approx(run.predict(NEW_ROWS)["mean"], abs=1e-5)
    age, dose, arm = re.search(r"age is (\S+), dose is (\S+) and arm is (\w)", note).groups()
    pattern = pd.DataFrame({"age": [float(age)], "dose": float(dose), "arm": arm, "site": "north"})
    assert run.predict(pattern)["mean"][0] == pytest.approx(1 - north, abs=1e-6)


def test_the_printed_equation_of_a_weibull_model_gives_what_predict_does(tmp_path):
    run = wb.regress(TABLE, "Surv(days, died) ~ bs(age, df = 4) + arm", family="weibull", **QUICK)
    paper = exported(run, tmp_path)
    assert "is 1 − exp(−exp(z)), where z = shape × (log t − LP), with t in days." in paper
    predictor, others = by_hand(paper, NEW_ROWS)
    risks = 1 - np.exp(-np.exp(others["shape"] * (np.log(5) - predictor)))
    assert risks == pytest.approx(run.predict(NEW_ROWS, time=5)["mean"], abs=1e-5)


def test_the_printed_equation_of_an_uncensored_time_has_an_offset_and_a_product(tmp_path):
    run = wb.regress(TABLE, "days ~ log(dose):age + offset(log(age))", family="loglogistic", **QUICK)
    paper = exported(run, tmp_path)
    assert "| (log dose) × age |" in paper
    assert "The chance that days is at most t is 1 / (1 + exp(−z))" in paper
    predictor, others = by_hand(paper.replace("| log age |", "| log(age) |"), NEW_ROWS)
    assert others["shape"] > 1
    means = np.exp(predictor) / np.sinc(1 / others["shape"])
    assert means == pytest.approx(run.predict(NEW_ROWS)["mean"], rel=1e-5)


@pytest.mark.slow
def test_a_validation_in_the_runs_folder_reaches_its_export_and_not_the_next_runs(tmp_path):
    other, folder = simulated(3), tmp_path / "run"
    other.to_csv(tmp_path / "later.csv", index=False)
    run = wb.regress(TABLE, "ill ~ age + arm", subset="age < 75", **QUICK)
    run.save(folder)
    cohort = run.validate(tmp_path / "later.csv")
    cohort.save(folder / "validation-later.html")
    assert str(tmp_path) not in cohort.html

    risks = smf.logit("ill ~ age + arm", TABLE[TABLE.age < 75]).fit(disp=0).predict(other)
    pairs = stats.mannwhitneyu(risks[other.ill == 1], risks[other.ill == 0]).statistic
    auc = pairs / other.ill.sum() / (1 - other.ill).sum()
    paper = exported(wb.load(folder), tmp_path)
    results, for_authors = paper.split("## Cautions for the authors")
    assert f"In the validation data (later), 240 rows with {other.ill.sum()} events were scored." in results
    assert f"the AUC was {auc:.3f} (95% CI" in results
    assert "Calibration in the validation data (later)" in paper
    assert f"not filtered by that condition, and it fails for {(other.age >= 75).sum()} of them" in for_authors
    assert "relevel(" in for_authors
    assert "relevel(" not in results
    assert "not filtered" not in run.validate(other[other.age < 75]).text

    refitted = wb.regress(TABLE, "ill ~ age + arm", **QUICK)
    refitted.save(folder)
    paper = exported(wb.load(folder), tmp_path)
    assert "validation data" not in paper
    assert "validation-later.html is left out, since it is not of this fit" in paper
    with pytest.raises(InputError, match="this very run"):
        refitted.export(tmp_path / "paper.md", validations=cohort)
    assert "In the development data, 240 rows" in exported(refitted, tmp_path, validations=refitted.validate(TABLE))


def test_the_error_of_a_concordance_is_that_of_r():
    """The values are from survival::concordance, with each row repeated by its weight."""
    start, stop, event, predictor, weights = np.array(
        [
            [0, 0, 1, 2, 0, 0, 3, 0, 1, 0, 0, 2],
            [4, 5, 5, 7, 7, 8, 9, 3, 6, 6, 10, 5],
            [1, 1, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1],
            [3, 1, 2, 2, 0, 1, 0, 2, 1, 3, 1, 0],
            [1, 2, 1, 1, 3, 1, 1, 1, 2, 1, 1, 1],
        ],
        float,
    )
    plain = FollowUp(stop, event > 0, weights=weights)
    late_in_strata = FollowUp(stop, event > 0, start, np.arange(12) % 2, weights)
    for follow_up, expected in (
        (plain, (0.65217391304, 0.08349606456)),
        (late_in_strata, (0.6315789474, 0.1461333705)),
    ):
        assert (concordance(follow_up, predictor), concordance_error(follow_up, predictor)) == pytest.approx(expected)
