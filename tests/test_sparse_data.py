"""Simulated p-values in small tables with few events, against exact distributions that are counted out here."""

import tracemalloc
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, logsumexp, softmax, xlogy

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.frequentist.few_events import sparse_data
from workbench.fitting.parameters import parameters_of
from workbench.formula.plan import Request, plan
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.hypothesis.restricted_fit import restricted_maximum
from workbench.inference.mle.search import maximise
from workbench.resampling.conditional_draws import EventsGivenTotal, levels_given_totals


@pytest.fixture(autouse=True)
def quiet_numerics():
    with repeatable_numerics():
        yield


def fitted(table, formula, family="bernoulli", link=None, weights=None, priors=None):
    request = Request([formula], [family], [link] if link else [], weights, priors=priors or {})
    (declaration,) = plan(as_table(pd.DataFrame(table)), request).declarations
    return maximise(ModelGraph(declaration).compiled, 0, scatter=False), declaration.regression


def simulated(table, formula, *arguments, name="arm", absent=None, level=0.95, seed=1, **keywords):
    """The test of the coefficients with `name` in their labels. Those with `absent` in theirs are in neither model."""
    maximum, regression = fitted(table, formula, *arguments, **keywords)
    gradients = parameters_of(maximum.model, regression, len(regression.coefficients)).jacobian(maximum.optimum.inside)
    is_absent = np.array([absent is not None and absent in label for label in regression.coefficients])
    is_tested = np.array([name in label for label in regression.coefficients]) & ~is_absent
    statistic = 2 * (
        restricted_maximum(maximum, gradients[is_absent])[0]
        - restricted_maximum(maximum, gradients[is_absent | is_tested])[0]
    )
    sparse = sparse_data(maximum, regression)
    return sparse.simulated_p(gradients[is_tested], gradients[is_absent], statistic, level, seed)


def assert_agrees(result, exact):
    assert abs(result.p - exact) < 3.5 * np.sqrt(exact * (1 - exact) / result.data_sets) + 1 / result.data_sets


def tail(statistics, observed, chances=None):
    return np.average(np.array(statistics) >= observed - 1e-6, weights=chances)


def g_of_table(counts):
    return 2 * xlogy(counts, counts / stats.contingency.expected_freq(counts)).sum()


def two_arms(events, sizes):
    return {"arm": ["a", "b"], "events": events, "others": np.subtract(sizes, events)}


@pytest.mark.parametrize(
    ("events", "sizes", "link"),
    [
        ((0, 3), (3, 3), "logit"),  # χ² gives 0.004, and two of the 20 tables are as extreme
        ((0, 4), (12, 9), "probit"),
        ((9, 5), (10, 10), "cloglog"),
        ((0, 5), (100_000, 100_000), "logit"),
    ],
)
def test_two_arms_follow_the_hypergeometric(events, sizes, link):
    total = sum(events)
    firsts = np.arange(max(total - sizes[1], 0), min(total, sizes[0]) + 1)
    statistics = {k: g_of_table(np.array([[k, total - k], np.subtract(sizes, [k, total - k])])) for k in firsts}
    exact = tail(
        [*statistics.values()], statistics[events[0]], stats.hypergeom.pmf(firsts, sum(sizes), total, sizes[0])
    )
    assert_agrees(simulated(two_arms(events, sizes), "cbind(events, others) ~ arm", "binomial", link), exact)


def test_a_plain_effect_is_clear_at_any_level():
    arguments = two_arms((0, 12), (20, 20)), "cbind(events, others) ~ arm", "binomial"
    assert simulated(*arguments).p <= 0.002
    assert simulated(*arguments, level=0.999).p < 0.001


def test_a_null_without_an_intercept_leaves_the_total_free():
    table = {"arm": np.ones(6), "y": np.ones(6, int)}
    assert_agrees(simulated(table, "y ~ 0 + arm"), 2 / 2**6)


def test_rates_follow_the_binomial():
    table, counts = {"arm": ["a", "a", "b"], "y": [0, 0, 4], "years": [2.0, 1.0, 2.0]}, np.arange(5)
    statistics = 2 * (xlogy(counts, counts / 2.4) + xlogy(4 - counts, (4 - counts) / 1.6))
    exact = tail(statistics, statistics[0], stats.binom.pmf(counts, 4, 0.6))
    assert_agrees(simulated(table, "y ~ arm + offset(log(years))", "poisson"), exact)


def test_matched_pairs_follow_the_sign_test():
    table = {"pair": np.repeat(range(7), 2), "y": [1, 0] * 7, "arm": [1, 0] * 5 + [1, 1, 0, 0]}
    assert_agrees(simulated(table, "y ~ arm + strata(pair)"), 2 / 2**5)


