"""Effects within the subgroups of --by."""

from pathlib import Path

import workbench as wb

SAVED = Path(__file__).parent / "saved"


def test_the_one_by_of_format_5_becomes_a_subgrouping():
    run = wb.load(SAVED / "format-5-subgroups")
    (effect,) = run.results.models[0].named_effects
    (subgrouping,) = effect.subgroupings
    assert (run.request.by, subgrouping.column, subgrouping.interaction) == (("ward",), "ward", effect.interaction)
    assert [comparison.by for comparison in effect.comparisons[:2]] == [None, "ward"]
    assert "test of interaction" in run.html
