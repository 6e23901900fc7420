"""What a reviewer of a survival trial or a cohort reads in its export. The tables are simulated."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import said

import workbench as wb
from workbench.report.names.numbers import p_value, time_text

rng = np.random.default_rng(7)
SIZE = 200
TABLE = pd.DataFrame({"id": range(SIZE), "arm": np.tile(["Control", "Drug"], SIZE // 2), "kept": 1})
TABLE["years"] = rng.exponential(np.where(TABLE.arm == "Drug", 9, 3)).round(3) + 0.01
TABLE["fate"] = rng.choice(["relapse", "death", "censored"], SIZE, p=[0.6, 0.2, 0.2])
TABLE["status"] = np.where(TABLE.fate == "censored", "Alive", "Died")
TABLE["size"] = np.where(TABLE.id < 7, np.nan, rng.normal(size=SIZE))
TABLE["entry"] = np.where(TABLE.id < 4, 30.0, 60.0)  # two in each arm enter long before the rest
TABLE.loc[:3, ["years", "status"]] = [[5, "Died"], [50, "Died"], [50, "Died"], [50, "Died"]]
TABLE["exit"] = TABLE.entry + TABLE.years
TABLE["half"] = TABLE.id // 100
DEATH = "Surv(years, status == 'Died')"


def fitted(*formulas, **options):
    return wb.regress(TABLE, *formulas, **{"sample": False, "profile": False, "effect": "arm"} | options)


def exported(run, folder, **options):
    run.export(folder / "paper.md", **options)
    return (folder / "paper.md").read_text().replace("\\", "")


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    formulas = [f"{DEATH} ~ arm", f"{DEATH} ~ arm + size"]
    run = fitted(*formulas, time=3, better="lower", subset="kept == 1", label={"status": "death", "arm": "study arm"})
    return exported(run, tmp_path_factory.mktemp("trial"), model="1")


def test_a_columns_label_names_an_event_that_is_picked_by_text(trial):
    assert trial.startswith("# Survival analysis of the time to death")
    assert "Died" not in trial and "study arm: Drug vs Control" in trial


def test_the_flow_names_what_was_missing_and_warns_of_rows_lost_to_another_model(trial):
    assert "The data held 200 rows." in trial
    assert "Values were missing for size (7), and every model was fitted to the same rows." in trial
    assert "Model 1 does not use size, but rows with no value there were left out" in trial


def test_a_number_needed_to_treat_has_a_direction_and_no_sign(trial):
    (row,) = (line for line in trial.splitlines() if line.startswith("| Number needed"))
    assert "NNTB" in row and "NNTH" not in row and "−" not in row


def test_causes_that_are_words_name_themselves():
    text = said(fitted("Surv(years, fate == 'relapse', competing = fate == 'death') ~ arm", time=3))
    assert "cumulative incidence of relapse by 3 years" in text and "the competing event, death," in text


def test_a_label_is_not_given_to_the_denial_of_its_column_and_the_authors_are_told_how_to_name_it(tmp_path):
    run = fitted("Surv(years, status == 'Alive') ~ arm", label={"status": "death"})
    assert """“death = Alive”, fit with --label 'status == "Alive"=WORDS'""" in exported(run, tmp_path)


def test_risks_from_a_thin_start_are_warned_of_and_the_advice_mends_them():
    options = {"time": 63, "cluster": "id"}
    run = fitted("Surv(entry, exit, status == 'Died') ~ arm", **options)
    assert "only 2 at risk in its group" in said(run) and "pmax(entry, T)" in said(run)
    later = fitted("Surv(pmax(entry, 60), exit, status == 'Died') ~ arm", subset="exit > 60", **options)
    assert "at risk in its group" not in said(later)


def test_a_clear_p_value_does_not_round_to_the_threshold_and_short_times_have_three_digits():
    assert [p_value(0.0497), p_value(0.0503)] == ["0.0497", "0.050"]
    assert [time_text(6.4394), time_text(310.5)] == ["6.44", "310.5"]


def test_the_results_cite_every_table_and_figure_in_order(tmp_path):
    run = fitted(f"{DEATH} ~ arm", f"{DEATH} ~ arm + rcs(size, 3)", time=3, by="half")
    text, _, exhibits = exported(run, tmp_path, model=2).partition("## Tables")
    for kind in ("Table", "Figure"):
        citations = re.findall(rf"{kind}s? (\d+(?:(?:, | and )\d+)*)", text)
        cited = [number for citation in citations for number in re.findall(r"\d+", citation)]
        assert cited == re.findall(rf"\*\*{kind} (\d+)\.", exhibits) and len(cited) > 3
    (number,) = re.findall(r"Table (\d+) and Figure \d+ show the subgroups", text)
    assert re.search(rf"\*\*Table {number}\.\*\* .*, by subgroup\n", exhibits)
    assert "are from Model 2. By LR tests" in text and "The fitted curve for size, against" in exhibits


def test_the_results_own_up_to_hazards_that_are_not_proportional(tmp_path):
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"a": np.tile([0, 1], 150), "b": np.repeat([0, 1], 150), "died": 1})
    rows["years"] = rng.weibull(0.5 * 4.0 ** (rows.a + rows.b))
    run = wb.regress(rows, "Surv(years, died) ~ a + b", sample=False, profile=False)
    results, _, cautions = exported(run, tmp_path).partition("## Cautions")
    assert "The assumption “Proportional hazards” was violated (Schoenfeld residuals, p" in results
    assert re.search(r"the hazard ratios of . \(.*?\) and . \(.*?\) change with time, so each single", cautions)


def test_a_cox_restricted_mean_under_late_entry_says_whose_it_is():
    later = TABLE[TABLE.entry == 60]
    options = {"sample": False, "profile": False, "effect": "arm", "cluster": "id"}
    from_entry = wb.regress(later, f"{DEATH} ~ arm", time=3, **options)
    by_age = wb.regress(later, "Surv(entry, exit, status == 'Died') ~ arm", time=63, **options)
    # All enter at 60, so the area is that from their entry, and the 60 years before.
    expected = 60 + from_entry.mle.derived["rmst[arm=Drug]"].estimate
    assert by_age.mle.derived["rmst[arm=Drug]"].estimate == pytest.approx(expected, abs=1e-3)
    assert "For those with no event before the earliest entry, the modelled restricted mean" in said(by_age)
    assert "from 0 up to" in said(by_age) and "(from the earliest entry) is" in said(by_age)
    assert "earliest entry" not in said(from_entry)


def test_strata_that_enter_at_different_times_are_not_to_be_compared():
    def findings(delay):
        shift = delay * (TABLE.arm == "Drug")
        rows = TABLE.assign(entry=TABLE.entry + shift, exit=TABLE.exit + shift)[TABLE.entry == 60]
        formula = "Surv(entry, exit, status == 'Died') ~ size + strata(arm)"
        return said(wb.regress(rows, formula, effect="arm", time=64, cluster="id", sample=False, profile=False))

    assert "The average risks are withheld. Each level of arm counts from its own earliest" in findings(delay=2)
    assert "cover different times" not in findings(delay=0)


def test_a_column_is_blamed_only_for_rows_that_it_alone_loses(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(80, 3)), columns=["y", "x", "z"]).assign(site=np.arange(80.0) % 8)
    rows.loc[:9, "x"] = rows.loc[:4, "z"] = rows.loc[60:, "site"] = np.nan
    rows["y"] += 2 * rows.x.fillna(0)
    for cluster, said_of_others in ((None, False), ("site", True)):
        run = wb.regress(rows, "y ~ x", "y ~ x + z", cluster=cluster, sample=False, profile=False)
        run.export(tmp_path / "paper.md", model="y ~ x")
        paper = (tmp_path / "paper.md").read_text(encoding="utf-8")
        assert ("and other columns" in paper) == said_of_others
        assert said_of_others or "does not use z" not in paper
