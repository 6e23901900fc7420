"""Runs that releases saved, which are never rewritten. Each records its command, whose files are in saved/inputs."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import said
from pytest import approx
from scipy import stats
from scipy.special import expit
from statsmodels.discrete.count_model import ZeroInflatedPoisson

import workbench as wb
from workbench.results.records.run_results import FORMAT

SAVED = Path(__file__).parent / "saved"
TABLE = pd.read_csv(SAVED / "inputs" / "simulated.csv")


def holds(new, old):
    """Whether all that was saved is still there."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items() if key != "format")
    return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old


def test_every_format_has_a_saved_run():
    assert {int(folder.name.split("-")[1]) for folder in SAVED.glob("format-*")} == set(range(1, FORMAT + 1))


@pytest.mark.parametrize("name", sorted(folder.name for folder in SAVED.glob("format-*")))
def test_a_saved_run_opens_whole_and_is_drawn_again(name, command, tmp_path):
    folder = shutil.copytree(SAVED / name, tmp_path / "run")
    run = wb.load(folder)
    assert holds(json.loads(run.results.to_json()), json.loads((SAVED / name / "results.json").read_bytes()))
    assert command("report", folder).returncode == 0
    assert run.results.findings[0].text[:12] in (folder / "report.html").read_text(encoding="utf-8")
    assert (folder / "results.json").read_bytes() == (SAVED / name / "results.json").read_bytes()


def test_format_5_keeps_its_options():
    run = wb.load(SAVED / "format-5")
    assert (run.options.sample, run.options.cluster, run.options.seed) == (False, "ward", 2015)
    assert run.request.formulas == ("score ~ dose", "score ~ arm + dose")


def test_a_weighted_logit_keeps_its_refits_draws_and_calculator(tmp_path):
    """Saved from the 2×2 table 28, 45, 22, 52, with --weights, --validate and --simulate."""
    run = wb.load(SAVED / "format-1")
    model, new = run["died ~ colour"], pd.DataFrame({"colour": ["blue", "green"]})
    assert model.regression.ratios["colour[T.green]"].estimate == approx(22 * 45 / (52 * 28))
    assert (model.validation.resamples, model.simulation.data_sets) == (20, 20)
    assert run.draws("died ~ colour").posterior["beta"].shape == (4, 1000, 2)
    assert list(run.predict(new, "died ~ colour")["mean"]) == approx([28 / 73, 22 / 74])
    assert "Calculator" in run.save(tmp_path).read_text(encoding="utf-8")


def test_findings_of_format_1_claim_no_test_that_it_lacks():
    text = said(wb.load(SAVED / "format-1-curve"))
    expected = smf.ols("score ~ age + I(age**2) + arm + weight", TABLE).fit()
    assert "age was not tested" in text
    assert re.search(rf"{expected.params['arm[T.drug]']:.3f} \([^)]*\) for arm drug against control", text)
    assert "6 of the 48 rows" in text


def test_findings_of_format_1_do_not_call_collinear_columns_unclear():
    text = said(wb.load(SAVED / "format-1-collinear"))
    assert "no clear association with noise." in text
    assert "were not tested: this run was saved without" in text


def test_zero_inflation_still_predicts():
    expected = ZeroInflatedPoisson.from_formula("visits ~ dose", TABLE).fit(method="newton", disp=False).predict()
    found = wb.load(SAVED / "format-1-zero-inflated").predict(TABLE)
    assert found["mean"].to_numpy() == approx(expected, rel=1e-6)
    assert found["posterior_mean"].to_numpy() == approx(expected, rel=0.1)


def test_random_effects_still_predict():
    expected = smf.mixedlm("score ~ arm", TABLE, groups="ward").fit(reml=False, gtol=1e-10).fittedvalues
    found = wb.load(SAVED / "format-1-groups").predict(TABLE)
    assert found["mean"].to_numpy() == approx(expected.to_numpy(), rel=1e-5)
    assert np.abs(found["posterior_mean"] - expected).max() < 0.3


def test_a_hand_written_study_still_predicts():
    inputs = SAVED / "inputs"
    found = wb.load(SAVED / "format-1-study").predict(
        TABLE, study=inputs / "visits.py", fitted_data=inputs / "simulated.csv"
    )
    assert found["mean"].to_numpy() == approx(smf.poisson("visits ~ dose", TABLE).fit(disp=False).predict())


def test_format_3_keeps_its_effects_and_predicts_with_its_sandwich():
    run, table = wb.load(SAVED / "format-3"), TABLE.assign(y=1 * (TABLE.visits > 1))
    options = {"groups": pd.factorize(table.ward)[0], "use_correction": False}
    fit, wards = (
        smf.logit("y ~ arm + dose", table).fit(disp=False, cov_type="cluster", cov_kwds=options),
        table.ward.nunique(),
    )
    eta = fit.get_prediction(which="linear")
    high = eta.predicted + stats.t.ppf(0.975, wards - 1) * eta.se * np.sqrt(wards / (wards - 1))
    assert run.predict(TABLE)["high"].to_numpy() == approx(expit(high))
    assert run.mle.derived["mean[arm=drug]"].estimate == approx(fit.predict(table.assign(arm="drug")).mean())


def test_format_6_keeps_its_imputation_and_exports_it(tmp_path):
    run = wb.load(SAVED / "format-6-imputed")
    assert [(each.name, each.missing) for each in run.results.imputation.columns] == [("weight", 6)]
    complete_cases = run.results.models[0].regression.complete_cases
    expected = smf.ols("score ~ arm + weight", TABLE).fit().params
    assert [complete_cases.parameters[label].estimate for label in expected.index] == approx(list(expected))
    assert run.predict(TABLE)["mean"].notna().equals(TABLE.weight.notna())
    run.export(tmp_path / "paper.md")
    assert "created 5 completed data sets" in (tmp_path / "paper.md").read_text(encoding="utf-8")


def test_format_6_keeps_its_subset_labels_and_subgroups():
    run = wb.load(SAVED / "format-6")
    assert run.results.data.rows_excluded == (TABLE.age <= 30).sum()
    assert (list(run.request.by), run.request.better) == (["ward"], "lower")
    assert "Treatment drug against control" in said(run)
