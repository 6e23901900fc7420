"""The findings are results too. Their claims are read back from the text, and held against statsmodels."""

import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import COUNTS, model_of, normal, said
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import expit

import workbench as wb
from workbench.report.names.numbers import interval

FAMILIES = {"gaussian": sm.families.Gaussian(), "bernoulli": sm.families.Binomial(), "poisson": sm.families.Poisson()}
TERMS = ["age", "dose", "twin", "smoke", "sex", "ward", "I(age^2)", "sex:ward", "dose:sex", "age:smoke", "age:dose"]
NUMBER = r"−?[\d,.]+(?:e−?\+?\d+)?"
EFFECT = re.compile(
    rf"({NUMBER}) \([^)]*?({NUMBER}) to ({NUMBER})\) (?:per unit of (\w+)|for (\w+) (\w+) against (\w+))"
    r"(?: where (\w+ is -?\w+(?:\.\d+)?(?:(?:,| and) \w+ is -?\w+(?:\.\d+)?)*))?"
)


def fitted(table, *formulas, **options):
    return wb.regress(table, *formulas, **{"sample": False} | options)


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def names_after(opening, text):
    found = re.search(rf"{opening} ([\w, ]+?)(?:, while|\.| rests|, see|, so)", text)
    return re.split(", | and | or ", found[1]) if found else []


def holds(term, name):
    return name in re.findall(r"\w+", term)


def draw(seed):
    rng, rows = np.random.default_rng(seed), 160
    table = pd.DataFrame({"age": rng.normal(size=rows).round(2), "dose": rng.uniform(0, 2, rows).round(2)}).assign(
        twin=lambda t: t.dose + rng.normal(0, 0.05, rows),
        smoke=rng.integers(2, size=rows),
        sex=rng.choice(["female", "male"], rows),
        ward=rng.choice(["east", "north", "west"], rows),
    )
    chosen = [term for term in TERMS if rng.random() < 0.3] or ["age"]
    terms = list(dict.fromkeys([*(name for term in chosen for name in table if holds(term, name)), *chosen]))
    parts = [
        table.age,
        table.age**2 - 1,
        table.dose - 1,
        (table.dose - 1) * np.where(table.sex == "male", 1, -1),
        table.ward == "west",
    ]
    eta = sum(rng.choice([0, 0, 0.3, 0.6]) * part for part in parts).clip(-2, 2)
    family = rng.choice(list(FAMILIES))
    table["y"] = {
        "gaussian": rng.normal(eta),
        "bernoulli": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    table.loc[rng.random(rows) < rng.choice([0, 0.1]), "y"] = np.nan
    return table, terms, str(family), rng.choice([0.9, 0.95])


@settings(max_examples=40)
@example(1477)  # robust tests, and no predictor that is plainly associated or not
@example(262145)  # robust tests for a contrast that is no one coefficient
@given(st.integers(0, 10**6))
def test_every_claim_of_the_findings_holds(seed):
    table, terms, family, level = draw(seed)
    run = fitted(table, f"y ~ {' + '.join(terms)}", family=family, level=level)
    text, columns = said(run), [name for name in table if name in terms]

    def refit(kept):
        return smf.glm(f"y ~ {' + '.join(['1', *kept]).replace('^', '**')}", table, family=FAMILIES[family]).fit()

    full = refit(terms)

    robust = full.model.fit(cov_type="HC0")
    # A term that was left out can make the counts vary more than the model allows.
    is_sandwich = "tests quoted for it use robust standard errors" in text
    assert all((tests == "robust Wald") == is_sandwich for tests in re.findall(r"By ([\w ]+?) tests at the", text))
    if "for a contrast among its coefficients" in text:  # the largest ratio of a contrast's variances is an eigenvalue
        assert np.linalg.eigvals(np.linalg.solve(full.cov_params(), robust.cov_params())).real.max() > 1.3**2
    elif is_sandwich:
        assert (robust.bse / full.bse).max() > 1.3

    def p_without(is_dropped):
        if is_sandwich:
            names = [re.sub(r"\[.*?\]| ", "", name).replace("**", "^") for name in robust.params.index]
            dropped = [name != "Intercept" and is_dropped(name) for name in names]
            return robust.wald_test(np.eye(len(names))[dropped], scalar=True).pvalue
        small = refit([term for term in terms if not is_dropped(term)])
        df = small.df_resid - full.df_resid
        if family == "gaussian":
            return stats.f.sf((small.deviance / full.deviance - 1) * full.df_resid / df, df, full.df_resid)
        return stats.chi2.sf(small.deviance - full.deviance, df)

    p = {name: p_without(lambda term, name=name: holds(term, name)) for name in columns}
    predictors = run.results.models[0].regression.predictors
    assert {name: found.reported_p for name, found in predictors.items()} == approx(p, rel=1e-5)
    clear, unclear = (
        names_after("outcome is clearly associated with", text),
        names_after("no clear association with", text),
    )
    fragile = names_after("What the data say of", text)
    assert {*clear} == {name for name in columns if p[name] < 1 - level} - {*fragile}
    assert all(p[name] >= 1 - level for name in unclear)
    assert all(name in re.findall(r"\w+", run.results.findings[0].text) for name in columns)

    if {"dose", "twin"} <= {*columns} and p_without(lambda t: holds(t, "dose") or holds(t, "twin")) < 1e-4:
        assert not {"dose", "twin"} & {*unclear}
    for members, negation in re.findall(r"([\w, ]+) overlap so much.*?they are (not )?clearly", text):
        names = re.findall(r"\w+", members)
        assert (p_without(lambda t, names=names: any(holds(t, name) for name in names)) < 1 - level) != bool(negation)
    for term, negation in re.findall(r"(\w+:\w+) is (not )?clear", text):
        assert (p_without(lambda t, term=term: {*t.split(":")} == {*term.split(":")}) < 1 - level) != bool(negation)

    quoted = set()
    for value, low, high, by_unit, by_level, new, old, within in EFFECT.findall(text):
        name, subgroup = by_unit or by_level, dict(re.findall(r"(\w+) is ([\w.-]+)", within))
        quoted.add(name)
        # Two rows far apart in all that is not named: the effect must be the same in both.
        rows = (
            table.dropna()
            .iloc[[0, 1]]
            .assign(**{k: v if k in ("sex", "ward") else float(v) for k, v in subgroup.items()})
        )
        before, after = (rows[name], rows[name] + 1) if by_unit else (old, new) if name != "smoke" else (0, 1)
        changes = np.subtract(*(full.predict(rows.assign(**{name: v}), which="linear") for v in (after, before)))
        assert list(changes if family == "gaussian" else np.exp(changes)) == approx([number(value)] * 2, rel=0.006)
        assert number(low) < number(value) < number(high)
    assert {*clear} <= {
        *quoted,
        *names_after("For", text),
        *names_after("a curve in", text),
        *names_after("a product in", text),
    }

    lost = table.y.isna().sum()
    assert (f"{lost} of the 160 rows" in text) == (lost >= 16)
    assert not re.search(r"\?|nan|None", text)


rng = np.random.default_rng(3)
TABLE = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "site": np.tile(list("abcdef"), 10)})
TABLE["y"] = 2 * TABLE.x + np.tile(np.arange(6.0), 10) + rng.normal(size=60)
TABLE["event"] = rng.binomial(1, expit(2 * TABLE.x))


