"""predict, the points score and the page's calculator."""

import csv
import io
import shutil

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import logit, model_of
from pytest import approx
from scipy import stats
from scipy.special import expit

import workbench as wb

rng = np.random.default_rng(3)
PATIENTS = pd.DataFrame(
    {
        "age": rng.integers(30, 90, 400),
        "dose": rng.uniform(1, 9, 400),
        "ward": rng.choice(["east", "north", "west"], 400),
    }
)
PATIENTS["died"] = (rng.random(400) < expit((PATIENTS.age - 70) / 15 + (PATIENTS.ward == "west"))).astype(int)
NEW = pd.DataFrame({"age": [35, 61, 97], "dose": [2.5, 0.5, 8.0], "ward": ["west", "east", "west"]})
STUDY = """
import pymc as pm
def models(data):
    with pm.Model() as risk:
        eta = pm.Normal("a", 0, 5) + pm.Normal("b") * ({age} - 60) / 10
        pm.Bernoulli("died", logit_p=eta, observed=data["died"])
    return {{"risk": risk}}
"""


def expected(formula, **options):
    fit = smf.glm(formula, PATIENTS, family=options.pop("family", sm.families.Binomial())).fit(tol=1e-13)
    return fit.get_prediction(NEW).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy()


def test_a_saved_formula_predicts_as_statsmodels_does_with_what_it_learnt(tmp_path):
    wb.regress(PATIENTS, "died ~ poly(age, 2) + scale(dose) + ward").save(tmp_path)
    predicted = wb.load(tmp_path).predict(NEW.set_axis([7, 8, 9]))
    assert list(predicted.index) == [7, 8, 9]
    assert predicted[["mean", "low", "high"]].to_numpy() == approx(expected("died ~ age + I(age**2) + dose + ward"))
    assert predicted["posterior_mean"].to_numpy() == approx(predicted["mean"].to_numpy(), abs=0.03)


def test_a_zero_inflated_mean_includes_the_zeros():
    table = pd.DataFrame({"y": [0] * 12 + [3, 4, 5, 2, 6, 4], "exposure": 2.0})
    predicted = wb.regress(table, "y ~ offset(log(exposure))", family="zero_inflated_poisson", sample=False).predict(
        pd.DataFrame({"exposure": [2, 6]})
    )
    assert list(predicted["mean"]) == approx([table.y.mean(), 3 * table.y.mean()])


def test_the_command_keeps_the_rows_and_defuses_formulas(command, tmp_path):
    PATIENTS.to_csv(tmp_path / "old.csv", index=False)
    (tmp_path / "new.csv").write_text("=name,age,low\n=1+1,35,-1\n@x,,2\nb;=2,97,3\n")
    assert command("fit", "old.csv", "died ~ 1", "died ~ age", "--no-sample").returncode == 0
    (tmp_path / "old.csv").unlink()
    done = command("predict", "reports/old", "new.csv")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert "“died ~ age”, which has the lowest AIC" in done.stderr
    assert [(row["'=name"], row["low_input"]) for row in rows] == [("'=1+1", "-1"), ("'@x", "2"), ("b;=2", "3")]
    assert '"b;=2"' in done.stdout
    assert rows[1]["mean"] == ""
    assert [float(rows[i]["mean"]) for i in (0, 2)] == approx(expected("died ~ age")[[0, 2], 0])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW.assign(ward="south"), "ward is south in row 1, a level that the fit never saw"),
        (NEW.drop(columns="age"), "no column called age"),
        (NEW.assign(age="old"), "held numbers"),
    ],
)
def test_new_rows_that_do_not_fit_are_refused(new, message):
    with pytest.raises(wb.InputError, match=message):
        wb.regress(PATIENTS, "died ~ age + ward", sample=False).predict(new)


def test_models_that_cannot_be_ranked_need_a_choice():
    run = wb.regress(PATIENTS, "died ~ age", "dose ~ age", sample=False)
    with pytest.raises(wb.InputError, match="--model"):
        run.predict(NEW)


def test_a_row_that_rests_on_an_infinite_coefficient_is_withheld():
    table = PATIENTS.assign(died=PATIENTS.died * (PATIENTS.ward != "east"))
    predicted = wb.regress(table, "died ~ ward", sample=False).predict(NEW)
    assert list(predicted["mean"]) == approx(
        [table.died[table.ward == "west"].mean(), np.nan, table.died[table.ward == "west"].mean()], nan_ok=True
    )


