"""Whether robust standard errors are reported depends on the model, and not on how it is coded. Simulated data."""

import numpy as np
import pandas as pd
import pytest
from helpers import said

import workbench as wb

rng = np.random.default_rng(6)
ROWS = pd.DataFrame({"x": rng.normal(size=1800), "site": np.tile(list("abcdef"), 300), "noise": rng.normal(size=1800)})
ROWS["arm"] = np.repeat(["a", "b"], 900)


def fitted(formula, table, **options):
    return wb.regress(table, formula, sample=False, profile=False, **options)


def recoded(table):
    labels = {name: table[name].replace("a", "z") for name in ("site", "arm")}
    return table.assign(x=2000 + 3 * table.x, **labels).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("formula", "spread", "is_reported"),
    [
        # With arms of one size, the SE of their difference is right whatever their spreads.
        ("y ~ arm + x", np.where(ROWS.arm == "a", 5, 1), False),
        ("y ~ arm * x", np.where(ROWS.arm == "a", 5, 1), False),
        ("y ~ 0 + site + x", np.where(ROWS.site == "a", 3, 1), True),
        ("y ~ site + arm + I(arm == 'b')", np.where(ROWS.site == "a", 3, 1), True),
        ("y ~ arm * x", 0.3 + abs(ROWS.x), True),
    ],
)
def test_the_choice_is_the_same_under_another_coding(formula, spread, is_reported):
    table = ROWS.assign(y=spread * ROWS.noise)
    for coding in (table, recoded(table)):
        assert (fitted(formula, coding).mle.sandwich is not None) == is_reported


def test_a_contrast_that_is_no_coefficient_calls_for_it():
    # Between e and f the variance is 3 times the pooled one, and between either and the reference 1.5 times.
    table = ROWS.assign(y=np.where(ROWS.site >= "e", 30, 1) * np.sign(ROWS.noise))
    run = fitted("y ~ site", table)
    assert max(e.se_robust / e.se for name, e in run.mle.parameters.items() if name != "sigma") < 1.3
    assert run.mle.sandwich
    assert "much too small" in said(run)


def test_many_levels_within_few_groups_raise_no_alarm():
    group = np.arange(600) % 40
    level = np.random.default_rng(0).integers(30, size=600)
    table = pd.DataFrame({"g": group, "level": level, "y": ROWS.noise[:600] + ROWS.x.to_numpy()[group]})
    assert fitted("y ~ factor(level) + (1 | g)", table).mle.sandwich is None