def test_counted_pairs_follow_the_sign_test():
    table = {"pair": [0, 0, 1, 1], "y": [1, 0, 1, 0], "arm": [1, 0, 1, 1], "pairs": [4, 4, 3, 3]}
    assert_agrees(simulated(table, "y ~ arm + strata(pair)", weights="pairs"), 2 / 2**4)


def highest(loglik, start):
    return -optimize.minimize(lambda b: -loglik(b), start, method="Nelder-Mead", options={"fatol": 1e-10}).fun


def test_cox_follows_the_permutations():
    def supremum(arm):
        return highest(lambda b: sum(b[0] * arm[i] - logsumexp(b[0] * arm[i:]) for i in range(4)), [0.1])

    arms = [np.isin(range(8), chosen).astype(float) for chosen in combinations(range(8), 3)]
    table = {"time": np.arange(1.0, 9), "died": [1] * 4 + [0] * 4, "arm": [1, 1, 0, 1, 0, 0, 0, 0]}
    exact = tail([supremum(arm) for arm in arms], supremum(np.array(table["arm"])))
    assert_agrees(simulated(table, "Surv(time, died) ~ arm", "cox"), exact)


def test_exponential_times_follow_the_f_distribution():
    times = np.array([0.3, 0.9, 2.0, 7.5])
    exact = 2 * stats.f.sf(times[2:].sum() / times[:2].sum(), 4, 4)
    table = {"time": times, "died": 1, "arm": [0, 0, 1, 1]}
    assert_agrees(simulated(table, "Surv(time, died) ~ arm", "exponential"), exact)


def test_categories_follow_the_permutations():
    arm, levels = np.repeat([0, 1], 4), (0, 0, 0, 1, 1, 2, 2, 2)

    def statistic(order):
        return g_of_table(stats.contingency.crosstab(arm, order).count)

    exact = tail([statistic(order) for order in set(permutations(levels))], statistic(levels))
    assert_agrees(simulated({"arm": arm, "y": np.array(list("uvw"))[list(levels)]}, "y ~ arm", "categorical"), exact)


def test_ordered_levels_follow_the_permutations():
    arm, levels = np.repeat([0, 1], 3), (0, 0, 1, 1, 2, 2)

    def supremum(order):
        def loglik(b):
            cuts = np.array([-np.inf, b[1], b[1] + np.exp(b[2]), np.inf])
            return np.log(expit(cuts[order + 1] - b[0] * arm) - expit(cuts[order] - b[0] * arm)).sum()

        return round(highest(loglik, [0.1, -0.7, 0.3]), 2)

    orders = [tuple(sorted(order[:3]) + sorted(order[3:])) for order in set(permutations(levels))]
    suprema = {order: supremum(np.array(order)) for order in set(orders)}
    exact = tail([suprema[order] for order in orders], suprema[levels])
    assert_agrees(simulated({"arm": arm, "y": levels}, "y ~ arm", "cumulative"), exact)


def test_events_are_drawn_by_their_odds():
    log_odds, sizes = np.array([0.5, -1.0, 2.0, -np.inf]), np.array([3, 2, 1, 4])
    drawn = EventsGivenTotal(log_odds, sizes, 3).draw(20_000, np.random.default_rng(0))
    tables = np.array([counts for counts in product(*map(range, sizes + 1)) if sum(counts) == 3])
    chances = stats.binom.pmf(tables, sizes, expit(log_odds)).prod(axis=1)
    assert [(drawn == table).all(axis=1).mean() for table in tables] == pytest.approx(
        chances / chances.sum(), abs=0.012
    )


def test_many_events_in_many_cells_are_drawn_in_little_memory():
    tracemalloc.start()
    drawn = EventsGivenTotal(np.zeros(200), np.full(200, 600), 400).draw(200, np.random.default_rng(0))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6
    assert (drawn.sum(axis=1) == 400).all()
    assert drawn.var() == pytest.approx(stats.hypergeom(200 * 600, 600, 400).var(), rel=0.03)


def test_levels_are_drawn_by_their_chances():
    rng, observed = np.random.default_rng(0), np.array([0, 0, 1, 2, 2])
    log_chances, orders = rng.normal(size=(5, 3)), np.array(sorted(set(permutations(observed))))
    drawn = levels_given_totals(log_chances, observed, 20_000, rng)
    chances = softmax(log_chances[np.arange(5), orders].sum(axis=1))
    assert [(drawn == order).all(axis=1).mean() for order in orders] == pytest.approx(chances, abs=0.012)