def test_a_term_that_was_not_tested_is_quoted_and_not_called_unclear():
    text = said(fitted(TABLE, "event ~ x", priors={"x": "HalfNormal(1)"}))
    assert "x was not tested: a prior with bounds" in text
    assert number(EFFECT.search(text)[1]) == approx(
        np.exp(smf.logit("event ~ x", TABLE).fit(disp=0).params["x"]), rel=0.005
    )
    assert "no clear" not in text


@pytest.mark.parametrize("noise", [0, 0.02])
def test_collinear_columns_are_tested_together(noise):
    text = said(fitted(TABLE.assign(copy=2 * TABLE.x + noise * np.cos(np.arange(60))), "y ~ x + copy + z + site"))
    assert (
        "x and copy overlap so much that the data cannot say what each adds alone; taken together, they are clearly"
        in text
    )
    assert names_after("no clear association with", text) == ["z"]


def test_a_drug_that_helps_one_sex_and_harms_the_other():
    table = pd.DataFrame(
        {"died": [40, 20, 20, 40], "lived": [60, 80, 80, 60], "arm": ["a", "b"] * 2, "sex": list("ffmm")}
    )
    text = said(fitted(table, "cbind(died, lived) ~ arm * sex"))
    assert "clearly associated with arm and sex" in text
    assert re.search(r"0.375 \([^)]*\) for arm b against a where sex is f", text)
    assert re.search(r"2.67 \([^)]*\) for arm b against a where sex is m", text)


def test_a_basis_has_no_ratio_and_a_curve_no_slope():
    run = fitted(TABLE, "event ~ ns(x, 2) + z")
    assert list(run.results.models[0].regression.ratios) == ["z"]
    assert "a curve in x" in said(run)
    assert "per unit" not in said(run)


