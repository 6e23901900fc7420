"""What a user reads after imputation. The data are simulated.

Most runs are of a stack that is completed here, so that statsmodels can fit each of its tables.
"""

import re
from math import ceil

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import said
from pytest import approx
from scipy import stats
from scipy.special import expit

import workbench as wb
from workbench.data import as_table
from workbench.formula.plan import plan
from workbench.options import Request
from workbench.report.export.methods.estimation import likelihood_methods
from workbench.report.export.methods.imputation_methods import imputation_methods
from workbench.report.findings.opening import findings
from workbench.report.tables.estimate_tables import estimate_table
from workbench.report.tables.imputation_tables import complete_case_table
from workbench.report.tables.row_flow import flow_in_brief
from workbench.report.tables.text_table import TextTable
from workbench.report.text_layout import table_lines
from workbench.results.records.base import updated

QUICK = {"sample": False, "profile": False}
IMPUTED = {"impute": 3, "jobs": 1, **QUICK}
ROWS, TABLES = 240, 4
FORMULA = "died ~ age + smoker + chol"


@pytest.fixture(scope="module")
def gappy():
    """The first 80 rows lack chol, and the 40 from row 60 lack smoker. So 140 are complete."""
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"age": rng.normal(60, 8, ROWS), "smoker": rng.choice(["no", "yes"], ROWS)})
    rows["chol"], rows["bmi"] = rng.normal(5, 1, ROWS), rng.normal(26, 3, ROWS)
    rows["died"] = 1 * (rng.random(ROWS) < expit(0.05 * (rows.age - 60) + (rows.smoker == "yes") + rows.chol - 6))
    rows["time"] = rng.exponential(5, ROWS)
    rows["psu"], rows["weight"] = np.arange(ROWS) % 6, rng.uniform(1, 2, ROWS)
    rows.loc[:79, "chol"] = np.nan
    rows.loc[60:99, "smoker"] = None
    return rows


def completed(rows):
    """Tables whose gaps are filled from the columns' observed values, at random."""
    rng = np.random.default_rng(4)
    gaps = rows.columns[rows.isna().any()]
    return [
        rows.fillna({name: pd.Series(rng.choice(rows[name].dropna(), len(rows))) for name in gaps})
        for _ in range(TABLES)
    ]


def of_stack(rows, *formulas, **options):
    stack = pd.concat([table.assign(m=number) for number, table in enumerate([rows, *completed(rows)])])
    return wb.regress(stack.reset_index(drop=True), *formulas, imputed="m", **QUICK | options)


def exported(run, folder):
    run.export(folder / "paper.md")
    return (folder / "paper.md").read_text(encoding="utf-8").replace("\u00a0", " ")


def cautions(run):
    return " ".join(run.results.finding_texts("caution"))


@pytest.fixture(scope="module")
def stacked(gappy):
    return of_stack(gappy, FORMULA, effect="smoker")


@pytest.fixture(scope="module")
def paper(stacked, tmp_path_factory):
    return exported(stacked, tmp_path_factory.mktemp("paper"))


@pytest.fixture(scope="module")
def imputed(gappy):
    return wb.regress(gappy, "died ~ age", FORMULA, auxiliary="bmi", impute=3, jobs=1, profile=False, draws=100)


def test_the_gaps_and_their_patterns_are_counted(gappy, stacked, paper):
    record = stacked.results.imputation
    assert {each.columns: each.rows for each in record.patterns} == {
        ("chol",): 60,
        ("smoker", "chol"): 20,
        ("smoker",): 20,
    }
    chol = next(column for column in record.columns if column.name == "chol")
    assert chol.observed.mean == approx(gappy.chol.mean())
    assert chol.imputed.mean == approx(np.mean([table.chol[:80] for table in completed(gappy)]))
    assert "pooled over 4 completed tables from the file: 100 of the 240 rows (42%) lacked" in said(stacked)
    assert "| Of those, complete | 140 |" in paper
    assert "We analysed 240 rows" in paper
    assert "chol (80, 33.3%)" in paper
    for table in (complete_case_table(stacked.results, 9), estimate_table(stacked.results, 9)):
        assert "never below 2/(df + 3)" in table.notes[0]


