"""Imputation in agreement with the model, against closed forms and the full data. The data are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats
from scipy.special import expit

import workbench as wb
from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.pooled.pooled_fit import read_tables
from workbench.formula.builder import declare
from workbench.formula.plan import plan
from workbench.graph.reading.model_graph import DeferredGraph, ModelGraph
from workbench.imputation.candidates import Candidates
from workbench.imputation.group_effects import Frailties, drawn_shape
from workbench.imputation.outcome_model import outcome_model
from workbench.imputation.tables import impute
from workbench.options import Options, request_from
from workbench.resampling.tasks import workers


def planned(rows, *formulas, **options):
    return plan(as_table(rows), request_from(formulas, {"impute": 10} | options))


def imputed(rows, *formulas, jobs=1, **options):
    with repeatable_numerics(), workers(jobs, None) as team:
        return impute(planned(rows, *formulas, **options).completion, 1, team, Progress())


def values(tables, name, is_missing):
    return np.array([frame[name].to_numpy()[is_missing] for frame in tables.frames])


def cohort(n=120):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.lognormal(size=n), "z": rng.normal(size=n), "g": np.arange(n) // 6})
    rows["f"] = rng.choice(["b", "a", "c"], n)
    rows["year"] = rng.uniform(1990, 2020, n)
    rows["y"] = rows.z + rng.normal(size=n // 6)[rows.g] * 3 + rng.normal(size=n)
    rows["count"], rows["yes"] = rng.poisson(2, n), rng.integers(2, size=n)
    rows["time"], rows["share"] = rng.exponential(size=n).round(1) + 0.1, rng.beta(2, 2, n)
    rows["case"], rows["grade"] = 1 * (np.arange(n) % 6 == 0), rng.integers(3, size=n)
    return rows


STRUCTURES = [
    ("y ~ log(x) * z + f:x; sigma ~ x", "gaussian"),
    ("y ~ x + I(x^2) + year + I(year^2) + I(year^3)", "studentt"),  # which is fitted in other coordinates
    ("yes ~ rcs(x, 3) + f + I(x > 1)", "bernoulli"),
    ("count ~ x + f + offset(z); psi ~ x", "zero_inflated_negativebinomial"),
    ("count ~ x * f", "hurdle_poisson"),
    ("cbind(count, grade + 1) ~ x + f", "binomial"),
    ("share ~ x + f", "beta"),
    ("grade ~ x + f", "cumulative"),
    ("factor(grade) ~ x + f", "categorical"),
    ("Surv(time, yes) ~ x * f + strata(case)", "cox"),
    ("Surv(time, yes) ~ x + f + strata(case)", "weibull"),
    ("case ~ x + f + strata(g)", "bernoulli"),
    ("y ~ x + f + (1 | g)", "gaussian"),
    ("yes ~ x + f + (x | g)", "bernoulli"),
]


def with_other_values(formula, family):
    """Return a regression, and the same one with other values of x in its first 30 rows."""
    rows = cohort()
    first = planned(rows, formula, family=family, impute=None).declarations[0].regression
    frame = first.variables.frame
    return first, first.on_frame(frame.assign(x=np.r_[frame.x[:30][::-1] * 1.1, frame.x[30:]]))


def assert_same_likelihood(model, expected):
    x = expected.start[: expected.size] + 0.01 * np.cos(np.arange(expected.size))
    found, wanted = model.objective().evaluate(x, 1), expected.objective().evaluate(x, 1)
    assert [found.value, *found.gradient] == approx([wanted.value, *wanted.gradient], rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(("formula", "family"), STRUCTURES)
@repeatable_numerics()
def test_new_values_give_the_likelihood_of_the_graph_that_is_built_on_them(formula, family):
    first, other = with_other_values(formula, family)
    model = ModelGraph(declare("first", first)).compiled
    declaration = declare("other", other)
    expected = ModelGraph(replace(declaration, basis=model.basis)).compiled

    outcome = outcome_model(model, first, ["x"])
    outcome.draw_parameters(np.random.default_rng(0), is_afresh=False)
    candidates = Candidates(np.full(30, 2), np.arange(30), np.ones(30, int))
    both = pd.concat([first.variables.frame[:30], other.variables.frame[:30]]).sort_index(kind="stable")
    outcome.accept(outcome.trial("x", both, candidates), candidates.first + 1)
    assert_same_likelihood(outcome.present_model(), expected)

    carried = read_tables(declaration, [first, other], Options(integration="laplace"))[1]
    assert isinstance(carried, DeferredGraph) == ("strata(g)" not in formula and "x | g" not in formula)
    assert_same_likelihood(carried.compiled, expected)
    for outcome, wanted in zip(carried.compiled.outcomes, expected.outcomes, strict=True):
        if wanted.mean:
            assert outcome.mean.rows(expected.start + 0.01) == approx(wanted.mean.rows(expected.start + 0.01))


def test_the_choice_among_few_candidates_keeps_the_wanted_distribution():
    rng = np.random.default_rng(0)
    candidates = Candidates(rng.integers(2, 6, 40_000), np.arange(40_000), np.ones(40_000, int))
    present = rng.normal(1, np.sqrt(0.5), 40_000)  # a standard normal, given one observation of 2
    for _ in range(3):
        proposed = rng.normal(size=len(candidates.unit))
        proposed[candidates.first] = present
        present = proposed[candidates.choose(-((2 - proposed) ** 2) / 2, rng).chosen]
    assert stats.kstest(present, stats.norm(1, np.sqrt(0.5)).cdf).pvalue > 0.01


def test_an_amount_is_drawn_from_its_distribution_given_the_outcome():
    rng = np.random.default_rng(1)
    z = rng.normal(size=6000)
    x = 0.5 * z + rng.normal(size=6000)
    y = (1 + z) * x + rng.normal(size=6000)
    is_missing = rng.random(6000) < expit(y - 1.5)
    tables = imputed(pd.DataFrame({"y": y, "x": np.where(is_missing, np.nan, x), "z": z}), "y ~ x * z")

    precision = 1 + (1 + z) ** 2
    mean = (0.5 * z + (1 + z) * y) / precision
    scores = (values(tables, "x", is_missing) - mean[is_missing]) * np.sqrt(precision[is_missing])
    assert [scores.mean(), scores.std()] == approx([0, 1], abs=0.06)
    assert abs(np.corrcoef(scores[0], scores[1])[0, 1]) < 0.1


def test_a_label_has_its_exact_probabilities():
    rng = np.random.default_rng(2)
    shares, log_odds = np.array([0.5, 0.3, 0.2]), np.array([-1.0, 0.5, 2.0])
    codes = rng.choice(3, 6000, p=shares)
    y = 1 * (rng.random(6000) < expit(log_odds[codes]))
    is_missing = (rng.random(6000) < 0.4) & (y == 1)
    labels = pd.Series(np.array(["a", "b", "c"])[codes]).mask(is_missing)
    drawn = values(imputed(pd.DataFrame({"y": y, "f": labels}), "y ~ f"), "f", is_missing)
    expected = shares * expit(log_odds) / (shares @ expit(log_odds))
    assert [np.mean(drawn == level) for level in "abc"] == approx(expected, abs=0.025)


def test_imputed_values_look_like_those_that_were_observed():
    rng = np.random.default_rng(3)
    n = 3000
    full = pd.DataFrame({"skewed": rng.lognormal(0, 1.2, n), "whole": rng.poisson(30, n), "few": rng.integers(1, 6, n)})
    full["packs"] = np.where(rng.random(n) < 0.6, 0, rng.gamma(2, 10, n)).round(1)
    full["humps"] = rng.normal(rng.choice([-3, 3], n), 1)
    full["flag"] = rng.random(n) < 0.3
    is_missing = rng.random(full.shape) < 0.25
    tables = imputed(full.astype({"flag": "boolean"}).mask(is_missing).assign(y=rng.normal(size=n)), "y ~ .", impute=4)
    for name, lost in zip(full, is_missing.T, strict=True):
        drawn = values(tables, name, lost).astype(float).ravel()
        assert stats.ks_2samp(drawn, full[name].astype(float)).statistic < 0.06, name
        assert (values(tables, name, ~lost) == full[name].to_numpy()[~lost]).all()
    packs = values(tables, "packs", is_missing[:, 3])
    assert packs.min() == 0 and (packs == packs.round(1)).all()
    assert values(tables, "skewed", is_missing[:, 0]).min() > 0
    assert not (values(tables, "whole", is_missing[:, 1]) % 1).any()


def test_a_column_that_is_constant_within_people_is_imputed_once_for_each():
    rng = np.random.default_rng(4)
    person = np.repeat(np.arange(400), 12)
    x, intercepts = rng.normal(size=(2, 400))
    y = (x + intercepts)[person] + 0.3 * rng.normal(size=len(person))
    is_lost = np.arange(400) < 120
    is_missing = is_lost[person] | (np.arange(len(person)) % 12 == 5)  # the others' own rows show these
    rows = pd.DataFrame({"y": y, "x": np.where(is_missing, np.nan, x[person]), "person": person})
    tables = imputed(rows, "y ~ x + (1 | person)")

    drawn = np.array([frame.x.to_numpy().reshape(400, 12) for frame in tables.frames])
    assert not np.ptp(drawn, axis=2).any() and (drawn[:, ~is_lost, 0] == x[~is_lost]).all()
    # Given a person's mean, which is x plus an intercept of the same spread, x has half of it and half its variance.
    residuals = drawn[:, is_lost, 0] - y.reshape(400, 12).mean(axis=1)[is_lost] / 2
    assert residuals.var(axis=0, ddof=1).mean() == approx(0.5, rel=0.2)
    assert residuals.mean(axis=0).var() < 0.1


def test_a_hazard_ratio_is_recovered_where_the_complete_rows_mislead():
    rng = np.random.default_rng(5)
    x, z = rng.normal(size=(2, 4000))
    time = rng.exponential(np.exp(-x - 0.5 * x * z))
    full = pd.DataFrame({"time": np.minimum(time, 2), "died": 1 * (time < 2), "x": x, "z": z})
    rows = full.assign(x=full.x.mask((rng.random(4000) < 0.6) & ((time > 0.5) == (z > 0))))

    def slopes(table, **options):
        mle = wb.regress(table, "Surv(time, died) ~ x * z", sample=False, profile=False, **options).mle
        return [parameter.estimate for parameter in mle.parameters.values()]

    assert slopes(rows, impute=10) == approx(slopes(full), abs=0.05)
    assert slopes(rows) != approx(slopes(full), abs=0.2)


def with_gaps():
    rows = cohort()
    return rows.assign(x=rows.x.mask(rows.index % 5 == 1), f=rows.f.mask(rows.index % 7 == 2))


def followed_up(n=3000):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"id": np.arange(n), "x": rng.normal(size=n), "is_lost": rng.random(n) < 0.5})
    times = rng.exponential(size=n) / (0.25 * np.exp(0.7 * rows.x))
    return rows.assign(time=np.minimum(times, 4), periods=np.ceil(np.minimum(times, 4)), died=1 * (times < 4))


def by_period(rows):
    rows = rows.loc[rows.index.repeat(rows.periods)].reset_index(drop=True)
    start = rows.groupby("id").cumcount()
    rows = rows.assign(start=start, stop=np.minimum(start + 1, rows.time), died=rows.died * (start + 1 == rows.periods))
    return rows.sample(frac=1, random_state=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("died ~ x + offset(log(time))", {"family": "poisson"}),
        ("cbind(died, periods - died) ~ x", {"link": "cloglog"}),
        ("I(died + (id == 1)) ~ x + offset(log(time))", {"family": "poisson"}),  # one row has two events
        ("Surv(start, stop, died) ~ x", {"cluster": "id"}),
        ("Surv(start + 1e-6, stop + 1e-7, died) ~ x", {"cluster": "id"}),  # whose intervals do not touch
        ("died ~ x + factor(start)", {"link": "cloglog", "cluster": "id"}),
    ],
)
def test_follow_up_that_ends_at_the_event_is_not_counted_twice(formula, options):
    rows = by_period(followed_up()) if "cluster" in options else followed_up()
    rows = rows.assign(x=rows.x.mask(rows.is_lost))
    run = wb.regress(rows, formula, impute=4, sample=False, profile=False, **options)
    assert run.mle.parameters["x"].estimate == approx(0.7, abs=0.1)  # its SE is 0.035. Counted twice, it is near 1


def test_what_a_cluster_shares_is_not_imputed_into_its_predictor():
    rng = np.random.default_rng(0)
    x, frailty, cluster = rng.normal(size=300), rng.gamma(1.5, 1 / 1.5, 300), np.arange(3600) // 12
    times = rng.exponential(size=3600) / (np.exp(0.3 * x) * frailty)[cluster]
    is_lost = np.arange(300) % 5 < 2
    rows = pd.DataFrame({"time": np.minimum(times, 2), "died": 1 * (times < 2), "g": cluster})
    tables = imputed(
        rows.assign(x=np.where(is_lost, np.nan, x)[cluster]), "Surv(time, died) ~ x", cluster="g", impute=4
    )
    drawn = values(tables, "x", is_lost[cluster] & (np.arange(3600) % 12 == 0))
    correlation = np.mean([np.corrcoef(each, np.log(frailty[is_lost]))[0, 1] for each in drawn])
    # A draw of x is regressed on its cluster's log rate, which is 0.3 x + log frailty + the noise of about 8 events.
    # With no frailty in the imputation model, the correlation is over 0.5.
    variance = special.polygamma(1, 1.5)
    assert correlation == approx(0.3 * np.sqrt(variance) / (0.3**2 + variance + 1 / 8), abs=0.15)


def test_a_cluster_s_hazard_ratio_keeps_its_size_beside_the_frailties():
    rng = np.random.default_rng(0)
    x, frailty, cluster = rng.normal(size=120), rng.gamma(3, 1 / 3, 120), np.arange(2400) // 20
    times = rng.exponential(size=2400) / (np.exp(0.8 * x) * frailty)[cluster]
    is_lost = np.arange(120) % 2 == 0
    rows = pd.DataFrame({"time": np.minimum(times, 2), "died": 1 * (times < 2), "g": cluster})
    rows["x"] = np.where(is_lost, np.nan, x)[cluster]
    options = {"cluster": "g", "sample": False, "profile": False}
    pooled, complete = (
        wb.regress(rows, "Surv(time, died) ~ x", impute=count, **options).mle.parameters["x"] for count in (8, None)
    )
    # A cluster that lacks the only predictor says almost nothing of its coefficient.
    assert pooled.estimate == approx(complete.estimate, abs=complete.se_robust)


def test_the_variance_of_frailties_is_recovered():
    rng = np.random.default_rng(0)
    expected = rng.uniform(1, 8, 4000)
    truth = rng.gamma(2, 0.5, 4000)
    events = rng.poisson(truth * expected)
    drawn = Frailties.drawn(drawn_shape(events, expected, rng), events, expected, rng)
    assert (1 / drawn.shape, np.exp(drawn.logs).var()) == approx((0.5, 0.5), abs=0.06)


def test_a_function_of_two_columns_keeps_its_domain():
    rows = cohort().assign(high=lambda rows: (rows.z + rows.x).mask(rows.index < 40))
    drawn = values(imputed(rows, "y ~ log(high - z)", impute=2), "high", rows.index < 40)
    assert (drawn > rows.z[:40].to_numpy()).all()


def test_a_group_s_value_suits_all_its_rows():
    rows = cohort().assign(low=lambda rows: rows.groupby("g").x.transform("min") - 0.01)
    rows["low"] = rows.low.mask(rows.g % 3 == 0) - 0.2 * (rows.g == 1)
    drawn = values(imputed(rows, "y ~ log(x - low)", cluster="g", impute=2), "low", rows.g % 3 == 0)
    assert (drawn < rows.x[rows.g % 3 == 0].to_numpy()).all()


def test_a_stack_must_share_its_weights():
    stack = pd.concat([cohort().assign(table=number, w=lambda rows, n=number: rows.time**n) for number in (1, 2)])
    with pytest.raises(wb.InputError, match="tables of --imputed differ in w"):
        wb.regress(stack, "y ~ x", imputed="table", sampling_weights="w")


def test_the_workers_change_no_value():
    alone, shared = (imputed(with_gaps(), "yes ~ x + f", jobs=jobs, impute=4) for jobs in (1, 2))
    assert all(one.equals(other) for one, other in zip(alone.frames, shared.frames, strict=True))
    assert not alone.frames[0].equals(alone.frames[1])


@pytest.mark.parametrize(
    ("formulas", "options", "text", "family"),
    [
        (["y ~ x + f", "y ~ x:z"], {"auxiliary": "log(time)"}, "y ~ x + f + log(time) + x:z", "gaussian"),
        (["count ~ x"], {"family": "poisson"}, "count ~ x", "negativebinomial"),
        (["yes ~ x"], {"family": "poisson"}, "yes ~ x", "bernoulli"),
        (["yes ~ x"], {"cluster": "g"}, "yes ~ x + (1 | g)", "bernoulli"),
        (["y ~ yes + x"], {"effect": "yes", "by": "f"}, "y ~ yes + x + factor(f) + yes:factor(f)", "gaussian"),
        (["y ~ yes"], {"effect": "yes", "propensity": "x"}, "y ~ yes + x + yes:x", "gaussian"),
        (["y ~ x"], {"sampling_weights": "time"}, "y ~ x + log(time) + x:log(time)", "gaussian"),
        (["y ~ x + log(time)"], {"sampling_weights": "time"}, "y ~ x + log(time) + x:log(time)", "gaussian"),
        (["y ~ x"], {"sampling_strata": "yes", "cluster": "g"}, "y ~ x + factor(yes) + (1 | yes:g)", "gaussian"),
        (["case ~ x"], {"cluster": "g"}, "case ~ x", "bernoulli"),  # one event each cannot show that clusters differ
        (["Surv(time, yes) ~ x"], {"cluster": "g"}, "Surv(time, yes) ~ x", "cox"),
        (["Surv(time, yes) ~ x"], {"family": ["weibull", "cox"]}, "Surv(time, yes) ~ x", "cox"),
    ],
)
def test_the_imputation_model_holds_every_model(formulas, options, text, family):
    model = planned(with_gaps(), *formulas, **options).completion.model
    assert (model.formula.text, model.family) == (text, family)


def test_only_rows_that_lack_the_outcome_are_left_out():
    rows = with_gaps().assign(y=lambda rows: rows.y.mask(rows.index < 10))
    results = wb.regress(rows, "y ~ ns(x, 2) + f", impute=3, sample=False).results
    assert (results.data.rows_used, results.models[0].n) == (110, 110)


def test_with_no_gap_the_fit_is_the_plain_one():
    plain, asked = (wb.regress(cohort(), "y ~ x", sample=False, impute=count).results for count in (None, 5))
    assert asked.models[0].mle == plain.models[0].mle
    assert "nothing is imputed" in asked.data.notes[-1]


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x", "yes ~ x"], {}, "agree with one outcome"),
        (["y ~ x"], {"weights": "count"}, "--impute cannot go with --weights"),
        (["y ~ x"], {"se": "time"}, "--impute cannot go with --se"),
        (["y ~ x"], {"validate": 20}, "--validate cannot go with --impute"),
        (["y ~ x"], {"impute": 1}, "impute"),
        (["y ~ x"], {"impute": None, "auxiliary": "z"}, "needs --impute"),
        (["y ~ x"], {"auxiliary": "z + y"}, "outcome is always used|on both sides"),
        (["y ~ x"], {"auxiliary": "zz"}, "no column called zz"),
        (["y ~ x"], {"auxiliary": "offset(z)"}, "no offset"),
        (["y ~ x"], {"auxiliary": "(1 | ticked)"}, "ticked makes groups in --auxiliary, and is missing in"),
        (["y ~ log(x - year)"], {}, "none of its observed values would give the formula"),
        (["y ~ x + ticked"], {}, "ticked is 1(.0)? wherever it has a value"),
        (["yes ~ x + strata(g)"], {}, "one case each"),
    ],
)
def test_what_cannot_be_imputed_is_refused(formulas, options, message):
    rows = with_gaps().assign(ticked=lambda rows: rows.yes.where(rows.yes == 1))
    with pytest.raises(wb.InputError, match=message):
        wb.regress(rows, *formulas, **{"impute": 5} | options)
