"""Effects within the subgroups of --by, and effects on a time to an event that have no ratio or no risks."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import workbench as wb

SAVED = Path(__file__).parent / "saved"
QUICK = {"sample": False, "profile": False}
Z = stats.norm.ppf(0.975)


def simulated(n=360):
    rng = np.random.default_rng(25)
    table = pd.DataFrame(
        {
            "arm": rng.choice(["control", "drug", "surgery"], n),
            "sex": rng.choice(["female", "male"], n),
            "stage": rng.integers(1, 4, n),
            "site": pd.Series(rng.choice(["north", "south"], n)).mask(np.arange(n) % 12 == 5),
            "age": rng.normal(60, 10, n).round(),
        }
    )
    risk = 0.03 * (table.age - 60) + 0.2 * table.stage - 1.3 * ((table.arm == "drug") & (table.sex == "male"))
    event, censoring = rng.exponential(np.exp(-risk)), rng.exponential(2, n)
    return table.assign(
        time=np.minimum(event, censoring),
        died=1 * (event < censoring),
        score=risk + rng.normal(size=n),
        visits=rng.poisson(np.exp(risk)),
        years=rng.uniform(0.5, 2, n),
    )


TABLE = simulated()
TWO_ARMS = TABLE[TABLE.arm != "surgery"]


def analyses(run):
    return run.results.models[0].subgroup_analyses


def by_subgroup(effects, level="drug"):
    return {effect.subgroup: effect for effect in effects.effects if effect.level == level}


def said(run, section):
    return " ".join(finding.text for finding in run.results.findings if finding.section == section)


def cox(terms, rows):
    return smf.phreg(f"time ~ {terms}", rows, status=rows.died.to_numpy(), ties="efron").fit()


@cache
def trial():
    formula = "Surv(time, died) ~ arm + age + stage"
    return wb.regress(TABLE, formula, family="cox", effect="arm", by=["sex", "stage", "site"], better="lower", **QUICK)


@pytest.mark.parametrize(("position", "by"), [(0, "sex"), (1, "stage"), (2, "site")])
def test_each_column_has_the_hazard_ratios_and_the_test_of_its_own_interaction(position, by):
    rows = TABLE.dropna(subset=by)
    others = "age" if by == "stage" else "age + stage"
    smaller, larger = cox(f"C({by}) + arm + {others}", rows), cox(f"C({by}) / arm + {others}", rows)
    (analysis,) = analyses(trial())
    found = analysis.subgroups[position]
    assert (found.by, found.model, found.missing) == (by, "interaction_added", len(TABLE) - len(rows))
    for effect in found.effects:
        i = larger.model.exog_names.index(f"C({by})[{effect.subgroup}]:arm[T.{effect.level}]")
        expected = np.exp(larger.params[i] + np.array([0, -Z, Z]) * larger.bse[i])
        assert (effect.estimate, *effect.interval) == approx(expected, rel=1e-4)
        for arm in effect.arms:
            died = rows.died[(rows[by].astype(str) == effect.subgroup) & (rows.arm == arm.level)]
            assert (arm.events, arm.n) == (died.sum(), len(died))
    df = len(larger.params) - len(smaller.params)
    assert found.interaction.p == approx(stats.chi2.sf(2 * (larger.llf - smaller.llf), df), rel=1e-4)


def test_rows_that_lack_only_a_subgroup_stay_in_the_model():
    (analysis,) = analyses(trial())
    assert trial().results.data.rows_used == len(TABLE)
    expected = np.exp(cox("arm + age + stage", TABLE).params[0])
    assert by_subgroup(analysis.overall)[None].estimate == approx(expected, rel=1e-5)


def test_the_page_and_the_export_say_which_models_were_fitted(tmp_path):
    run = trial()
    assert "the hazard ratio for arm differs by sex (p " in said(run, "subgroups")
    assert "is not shown to differ by site (p = " in said(run, "subgroups")
    run.export(tmp_path / "paper.md")
    for text in (run.html, (tmp_path / "paper.md").read_text(encoding="utf-8")):
        assert "sex, stage and site, one at a time, the model was fitted again" in text
        assert "are left out of its subgroups only" in text
    assert "← Favours drug" in run.html
    assert not run.results.models[0].mle.derived  # with no --time there are no risks
    assert not [text for text in run.results.finding_texts("caution") if "withheld" in text]


def test_a_longer_time_favours_the_arm_that_has_it():
    formula = "Surv(time, died) ~ arm"
    run = wb.regress(TWO_ARMS, formula, family="weibull", effect="arm", by="sex", better="lower", **QUICK)
    assert "← Favours control" in run.html
    assert "the time ratio for arm" in said(run, "subgroups")


def test_the_standardised_figures_stay_those_of_the_model_as_given():
    run = wb.regress(TWO_ARMS, "score ~ arm + age", effect="arm", by=["sex", "site"], **QUICK)
    model = run.results.models[0]
    common = smf.ols("score ~ arm + age", TWO_ARMS).fit().params["arm[T.drug]"]
    for within in ("", ", sex=male", ", site=north"):
        assert model.mle.derived[f"difference[arm=drug vs control{within}]"].estimate == approx(common)
    assert set(run.effects.index.get_level_values("subgroup")) > {"", "sex=male", "site=north"}

    own = smf.ols("score ~ sex / arm + age", TWO_ARMS).fit()
    male = by_subgroup(analyses(run)[0].subgroups[0])["male"]
    assert male.interval == approx(own.conf_int().loc["sex[male]:arm[T.drug]"].tolist())
    assert male.arms[0].mean == approx(TWO_ARMS.query("sex == 'male' and arm == 'drug'").score.mean())


def test_a_model_with_the_interaction_gives_its_own_ratios_and_standardises_another_column():
    run = wb.regress(TWO_ARMS, "died ~ arm * sex", effect="arm", by=["sex", "stage"], **QUICK)
    own, standardised = analyses(run)
    assert (own.subgroups[0].model, own.overall.model) == ("as_given", "interactions_dropped")
    risks = TWO_ARMS[TWO_ARMS.sex == "male"].groupby("arm").died.mean()
    odds = risks / (1 - risks)
    assert by_subgroup(own.subgroups[0])["male"].estimate == approx(odds.drug / odds.control)

    larger = smf.logit("died ~ arm * sex + arm * C(stage)", TWO_ARMS).fit(disp=0)
    rows = TWO_ARMS[TWO_ARMS.stage == 2]
    ratio = larger.predict(rows.assign(arm="drug")).mean() / larger.predict(rows.assign(arm="control")).mean()
    assert by_subgroup(standardised.subgroups[0])["2"].estimate == approx(ratio)
    assert "the standardised risk ratio is" in said(run, "subgroups")


def test_rates_with_a_subgroup_that_lacks_an_arm_and_one_with_no_events_in_an_arm():
    table = TWO_ARMS[(TWO_ARMS.stage != 1) | (TWO_ARMS.arm == "drug")].copy()
    table.loc[(table.stage == 2) & (table.arm == "drug"), "visits"] = 0
    formula = "visits ~ arm + offset(log(years))"
    run = wb.regress(table, formula, family="poisson", effect="arm", by="stage", sample=False)
    effects = by_subgroup(analyses(run)[0].subgroups[0])
    totals = table[table.stage == 3].groupby("arm")[["visits", "years"]].sum()
    rates = totals.visits / totals.years
    assert [effects[stage].estimate for stage in "123"] == [None, 0, approx(rates.drug / rates.control)]
    assert effects["3"].arms[0].person_time == approx(totals.years.drug)
    assert "not estimable" in run.html


def test_with_no_time_a_number_has_the_hazard_ratio_of_its_two_values():
    run = wb.regress(TABLE, "Surv(time, died) ~ age + I(age^2)", family="cox", effect="age=50,70", **QUICK)
    ratio = np.exp(cox("age + I(age**2)", TABLE).params @ [20, 70**2 - 50**2])
    answer = run.results.findings[0].text
    assert f"hazard ratio of died = 1 is {ratio:.2f} (95% CI" in answer
    assert "for age 70 against 50" in answer


def test_an_effect_of_the_strata_compares_their_own_baselines():
    run = wb.regress(TWO_ARMS, "Surv(time, died) ~ strata(arm) + age", family="cox", effect="arm", time=0.5, **QUICK)
    model = run.results.models[0]
    beta = smf.phreg("time ~ age", TWO_ARMS, status=TWO_ARMS.died.to_numpy(), strata=TWO_ARMS.arm.to_numpy()).fit()
    hazard = np.exp(beta.params[0] * TWO_ARMS.age)
    for arm, rows in TWO_ARMS.groupby("arm"):
        deaths = rows.time[(rows.died == 1) & (rows.time <= 0.5)]
        breslow = sum(1 / hazard[rows.index][rows.time >= time].sum() for time in deaths)
        assert model.mle.derived[f"mean[arm={arm}]"].estimate == approx(np.mean(1 - np.exp(-breslow * hazard)))
    assert run.results.findings[0].text.startswith("For arm drug against control, the adjusted risk")


@pytest.mark.parametrize(
    ("formula", "keywords", "words"),
    [
        ("died ~ arm", {"effect": "arm", "by": ["sex", "sex"]}, "names sex twice"),
        ("died ~ arm", {"effect": "arm", "by": [1]}, "a list of such names"),
        ("Surv(time, died) ~ arm", {"effect": "arm", "by": "age"}, "column of bands"),
        ("Surv(time, died) ~ age + strata(arm)", {"effect": "arm"}, "no ratio for arm.*--time 365"),
        ("died ~ age + strata(stage)", {"effect": "stage"}, "makes the matched sets"),
        ("Surv(time, died) ~ arm", {"effect": "arm", "derive": "r = 2 * mean[arm=drug]"}, "--time 365"),
    ],
)
def test_refusals(formula, keywords, words):
    with pytest.raises(wb.InputError, match=words):
        wb.regress(TABLE, formula, **keywords, **QUICK)


def test_the_one_by_of_format_5_becomes_a_subgrouping():
    run = wb.load(SAVED / "format-5-subgroups")
    (effect,) = run.results.models[0].named_effects
    (subgrouping,) = effect.subgroupings
    assert (run.request.by, subgrouping.column, subgrouping.interaction) == (("ward",), "ward", effect.interaction)
    assert [comparison.by for comparison in effect.comparisons[:2]] == [None, "ward"]
    assert "test of interaction" in run.html


CODED = TWO_ARMS.assign(male=(1.0 * (TWO_ARMS.sex == "male")).mask(TWO_ARMS.site.isna()))
MALE = 'factor(male, levels = c(0, 1), labels = c("women", "men"))'


def test_by_puts_the_codes_of_a_column_into_words(tmp_path):
    run = wb.regress(CODED, "Surv(time, died) ~ arm", effect="arm", by=MALE, time=0.5, **QUICK)
    found = by_subgroup(analyses(run)[0].subgroups[0])
    expected = cox("C(sex) / arm", CODED.dropna(subset="male"))
    assert [found["women"].estimate, found["men"].estimate] == approx(np.exp(expected.params[1:]), rel=1e-4)
    assert "difference[arm=drug vs control, male=men]" in run.mle.derived
    run.export(tmp_path / "paper.md")
    assert (tmp_path / "paper.md").read_text(encoding="utf-8").count("women") > 1  # the characteristics have them too


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ('factor(male, labels = c("one"))', "each of its 2 levels"),
        ("factor(stage, levels = c(1, 2))", "does not list"),
        ("factor(male, labels = c(women, men))", "labels in quotes"),
    ],
)
def test_labels_that_do_not_fit_the_subgroups_are_refused(by, message):
    with pytest.raises(wb.InputError, match=message):
        wb.regress(CODED, "died ~ arm", effect="arm", by=by, **QUICK)


def test_labelled_subgroups_keep_their_labels_when_they_become_strata():
    formula = f"Surv(time, died) ~ strata(arm) + {MALE} + age"
    run = wb.regress(CODED, formula, effect="arm", by="male", time=0.5, **QUICK)
    found = by_subgroup(analyses(run)[0].subgroups[0])
    assert found["men"].estimate < 1
    assert set(found) == {"women", "men"}


def test_with_no_time_an_effect_that_varies_opens_with_its_ratio_in_each_subgroup():
    (answer,) = wb.regress(TWO_ARMS, "Surv(time, died) ~ arm * sex", effect="arm", **QUICK).results.findings_in(None)
    women, men = np.exp(cox("sex / arm", TWO_ARMS).params[1:])
    assert answer.text.startswith(f"The adjusted hazard ratio of died = 1 is {women:.2f} (")
    assert f"where sex is female and {men:.3f} (" in answer.text
    assert answer.text.endswith("for the interaction arm × sex).")
    run = wb.regress(TABLE, "Surv(time, died) ~ arm * factor(stage)", effect="arm", **QUICK)
    assert run.results.findings[0].text.startswith("The effect of arm is allowed to vary with stage (p = ")


def test_studies_are_not_called_patients():
    studies = TWO_ARMS[:40].assign(error=1.0)
    run = wb.regress(studies, "score ~ arm", se="error", effect="arm", by="site", better="lower", **QUICK)
    assert f"site ({studies.site.isna().sum()} estimates)" in run.html