def test_table_1_counts_an_imputed_value_as_missing(gappy, paper):
    no, yes = (gappy[gappy.smoker == level] for level in ("no", "yes"))
    assert f"| All (n = 240) | smoker no (n = {len(no)}) | smoker yes (n = {len(yes)}) |" in paper
    assert f"| chol, missing | 80 | {no.chol.isna().sum()} | {yes.chol.isna().sum()} |" in paper
    means = " | ".join(f"{rows.chol.mean():.2f} ({rows.chol.std():.2f})" for rows in (gappy, no, yes))
    printed = re.search(r"\| chol, mean \(SD\) \| (.*) \|", paper)[1]
    assert numbers_in(printed) == approx(numbers_in(means), abs=0.006)
    assert "| smoker, missing | 40 |" in paper


def numbers_in(text):
    return [float(number) for number in re.findall(r"\d+\.\d+", text)]


def test_crude_figures_are_of_observed_values(gappy, paper):
    for level, died in gappy.groupby("smoker").died:
        assert f"| Risk at {level}, % | {100 * died.mean():.1f} |" in paper
        assert f"| {died.sum()}/{len(died)} |" in paper
    assert "leave out the rows in which smoker was imputed" in paper


def test_survival_groups_are_of_observed_values(gappy):
    everyone, *groups = of_stack(gappy, "Surv(time, died) ~ smoker").results.models[0].regression.survival.groups
    assert (everyone.n, everyone.events) == (ROWS, gappy.died.sum())
    expected = {level: (len(died), died.sum()) for level, died in gappy.groupby("smoker").died}
    assert {group.label: (group.n, group.events) for group in groups} == expected


def test_the_complete_cases_are_fitted_and_quoted(gappy, stacked, paper):
    expected = smf.logit(FORMULA, gappy.dropna()).fit(disp=False)
    plain = stacked.results.models[0].regression.complete_cases
    assert plain.rows == 140
    assert {label: each.estimate for label, each in plain.parameters.items()} == approx(dict(expected.params))
    assert {label: each.se for label, each in plain.parameters.items()} == approx(dict(expected.bse))
    ratio = f"{np.exp(expected.params['smoker[T.yes]']):.2f}"
    assert f"In the 140 complete rows alone, the adjusted odds ratio is {ratio} (95% CI" in said(stacked)
    assert f"smoker yes vs no | {ratio} (" in paper


def test_the_complete_cases_keep_the_measures_own_name(gappy):
    rows = gappy.assign(fate=gappy.died * (1 + gappy.psu % 2))
    run = of_stack(rows, "Surv(time, fate == 1) ~ smoker", effect="smoker")
    assert "complete rows alone, the cause-specific hazard ratio is" in said(run)
    run = of_stack(gappy, "died ~ smoker", effect="smoker", case_control=True)
    assert "Standardised" not in str(complete_case_table(run.results, 9).rows)


def test_a_mixed_models_methods_say_which_fits_each_interval_is_from(gappy):
    rows = gappy.assign(age=gappy.age + 3 * gappy.psu)
    results = of_stack(rows, "age ~ chol + (1 | psu)").results
    text = " ".join(likelihood_methods(results, results.models[0]))
    assert "Rubin's rules, from the restricted maximum likelihood (REML) fits" in text
    assert "Rubin's rules, from the maximum likelihood fits" in text


def test_a_name_that_is_too_wide_for_the_terminal_takes_two_lines():
    table = TextTable(["Quantity", "Pooled"], [["Risk difference, % points", "19.5 (8.4 to 30.7)"]])
    lines = [line.text.split() for line in table_lines(table, 40)][2:]
    assert lines == [["Risk", "difference,"], ["%", "points", "19.5", "(8.4", "to", "30.7)"]]


def test_rows_that_lack_a_value_for_the_subset_are_said_not_to_be_imputed(gappy, stacked):
    run = wb.regress(gappy, "age ~ chol", subset="smoker == 'yes'", **IMPUTED)
    excluded = (gappy.smoker != "yes").sum()
    assert f"({excluded} excluded by --subset, 40 of them for a missing value)" in flow_in_brief(run.results.data)
    assert "--subset excluded 40 rows only because a missing value" in cautions(run)
    assert "not imputed" not in cautions(stacked)


