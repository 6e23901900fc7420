"""A design that is learnt from one simulated table keeps its labels, knots, centres and priors on any other."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.formula.builder import declare
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.plan import Request, plan
from workbench.formula.regression import regression_on
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.reading.model_graph import ModelGraph

rng = np.random.default_rng(23)
FIRST = pd.DataFrame(
    {
        "x": rng.normal(50, 10, 120),
        "z": rng.uniform(1, 5, 120),
        "arm": np.tile(["a", "b", "c"], 40),
        "site": np.repeat([f"s{i}" for i in range(6)], 20),
        "y": rng.normal(3, 2, 120),
        "count": rng.poisson(1.5, 120),
        "died": rng.choice(["no", "yes"], 120),
        "grade": rng.integers(1, 5, 120),
        "time": rng.exponential(10, 120),
        "n": rng.integers(1, 4, 120),
    }
)
# It lacks the reference arm, a site and a grade, and its numbers have other centres and spreads.
OTHER = FIRST.query("arm != 'a' and site != 's0' and grade != 1").eval("x = 2 * x + 30\ny = 10 * y\ntime = 7 * time")

MODELS = [
    ("y ~ arm * scale(x) + ns(z, df=3); sigma ~ x", {}),
    ("y ~ poly(x, 2) + rcs(z, 4) + (z | site)", {"priors": {"sigma": "HalfNormal(3)"}}),
    ('count ~ relevel(arm, "b") + bs(z, df=4) + x', {"families": ["negativebinomial"], "weights": "n"}),
    ('died ~ factor(arm, levels = c("a", "c", "b")) + I(x > 50) + (1 | site)', {}),
    ("cbind(count, n) ~ arm + x", {"cluster": "site"}),
    ("ordered(grade) ~ arm + x", {}),
    ("grade ~ x", {"families": ["categorical"]}),
    ("Surv(time, died) ~ arm + x + strata(site)", {}),
    ("Surv(time, died) ~ x + strata(arm)", {"families": ["weibull"]}),
    ("died ~ arm + x + strata(site)", {}),
]


def learnt_from_first(formula, **request):
    return plan(as_table(FIRST), Request([formula], **request)).declarations[0]


def applied(first, table):
    regression = first.regression
    learnt = pickle.loads(pickle.dumps(regression.learnt))  # as a worker would be handed it
    return declare("other", regression_on(as_table(table), learnt, regression.question, regression.chosen_priors))


@pytest.mark.parametrize(("formula", "request_"), MODELS)
def test_another_table_keeps_all_that_was_learnt(formula, request_):
    first = learnt_from_first(formula, **request_)
    memory = copy.deepcopy(first.regression.learnt.memory)
    other = applied(first, OTHER)
    assert other.regression.design.length == len(OTHER)
    assert other.labels == first.labels
    assert dict(other.model.coords) == dict(first.model.coords)
    assert other.regression.variables.memory == memory
    assert other.regression.priors == first.regression.priors
    assert other.regression.outcome == first.regression.outcome
    np.testing.assert_array_equal(other.regression.to_centred, first.regression.to_centred)
    with repeatable_numerics():
        compiled = ModelGraph(other).compiled
        assert np.isfinite(compiled.likelihood.evaluate(compiled.start, 0).value)


@pytest.mark.parametrize(("formula", "request_"), MODELS)
def test_a_subset_has_the_rows_of_the_whole_design(formula, request_):
    first = learnt_from_first(formula, **request_)
    whole, part = first.regression, applied(first, FIRST.loc[OTHER.index]).regression
    np.testing.assert_array_equal(part.response.values, whole.response.values[OTHER.index])
    for of_part, of_whole in zip(part.linear, whole.linear, strict=True):
        assert of_part.design.whole == approx(of_whole.design.whole[OTHER.index], abs=1e-12)
    for of_part, of_whole in zip(part.groupings, whole.groupings, strict=True):
        np.testing.assert_array_equal(of_part.factor.codes, of_whole.factor.codes[OTHER.index])


def test_centres_knots_and_priors_are_those_of_the_first_table():
    other = applied(learnt_from_first("y ~ scale(x) + ns(z, df=2)"), OTHER).regression
    assert other.design.whole[:, 1] == approx(((OTHER.x - FIRST.x.mean()) / FIRST.x.std()).to_numpy())
    assert other.learnt.memory["ns(z, df=2)"] == approx(FIRST.z.quantile([0, 0.5, 1]).tolist())
    assert other.priors["Intercept"].arguments == approx((FIRST.y.mean(), 2.5 * FIRST.y.std()), abs=0.05)


def test_the_declared_model_has_the_other_rows_and_the_first_prior():
    model = applied(learnt_from_first("count ~ x", families=["poisson"]), OTHER).model
    point = {"beta": np.array([-0.2, 0.004])}
    with interpreting():
        likelihood, prior = (model.compile_logp(rvs)(point) for rvs in (model.observed_RVs, model.free_RVs))
    assert likelihood == approx(stats.poisson.logpmf(OTHER["count"], np.exp(-0.2 + 0.004 * OTHER.x)).sum())
    centred = [-0.2 + 0.004 * FIRST.x.mean(), 0.004]
    centres, widths = [round(np.log(FIRST["count"].mean()), 1), 0], [2.5, round(2.5 / FIRST.x.std(), 2)]
    assert prior == approx(stats.norm.logpdf(centred, centres, widths).sum())


def test_counts_that_happen_to_be_zeros_and_ones_are_still_counts():
    first = learnt_from_first("count ~ x", families=["poisson"])
    assert applied(first, FIRST.query("count <= 1")).regression.outcome.scale == "measurement"


@pytest.mark.parametrize(
    ("formula", "column", "value", "named"),
    [
        ("y ~ arm", "arm", "d", "arm is d"),
        ("y ~ (1 | site)", "site", "s9", r"group\(site\) is s9"),
        ("Surv(time, died) ~ x + strata(site)", "site", "s9", r"strata\(site\) is s9"),
        ("ordered(grade) ~ x", "grade", 7, r"ordered\(grade\) is 7"),
    ],
)
def test_an_unseen_level_is_refused_by_name(formula, column, value, named):
    table = FIRST.copy()
    table.loc[4, column] = value
    with pytest.raises(wb.InputError, match=f"{named} in row 5, a level that the fit never saw"):
        applied(learnt_from_first(formula), table)


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("y ~ x", "gaussian", None),
        ("count ~ x", "poisson", FIRST["count"].sum()),
        ("died ~ x", "bernoulli", FIRST.died.value_counts().min()),
        ("grade ~ x", "categorical", FIRST.grade.value_counts().min()),
        ("grade ~ x", "cumulative", len(FIRST) - FIRST.grade.value_counts().max()),
        ("time ~ x", "weibull", None),
        ("Surv(time, died) ~ x", "weibull", (FIRST.died == "yes").sum()),
        ("Surv(time, died) ~ x", "cox", (FIRST.died == "yes").sum()),
        ("died ~ x + strata(site)", "bernoulli", pd.crosstab(FIRST.site, FIRST.died).min(axis=1).sum()),
    ],
)
def test_each_kind_counts_its_events(formula, family, expected):
    regression = learnt_from_first(formula, families=[family]).regression
    assert regression.kind.count_events(FAMILIES[regression.family], regression) == expected


def test_the_catalogue_opens_without_pymc_or_pandas():
    code = "import sys, workbench.formula.families.catalogue; print({'pymc', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
