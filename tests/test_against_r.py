"""The workbench against R, on simulated tables.

r/make_expected.R made the tables and r/expected.json, which has each of R's numbers beside the call that gave it.
Where the two programs define a number differently, the script converts R's and says how. These tests need no R.
"""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import workbench as wb

FOLDER = Path(__file__).parent / "r"
FROM_R = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))["comparisons"]
PREDICTED_ROWS = 4  # the first of the fitted table, as in the script

# Relative, with no absolute part, so that a small p-value is held as closely as a large one. Both programs end with
# Newton's steps, and most numbers agree to ten digits. The rest agree to about eight: the workbench stops when the
# curvature would change by 1e-8, and glm's covariance uses the weights of its last step but one.
TOLERANCE = 1e-7


class Model(NamedTuple):
    """How the workbench is asked for one of R's fits."""

    table: str
    formulas: tuple[str, ...]  # R's numbers are of the first; a second is the null of `lr_test`
    options: dict


def row(table, *formulas, **options):
    return Model(table, formulas, options)


CURED = "cbind(cured, trials - cured) ~ arm + age"
TEETH = "cbind(teeth, trials - teeth) ~ arm + age"
SURVIVAL = "Surv(months, died) ~ arm + age"

MODELS = {
    # Linear models
    "linear": row("patients", "score ~ arm * age + site", "score ~ arm + age", profile=True),
    "splines": row("patients", "score ~ bs(age, df = 5) + ns(marker, df = 3) + poly(years, 2) + scale(trials)"),
    "gaussian-log": row("patients", "score ~ arm + age", link="log"),
    "sigma-formula": row("patients", "score ~ arm + age; sigma ~ marker"),
    "studentt": row("patients", "heavy ~ arm + age", family="studentt"),
    # Binary outcomes and proportions
    "bernoulli-logit": row("patients", "died ~ arm * age + site", effect="arm", profile=True),
    "bernoulli-probit": row("patients", "died ~ arm + age", link="probit"),
    "bernoulli-cloglog": row("patients", "died ~ arm + age", link="cloglog"),
    "binomial-logit": row("patients", CURED),
    "binomial-probit": row("patients", CURED, link="probit"),
    "binomial-cloglog": row("patients", CURED, link="cloglog"),
    "beta-logit": row("patients", "cover ~ arm + age", family="beta"),
    "beta-probit": row("patients", "cover ~ arm + age", family="beta", link="probit"),
    "beta-cloglog": row("patients", "cover ~ arm + age", family="beta", link="cloglog"),
    "betabinomial-logit": row("patients", TEETH, family="betabinomial"),
    "betabinomial-probit": row("patients", TEETH, family="betabinomial", link="probit"),
    "betabinomial-cloglog": row("patients", TEETH, family="betabinomial", link="cloglog"),
    "firth": row("patients", "rash ~ site + age"),
    # Counts and positive outcomes
    "poisson-offset": row(
        "patients", "falls ~ arm + age + offset(log(years))", family="poisson", effect="arm", profile=True
    ),
    "negativebinomial": row("patients", "visits ~ arm + age", family="negativebinomial"),
    "zero-inflated-poisson": row("patients", "doses ~ arm + age; psi ~ marker", family="zero_inflated_poisson"),
    "zero-inflated-negativebinomial": row("patients", "days ~ arm + age", family="zero_inflated_negativebinomial"),
    "hurdle-poisson": row("patients", "doses ~ arm + age", family="hurdle_poisson"),
    "hurdle-negativebinomial": row("patients", "days ~ arm + age; psi ~ marker", family="hurdle_negativebinomial"),
    "gamma": row("patients", "cost ~ arm + age", family="gamma"),
    # Frequency weights, and robust standard errors
    "frequencies": row("patients", "died ~ arm + age", weights="copies"),
    "robust": row("patients", "visits ~ arm + age", family="poisson", robust=True),
    "clustered": row("patients", "score ~ arm + age", cluster="clinic"),
    # Ordered and unordered levels
    "cumulative-logit": row("patients", "grade ~ arm + age", family="cumulative"),
    "cumulative-probit": row("patients", "grade ~ arm + age", family="cumulative", link="probit"),
    "cumulative-cloglog": row("patients", "grade ~ arm + age", family="cumulative", link="cloglog"),
    "categorical": row("patients", "choice ~ arm + marker"),
    # Times to an event, and matched sets
    "cox": row("follow_up", "Surv(months, died) ~ arm + age + site", time=12, profile=True),
    "cox-strata-late-entry": row("follow_up", "Surv(entry, months, died) ~ arm + age + strata(site)", time=12),
    "cox-frequencies": row("follow_up", SURVIVAL, weights="copies"),
    "cox-clustered": row("follow_up", SURVIVAL, cluster="clinic"),
    "exponential": row("follow_up", SURVIVAL, family="exponential"),
    "weibull": row("follow_up", SURVIVAL, family="weibull", time=12),
    "loglogistic": row("follow_up", SURVIVAL, family="loglogistic", time=12),
    "lognormal": row("follow_up", SURVIVAL, family="lognormal"),
    "conditional-logit": row("matched", "case ~ exposed + dose + strata(set)"),
    # Random effects
    "linear-mixed": row("clinics", "score ~ arm + week + (week | clinic)"),
    "reml": row("clinics", "score ~ arm + week + (week | clinic)"),
    "quadrature": row("clinics", "died ~ arm + week + (1 | clinic)"),
    "laplace": row("clinics", "died ~ arm + week + (1 | clinic)", "died ~ arm + week", integration="laplace"),
    "laplace-crossed": row("clinics", "falls ~ arm + week + (1 | clinic) + (1 | rater)", family="poisson"),
}


def flattened(value, path=""):
    """Return the leaves of nested dictionaries and lists, by their dotted paths."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    leaves = {}
    for key, child in value.items():
        leaves |= flattened(child, f"{path}.{key}" if path else key)
    return leaves


def workbench_numbers(model, *, predict):
    """Fit the model, and return its numbers under the paths that the R script uses."""
    table = pd.read_csv(FOLDER / f"{model.table}.csv")
    run = wb.regress(table, *model.formulas, **{"sample": False, "profile": False, **model.options})
    results = json.loads(run.results.to_json())
    numbers = results["models"][0]
    if len(model.formulas) > 1:
        [numbers["lr_test"]] = results["lr_tests"]
    if predict:
        numbers["predictions"] = run.predict(table.head(PREDICTED_ROWS), numbers["name"]).to_dict("list")
    return flattened(numbers)


@pytest.mark.parametrize("name", MODELS | FROM_R)  # a name that either side lacks fails
def test_the_numbers_are_those_of_r(name):
    model = MODELS[name]
    from_r = FROM_R[name]
    paths = {entry["path"] for entry in from_r["expected"]}
    ours = workbench_numbers(model, predict="predictions" in paths)
    for entry in from_r["expected"]:
        expected = flattened(entry["value"], entry["path"])
        actual = {path: ours.get(path) for path in expected}
        in_r = f"fit <- {from_r['fit']}; {entry['call']}"
        assert expected, in_r
        assert actual == pytest.approx(expected, rel=TOLERANCE, abs=0), in_r
