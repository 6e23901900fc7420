"""predict on a hand-written model: each row stands alone, on the fitted scale, from the study that was fitted."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.formula.api as smf
from helpers import model_of
from pymc.model.transform.optimization import freeze_dims_and_data
from pytest import approx

import workbench as wb
from workbench.prediction.handwritten.input_scales import check_scale
from workbench.quantities import bands

rng = np.random.default_rng(11)
TABLE = pd.DataFrame({"age": rng.integers(30, 90, 60), "treated": rng.permutation(60) % 2})
TABLE["y"] = (3 + 0.1 * TABLE.age + TABLE.treated + rng.normal(size=60)).round(3)
NEW = pd.DataFrame({"age": [35, 61, 97], "treated": [0, 1, 1]})
QUICK = {"sample": False, "profile": False, "optimizer": "newton"}


def line(term, age=TABLE.age, **options):
    def build():
        slope = term(pm.Data("age", np.asarray(age, float)), pm.Normal("b", 0, 100))
        pm.Normal("y", pm.Normal("a", 0, 100) + slope, pm.HalfNormal("sigma", 5), observed=TABLE.y)

    return wb.fit(model_of(build), **QUICK | options)


def by_least_squares(new, formula="y ~ age", table=TABLE):
    """The mean and its Wald interval, with the variance at its MLE."""
    fit = smf.ols(formula, table).fit()
    predicted = fit.get_prediction(new)
    reach = 1.959963984540054 * predicted.se_mean * np.sqrt(fit.df_resid / fit.nobs)
    return predicted.predicted_mean[:, None] + np.outer(reach, [0, -1, 1])


def at_mle(frame):
    return frame[["mean", "low", "high"]].to_numpy()


SUMMARIES = {
    "z-score": lambda age, b: b * (age - age.mean()) / age.std(),
    "range": lambda age, b: b * (age - age.min()) / (age.max() - age.min()),
    "elements": lambda age, b: b * (age - age[0] - age[50] + age[:20].mean()),
    "count": lambda age, b: b * age / age.shape[0] * pt.ones(age.shape[0]),
    "dot product": lambda age, b: b * age / pt.sqrt(age @ age),
    "median by a sort": lambda age, b: b * (age - pt.sort(age)[30]),
    "mean of some": lambda age, b: b * (age - age[age > 50].mean()),
    "with a parameter": lambda age, b: b * age - (b * age).mean(),
    "matrix": lambda age, b: (lambda x: (x - x.mean(axis=0)) @ pt.stack([b, b]))(pt.stack([age, 2 * age], axis=1)),
    "reshaped": lambda age, b: (b * (age - age.mean()).reshape((age.shape[0], 1))).sum(axis=1),
}


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_summary_of_the_rows_keeps_its_fitted_value(name):
    run = line(SUMMARIES[name])
    for new in (NEW, NEW.head(1), TABLE.assign(age=np.linspace(40, 50, 60))):
        assert at_mle(run.predict(new)) == approx(by_least_squares(new))


def test_the_posterior_columns_keep_it_too_in_blocks(monkeypatch):
    run = line(SUMMARIES["z-score"], sample=True)
    a, b = (run.draws().posterior[name].to_numpy().ravel() for name in "ab")
    means = a + np.outer((NEW.age - TABLE.age.mean()) / TABLE.age.std(ddof=0), b)
    monkeypatch.setattr(bands, "_CELLS", 2 * len(a))
    predicted = run.predict(NEW)
    assert list(predicted["posterior_mean"]) == approx(means.mean(axis=1))
    assert list(predicted["posterior_high"]) == approx(np.quantile(means, 0.975, axis=1))


def test_data_that_are_set_after_the_fit_change_nothing():
    run = line(SUMMARIES["z-score"])
    pm.set_data({"age": [1.0, 2.0]}, model=run.pymc_model())
    assert at_mle(run.predict(NEW)) == approx(by_least_squares(NEW))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (lambda age, b: b * age.cumsum(), "running sum"),
        (lambda age, b: b * pt.concatenate([age[:1], age[:-1]]), "a lag"),
        (lambda age, b: b * (age + pt.roll(age, 1)), "a lag"),
        (lambda age, b: b * age[::-1], "shift of the rows"),
        (lambda age, b: b * pt.sort(age), "a sort"),
        (lambda age, b: b * pm.math.softmax(age / 50), "a softmax"),
        (lambda age, b: b * (age[:, None] > age[None, :]).sum(axis=1), "depends on the other rows"),
        (lambda age, b: b * (age + pt.arange(age.shape[0])), "position"),
    ],
)
def test_what_ties_the_rows_together_is_refused(term, cause):
    run = line(term)
    for new in (NEW, TABLE):
        with pytest.raises(wb.InputError, match=cause):
            run.predict(new)


def test_frozen_data_are_fitted_and_cannot_be_replaced():
    run = wb.fit(freeze_dims_and_data(line(lambda age, b: b * age).pymc_model()), **QUICK)
    with pytest.raises(wb.InputError, match="plain array"):
        run.predict(NEW)


def test_an_interval_does_not_depend_on_the_other_rows():
    def build():
        rate = pm.math.exp(pm.Normal("a")) + pm.Normal("b") * pm.Data("age", TABLE.age - 31.0)
        pm.Poisson("y", rate, observed=TABLE.y.round())

    run, new = wb.fit(model_of(build), **QUICK), pd.DataFrame({"age": [0, 10, -100]})
    together = at_mle(run.predict(new))
    assert together[2, 0] < 0
    for i in range(3):
        assert at_mle(run.predict(new[i : i + 1]))[0] == approx(together[i])


def test_a_mean_that_pymc_sizes_by_the_outcome_moves_to_new_rows():
    def build():
        mean = pm.Normal("a", 0, 100) + pm.Normal("b") * pm.Data("age", TABLE.age)
        pm.StudentT("y", mu=mean, sigma=1, nu=4, observed=TABLE.y)

    run = wb.fit(model_of(build), **QUICK)
    a, b = (run.mle.parameters[name].estimate for name in "ab")
    assert list(run.predict(NEW)["mean"]) == approx(list(a + b * NEW.age))


COLUMNS = {
    "age": (rng.integers(30, 90, 200), [35, 61, 88]),
    "weight": (rng.normal(80, 15, 200).round(1), [55.5, 80, 112]),
    "pressure": (rng.normal(130, 18, 200), [100, 131.5, 170]),
    "year": (rng.integers(1995, 2020, 200), [1996, 2019]),
}
TRANSFORMS = {
    "/10": lambda x: x / 10,
    "/100": lambda x: x / 100,
    "log": np.log,
    "less the mean": lambda x: x - x.mean(),
    "less a round number": lambda x: x - np.round(x.mean(), -1),
    "z-score": lambda x: (x - x.mean()) / x.std(ddof=1),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", COLUMNS)
def test_raw_values_for_a_transformed_input_are_refused(name, transform):
    fitted, raw = TRANSFORMS[transform](COLUMNS[name][0]), COLUMNS[name][1]
    for new in (raw, *([value] for value in raw[1:])):
        with pytest.raises(wb.InputError, match="another scale"):
            check_scale("model", name, fitted, np.array(new))


@pytest.mark.parametrize("transform", ["log", "less the mean", "z-score"])
def test_raw_values_within_the_transformed_range_are_refused(transform):
    with pytest.raises(wb.InputError, match="another scale"):
        check_scale("model", "dose", TRANSFORMS[transform](rng.uniform(0.5, 9, 99).round(1)), np.array([1]))


@pytest.mark.parametrize(
    ("name", "fitted", "values"),
    [
        ("age", COLUMNS["age"][0], [0, 18, 61.5, 110]),
        ("weight", COLUMNS["weight"][0], [30, 180]),
        ("year", COLUMNS["year"][0], [1950, 2060]),
        ("dose", rng.uniform(1, 9, 99), [0, 0.5, 12, 15]),
        ("x", rng.normal(size=99), [-4, 0, 1, 4]),
        ("x", np.linspace(-2, 2, 21), [-3, 0, 0.55, 3]),
        ("week", np.arange(1, 11), [0, 12, 30]),
        ("treated", TABLE.treated.to_numpy(), [0, 0.5, 1]),
        ("log_dose", np.log([1, 2, 5, 10]), [0.5, 2]),
        ("age_z", TRANSFORMS["z-score"](COLUMNS["age"][0]), [-1, 0, 2]),
    ],
)
def test_ordinary_extrapolation_is_no_sign_of_another_scale(name, fitted, values):
    for new in (values, *([value] for value in values)):
        check_scale("model", name, fitted, np.array(new))


def test_the_fitted_table_settles_the_scale_either_way(tmp_path):
    TABLE.to_csv(tmp_path / "fitted.csv", index=False)
    plain, far = line(lambda age, b: b * age), pd.DataFrame({"age": [900]})
    assert plain.predict(NEW.head(2), fitted_data=TABLE).attrs["notes"] == []
    assert "fitted from 31 to 89" in plain.predict(NEW.head(2)).attrs["notes"][0]
    assert "1 row extrapolates" in plain.predict(NEW).attrs["notes"][1]
    with pytest.raises(wb.InputError, match=r"transform it inside the model.*fitted_data="):
        plain.predict(far)
    with pytest.raises(wb.InputError, match="divided by 10"):
        line(lambda age, b: b * age, TABLE.age / 10).predict(NEW.head(1))
    shifted = line(lambda age, b: b * age, TABLE.age - 1)
    for fitted in (TABLE, tmp_path / "fitted.csv"):
        assert at_mle(plain.predict(far, fitted_data=fitted)) == approx(by_least_squares(far))
        with pytest.raises(wb.InputError, match="not that column as it stands"):
            shifted.predict(NEW, fitted_data=fitted)


@pytest.mark.parametrize(
    "rows",
    [TABLE, TABLE.sort_values("y"), TABLE[TABLE.age > 40][::-1], pd.concat([TABLE, TABLE])],
    ids=["all", "sorted", "some", "repeated"],
)
def test_rows_may_be_dropped_or_reordered_and_values_may_not_change(rows):
    def fitted(treated):
        def build():
            mean = pm.Normal("a", 0, 100) + pm.Normal("b") * pm.Data("treated", treated.to_numpy())
            pm.Normal("outcome", mean, pm.HalfNormal("sigma", 5), observed=rows.y.to_numpy())

        return wb.fit(model_of(build), **QUICK)

    predicted = fitted(rows.treated).predict(NEW, fitted_data=TABLE)
    assert at_mle(predicted) == approx(by_least_squares(NEW, "y ~ treated", rows))
    with pytest.raises(wb.InputError, match="not that column as it stands"):
        fitted(1 - rows.treated).predict(NEW, fitted_data=TABLE)


@pytest.mark.parametrize("column", ["AGE", "age_in_years"])
def test_an_input_that_is_named_after_no_column_is_still_checked(column):
    fitted = TABLE.rename(columns={"age": column})
    assert at_mle(line(lambda age, b: b * age).predict(NEW, fitted_data=fitted)) == approx(by_least_squares(NEW))
    with pytest.raises(wb.InputError, match="another scale"):
        line(lambda age, b: b * age, TABLE.age / 10).predict(NEW, fitted_data=fitted)


STUDY = """
import pymc as pm
def models(data):
    with pm.Model() as risk:
        dose, b = pm.Data("dose", data["dose"]), pm.Normal("b", 0, {prior})
        pm.Bernoulli("died", logit_p=pm.Normal("a") + {term}, observed=data["died"])
    return {{"risk": risk}}
