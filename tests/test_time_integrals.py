"""The integrals over time where they are hardest: skewed predictors, strong effects and far tails."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, stats

import workbench as wb
from workbench.formula.families.links import LINKS
from workbench.formula.over_time.by_quadrature import cumulative_incidence, time_lost
from workbench.formula.over_time.sampled_average import average_of
from workbench.likelihood.rowwise.expression import ExprMath, predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm


def test_rows_at_extreme_risk_get_the_sum_over_every_step():
    rng = np.random.default_rng(4)
    arm, x = rng.integers(0, 2, 400), rng.lognormal(0, 0.8, 400)
    times = np.array([rng.uniform(1, 25, 400), *rng.exponential(15 / np.exp([0.6 * (arm + x), 0.4 * (x - arm)]))])
    rows = pd.DataFrame({"arm": arm, "x": x, "time": times.min(axis=0), "fate": times.argmin(axis=0)})
    formula = "Surv(time, fate == 1, competing = fate == 2) ~ arm + x"
    run = wb.regress(rows, formula, sample=False, profile=False, effect="arm", time=12)

    # Breslow's steps of each cause in each treated row, and the Aalen–Johansen sum over them.
    steps = rows[(rows.fate > 0) & (rows.time <= 12)].sort_values("time")
    is_at_risk = rows.time.to_numpy() >= steps.time.to_numpy()[:, None]
    hazards = []
    for fate, mle in enumerate((run.mle, run.results.models[0].regression.competing.mle), 1):
        by_arm, by_x = (mle.parameters[label].estimate for label in ("arm", "x"))
        baseline = (steps.fate == fate).to_numpy() / (is_at_risk @ np.exp(by_arm * arm + by_x * x))
        hazards.append(np.outer(np.exp(by_arm + by_x * x), baseline))
    both = sum(hazards)
    risks = (np.exp(both - both.cumsum(axis=1)) * -np.expm1(-hazards[0])).sum(axis=1)

    assert run.mle.derived["mean[arm=1]"].estimate == approx(risks.mean(), abs=1e-4)
    assert run.predict(rows.assign(arm=1))["mean"].to_numpy() == approx(risks, abs=0.01)
    assert run.predict(pd.DataFrame({"arm": 1, "x": np.linspace(5, 30, 200)}))["mean"].max() <= 1


@pytest.mark.parametrize("location", [-0.5, -2, -5])
def test_a_loglogistic_keeps_its_digits_long_after_the_median(location):
    law, point = LINKS["logit"], np.array([location, 10.0])
    z = RowTerm(-predictor(0) * predictor(1), (Design.of_coordinate(0), Design.of_coordinate(1)), (np.zeros(1),), 1)
    risk = RowTerm(law.inverse(ExprMath, z.expr), z.designs, z.data, 1)
    event, competing = stats.fisk(10, scale=np.exp(location)), stats.fisk(3)

    def integral(function):
        return approx([integrate.quad(function, 0, 1, points=[np.exp(location)])[0]], abs=1e-5)

    assert time_lost(risk, z.expr, law, 1.0, is_blurred=False).rows(point) == integral(event.cdf)
    incidence = cumulative_incidence(z, law, np.array([0.0, 3.0]))
    assert incidence.rows(np.pad(point, (0, 2))) == integral(lambda t: event.pdf(t) * competing.sf(t))


def test_an_average_at_draws_takes_more_rows_where_a_few_mislead():
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 1.5, 600)
    z = -predictor(0)
    risk = RowTerm(LINKS["cloglog"].inverse(ExprMath, z), (Design.of(np.arange(2), np.c_[x**0, x]),), (x[:1],), 600)
    points = rng.normal([5.0, -0.05], [0.2, 0.03], (1000, 2))
    hazards = np.exp(-points[:, :1] - points[:, 1:] * x)
    exact = (1 + np.expm1(-hazards) / hazards).mean(axis=1)  # an exponential's time lost, up to time 1
    found = average_of(time_lost(risk, z, LINKS["cloglog"], 1.0, is_blurred=False), x**0).rows(points)[:, 0]
    assert np.quantile(found, [0.025, 0.5, 0.975]) == approx(
        np.quantile(exact, [0.025, 0.5, 0.975]), abs=0.05 * exact.std()
    )
