"""How often a true null is called clear in a small simulated table, by χ² and by the reported test.

    python tests/sparse_false_alarms.py 1000            # every design
    python tests/sparse_false_alarms.py 1000 logit cox  # those whose names hold one of these

Each data set takes the product's own steps from the maximum to the p-value. The last predictor is tested. Where the
likelihood goes row by row, a set of predictors serves for several data sets, which spares reading a graph for each.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, ndtr

from workbench.common.errors import InputError
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.frequentist.few_events import sparse_data
from workbench.fitting.parameters import parameters_of
from workbench.formula.plan import plan
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.hypothesis.restricted_fit import restricted_maximum
from workbench.inference.mle.search import maximise
from workbench.options import Request

RISKS = {"logit": expit, "probit": ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
TIMED = ("cox", "exponential", "weibull", "lognormal", "loglogistic")
REUSES = 10


@dataclass(frozen=True)
class Design:
    family: str
    rows: int
    predictors: int
    intercept: float = 0.0
    other: float = 0.0  # the first predictor's coefficient
    correlation: float = 0.0
    share: float | None = None  # of ones, if the predictors are binary
    events: int | None = None  # if only data sets with just so many are kept
    link: str = "logit"
    effect: float = 0.0  # the last predictor's coefficient, to measure power


DESIGNS = {
    "logit, 13 rows, 3 events": Design("bernoulli", 13, 3, -1.2, events=3),
    "logit, 20 rows, 3 events, 5 predictors": Design("bernoulli", 20, 5, -1.7, events=3),
    "logit, 10 rows": Design("bernoulli", 10, 2),
    "logit, 20 rows, strong and correlated": Design("bernoulli", 20, 4, other=2, correlation=0.6),
    "logit, 20 rows, binary": Design("bernoulli", 20, 3, -2, other=2, share=0.5),
    "logit, 40 rows, 2 events": Design("bernoulli", 40, 4, -3, events=2),
    "logit, 60 rows, rare level": Design("bernoulli", 60, 2, share=0.06),
    "logit, 200 rows": Design("bernoulli", 200, 5, -4, other=1),
    "probit, 15 rows": Design("bernoulli", 15, 3, -0.7, other=1, link="probit"),
    "cloglog, 15 rows": Design("bernoulli", 15, 3, -1.2, other=1, link="cloglog"),
    "poisson, 13 rows": Design("poisson", 13, 3, -1.5, other=0.5),
    "cox, 15 rows": Design("cox", 15, 3, -1.2, other=1, correlation=0.3),
    "cox, 60 rows": Design("cox", 60, 4, -2.8, other=1),
    "matched, 8 sets of 3": Design("matched", 24, 3, other=1),
    "exponential, 15 rows": Design("exponential", 15, 3, -1.2, other=1),
    "weibull, 20 rows": Design("weibull", 20, 3, -1, other=1, correlation=0.3),
    "lognormal, 20 rows": Design("lognormal", 20, 3, -1, other=1, correlation=0.3),
    "ordered, 13 rows": Design("cumulative", 13, 3, other=1),
    "categorical, 18 rows": Design("categorical", 18, 3, other=1),
    "power, 20 rows": Design("bernoulli", 20, 3, -1, other=1, effect=2),
}


def predictors_of(design, rng):
    own, common = rng.normal(size=(design.rows, design.predictors)), rng.normal(size=(design.rows, 1))
    values = np.sqrt(1 - design.correlation) * own + np.sqrt(design.correlation) * common
    if design.share:
        values = (ndtr(values) < design.share).astype(float)
    return pd.DataFrame(values).add_prefix("x")


def outcomes_of(design, table, rng):
    """The outcome's columns."""
    eta = design.intercept + design.other * table.x0.to_numpy() + design.effect * table.iloc[:, -1].to_numpy()
    if design.family in TIMED:
        noise = np.exp(rng.normal(size=len(eta))) if design.family == "lognormal" else rng.exponential(size=len(eta))
        times, limits = noise / np.exp(eta), rng.uniform(0.5, 1.5, len(eta))
        return {"time": np.minimum(times, limits), "y": (times < limits).astype(int)}
    if design.family == "matched":
        noisy = (eta + rng.gumbel(size=len(eta))).reshape(-1, 3)
        return {"set": np.arange(len(eta)) // 3, "y": (noisy == noisy.max(axis=1, keepdims=True)).ravel().astype(int)}
    if design.family == "poisson":
        return {"y": rng.poisson(np.exp(eta))}
    while True:
        if design.family == "bernoulli":
            y = rng.binomial(1, RISKS[design.link](eta))
        elif design.family == "cumulative":
            y = np.digitize(eta + rng.logistic(size=len(eta)), [0.0, 1.5])
        else:
            y = (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)
        has_every_level = len(set(y)) == (2 if design.family == "bernoulli" else 3)
        if has_every_level and design.events in (None, y.sum()):
            return {"y": y}


def fits_of(design, rng):
    """Endlessly, each data set's model and regression. Those that the product refuses are left out."""
    is_reused = design.family not in (*TIMED, "matched")
    while True:
        table = predictors_of(design, rng)
        left = "Surv(time, y)" if design.family in TIMED else "y"
        formula = f"{left} ~ {' + '.join(table)}" + (" + strata(set)" if design.family == "matched" else "")
        family = "bernoulli" if design.family == "matched" else design.family
        request = Request((formula,), (family,), (design.link,) if family == "bernoulli" else ())
        try:
            (declaration,) = plan(as_table(table.assign(**outcomes_of(design, table, rng))), request).declarations
        except InputError:
            continue
        model, regression = ModelGraph(declaration).compiled, declaration.regression
        yield model, regression
        for _ in range(REUSES - 1 if is_reused else 0):
            y = outcomes_of(design, table, rng)["y"]
            yield model.with_outcomes([y]), replace(regression, response=replace(regression.response, values=y))


def called_clear(model, regression, name, seed):
    maximum = maximise(model, 0, scatter=False)
    is_tested = [label.endswith(name) for label in regression.coefficients]
    restrictions = parameters_of(model, regression, len(is_tested)).jacobian(maximum.optimum.inside)[is_tested]
    smaller = restricted_maximum(maximum, restrictions) if maximum.converged else None
    if not smaller or not smaller[1]:
        return {"chi2": False, "reported": False, "sparse": False, "untested": True}
    statistic, sparse = max(2 * (maximum.value - smaller[0]), 0.0), sparse_data(maximum, regression)
    p = reported = chdtrc(smaller[1], statistic)
    if sparse:
        simulated = sparse.simulated_p(restrictions, restrictions[:0], statistic, 0.95, seed)
        reported = simulated.p if simulated else np.nan
    return {"chi2": p < 0.05, "reported": reported < 0.05, "sparse": bool(sparse), "untested": np.isnan(reported)}


def false_alarms(design, data_sets, seed=0):
    fits, name = fits_of(design, np.random.default_rng(seed)), f"x{design.predictors - 1}"
    with repeatable_numerics():
        return pd.DataFrame([called_clear(*next(fits), name, number) for number in range(data_sets)])


if __name__ == "__main__":
    for title, design in DESIGNS.items():
        if not sys.argv[2:] or any(word in title for word in sys.argv[2:]):
            print(title, (100 * false_alarms(design, int(sys.argv[1])).mean()).round(1).to_dict(), flush=True)
