"""Words for columns and codes: they reach every sentence, table and figure, and change no number and no key."""

import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from helpers import said
from pytest import approx

import workbench as wb

rng = np.random.default_rng(26)
SIZE = 300
TABLE = pd.DataFrame({"qarm": rng.integers(1, 3, SIZE), "qage": rng.normal(60, 10, SIZE).round()})
TABLE["qsex"] = rng.choice(["f", "m"], SIZE)
TABLE["qtime"] = rng.exponential(400 * np.exp(0.6 * TABLE.qarm - 0.03 * (TABLE.qage - 60))).round() + 1
TABLE["qfate"] = np.where(rng.random(SIZE) < 0.3, 1, 2)
TABLE["qdied"] = (TABLE.qtime < 900).astype(int)
LABELS = {"qarm": "treatment", "qage": "age at entry", "qsex": "sex", "qtime": "days", "qfate": "death"}
LABELS["qdied"] = "early death"
ARM = 'factor(qarm, levels = c(2, 1), labels = c("drug", "placebo"))'


def fitted(formula, table=TABLE, **options):
    return wb.regress(table, formula, **{"sample": False} | options)


def test_labelled_codes_are_the_levels_and_new_rows_hold_the_codes():
    run = fitted(f"qdied ~ {ARM} + qage", effect="qarm")
    expected = smf.logit("qdied ~ C(qarm) + qage", TABLE).fit(disp=0)
    assert run.mle.derived["mean[qarm=drug]"].estimate == approx(expected.predict(TABLE.assign(qarm=2)).mean())
    assert "difference[qarm=placebo vs drug]" in run.mle.derived
    assert run.results.models[0].regression.observed.groups["qarm=placebo"].n == (TABLE.qarm == 1).sum()
    new = pd.DataFrame({"qarm": [1, 1], "qage": [50, 70]})
    assert list(run.predict(new)["mean"]) == approx(list(expected.predict(new)))


@pytest.mark.parametrize("effect", ["qarm=placebo,drug", "qarm=1,2"])
def test_an_effect_takes_labels_or_codes(effect):
    assert "difference[qarm=drug vs placebo]" in fitted(f"qdied ~ {ARM}", effect=effect, profile=False).mle.derived


def test_labels_with_no_levels_keep_their_codes_in_rows_that_lack_one():
    run = fitted('qdied ~ factor(qarm, labels = c("placebo", "drug"))', profile=False)
    assert run.predict(pd.DataFrame({"qarm": [2]}))["mean"][0] == approx(TABLE.qdied[TABLE.qarm == 2].mean())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"Surv(qtime, qfate == 2) ~ {ARM} + qage + qsex", {"time": 365, "by": "qsex"}),
        (f"qdied ~ {ARM} * qsex + rcs(qage, 3)", {"better": "lower"}),
    ],
)
def test_no_sentence_and_no_export_has_a_labelled_columns_name(formula, options, tmp_path):
    run = fitted(formula, effect="qarm=placebo,drug", label=LABELS, subset="qage > 35", **options)
    run.export(tmp_path / "paper.md")
    paper = (tmp_path / "paper.md").read_text(encoding="utf-8")
    assert not re.findall(r".{0,40}\bq(?:arm|age|sex|time|fate|died)\b.{0,40}", said(run) + paper)
    assert "for treatment drug against placebo" in paper.replace("For ", "for ")


def test_the_event_and_the_unit_of_time_are_named_and_the_keys_are_not():
    run = fitted("Surv(qtime, qfate == 2) ~ qarm", effect="qarm", time=365, label=LABELS, profile=False)
    assert "risk of death by 365 days" in said(run)
    assert "300 patients" in said(run)
    assert list(run.mle.parameters) == ["qarm"]
    assert "mean[qarm=1]" in run.mle.derived


def test_a_time_that_is_computed_does_not_keep_its_columns_unit():
    run = fitted("Surv(qtime / 365, qfate == 2) ~ qarm", effect="qarm", time=1, label=LABELS, profile=False)
    assert "by time 1 " in said(run)


def test_a_label_stays_with_its_column_where_the_models_pick_different_events():
    run = wb.regress(TABLE, "I(qfate == 1) ~ qage", "I(qfate == 2) ~ qage", label="qfate=fate", sample=False)
    assert "odds ratio of fate = 1" in said(run)
    assert "odds ratio of fate = 2" in said(run)


def test_a_part_of_a_formula_takes_a_label():
    text = said(fitted("I(qtime < 200) ~ I(qage >= 65)", label=["qtime < 200=early loss", "qage>=65=old age"]))
    assert re.search(r"odds ratio of early loss is [^;]* for old age yes against no", text)


@pytest.mark.parametrize(("write", "suffix"), [(pyreadstat.write_dta, "dta"), (pyreadstat.write_sav, "sav")])
def test_a_files_own_labels_are_the_default(write, suffix, tmp_path):
    file = tmp_path / f"t.{suffix}"
    write(TABLE, file, column_labels={"qdied": "Décès", "qage": "Age", "qarm": "Age", "qtime": "A secret"})
    run = fitted("qdied ~ qage + qarm + qsex", file, label="qsex=gender", profile=False)
    expected = {"qdied": "Décès", "qage": "Age (qage)", "qarm": "Age (qarm)", "qsex": "gender"}
    assert run.results.models[0].regression.labels == expected
    assert "odds ratio of Décès" in said(run)


def test_a_label_stays_text_in_the_page():
    run = fitted("qdied ~ qage", label={"qage": "<b onclick=x>$a^{", "qdied": "=</script><i>"}, profile=False)
    assert "<b onclick" not in run.html
    assert "</script><i>" not in run.html
    assert not run.results.models[0].faults


@pytest.mark.parametrize(
    ("formula", "label", "message"),
    [
        ("qdied ~ qage", "qagee=Age", "Did you mean qage"),
        ("qdied ~ qage", "qfate == 1=loss", "qfate == 1, which is no column"),
        ("qdied ~ qage", "qage", "needs a column and its label"),
        ("qdied ~ qage", "qage=", "1 to 256 characters"),
        ("qdied ~ qage", ["qage=a", "qage=b"], "two labels"),
        ('qdied ~ factor(qarm, labels = c("a"))', [], "each of its 2 levels"),
        ('qdied ~ factor(qarm, c(1, 2), c("a", "a"))', [], "a label of its own"),
    ],
)
def test_refusals(formula, label, message):
    with pytest.raises(wb.InputError, match=message):
        fitted(formula, label=label)


def test_those_who_did_not_die_are_not_given_the_label_of_death():
    run = fitted("I(qdied == 0) ~ qage", label="qdied=death")
    assert "odds ratio of death = 0 is" in run.results.findings[0].text
