"""What is observed of a time to an event, against R's survfit, survdiff, pyears and cuminc. The data are simulated."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import workbench as wb

FOLDER = Path(__file__).parent / "r"
EXPECTED = json.loads((FOLDER / "observed.json").read_text())
ROWS = pd.read_csv(FOLDER / "follow_up.csv")
ROWS["id"] = ROWS.index
ROWS["fate"] = ROWS.died * np.where(ROWS.age % 3 == 0, 2, 1)
FATES = "fate == 1, competing = fate == 2"
MODELS = {
    "plain": ("Surv(months, died) ~ site + age + strata(arm)", {"label": ["died=death", "site=Region"]}),
    "weighted": ("Surv(months, died) ~ site + strata(arm)", {"weights": "copies"}),
    "competing": (f"Surv(months, {FATES}) ~ site", {}),
    "weighted_competing": (f"Surv(months, {FATES}) ~ site", {"weights": "copies"}),
    "late": ("Surv(entry, months, died) ~ site", {"cluster": "id"}),
    "late_competing": (f"Surv(entry, months, {FATES}) ~ site", {"cluster": "id"}),
    "clustered": ("Surv(months, died) ~ site", {"cluster": "clinic"}),
}


def fitted(formula, table=ROWS, **options):
    return wb.regress(table, formula, sample=False, profile=False, **options)


@cache
def run_of(name):
    formula, options = MODELS[name]
    return fitted(formula, effect="site", time=15, **options)


def assert_holds(found, expected, path=""):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{path}.{key}")
    else:
        assert found == approx(expected, rel=1e-7), path


@pytest.mark.parametrize("name", MODELS)
def test_the_observed_figures_are_those_of_r(name):
    observed = run_of(name).results.models[0].regression.observed
    assert_holds(observed.model_dump(), EXPECTED[name])
