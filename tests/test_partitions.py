"""A folder that is fitted a partition at a time, against the same rows in memory. The data are simulated.

The fit in memory is held against R elsewhere. The sizes are made small, so that a small table stays in its files.
"""

import gc
import signal
import weakref

import numpy as np
import pandas as pd
import pytest
from helpers import first_quick
from pytest import approx
from scipy.special import expit

import workbench as wb
from workbench.fitting.partitioned import cluster_scores
from workbench.fitting.partitioned.passes import ModelSource, Passes
from workbench.formula.partitions import distributions, sizes
from workbench.prediction import in_parts

ROWS = 24_000
DIGITS = 1e-8


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(sizes, "MOST_CELLS_OF_FOLDER", 1000)
    monkeypatch.setattr(sizes, "SAMPLED_ROWS", 4000)
    monkeypatch.setattr(sizes, "CELLS_IN_BATCH", 50_000)
    monkeypatch.setattr(distributions, "_FEW_VALUES", 100)


def registry():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=ROWS), "age": rng.gamma(9, 6, ROWS), "w": rng.integers(4, size=ROWS)})
    rows["arm"], rows["clinic"] = rng.choice(["control", "drug"], ROWS), rng.integers(300, size=ROWS)
    rows["site"] = np.where(rows.index < 60, "island", rng.choice(["north", "south"], ROWS))
    eta = 0.4 * rows.x - 0.3 * (rows.arm == "drug") + 0.01 * (rows.age - 54) + rng.normal(0, 0.2, 300)[rows.clinic]
    rows["years"] = rng.uniform(0.5, 3, ROWS)
    rows["died"], rows["y"] = rng.binomial(1, expit(eta - 1)), eta + rng.normal(size=ROWS)
    rows["visits"] = rng.poisson(rows.years * np.exp(eta) * rng.gamma(2, 0.5, ROWS))
    rows["hits"], rows["grade"] = rng.binomial(5, expit(eta)), np.digitize(eta + rng.logistic(size=ROWS), [-1, 1])
    death = rng.weibull(1.5, ROWS) * np.exp(-eta)
    return rows.assign(time=np.minimum(death, rows.years), event=death < rows.years)


def folder_of(rows, folder, ends=(60, 9000, 9000, 9001)):
    """One file holds a whole level, one is empty, and one has a single row."""
    folder.mkdir()
    for number, (start, stop) in enumerate(zip((0, *ends), (*ends, len(rows)), strict=True)):
        rows.iloc[start:stop].to_parquet(folder / f"part-{number}.parquet", index=False, row_group_size=7000)
    return folder


def both_ways(rows, folder, *formulas, **options):
    options = {"sample": False} | options
    in_files = wb.regress(folder_of(rows, folder / "registry"), *formulas, **options)
    assert in_files.results.data.partitions.sampled_rows == 4000
    return in_files.results, wb.regress(rows, *formulas, **options).results


def assert_same_fit(found, expected):
    assert (found.n, found.k, found.mle.status, found.faults) == (expected.n, expected.k, expected.mle.status, ())
    assert (found.mle.loglik, found.mle.bic) == approx((expected.mle.loglik, expected.mle.bic), rel=1e-11)
    estimates, wanted = (model.mle.parameters | model.mle.derived for model in (found, expected))
    assert list(estimates) == list(wanted)
    for label, each in wanted.items():
        ours = estimates[label]
        assert ours.estimate == approx(each.estimate, rel=DIGITS, abs=1e-10), label
        assert ours.se == (each.se and approx(each.se, rel=DIGITS)), label
        assert ours.se_robust == (each.se_robust and approx(each.se_robust, rel=DIGITS)), label
        assert ours.profile == (each.profile and approx(each.profile, abs=1e-3 * (each.se or 10))), label
        assert (ours.reported and ours.reported.kind) == (each.reported and each.reported.kind), label
    for name, each in expected.regression.predictors.items():
        assert found.regression.predictors[name].statistic == approx(each.statistic, rel=DIGITS, abs=1e-6), name
    assert found.regression.units == expected.regression.units
    assert found.regression.follow_up_totals == expected.regression.follow_up_totals
    assert found.regression.intervals == expected.regression.intervals
    for name in ("events", "auc", "brier", "cross_entropy", "dispersion", "zeros", "zeros_expected"):
        check = getattr(expected.checks, name, None)
        assert getattr(found.checks, name, None) == (check and approx(check, rel=1e-5)), name  # risks are binned