"""
IRREGULAR = {
    "collinear": ("(b + pm.Normal('c')) * dose", [0, 1, 0, 0, 1, 0, 1, 1]),
    "quasi-complete": ("b * dose", [0, 0, 0, 0, 1, 1, 1, 1]),
    "complete": ("b * dose", [0, 0, 0, 1, 1, 1, 1, 1]),
}


@pytest.mark.parametrize("has_probe", [True, False])
@pytest.mark.parametrize("kind", IRREGULAR)
def test_a_changed_study_is_noticed_after_an_irregular_fit(tmp_path, kind, has_probe):
    term, died = IRREGULAR[kind]
    table, study = pd.DataFrame({"dose": [1, 2, 3, 4, 4, 5, 6, 7], "died": died}), tmp_path / "study.py"
    namespace = {}
    exec(STUDY.format(term=term, prior=1), namespace)
    wb.compare(namespace["models"](table), **QUICK).save(tmp_path)
    if not has_probe:  # as format 1 has it
        fits = json.loads((tmp_path / "fits.json").read_text())
        del fits["models"]["risk"]["probe"]
        (tmp_path / "fits.json").write_text(json.dumps(fits))

    def predict(term, table, prior=1):
        study.write_text(STUDY.format(term=term, prior=prior))
        return wb.load(tmp_path).predict(pd.DataFrame({"dose": [4]}), study=study, fitted_data=table)["mean"][0]

    # Doses that are symmetric about 4 have, with half of the patients dead, a risk of a half there.
    assert predict(term, table, prior=7) == approx(np.nan if kind == "complete" else 0.5, nan_ok=True)
    for changed in ((f"{term} / 10 + 1", table), (f"{term} ** 2", table), (term, table.assign(dose=table.dose + 1))):
        with pytest.raises(wb.InputError, match="not the one that was fitted"):
            predict(*changed)


def test_new_values_for_a_matrix_and_a_scalar():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 3))
    y = rng.normal(size=30)
    new = rng.normal(size=(3, 3))
    with pm.Model() as model:
        pm.Normal("y", pm.Data("X", x) @ pm.Normal("b", shape=3) + pm.Data("shift", 0.0), 1, observed=y)
    run, slopes = wb.fit(model, sample=False, profile=False), np.linalg.lstsq(x, y)[0]
    predicted = run.predict({"X": new, "shift": 2})
    assert predicted["mean"].to_numpy() == approx(new @ slopes + 2)
    errors = np.sqrt(np.diag(new @ np.linalg.inv(x.T @ x) @ new.T))
    assert (predicted["high"] - predicted["mean"]).to_numpy() == approx(1.959964 * errors)
    assert run.predict({"shift": 1})["mean"].to_numpy() == approx(x @ slopes + 1)
    with pytest.raises(wb.InputError, match=r"shape \(3, 2\), and the model needs \(rows, 3\)"):
        run.predict({"X": new[:, :2]})
    with pytest.raises(wb.InputError, match=r"no pm\.Data called x\. Did you mean X"):
        run.predict({"x": new})
