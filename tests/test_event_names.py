"""What an event is called where a text picks it from a column. The table is simulated."""

import numpy as np
import pandas as pd
import pytest
from helpers import said

import workbench as wb

rng = np.random.default_rng(7)
SIZE = 100
TABLE = pd.DataFrame({"arm": np.tile(["Control", "Drug"], SIZE // 2), "years": rng.exponential(5, SIZE)})
TABLE["fate"] = TABLE["cause"] = rng.choice(["relapse", "death", "censored"], SIZE)
TABLE["died"] = np.where(TABLE.fate == "death", "Y", "N")


@pytest.mark.parametrize(
    ("outcome", "label", "event"),
    [
        ("fate == 'death', competing = fate == 'relapse'", {"fate": "first event"}, "death"),
        ("fate == 'relapse'", {"fate": "first event"}, "first event = relapse"),
        ("fate == 'relapse', competing = fate == 'death'", {"fate": "cause of death"}, "cause of death = relapse"),
        ("cause == 'relapse', competing = cause == 'death'", {}, "cause = relapse"),
        ("died == 'N'", {"died": "death"}, "death = N"),
        ("died == 'Y'", {"died": "death"}, "death"),
    ],
)
def test_an_event_is_not_called_by_the_name_of_another(outcome, label, event):
    run = wb.regress(TABLE, f"Surv(years, {outcome}) ~ arm", effect="arm", label=label, sample=False, profile=False)
    assert f"hazard ratio of {event} is" in said(run)
