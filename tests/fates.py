"""The simulated cohort of tests/r/make_risks.R, and what R makes of it."""

import json
from pathlib import Path

import pandas as pd

import workbench as wb

_FOLDER = Path(__file__).parent / "r"
ROWS = pd.read_csv(_FOLDER / "fates.csv")
EXPECTED = json.loads((_FOLDER / "risks.json").read_text())
NEW = pd.DataFrame({"arm": [0, 1], "x": [-1, 1.5], "site": [1, 2]})
RISKS = ("mean[arm=0]", "mean[arm=1]", "difference[arm=1 vs 0]")


def fitted(formula, table=ROWS, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False, "effect": "arm", "time": 10} | options)


def derived(run, labels, key="estimate"):
    return [getattr(run.mle.derived[label], key) for label in labels]
