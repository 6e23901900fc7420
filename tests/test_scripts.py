"""The long simulations beside the tests are run by hand. One or two replicates of each show that it still runs."""

from pathlib import Path

import calibration
import calibration_of_fields
import calibration_of_groups
import change_point_coverage
import coverage_imputation
import coverage_weights
import false_alarms
import pytest
import sandwich_coverage
import sparse_false_alarms
import total_rows
import verdict_oracle
import verdict_oracle_of_ranks


def first(settings):
    return next(iter(settings))


# Each gives whether its result has the form that the script goes on to print.
REPLICATES = {
    "calibration": lambda: len(calibration.ranks("logit", 0)) > 0,
    "calibration_of_fields": lambda: len(calibration_of_fields.ranks("horseshoe", 0)) == 3,
    "calibration_of_groups": lambda: calibration_of_groups.ranks("gaussian, 5 groups", 2).shape[1:] == (4,),
    "change_point_coverage": lambda: change_point_coverage.coverage("normal, 3 SD", 1).between(0, 1).all(),
    "coverage_imputation": lambda: coverage_imputation.coverage("skewed", 2, 3).notna().all(),
    "coverage_weights": lambda: coverage_weights.coverage("survey", 2).notna().all(),
    "false_alarms": lambda: len(false_alarms.false_alarms("gaussian", 6, 2)) == 2,
    "sandwich_coverage": lambda: sandwich_coverage.coverage(first(sandwich_coverage.SETTINGS), 1).between(0, 1).all(),
    "sparse_false_alarms": lambda: (
        len(sparse_false_alarms.false_alarms(first(sparse_false_alarms.DESIGNS.values()), 2)) == 2
    ),
    "total_rows": lambda: sum(total_rows.outcomes(first(total_rows.KINDS), 2).values()) == 2,
    "verdict_oracle": lambda: verdict_oracle.faults(0)[1] == [],
    "verdict_oracle_of_ranks": lambda: verdict_oracle_of_ranks.faults(0)[1] == [],
}


@pytest.mark.parametrize("script", REPLICATES)
def test_a_script_still_runs(script):
    assert REPLICATES[script]()


def test_no_script_is_left_out():
    others = (path for path in Path(__file__).parent.glob("*.py") if not path.name.startswith("test_"))
    scripts = {path.stem for path in others if "__main__" in path.read_text(encoding="utf-8")}
    assert scripts == set(REPLICATES)