@pytest.mark.parametrize("column", [".imp", "Imputation_", "_mi_m"])
def test_a_stack_is_not_taken_for_so_many_people(gappy, column):
    tables = enumerate(completed(gappy[["died", "chol"]]), 1)
    stack = as_table(pd.concat([table.assign(**{column: number}) for number, table in tables], ignore_index=True))

    def rows_used(formula, **options):
        return plan(stack, Request((formula,), **options)).data.rows_used

    for formula, options in [("died ~ chol", {}), ("died ~ .", {}), ("died ~ chol", {"subset": f"{column} > 0"})]:
        with pytest.raises(wb.InputError, match=f"has 4 values in the rows to fit.*add --imputed {column}"):
            rows_used(formula, **options)
    assert rows_used("died ~ chol", subset=f"{column} == 1") == ROWS
    assert rows_used(f"died ~ chol + {column}") == rows_used("died ~ chol", cluster=column) == TABLES * ROWS


@pytest.mark.parametrize(("column", "advice"), [(".id", ".imp in mice"), ("psu", "Check that psu numbers the tables")])
def test_a_wrong_column_of_tables_is_blamed_and_no_subset(gappy, column, advice):
    with pytest.raises(wb.InputError, match=advice):
        wb.regress(gappy.assign(**{".id": gappy.psu}), "died ~ chol", imputed=column)


def test_the_monte_carlo_error_names_the_number_of_tables(gappy):
    run = of_stack(gappy, FORMULA)
    fits = [smf.logit(FORMULA, table).fit(disp=False) for table in completed(gappy)]
    between = np.var([fit.params for fit in fits], axis=0, ddof=1)
    total = np.mean([fit.bse**2 for fit in fits], axis=0) + (1 + 1 / TABLES) * between
    error = np.sqrt(between / TABLES / total).max()
    needed = 10 * ceil(10 * (TABLES + 1) * error**2)
    assert error > 0.15
    assert f"4 imputations leave a Monte Carlo error of up to {ceil(100 * error)}% of" in said(run)
    assert "4 imputations are too few" in cautions(run)
    assert f"make {needed} completed tables" in cautions(run)


def test_a_survey_quotes_its_pooled_degrees_of_freedom(gappy, tmp_path):
    """Next to nothing is missing, so Barnard and Rubin's are 5 × 6/8. Being so few, they raise `fmi`, but need no N."""
    rows = gappy.assign(bmi=gappy.bmi.mask(gappy.index == 0))
    run = of_stack(rows, "died ~ bmi", sampling_weights="weight", cluster="psu")
    for text in (said(run), exported(run, tmp_path).split("## Results")[0]):
        ends = re.search(r"(?:with|on) ([\d. to]+) degrees of freedom after pooling \(the design has 5\)", text)[1]
        assert all(3.5 <= df <= 3.8 for df in numbers_in(ends))
        assert "5 degrees of freedom" not in text.replace("leaves only 5", "").replace(".5", "")
    assert run.mle.pooling.largest_fmi > 0.29
    assert "so few measure that only roughly" in said(run)
    assert "too few" not in cautions(run)


def test_complete_cases_that_part_from_the_pooled_result_earn_a_caution():
    rng = np.random.default_rng(5)
    rows = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "z"])
    rows["y"] = rows.x + rng.normal(size=400)
    by_outcome = rows.assign(z=rows.z.mask(rows.y > 0))  # which flattens the complete cases' slope of x
    slope = smf.ols("y ~ x + z", by_outcome).fit().params["x"]
    text = cautions(wb.regress(by_outcome, "y ~ x + z", **IMPUTED))
    assert f"per unit of x, but in the {(rows.y <= 0).sum()} complete rows it is {slope:.3f} (95% CI" in text
    by_chance = rows.assign(z=rows.z.mask(rows.index < 200))
    assert "complete rows" not in cautions(wb.regress(by_chance, "y ~ x + z", **IMPUTED))