def small_trial(rows=18):
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"age": rng.normal(60, 9, rows), "arm": np.resize(["a", "b", "c"], rows)})
    eta = (table.age - 60) / 6 + 1.5 * (table.arm == "b") - 1
    times, limits = rng.exponential(np.exp(-eta)), rng.uniform(0.3, 0.8, rows)
    return table.assign(
        y=(times < limits).astype(int),
        time=np.minimum(times, limits),
        entry=np.minimum(times, limits) * rng.uniform(0, 0.3, rows),
        grade=np.digitize(times, np.quantile(times, [0.25, 0.55])),
        centre=np.arange(rows) // 6,
        count=rng.integers(1, 3, rows),
    )


MODELS = [
    ("y ~ age + arm", "bernoulli"),
    ("y ~ age + arm + offset(log(time))", "poisson"),
    ("y ~ age + arm + strata(centre)", "bernoulli"),
    ("Surv(entry, time, y) ~ age + arm + strata(centre)", "cox"),
    ("Surv(entry, time, y) ~ age + arm", "weibull"),
    ("grade ~ age + arm", "cumulative"),
    ("grade ~ age + arm", "categorical"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_p_is_free_of_how_the_table_is_written(formula, family):
    table = small_trial()
    other = table.loc[table.index.repeat(table["count"])].sample(frac=1, random_state=0)
    other = other.assign(
        age=2000 - 365 * other.age,
        arm=other.arm.replace({"a": "z"}),
        time=12 * other.time,
        entry=12 * other.entry,
        centre=9 - other.centre,
    )
    if family == "categorical":
        other["grade"] = (other.grade + 1) % 3
    expected = simulated(table, formula, family, weights="count")
    assert simulated(other, formula.replace("age + arm", "arm + age"), family) == expected


def test_counts_give_the_p_of_their_rows():
    counts = pd.DataFrame({"sex": [0, 0, 1, 1], "arm": [0, 1, 0, 1], "events": [0, 2, 1, 4], "size": [6, 7, 8, 6]})
    rows = counts.loc[counts.index.repeat(counts["size"])]
    rows = rows.assign(y=(rows.groupby(level=0).cumcount() < rows.events).astype(int))
    expected = simulated(rows, "y ~ sex + arm")
    assert simulated(counts, "cbind(events, size - events) ~ sex + arm", "binomial") == expected
    assert simulated(rows.assign(y=1 - rows.y), "y ~ sex + arm") == expected


def test_absent_terms_are_in_neither_model():
    table = small_trial()
    assert simulated(table, "y ~ age * arm", absent=":") == simulated(table, "y ~ age + arm")


def test_priors_play_no_part():
    table = small_trial()
    assert simulated(table, "y ~ age + arm", priors={"age": "Normal(3, 1)"}) == simulated(table, "y ~ age + arm")


@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_two_formulas_get_the_p_of_the_term_between_them(formula, family):
    table = small_trial()
    larger, regression = fitted(table, formula, family)
    smaller, smaller_regression = fitted(table, formula.replace("age + arm", "I(age / 10)"), family)
    statistic = 2 * (larger.value - smaller.value)
    result = sparse_data(larger, regression).simulated_p_against(smaller_regression, statistic, 0.95, 1)
    assert result == simulated(table, formula, family)


def test_a_statistic_that_the_refits_do_not_reproduce_gets_no_p():
    maximum, regression = fitted(two_arms((1, 5), (10, 10)), "cbind(events, others) ~ arm", "binomial")
    arm = parameters_of(maximum.model, regression).jacobian(maximum.x)[1:]
    assert sparse_data(maximum, regression).simulated_p(arm, arm[:0], 9.0, 0.95, 1) is None


@pytest.mark.parametrize(
    ("events", "sizes", "is_sparse"),
    [
        ((4, 5), (50, 50), True),
        ((46, 45), (50, 50), True),
        ((5, 5), (50, 50), False),
        ((0, 30), (50, 50), True),
        ((0, 3000), (5000, 5000), False),
    ],
)
def test_which_counts_are_sparse(events, sizes, is_sparse):
    fit = fitted(two_arms(events, sizes), "cbind(events, others) ~ arm", "binomial")
    assert (sparse_data(*fit) is not None) == is_sparse


def test_large_tables_and_measurements_are_left_alone():
    rng = np.random.default_rng(0)
    assert sparse_data(*fitted({"x": rng.normal(size=3000), "y": np.arange(3000) < 4}, "y ~ x")) is None
    assert sparse_data(*fitted(small_trial(), "time ~ age + arm", "gaussian")) is None


def test_a_negative_binomial_with_an_infinite_alpha_is_simulated_as_a_poisson():
    table = {"arm": np.repeat([0, 1], 10), "y": [1] + [0] * 9 + [1] * 6 + [0] * 4}
    # Given their total, the events fall in either arm as a fair coin does.
    assert_agrees(simulated(table, "y ~ arm", "negativebinomial"), stats.binomtest(1, 7).pvalue)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x", {"family": "negativebinomial"}),
        ("count ~ x", {"family": "zero_inflated_poisson"}),
        ("count ~ x", {"family": "hurdle_poisson"}),
        ("cbind(count, 8 - count) ~ x", {"family": "betabinomial"}),
        ("I(count > 0) ~ x", {"cluster": "pair"}),
    ],
)
def test_few_events_that_cannot_be_simulated_are_not_tested(formula, options):
    def test_of_x(counts):
        rows = np.arange(len(counts))
        table = pd.DataFrame({"count": counts, "x": np.random.default_rng(0).normal(size=len(rows)), "pair": rows // 2})
        (model,) = wb.regress(table, formula, sample=False, profile=False, **options).results.models
        return model.regression.predictors["x"]

    counts = [5, 0, 0, 2, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]
    few, enough = test_of_x(counts), test_of_x(counts * 4)
    assert (few.untested, few.reported_p) == ("too_few_events", None)
    assert enough.reported_p is not None
    assert not enough.is_simulated


@pytest.mark.parametrize(("events", "keeps_test"), [(8, False), (30, True)])
def test_a_separated_table_with_enough_events_keeps_a_test_that_cannot_be_simulated(monkeypatch, events, keeps_test):
    monkeypatch.setattr("workbench.fitting.frequentist.few_events._MOST_PRODUCTS", 0)
    table = pd.DataFrame(two_arms((0, events), (50, 50)))
    (model,) = wb.regress(table, "cbind(events, others) ~ arm", sample=False, profile=False).results.models
    assert model.regression.predictors["arm"].is_clear(0.95) == keeps_test


RARE = pd.DataFrame({"site": np.arange(200) % 10, "arm": np.arange(200) // 100, "y": 0})
RARE.loc[[1, 12, 23, 34, 45, 56, 67, 78, 159], "y"] = 1


def test_a_mixed_model_with_no_spread_is_simulated_as_the_plain_one():
    run = wb.regress(RARE, "y ~ arm + (1 | site)", sample=False, profile=False)
    as_extreme = 2 * stats.hypergeom(200, 9, 100).cdf(1)
    assert run.results.models[0].regression.predictors["arm"].p_simulated == pytest.approx(as_extreme, abs=0.012)


def test_two_formulas_get_no_verdict_where_their_predictor_gets_none():
    run = wb.regress(RARE, "y ~ arm", "y ~ 1", cluster="site", sample=False, profile=False)
    text = " ".join(run.results.finding_texts("result"))
    assert "arm was not tested" in text
    assert "the events are too few to test Model 1 against Model 2" in text


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ arm", "negativebinomial"),
        ("y ~ 1; psi ~ arm", "hurdle_poisson"),
        ("cbind(y, 20 - y) ~ arm", "betabinomial"),
        ("cbind(20 - y, y) ~ arm", "betabinomial"),
    ],
)
def test_three_large_counts_among_zeros_are_three_events(formula, family):
    table = pd.DataFrame({"arm": [1] * 7 + [0] * 7, "y": [12, 15, 9] + [0] * 11})
    run = wb.regress(table, formula, family=family, sample=False, profile=False)
    assert stats.fisher_exact([[3, 4], [0, 7]]).pvalue > 0.05
    assert not run.results.models[0].regression.predictors["arm"].is_clear(0.95)


def test_a_mixed_model_with_a_spread_and_few_events_is_not_tested():
    table = RARE.assign(y=1 * RARE.index.isin([1, 11, 21, 31, 41, 101, 2, 53]))
    (model,) = wb.regress(table, "y ~ arm + (1 | site)", sample=False, profile=False).results.models
    assert model.mle.parameters["1|site_sigma"].estimate > 0
    assert (model.regression.predictors["arm"].untested, model.regression.predictors["arm"].reported_p) == (
        "too_few_events",
        None,
    )


def test_an_offset_against_a_free_slope_is_not_simulated_as_a_slope_of_zero():
    table = pd.DataFrame({"t": [1] * 10 + [100] * 10, "y": [1] + [0] * 9 + [1] * 8 + [0] * 2})
    run = wb.regress(table, "y ~ offset(log(t))", "y ~ log(t)", family="poisson", sample=False, profile=False)
    assert stats.binom(9, 1 / 101).sf(0) > 0.05
    assert not any("improves" in sentence for sentence in run.results.finding_texts("result"))
