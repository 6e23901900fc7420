"""--subset against the table that holds only those rows, and --cluster a:b against a column of the pairs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import estimates
from pytest import approx

import workbench as wb
from workbench.report.tables.row_flow import flow_table

rng = np.random.default_rng(25)
SIZE = 240
TABLE = pd.DataFrame(
    {
        "record": [f"MRN{number}" for number in range(7000, 7000 + SIZE)],
        "age": rng.uniform(10, 80, SIZE).round(),
        "site": np.tile(["Avon", "Bath", "Cork", "Dover"], SIZE // 4),
        "id": np.repeat(np.arange(15), SIZE // 15),
        "smokes": rng.choice(["yes", "no"], SIZE),
        "x": rng.normal(size=SIZE),
    }
)
TABLE["y"] = TABLE.x + rng.normal(size=SIZE)
TABLE.loc[:9, "age"] = np.nan
TABLE.loc[8:13, "x"] = np.nan


def fitted(formula, table=TABLE, **options):
    return wb.regress(table, formula, sample=False, profile=False, **options)


@pytest.mark.parametrize(
    ("condition", "is_kept"),
    [
        ("age >= 18 & site != 'Bath'", (TABLE.age >= 18) & (TABLE.site != "Bath")),
        ('age < 40 | site == "Cork"', (TABLE.age < 40) | (TABLE.site == "Cork")),
        ("!(age < 40 & smokes)", (TABLE.age >= 40) | (TABLE.smokes == "no")),
        ("is.na(AGE) | !smokes", TABLE.age.isna() | (TABLE.smokes == "no")),
        ("!(age %in% c(20, 30))", ~TABLE.age.isin([20, 30])),
        ("!(log(age - 30) > 3)", (TABLE.age >= 30) & (TABLE.age <= 50)),
    ],
)
def test_the_rows_are_those_for_which_the_condition_is_known_to_be_true(condition, is_kept):
    run = fitted("y ~ x", subset=condition)
    expected = smf.ols("y ~ x", TABLE[is_kept]).fit()
    data = run.results.data
    assert (data.rows_read, data.rows_excluded, data.rows_used) == (SIZE, (~is_kept).sum(), expected.nobs)
    assert estimates(run.mle)[:2] == approx(expected.params.to_numpy())


def test_levels_knots_and_priors_are_learnt_from_the_rows_that_are_kept():
    kept = TABLE[(TABLE.site != "Avon") & (TABLE.age > 30)]
    runs = fitted("y ~ site + ns(age, 2)", subset="site != 'Avon' & age > 30"), fitted("y ~ site + ns(age, 2)", kept)
    first, second = (run.results.models[0] for run in runs)
    assert first.regression.parameters == second.regression.parameters
    assert estimates(first.mle) == approx(estimates(second.mle))


@pytest.mark.parametrize("condition", ["site != 'Avon'", "x != 'not done'"])
def test_text_in_the_excluded_rows_leaves_a_column_of_numbers(condition, tmp_path):
    is_avon = TABLE.site == "Avon"
    TABLE.assign(x=TABLE.x.astype(object).mask(is_avon, "not done")).to_csv(tmp_path / "t.csv", index=False)
    run = fitted("y ~ x", tmp_path / "t.csv", subset=condition)
    assert estimates(run.mle)[:2] == approx(smf.ols("y ~ x", TABLE[~is_avon]).fit().params.to_numpy())


def test_the_flow_of_rows_adds_up():
    run = fitted("y ~ x", subset="age >= 18", label={"age": "age in years"})
    young = (TABLE.age < 18).sum()
    incomplete = TABLE.x[TABLE.age >= 18].isna().sum()
    assert dict(flow_table(run.results).rows) == {
        "Read": "240",
        "Excluded, for not meeting: age in years ≥ 18": str(young),
        "Excluded, since a missing value leaves that unknown": "10",
        "Eligible": str(230 - young),
        "Incomplete: left out for a missing value": str(incomplete),
        "Analysed": str(230 - young - incomplete),
    }


def test_a_message_names_the_row_as_the_file_numbers_it():
    table = TABLE.assign(count=np.where(TABLE.index == 102, -1, 2))
    with pytest.raises(wb.InputError, match="row 103"):
        fitted("count ~ 1", table, family="poisson", subset="site == 'Cork'")


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("age = 18", "compares with =="),
        ("age > 18 and smokes", "joins with &"),
        ("site == Bath", "Bath is a value and no column"),
        ("site == 'Bat'", "no row has Bat"),
        ("age > 200", "No row"),
        ("age", "not true or false"),
        ("weight > 3", "no column called weight"),
        ("TRUE", "names no column"),
    ],
)
def test_refusals(condition, message):
    with pytest.raises(wb.InputError, match=message):
        fitted("y ~ x", subset=condition)


def test_what_is_passed_on_quotes_no_identifier_from_the_condition(command, tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    condition = "record != 'MRN7100' & site != 'Dover' & age >= 18"
    command("fit", "t.csv", "y ~ x", "--cluster", "site:id", f"--subset={condition}", "--no-sample", "--out", "run")
    wb.load(tmp_path / "run").export(tmp_path / "paper.md")
    for file in ("run/results.json", "run/report.html", "paper.md"):
        text = (tmp_path / file).read_text(encoding="utf-8")
        assert "MRN7100" not in text
        assert "Dover" not in text
    assert "age ≥ 18" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_crossed_clusters_are_the_combinations_of_their_columns():
    table = TABLE.assign(site=TABLE.site.mask(TABLE.index == 50))
    run = fitted("y ~ x", table, cluster="site:id")
    rows = table.dropna(subset=["x", "site"])
    pairs = pd.factorize(rows.site + rows.id.astype(str))[0]
    robust = smf.ols("y ~ x", rows).fit(cov_type="cluster", cov_kwds={"groups": pairs, "use_correction": False})
    assert run.mle.sandwich.clusters == 60
    assert run.mle.parameters["x"].se_robust == approx(robust.bse["x"] * np.sqrt(60 / 59))


def test_a_small_table_that_a_study_subsets_gives_away_no_name(command, tmp_path):
    TABLE[20:50].to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.py").write_text("""FORMULAS = ["y ~ x"]\nOPTIONS = {"subset": "record != 'MRN7030'"}""")
    command("run", "study.py", "--no-sample", "--out", "run")
    for file in ("run/results.json", "run/report.html"):
        assert "MRN7030" not in (tmp_path / file).read_text(encoding="utf-8")
