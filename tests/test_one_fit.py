"""The function that fits one model, called as a loop around it would, and the covariance against closed forms."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytest import approx

import workbench as wb
from workbench.common.errors import InputError
from workbench.data import as_table
from workbench.fitting.fit import fit
from workbench.formula.plan import Request, plan
from workbench.graph.declaration import Declaration
from workbench.options import Options

SAVED = Path(__file__).parent / "saved"
QUICK = Options(sample=False, profile=False)


def simulated_table():
    rng = np.random.default_rng(4)
    x = rng.normal(50, 10, 60)
    return pd.DataFrame({"x": x, "y": 1 + 0.2 * x + rng.normal(size=60), "clinic": np.arange(60) % 12})


TABLE = simulated_table()
DESIGN = np.column_stack([np.ones(len(TABLE)), TABLE.x])
BREAD = np.linalg.inv(DESIGN.T @ DESIGN)
RESIDUALS = TABLE.y.to_numpy() - DESIGN @ BREAD @ DESIGN.T @ TABLE.y.to_numpy()
COEFFICIENTS = ["Intercept", "x"]


def declared(table, formula, **request):
    (declaration,) = plan(as_table(table), Request([formula], **request)).declarations
    return declaration


def normal_covariance():
    """Of the coefficients and the standard deviation of a normal regression, by its information."""
    variance = np.mean(RESIDUALS**2)
    covariance = np.zeros((3, 3))
    covariance[:2, :2] = variance * BREAD
    covariance[2, 2] = variance / (2 * len(TABLE))
    return covariance


def clustered_covariance():
    scores = pd.DataFrame(DESIGN * RESIDUALS[:, None]).groupby(TABLE.clinic).sum().to_numpy()
    return BREAD @ scores.T @ scores @ BREAD * len(scores) / (len(scores) - 1)


def shares_model(counts):
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=np.repeat(np.arange(3), counts))
        pm.Normal("z", pm.Normal("mu", 0, 10), 2.0, observed=[1.0, 2.0, 4.0, 5.0])
    return model


def test_the_covariance_of_a_normal_regression_is_on_the_reported_scale():
    fitted = fit(declared(TABLE, "y ~ x"), QUICK)
    assert list(fitted.covariance.index) == list(fitted.covariance.columns) == [*COEFFICIENTS, "sigma"]
    assert fitted.covariance.to_numpy() == approx(normal_covariance(), rel=1e-6, abs=1e-10)
    assert fitted.uncertainty.point[:2] == approx(BREAD @ DESIGN.T @ TABLE.y.to_numpy())
    assert fitted.robust_covariance is None


def test_clusters_reach_the_fit_through_the_declaration():
    fitted = fit(declared(TABLE, "y ~ x", cluster="clinic"), QUICK)
    assert fitted.robust_covariance.loc[COEFFICIENTS, COEFFICIENTS].to_numpy() == approx(clustered_covariance())
    assert fitted.robust_uncertainty.df == 11


def test_a_cluster_that_the_formula_was_built_without_is_refused():
    with pytest.raises(InputError, match="without the column clinic"):
        fit(declared(TABLE, "y ~ x"), Options(sample=False, cluster="clinic"))


def test_asked_quantities_reach_the_fit_through_the_declaration_and_the_options():
    options = Options(sample=False, profile=False, derive=["twice = 2 * x", "elsewhere = 2 * z"])
    derived = fit(declared(TABLE, "y ~ x", effects=["x=40,50"]), options).mle.record.derived
    slope_se = np.sqrt(normal_covariance()[1, 1])
    assert (derived["twice"].se, derived["difference[x=50 vs 40]"].se) == approx((2 * slope_se, 10 * slope_se))
    assert "elsewhere" not in derived


def test_a_parameter_with_no_standard_error_has_no_covariance():
    table = pd.DataFrame({"arm": list("aaaabbbbcccc"), "y": [0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0]})
    covariance = fit(declared(table, "y ~ arm"), QUICK).covariance
    assert covariance["arm[T.c]"].isna().all()
    assert covariance.loc["arm[T.c]"].isna().all()
    # The variance of a log odds is the sum of the reciprocals of its counts.
    assert covariance.to_numpy()[:2, :2] == approx(np.array([[4 / 3, -4 / 3], [-4 / 3, 4 / 3 + 1]]))


def test_a_hand_written_model_has_its_covariance_as_declared_also_when_saved(tmp_path):
    counts = np.array([10, 20, 30])
    shares = counts / counts.sum()
    expected = np.zeros((4, 4))
    expected[:3, :3] = (np.diag(shares) - np.outer(shares, shares)) / counts.sum()
    expected[3, 3] = 2.0**2 / 4
    wb.fit(shares_model(counts), sample=False, profile=False).save(tmp_path)
    for covariance in (fit(Declaration("m", shares_model(counts)), QUICK).covariance, wb.load(tmp_path).covariance()):
        assert list(covariance.index) == ["p[0]", "p[1]", "p[2]", "mu"]
        assert covariance.to_numpy() == approx(expected, rel=1e-6, abs=1e-10)


def test_a_run_gives_both_covariances_before_and_after_it_is_saved(tmp_path):
    fresh = wb.regress(TABLE, "y ~ x", cluster="clinic", sample=False, profile=False)
    fresh.save(tmp_path)
    for run in (fresh, wb.load(tmp_path)):
        assert run.covariance().to_numpy() == approx(normal_covariance(), rel=1e-6, abs=1e-10)
        assert run.covariance(robust=True).loc[COEFFICIENTS, COEFFICIENTS].to_numpy() == approx(clustered_covariance())


@pytest.mark.parametrize("name", ["format-1-curve", "format-1-zero-inflated", "format-3", "format-4"])
def test_an_earlier_run_has_the_covariance_behind_its_standard_errors(name):
    run = wb.load(SAVED / name)
    for model in run.results.models:
        covariance = run.covariance(model.name)
        variances = pd.Series(np.diag(covariance), covariance.index).dropna()
        assert "Intercept" in variances
        assert variances.to_dict() == approx({label: model.mle.parameters[label].se ** 2 for label in variances.index})


def test_a_covariance_that_a_run_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="Fit it again"):
        wb.load(SAVED / "format-1-study").covariance("by_dose")
    with pytest.raises(InputError, match="no robust covariance"):
        wb.load(SAVED / "format-1").covariance("died ~ colour", robust=True)
    folder = shutil.copytree(SAVED / "format-4", tmp_path / "run")
    (folder / "fits.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        wb.load(folder).covariance()


def test_a_numbered_name_gets_no_suggestion_of_another_stratum():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"time": rng.exponential(size=60), "died": 1, "ward": np.arange(60) % 3})
    with pytest.raises(wb.InputError, match="Write the label") as refusal:
        wb.regress(table, "Surv(time, died) ~ strata(ward)", family="weibull", derive="q = `shape_strata(ward)[T.#2]`")
    assert "Did you mean" not in str(refusal.value)


def test_a_run_of_one_model_has_the_reported_columns_of_tests():
    table = pd.DataFrame({"y": [1.0, 2.0, 4.0]})
    assert wb.regress(table, "y ~ 1", sample=False).lr_tests["reported_p"].empty