def test_a_hand_written_study_predicts_only_when_named_and_unchanged(command, tmp_path):
    PATIENTS.to_csv(tmp_path / "old.csv", index=False)
    NEW.to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "mine.py").write_text(STUDY.format(age='pm.Data("age", data["age"])'))
    assert command("run", "mine.py", "--data", "old.csv").returncode == 0
    assert "--study" in command("predict", "reports/mine", "new.csv").stderr
    predicted = pd.read_csv(io.StringIO(command("predict", "reports/mine", "new.csv", "--study", "mine.py").stdout))
    assert predicted[["mean", "low", "high"]].to_numpy() == approx(expected("died ~ age"))
    assert predicted["posterior_high"].to_numpy() == approx(predicted["high"].to_numpy(), abs=0.02)
    PATIENTS.head(300).to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(wb.InputError, match="not the one that was fitted"):
        wb.load(tmp_path / "reports" / "mine").predict(
            NEW, study=tmp_path / "mine.py", fitted_data=tmp_path / "other.csv"
        )


@pytest.mark.parametrize(
    ("age", "message"),
    [('data["age"].to_numpy()', "wrap each column in a pm.Data"), ('pm.Data("age", data["age"] / 2)', "another scale")],
)
def test_an_input_that_new_rows_cannot_replace_is_named(command, tmp_path, age, message):
    PATIENTS.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "mine.py").write_text(STUDY.format(age=age))
    command("run", "mine.py", "--no-sample", "--out", "run")
    with pytest.raises(wb.InputError, match=message):
        wb.load(tmp_path / "run").predict(NEW, study=tmp_path / "mine.py")


def test_a_fresh_run_and_a_bundled_one_predict_without_a_study_file(measles_folder, tmp_path):
    model = model_of(lambda: logit(pm.Normal("a", 0, 9) + pm.Normal("b") * pm.Data("age", PATIENTS.age), PATIENTS.died))
    assert wb.fit(model, sample=False).predict(NEW)["mean"].to_numpy() == approx(expected("died ~ age")[:, 0])
    predicted = wb.load(shutil.copytree(measles_folder, tmp_path / "run")).predict(NEW, "poisson")
    assert list(predicted.loc[0, ["mean", "low", "high"]]) == approx(
        0.5 * np.exp(stats.norm.ppf([0.5, 0.025, 0.975]) / np.sqrt(5))
    )


def test_scores_at_the_mle_and_by_loo():
    model = wb.regress(PATIENTS, "died ~ ward").results.models[0]
    risk = PATIENTS.groupby("ward").died.transform("mean")
    pairs = stats.mannwhitneyu(risk[PATIENTS.died == 1], risk[PATIENTS.died == 0]).statistic
    assert model.checks.auc == approx(pairs / PATIENTS.died.sum() / (1 - PATIENTS.died).sum())
    assert (model.checks.brier, model.checks.cross_entropy) == approx(
        (((risk - PATIENTS.died) ** 2).mean(), -model.mle.loglik / 400)
    )
    left_out = PATIENTS.groupby("ward").died.transform(lambda y: (y.sum() - y) / (len(y) - 1))
    assert model.posterior.checks.brier == approx(((left_out - PATIENTS.died) ** 2).mean(), abs=3e-4)
    assert model.posterior.checks.auc == approx(model.checks.auc, abs=0.04)


def test_a_points_score_can_be_added_up_by_hand():
    score = wb.regress(PATIENTS, "died ~ age + ward", sample=False).results.models[0].regression.score
    age, ward = score.items
    cuts = [float(band.split()[0]) for band in list(age.points)[1:]]
    totals = np.array(list(age.points.values()))[np.searchsorted(cuts, PATIENTS.age, "right")] + PATIENTS.ward.map(
        ward.points
    )
    assert max(*age.points.values(), *ward.points.values()) == 10
    assert np.array(score.risks)[totals] == approx(
        sm.Logit(PATIENTS.died, sm.add_constant(totals)).fit(disp=False).predict(), rel=1e-6
    )
    pairs = stats.mannwhitneyu(totals[PATIENTS.died == 1], totals[PATIENTS.died == 0]).statistic
    assert score.auc == approx(pairs / PATIENTS.died.sum() / (1 - PATIENTS.died).sum())


@pytest.mark.parametrize(
    "formula",
    [
        'died ~ bs(age, df=5) + log(dose) * relevel(ward, "west")',
        'died ~ ns(age, 3) + poly(dose, 2) + I(ward == "east"):scale(log(dose)) + I(age > 60) + offset(dose^2 / 50)',
    ],
)
def test_the_calculator_agrees_with_predict(open_page, tmp_path, formula):
    run = wb.regress(PATIENTS, formula, family="bernoulli", level=0.9)
    page = open_page(run.save(tmp_path))
    for _, row in run.predict(NEW).iterrows():
        page.get_by_label("age", exact=True).fill(str(row["age"]))
        page.get_by_label("dose", exact=True).fill(str(row["dose"]))
        page.locator("#calculator select").select_option(label=row["ward"])
        on_page = [
            float(value)
            for line in page.locator("#calculator output [data-values]").all()
            for value in line.get_attribute("data-values").split()
        ]
        assert on_page == approx(list(row.iloc[3:]), rel=1e-5)
    assert "extrapolation" in page.locator("#calculator output").inner_text()
    page.get_by_label("age", exact=True).fill("")
    assert page.locator("#calculator output [data-values]").count() == 0