@pytest.mark.parametrize(
    ("formula", "options"),
    first_quick(
        [
            ("died ~ x + age + arm + site", {"effect": ["arm", "age"]}),
            ("died ~ x + arm", {"cluster": "site:clinic", "weights": "w", "subset": "age > 40", "link": "probit"}),
            ("y ~ rcs(age, 4) + poly(scale(x), 2) + site", {}),
            ("visits ~ x + arm + offset(log(years))", {"family": "negativebinomial", "effect": "arm"}),
            ("visits ~ x + ns(age, 3)", {"family": "poisson"}),  # whose overdispersion calls for the sandwich
            ("cbind(hits, 5 - hits) ~ x + site", {"derive": "twice = 2 * x"}),
            ("grade ~ x + arm", {"family": "cumulative", "effect": "arm"}),
        ],
        3,
    ),
)
def test_a_folder_gives_the_fit_of_its_rows(formula, options, tmp_path):
    found, expected = both_ways(registry(), tmp_path, formula, **options)
    assert_same_fit(found.models[0], expected.models[0])
    assert (found.data.rows_used, found.data.rows_excluded) == (expected.data.rows_used, expected.data.rows_excluded)


@pytest.mark.slow
def test_a_time_to_an_event_keeps_its_counts_and_its_caution(tmp_path):
    options = {"family": "weibull", "effect": "arm", "time": 3.5}
    found, expected = both_ways(registry(), tmp_path, "Surv(time, event) ~ x + arm", **options)
    assert_same_fit(found.models[0], expected.models[0])
    assert any("extrapolation" in text for text in found.finding_texts("caution"))
    ours, wanted = (results.models[0].regression.observed.groups["arm=drug"] for results in (found, expected))
    assert (ours.n, ours.events, ours.person_time) == approx((wanted.n, wanted.events, wanted.person_time))