def test_levels_that_stand_in_for_the_intercept_are_tested_against_each_other():
    table = TABLE.assign(y=100 + TABLE.z)
    assert smf.ols("y ~ site", table).fit().f_pvalue > 0.05
    assert "no clear association with site" in said(fitted(table, "y ~ 0 + site"))


@pytest.mark.parametrize(
    ("right", "kept"), [("sex/x", "x"), ("sex:site", "site"), ("0 + sex:site", "site"), ("site + sex:site", "site")]
)
def test_a_term_that_stands_in_for_its_margin_does_not_lend_it_to_another_column(right, kept):
    table = TABLE.assign(sex=np.tile(np.repeat(["f", "m"], 6), 5), y=TABLE.y - 2 * TABLE.x * (kept != "x"))
    run, full = fitted(table, f"y ~ {right}"), smf.ols(f"y ~ sex * {kept}", table).fit()
    expected = full.compare_f_test(smf.ols(f"y ~ {kept}", table).fit())[1]
    assert run.results.models[0].regression.predictors["sex"].association.reported_p == approx(expected)
    assert expected > 0.05
    assert names_after("no clear association with", said(run)) == ["sex"]
    assert not re.search(r"sex:\w+ is statistically significant|site:sex is statistically significant", said(run))


def test_balanced_factors_do_not_overlap():
    table = pd.DataFrame({"a": np.repeat(["p", "q"], 40), "b": np.tile(["u", "v"], 40)})
    table["y"] = 0.5 * (table.a == "q") + 0.5 * (table.b == "v") + np.tile([1, 1, -1, -1], 20)
    assert smf.ols("y ~ a * b", table).fit().f_pvalue < 0.05
    assert "overlap" not in said(fitted(table, "y ~ a * b"))


def test_a_zero_inflated_model_has_a_verdict_on_each_column():
    counts = np.random.default_rng(0).poisson(np.exp(1 + TABLE.x / 2)) * (TABLE.index % 4 > 0)
    text = said(fitted(TABLE.assign(y=counts), "y ~ x + z", family="zero_inflated_poisson"))
    assert "clearly associated with x, while the data show no clear association with z" in text


def test_each_outcome_has_its_findings():
    text = said(fitted(TABLE, "y ~ x", "event ~ x", "event ~ z"))
    assert re.findall(r"In (Model \d) \(a ", text) == ["Model 1", "Model 2"]


def test_a_tenth_of_the_rows_coded_999_are_counted():
    table = pd.concat([TABLE] * 10, ignore_index=True)
    coded = table.assign(x=table.x.mask(table.index < 60, 999))
    run = fitted(coded, "y ~ x")
    assert run.results.models[0].influence.without["x"].estimate == approx(smf.ols("y ~ x", TABLE).fit().params["x"])
    assert "row 12 and 48 more" in said(run)


def test_rows_left_out_are_counted_by_their_weights():
    table = TABLE.assign(x=TABLE.x.mask(TABLE.index < 2), n=np.where(TABLE.index < 2, 29, 1))
    assert "58 of the 116 observations (50%)" in said(fitted(table, "y ~ x", weights="n"))


def test_random_effects_do_not_hide_overdispersion():
    counts = np.random.default_rng(0).negative_binomial(1, 0.1, 60)
    assert "overdispersed" in said(fitted(TABLE.assign(y=counts), "y ~ (1 | site)", family="poisson", profile=False))


def test_a_narrow_interval_keeps_its_ends_apart():
    assert [interval(ends) for ends in ((36.785, 36.837), (1.234, 5.678))] == ["36.78 to 36.84", "1.23 to 5.68"]


def test_a_factor_is_quoted_in_full_or_left_to_the_tables():
    assert len(re.findall("against a", said(fitted(TABLE, "y ~ site + x")))) == 5
    many = said(fitted(TABLE.assign(site=np.tile(list("abcdefghijkl"), 5)), "y ~ site + x"))
    assert ("against" in many, "For site, see the tables" in many) == (False, True)


@pytest.mark.parametrize("column", ["x", "y"])
def test_two_codes_of_999_are_named_by_their_rows_in_the_file(tmp_path, column):
    coded = TABLE.copy()
    coded.loc[[10, 30], column] = 999
    coded.to_csv(tmp_path / "coded.csv", index=False)
    run, expected = fitted(tmp_path / "coded.csv", "y ~ x"), smf.ols("y ~ x", TABLE.drop([10, 30])).fit()
    assert run.results.models[0].influence.without["x"].estimate == approx(expected.params["x"])
    assert "rests on row 12 and row 32" in said(run)
    assert "no clear association" not in said(run)


