"""What is said of a simulated trial with several visits. With every visit kept, an arm's effect is a gap of means."""

import re

import numpy as np
import pandas as pd
import pytest

import workbench as wb


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(4)
    patient = np.repeat(np.arange(40), 3)
    arm, sex = np.array(["control", "drug"])[patient % 2], np.array(["f", "m"])[patient // 20]
    score = rng.normal(size=40)[patient] + rng.normal(size=120) + 10
    return pd.DataFrame({"id": patient, "arm": arm, "sex": sex, "visit": np.tile([1, 2, 3], 40), "score": score})


@pytest.fixture(scope="module")
def paper(table, tmp_path_factory):
    formula = "score ~ arm * factor(visit) + (1 | id)"
    run = wb.regress(table, formula, effect="arm", by=["visit", "sex"], label={"id": "patient"}, sample=False)
    file = tmp_path_factory.mktemp("visits") / "paper.md"
    run.export(file)
    return file.read_text(encoding="utf-8")


def last_gap(table):
    means = table[table.visit == 3].groupby("arm").score.mean()
    return f"{abs(means['drug'] - means['control']):#.3g}"


def test_the_results_give_the_effect_at_each_visit_once(table, paper):
    assert paper.split("## Tables")[0].count(last_gap(table)) == 1


def test_a_difference_in_the_outcomes_units_is_not_called_standardised(paper):
    assert "the marginal difference in means is" in paper
    assert "standardised difference in means" not in paper.lower()


def test_the_first_table_gives_the_outcome_at_each_visit(table, paper):
    assert "| score, mean" not in paper
    for visit, rows in table.groupby("visit"):
        (line,) = [line for line in paper.splitlines() if line.startswith(f"| score (visit {visit}), mean (SD)")]
        figures = [float(number) for number in re.findall(r"\d+\.\d+", line)]
        scores = [rows.score, *(arm.score for _, arm in rows.groupby("arm"))]
        assert figures == pytest.approx([x for each in scores for x in (each.mean(), each.std())], abs=0.006)


def test_a_binary_outcome_is_counted_at_each_visit_and_its_gaps_once(table, tmp_path):
    rows = table.assign(ill=(table.score > 10).astype(float).mask(table.index < 2))
    run = wb.regress(rows, "ill ~ arm + visit", effect="arm", cluster="id", sample=False, profile=False)
    text = run.export(tmp_path / "paper.md")[0].read_text(encoding="utf-8")
    first = rows[rows.visit == 1].ill
    assert f"| ill (visit 1) 1, n (%) | {first.sum():.0f} ({first.mean():.1%}) |" in text
    assert "Values were missing for ill (2)" in text


def test_estimates_by_reml_are_not_called_maximum_likelihood(paper):
    assert "Estimates by REML or maximum likelihood" in paper and "| REML or MLE (95% CI) |" in paper
    assert "profile intervals, with the MLE" in paper