@pytest.mark.slow
def test_labels_mean_what_they_do_in_the_whole_table(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "CELLS_IN_BATCH", 30_000)
    rows, rng = registry(), np.random.default_rng(1)
    is_early = rows.index < 6000
    # Beside yes and no alone, NA would be a missing value.
    rows["smoke"] = np.where(is_early & (rows.x > 1), "former", rng.choice(["yes", "no", "NA", "N/A"], ROWS))
    rows["arm"] = rows.arm.where(is_early, rows.arm.str.title())
    rows["ward"] = np.array(["1.1", "1.10", "1.2", "1.20"])[rows.index // 6000]
    rows.to_parquet(tmp_path / "registry", partition_cols=["ward"], index=False)
    options = {"subset": "site != 'island' & clinic != 17", "cluster": "ward", "effect": "arm", "sample": False}
    formula = "died ~ arm + smoke + I(smoke == 'former'):x"
    found, expected = (wb.regress(data, formula, **options).results for data in (tmp_path / "registry", rows))
    assert_same_fit(found.models[0], expected.models[0])
    assert found.data.partitions and found.models[0].mle.sandwich.clusters == 4
    assert found.data.subset == expected.data.subset and found.data.subset.identifying == ("clinic",)
    ours, wanted = (results.models[0].regression.observed.groups["arm=Drug"] for results in (found, expected))
    assert (ours.n, ours.events) == (wanted.n, wanted.events)
    assert any("'N/A' read as missing" in note for note in found.data.notes)


@pytest.mark.slow
def test_models_that_differ_in_one_row_are_not_tested_against_each_other(tmp_path):
    rows = registry().assign(dead=lambda rows: rows.died ^ (rows.index == 15_000))
    rows["z"] = rows.x.mask(rows.index == 15_000, 0.0)
    folder = folder_of(rows, tmp_path / "registry")
    results = wb.regress(folder, "died ~ x", "dead ~ x + age", "died ~ z + age", sample=False, profile=False).results
    assert not results.lr_tests and sorted(map(len, results.comparable)) == [1, 2]


@pytest.mark.slow
def test_files_that_are_sorted_by_the_outcome_take_few_passes(tmp_path, monkeypatch):
    purposes, each = [], Passes.each
    monkeypatch.setattr(Passes, "each", lambda self, work, why: purposes.append(why) or each(self, work, why))
    rows = registry().sort_values("died", kind="stable").reset_index(drop=True)
    rows.loc[::50, "x"] = np.nan
    found, expected = both_ways(rows, tmp_path, "died ~ x", "died ~ x + arm", sample=True, effect="arm")
    assert len(purposes) <= 2 * 7
    assert found.data.missing == expected.data.missing.model_copy(update={"imputable": 0})
    assert found.lr_tests[0].statistic == approx(expected.lr_tests[0].statistic, rel=DIGITS)
    ours, wanted = found.models[1], expected.models[1]
    assert_same_fit(ours, wanted)
    assert ours.regression.observed.groups == wanted.regression.observed.groups
    assert ours.posterior.status == "ok"
    assert ours.posterior.log_evidence == approx(wanted.posterior.log_evidence, abs=0.05)
    for label, each in (wanted.posterior.parameters | wanted.posterior.derived).items():
        summary = (ours.posterior.parameters | ours.posterior.derived)[label]
        assert (summary.mean, summary.sd) == approx((each.mean, each.sd), abs=0.12 * each.sd), label


@pytest.mark.parametrize(("events", "status"), [(0, "separated"), (1, "ok")])
def test_separation_is_that_of_the_whole_table(events, status, tmp_path):
    rows = registry()
    rows.loc[rows.site == "south", "died"] = 0
    rows.loc[rows.index[rows.site == "south"][500 : 500 + events], "died"] = 1
    found, expected = (results.models[0] for results in both_ways(rows, tmp_path, "died ~ x + site"))
    assert (found.mle.status, found.mle.message) == (status, expected.mle.message)
    assert_same_fit(found, expected)


def test_clusters_that_are_too_many_for_one_pass_take_several(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_scores, "CELLS_OF_CLUSTERS", 10_000)
    rows = registry().assign(person=lambda rows: "p" + (rows.index % 8000).astype(str))
    found, expected = (results.models[0] for results in both_ways(rows, tmp_path, "died ~ x", cluster="person"))
    assert_same_fit(found, expected)
    assert found.mle.sandwich.clusters == 8000


def test_a_subset_that_fits_in_the_sample_is_fitted_in_memory(tmp_path):
    rows, options = registry(), {"subset": "clinic == 20", "sample": False}
    rows.loc[::5, "x"] = np.nan
    found = wb.regress(folder_of(rows, tmp_path / "registry"), "died ~ x", **options).results
    expected = wb.regress(rows, "died ~ x", **options).results
    assert found.data.partitions is None and found.data.rows_excluded == expected.data.rows_excluded
    assert (found.data.missing, found.data.subset) == (expected.data.missing, expected.data.subset)
    assert found.models[0].mle == expected.models[0].mle and "20" not in found.data.subset.condition


@pytest.mark.parametrize(
    ("formula", "options", "named"),
    [
        ("died ~ x + (1 | clinic)", {}, "A random effect"),
        ("Surv(time, event) ~ x", {}, "A Cox model"),
        ("died ~ x + strata(clinic)", {}, "A conditional logit"),
        ("died ~ x", {"validate": 50}, "--validate"),
    ],
)
def test_what_needs_all_the_rows_is_refused_before_they_are_read(formula, options, named, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.formula.partitions.partitioned_request.MAX_DESIGN_CELLS", 1000)
    folder = folder_of(registry(), tmp_path / "registry")
    damage(folder / "part-4.parquet")
    with pytest.raises(wb.InputError, match=f"{named}.* needs all the rows in memory"):
        wb.regress(folder, formula, **options)


def damage(file):
    """Its footer stays whole."""
    data = file.read_bytes()
    file.write_bytes(data[:4] + bytes(len(data) // 2) + data[4 + len(data) // 2 :])


@pytest.mark.parametrize("harm", [damage, lambda file: file.write_bytes(file.read_bytes()[:1000])])
def test_a_damaged_file_is_named(harm, tmp_path):
    folder = folder_of(registry(), tmp_path / "registry")
    harm(folder / "part-4.parquet")
    with pytest.raises(wb.InputError, match=r"part-4\.parquet cannot be read"):
        wb.regress(folder, "died ~ x")


def test_a_wrong_value_is_named_by_its_row_in_the_whole_table(tmp_path):
    rows = registry()
    rows.loc[20_000, "visits"] = -1
    with pytest.raises(wb.InputError, match=r"row 20,?001"):
        wb.regress(folder_of(rows, tmp_path / "registry"), "visits ~ x", family="poisson")


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_in_a_pass_gives_the_same_numbers(cluster, tmp_path, monkeypatch):
    folder, options = folder_of(registry(), tmp_path / "registry"), {"cluster": "clinic", "effect": "arm"}
    expected = wb.regress(folder, "died ~ x + arm", sample=False, **options).results
    each = Passes.each

    def with_a_killing(self, work, purpose):
        for result in each(self, work, purpose):
            if "robust" in purpose:
                cluster.workers[0].kill()
            yield result

    monkeypatch.setattr(Passes, "each", with_a_killing)
    found = wb.regress(folder, "died ~ x + arm", sample=False, scheduler=cluster.address, **options).results
    assert cluster.workers[0].wait(10) == -signal.SIGKILL
    assert found.models == expected.models


def test_whatever_is_of_the_sample_says_so_and_is_not_led_by_extremes(tmp_path):
    rows = registry()
    rows.loc[12_345, "age"] = 1e5  # which would double the SD of a sample that held it for being the greatest
    folder = folder_of(rows, tmp_path / "registry")
    run = wb.regress(folder, "died ~ x + log(age) + arm", "died ~ arm", effect="arm", sample=False)
    sample = "a random sample of 4,000 of the 24,000 rows"
    assert [model.checks.events for model in run.results.models] == [rows.died.sum()] * 2
    page = run.save(tmp_path / "run").read_text()
    assert f"proportionality are of {sample}" in page and f"The columns, in {sample}" in page
    run.export(tmp_path / "paper.md")
    paper = (tmp_path / "paper.md").read_text()
    assert f"We analysed 24,000 rows, with {rows.died.sum():,} events." in paper
    assert f"Characteristics of {sample}, by arm" in paper and "4,000) | control" in paper
    assert "No value is missing" not in paper and "Fit it again" not in paper
    sd = float(paper.partition("| age, mean (SD) |")[2].partition("(")[2].partition(")")[0].replace(",", ""))
    assert sd == approx(18, abs=1)  # of the gamma distribution


def test_a_large_folder_is_predicted_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(in_parts, "MOST_CELLS_AT_ONCE", 1000)
    monkeypatch.setattr(in_parts, "CELLS_IN_PART", 100_000)
    rows = registry()
    run = wb.regress(rows, "died ~ x + ns(age, 3) + site", sample=False)
    rows.loc[[10, 20_000], "x"] = np.nan
    parts = list(run.predict_in_parts(folder_of(rows, tmp_path / "registry")))
    assert max(map(len, parts)) * rows.shape[1] <= 100_000
    pd.testing.assert_frame_equal(pd.concat(parts), run.predict(rows), rtol=1e-12)
    notes = [note for part in parts for note in part.attrs["notes"]]
    assert sum("Left empty: 1 row" in note for note in notes) == 2 and len(notes) == 3


@pytest.mark.parametrize(("in_second", "in_third"), [(int, int), ("float32", float)])
def test_files_that_disagree_on_a_columns_type_give_the_clean_table(tmp_path, in_second, in_third):
    rows = registry()[["arm", "w", "event"]].sample(600, random_state=1)  # so that pandas stores its index
    (tmp_path / "registry").mkdir()
    rows[:300].to_parquet(tmp_path / "registry" / "a.parquet")
    rows[300:450].astype({"arm": "category", "w": str, "event": in_second}).to_parquet(
        tmp_path / "registry" / "b.parquet"
    )
    rows[450:].astype({"event": in_third}).to_parquet(tmp_path / "registry" / "c.parquet")
    found, expected = (wb.regress(data, "event ~ .", sample=False) for data in (tmp_path / "registry", rows))
    assert found.mle == expected.mle


@pytest.mark.slow
def test_a_gap_in_the_sample_is_not_taken_for_a_lack_of_positivity(tmp_path):
    rows = registry().assign(
        clinic=lambda rows: rows.clinic % 24, arm=lambda rows: np.where(rows.w.index % 101, "a", "b")
    )
    rows.loc[rows.clinic < 2, "arm"] = "a"
    found, expected = both_ways(rows, tmp_path, "y ~ arm + factor(clinic)", effect="arm", profile=False)
    (ours,), (wanted,) = (results.models[0].regression.effects[0].unexposed for results in (found, expected))
    assert ours.kinds == wanted.kinds == ("0", "1") and ours.share == approx(np.mean(rows.clinic < 2), rel=0.1)


@pytest.mark.slow
def test_a_term_is_tested_beside_a_separated_level_of_many(tmp_path):
    rows = registry().assign(clinic=lambda rows: rows.clinic % 40)
    rows.loc[rows.clinic == 3, "died"] = 0
    found, expected = both_ways(rows, tmp_path, "died ~ arm + factor(clinic)", profile=False)
    ours, wanted = (results.models[0].regression.predictors["arm"] for results in (found, expected))
    assert ours.statistic == approx(wanted.statistic, abs=1e-5)


def test_an_exposure_of_few_among_many_clusters_is_said_to_rest_on_them(tmp_path):
    rows = registry().assign(school=lambda rows: rows.index // 40, rare=lambda rows: 1 * (rows.index < 120))
    for results in both_ways(rows, tmp_path, "y ~ x + rare", cluster="school", profile=False):
        (caution,) = (text for text in results.finding_texts("caution") if "equivalent of only" in text)
        assert "only 3 clusters" in caution and "rare" in caution


def test_a_pass_lets_go_of_each_batch_without_waiting_for_the_garbage_collector(tmp_path, monkeypatch):
    alive, counts, graph_of = weakref.WeakSet(), [], ModelSource.graph_of

    def watched(source, regression):
        counts.append(len(alive))
        graph = graph_of(source, regression)
        alive.add(graph)
        return graph

    monkeypatch.setattr(ModelSource, "graph_of", watched)
    monkeypatch.setattr(sizes, "CELLS_IN_BATCH", 8000)
    gc.disable()
    try:
        wb.regress(folder_of(registry(), tmp_path / "registry"), "y ~ x", sample=False, profile=False, jobs=1)
    finally:
        gc.enable()
    assert len(counts) > 12 and max(counts) <= 3