def test_tests_and_intervals_go_by_their_pooled_names(imputed):
    (test,) = imputed.results.lr_tests
    assert test.p == approx(stats.f.sf(test.statistic, 2, test.df_pooled))
    assert f"(F = {test.statistic:.2f} on 2 and " in said(imputed)
    assert "pooled over 3 imputations" in said(imputed)
    assert "missing at random, given what was observed: not checked" in said(imputed)
    assert "Rubin's t intervals" in imputed.details()
    pooled = " ".join(imputed.details().split()).replace("They have Wald intervals", "")  # as the complete cases do
    assert not re.search(r"χ²|\bG\b|Wald|Bayes factor\b|complete-case analysis", pooled)


def test_the_page_shows_the_imputation_and_no_prior_to_drag(imputed):
    for words in (
        "The commonest patterns",
        "the imputed (dark) values of chol",
        "from sweep to sweep",
        "They converged",
    ):
        assert words in imputed.html
    assert "Try another prior" not in imputed.html


def test_the_methods_say_what_was_done_and_list_what_they_cite(imputed, paper, tmp_path):
    own = exported(imputed, tmp_path)
    sweeps = imputed.results.imputation.convergence.sweeps
    for words in ("missing at random", "3 completed data sets", "bmi was an auxiliary", f"{sweeps} iterations", "D4"):
        assert words in own
    assert "logistic regression for smoker" in own

    def authors(text):
        return re.findall(r"^(\w+) [A-Z]+[,.]", text.split("## References")[1].split("##")[0], re.MULTILINE)

    assert authors(own) == ["Barnard", "Bartlett", "Chan", "Rubin", "Zhou"]
    assert authors(paper) == ["Barnard", "Chan", "Rubin"]
    assert "Describe the imputation here" in paper
    assert "We assumed that they were missing at random" not in paper


def test_chains_that_did_not_converge_earn_a_caution(imputed):
    results, record = imputed.results, imputed.results.imputation
    assert "converge" not in cautions(imputed)
    stuck = updated(record.convergence, sweeps=200, persistence=0.999, converged=False)
    results = updated(results, data=updated(results.data, imputation=updated(record, convergence=stuck)))
    texts = [finding.text for finding in findings(results) if finding.kind == "caution"]
    assert any("did not converge in 200 sweeps" in text for text in texts)
    assert "the chains had not converged" in " ".join(imputation_methods(results))


@pytest.mark.parametrize(
    ("formula", "options", "advice"),
    [
        (FORMULA, {}, " To keep them by multiple imputation, add --impute 40."),
        ("chol ~ smoker", {}, " To keep 20 of them by multiple imputation, add --impute 40."),
        ("chol ~ age", {}, ""),
        (FORMULA, {"weights": "one"}, ""),
    ],
)
def test_the_caution_on_lost_rows_offers_imputation_only_where_it_would_help(gappy, formula, options, advice):
    run = wb.regress(gappy.assign(one=1), formula, **QUICK, **options)
    (caution,) = (text for text in run.results.finding_texts("caution") if "left out for a missing value" in text)
    assert caution.endswith(f"the results are biased.{advice}")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("age ~ chol", {"auxiliary": "ward"}),
        ("Surv(time, died) ~ age + strata(doctor)", {"cluster": "ward"}),
    ],
)
def test_no_identifier_is_passed_on(gappy, formula, options, tmp_path):
    rows = gappy.assign(
        doctor=[None if i < 24 else f"SECRET{i % 12}" for i in range(ROWS)],
        ward=[None if i < 24 else f"SECRET{i % 6}" for i in range(ROWS)],
    )
    is_imputed_here = "auxiliary" in options
    file = tmp_path / "rows.csv"
    rows.to_csv(file, na_rep="NA", index=False)  # the note on NA lists a column's labels
    run = wb.regress(file, formula, **IMPUTED, **options) if is_imputed_here else of_stack(rows, formula, **options)
    assert "ward" in {column.name for column in run.results.imputation.columns}
    assert "SECRET" not in run.results.to_json() + run.html + exported(run, tmp_path)
