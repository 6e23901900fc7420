"""What is said of a simulated trial with several visits. With every visit kept, an arm's effect is a gap of means."""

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