def test_ordinary_rows_decide_nothing():
    tables = (draw(seed) for seed in range(8))
    runs = [fitted(t[:50], "y ~ age + dose + sex", family=family, profile=False) for t, _, family, _ in tables]
    assert [run.results.models[0].influence for run in runs] == [None] * 8


def test_a_hand_written_model_names_its_odd_value_and_its_missing_ones():
    y = np.concatenate([TABLE.x[:20], [999], [np.nan] * 4])
    with pytest.warns(UserWarning, match="missing values"):
        model = model_of(lambda: normal(pm.Normal("mu"), y))
    text = said(wb.fit(model, sample=False))
    assert "rests on value 21 of y" in text
    assert "4 of the 25 rows" in text


def test_deaths_over_person_time_are_not_overdispersed():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"time": np.minimum(times := rng.exponential(5, 400), 6), "died": (times < 6) * 1})
    run = fitted(table, "died ~ offset(log(time))", family="poisson")
    assert run.results.models[0].checks.dispersion > 2
    assert "overdispersed" not in said(run)


def test_a_family_that_was_tried_is_not_advised():
    table = pd.DataFrame({"y": np.random.default_rng(1).negative_binomial(3, 0.1, 60)})
    text = said(fitted(table, "y ~ 1", family=["poisson", "negativebinomial"]))
    assert "“negative binomial” allows for that, and has the lower AIC" in text
    assert "Try" not in text


def test_agreement_counts_the_derived_quantities():
    y = np.array([0.3, -1.1, 0.9])

    def build():
        pm.Normal("y", mu := pm.Normal("mu", 0, 100), 2, observed=y)
        pm.Deterministic("ratio", pm.math.exp(mu))

    run = wb.fit(model_of(build))
    assert run.posterior.derived["ratio"].skew == approx(np.expm1(2 / 3) / np.sqrt(4 / 3), abs=0.2)
    assert "on 1 of 2 estimates. They differ on ratio" in said(run)


def test_the_criteria_part_ways_when_only_the_test_dissents():
    # G = 3.1: above AIC's charge of 2 and BIC's of log 10, and below the test's 3.84.
    run = wb.compare(
        {
            "fixed": model_of(lambda: pm.Poisson("y", 1.0, observed=COUNTS)),
            "free": model_of(lambda: pm.Poisson("y", pm.HalfNormal("rate"), observed=COUNTS)),
        },
        sample=False,
    )
    assert "the LR test favours “fixed”; AIC and BIC favour “free”" in said(run)


def test_a_default_prior_is_not_called_the_users_belief():
    table = pd.DataFrame({"x": np.linspace(0, 1, 12), "z": np.linspace(0, 1, 12) + 0.002 * np.cos(np.arange(12) * 2)})
    table["y"] = 500 * (table.z - table.x) + TABLE.z[:12] / 4
    assert "what you believe" not in said(fitted(table, "y ~ x + z", sample=True))


def test_the_points_score_says_how_far_its_risks_are_from_the_models():
    run = fitted(TABLE, "event ~ x")
    score, risks = run.results.models[0].regression.score, smf.logit("event ~ x", TABLE).fit(disp=0).predict()
    cuts = [float(label.split()[0]) for label in list(score.items[0].points)[1:]]
    totals = np.array(list(score.items[0].points.values()))[np.searchsorted(cuts, TABLE.x, "right")]
    assert score.largest_risk_gap == approx(np.abs(np.array(score.risks)[totals] - risks).max())
    assert f"by up to {100 * score.largest_risk_gap:.1f}" in run.html


def test_an_end_that_is_withheld_is_called_so():
    assert [interval(ends) for ends in ((None, None), (None, 2.0))] == ["(withheld)", "(withheld) to 2.00"]


def test_a_study_that_drops_rows_says_so_and_names_the_files_own(command, tmp_path):
    table = TABLE[["x", "y"]].assign(x=TABLE.x.mask(TABLE.index < 9), y=TABLE.y.mask(TABLE.index == 20, 999))
    table.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "line.py").write_text(
        "import pymc as pm\ndef models(data):\n    data = data.dropna()\n    with pm.Model() as m:\n"
        "        pm.Normal('y', pm.Normal('a') + pm.Normal('b') * data.x.values, pm.HalfNormal('s'), observed=data.y)\n"
        "    return {'line': m}\n"
    )
    text = " ".join(command("run", "line.py", "--no-sample").stdout.split())
    assert "9 of the 60 rows" in text
    assert "rests on row 22," in text
