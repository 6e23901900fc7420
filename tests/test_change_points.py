"""Discrete parameters, change points and kinks, against sums and searches by hand. The data are simulated, except
for the coal-mining disasters (Jarrett, 1979), which are as PyMC's tutorial gives them."""

from itertools import combinations

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import Z, compared, mle_of, model_of, profile_end, said
from pytest import approx
from scipy import optimize, special, stats

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore")

DISASTERS = np.array(
    [
        np.nan if digit == "?" else int(digit)
        for digit in "454014340633402633545314415534252234213?21111300101100310"
        "32201110101000210001102331?211112420014000100000100101"
    ]
)
YEARS = np.arange(1851, 1962)
WEEKS = np.arange(40)
CASES = np.random.default_rng(5).poisson(np.select([WEEKS < 12, WEEKS < 28], [2, 7], 3))


def poisson_loglik(*segments):
    """The maximum, with a rate for each segment."""
    return sum(stats.poisson.logpmf(y, y.mean()).sum() for y in segments if len(y))


def gamma_evidence(*segments):
    """The log evidence, with an Exponential(1) rate for each segment."""
    return sum(
        special.gammaln(1 + y.sum()) - (1 + y.sum()) * np.log(1 + len(y)) - special.gammaln(1 + y).sum()
        for y in segments
    )


def gaussian_loglik(design, y):
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    return stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2))).sum()


def steps(*places, slope=0.0):
    rates = pm.Exponential("rate", 1, shape=len(places) + 1)
    mean = rates[0]
    for number, place in enumerate(places, 1):
        mean = pt.switch(place <= WEEKS, rates[number], mean)
    pm.Poisson("y", mean * pt.exp(slope * WEEKS), observed=CASES)


@pytest.fixture(scope="module")
def coal():
    def build():
        switchpoint = pm.DiscreteUniform("switchpoint", lower=YEARS.min(), upper=YEARS.max())
        early, late = pm.Exponential("early", 1.0), pm.Exponential("late", 1.0)
        pm.Poisson("disasters", pm.math.switch(switchpoint >= YEARS, early, late), observed=DISASTERS)

    derive = ["since = switchpoint - 1851", "total = early * (switchpoint - 1850)", "ratio = early / late"]
    return wb.fit(model_of(build), derive=derive)


def coal_segments(year, without=None):
    is_known = ~np.isnan(DISASTERS) & (without != YEARS)
    return DISASTERS[is_known & (year >= YEARS)], DISASTERS[is_known & (year < YEARS)]


def test_the_coal_mines_have_an_mle(coal):
    logliks = np.array([poisson_loglik(*coal_segments(year)) for year in YEARS])
    mle, place = coal.mle, coal.mle.parameters["switchpoint"]
    assert (mle.status, coal.results.models[0].k, mle.loglik) == ("ok", 3, approx(logliks.max(), abs=1e-8))
    assert (place.estimate, place.se, place.wald) == (YEARS[logliks.argmax()], None, None)
    early = coal_segments(place.estimate)[0]
    assert mle.parameters["early"].se == approx(np.sqrt(early.mean() / len(early)))

    # The threshold lies between χ²'s and that of small jumps, 7.35.
    threshold = mle.places["switchpoint"].threshold
    accepted = YEARS[2 * (logliks.max() - logliks) <= threshold]
    assert Z**2 < threshold < 7.35 and place.profile == (accepted[0], accepted[-1])
    assert mle.places["switchpoint"].stretches == 1 + (np.diff(accepted) > 1).sum()


def test_other_profiles_maximise_over_the_place(coal):
    def loglik(rate):
        segments = map(coal_segments, YEARS)
        return max(stats.poisson.logpmf(early, rate).sum() + poisson_loglik(late) for early, late in segments)

    early = coal.mle.parameters["early"]
    ends = [profile_end(loglik, coal.mle.loglik, early.estimate, outside) for outside in (2, 5)]
    assert early.profile == approx(ends, rel=1e-6)


def test_what_is_derived_from_a_place_has_no_standard_error(coal):
    since, total, ratio = coal.mle.derived.values()
    low, high = coal.mle.parameters["switchpoint"].profile
    assert (since.se, since.wald, since.profile) == (None, None, (low - 1851, high - 1851))
    assert (total.se, total.wald, total.profile) == (None, None, None)
    assert ratio.se > 0 and ratio.profile


def test_the_posterior_over_places_is_exact(coal, tmp_path):
    def evidences(without=None):
        return np.array([gamma_evidence(*coal_segments(year, without)) for year in YEARS]) - np.log(len(YEARS))

    chances, evidence = special.softmax(evidences()), special.logsumexp(evidences())
    left_out = [evidence - special.logsumexp(evidences(year)) for year in YEARS[~np.isnan(DISASTERS)]]
    posterior = coal.posterior
    assert (posterior.status, posterior.method) == ("ok", "independence Metropolis over places")
    assert posterior.parameters["switchpoint"].mean == approx(chances @ YEARS, abs=0.15)
    assert posterior.log_evidence == approx(evidence, abs=0.02)
    assert posterior.elpd_loo == approx(sum(left_out), abs=0.2) and not posterior.loo.unsound_rows

    coal.save(tmp_path)
    assert "the values under the dotted level line are rejected" in (tmp_path / "report.html").read_text("utf-8")
    assert wb.load(tmp_path).mle == coal.mle
    assert coal.draws().posterior["switchpoint"].dtype.kind == "i"


def test_the_report_says_what_allows_for_the_place(coal):
    threshold = coal.mle.places["switchpoint"].threshold
    assert (
        "switchpoint is a whole number, so it has no standard error. Its interval spans the values whose deviance is "
        f"under {threshold:.1f}, a threshold that was found from 399 simulated data sets. The other standard errors "
        "hold it fixed, and so may be too small. The profile intervals do not."
    ) in said(coal)
    assert "The interval of switchpoint has gaps" in said(coal)
    assert "does not determine" not in said(coal)


def test_a_potential_has_the_threshold_of_small_jumps():
    def build():
        rate = pt.switch(pm.DiscreteUniform("t", 1, 39) > WEEKS, 2.0, pm.Exponential("late", 1))
        pm.Potential("loglik", pm.logp(pm.Poisson.dist(rate), CASES))

    run = wb.fit(model_of(build), sample=False, robust=True)
    assert run.mle.places["t"].threshold == approx(7.35, abs=0.005)  # Hansen (2000), table 1
    assert "is under 7.4, the large-sample threshold for a small jump, since no simulation was feasible." in said(run)
    assert "The interval of t has no robust form, and assumes that the model is right." in said(run)


def test_a_threshold_in_a_covariate():
    rng = np.random.default_rng(2)
    x = np.sort(rng.uniform(1, 10, 50))
    y = 1.2 * (x > 4) + rng.normal(size=50)

    def build():
        is_above = np.log(x) > pt.log(pm.Uniform("tau", 1, 10))
        pm.Normal("y", pm.Normal("a", 0, 5) + pm.Normal("d", 0, 5) * is_above, pm.HalfNormal("s", 2), observed=y)

    logliks = [gaussian_loglik(np.column_stack([x**0, x > cut]), y) for cut in x[:-1]]
    best = int(np.argmax(logliks))
    run = wb.fit(model_of(build), sample=False, profile=False)
    assert (run.mle.status, run.mle.loglik) == ("ok", approx(logliks[best], abs=1e-8))
    assert run.mle.places["tau"].flat == approx(x[best : best + 2])
    assert f"tau is the place of a jump, so it has no standard error. Every value of tau between {x[best]:.6g}" in said(
        run
    )
    assert "For intervals that do not, leave out --no-profile." in said(run)


def test_two_ordered_places_have_their_posterior():
    def build():
        first = pm.Uniform("first", 0, 39)
        steps(first, pm.Uniform("second", first, 39))

    pairs = np.array([(i, j) for i in range(1, 40) for j in range(i, 40)])
    # The prior's mass on each pair of cells, in which the second place has the density 1 / (39 − first).
    grid = pairs[:, :1] - (np.arange(200) + 0.5) / 200
    masses = (np.where(pairs[:, :1] == pairs[:, 1:], pairs[:, :1] - grid, 1.0) / (39 - grid)).mean(axis=1) / 39
    log_masses = np.log(masses) + [gamma_evidence(*np.split(CASES, pair)) for pair in pairs]
    run = wb.fit(model_of(build), profile=False)
    assert run.mle.loglik == approx(max(poisson_loglik(*np.split(CASES, pair)) for pair in pairs), abs=1e-8)
    assert run.posterior.log_evidence == approx(special.logsumexp(log_masses), abs=0.03)
    assert run.posterior.parameters["second"].mean == approx(special.softmax(log_masses) @ pairs[:, 1] - 0.5, abs=0.2)


def test_three_ordered_places():
    def build():
        first = pm.Uniform("first", 8, 30)
        second = pm.Uniform("second", first, 30)
        steps(first, second, pm.Uniform("third", second, 30))

    highest = max(poisson_loglik(*np.split(CASES, cuts)) for cuts in combinations(range(9, 31), 3))
    assert mle_of(build, profile=False).loglik == approx(highest)


def test_a_cell_of_which_the_prior_allows_only_a_corner():
    dose = np.repeat(np.arange(6.0), 4)
    y = np.random.default_rng(1).poisson(np.where(dose < 2.5, 1, 3))

    def build():
        first = pm.Uniform("first", 0, 3)
        second, rates = pm.Uniform("second", first + 1.4, 5), pm.Exponential("rate", 1, shape=3)
        pm.Poisson("y", pt.switch(dose < first, rates[0], pt.switch(dose < second, rates[1], rates[2])), observed=y)

    u, v = np.meshgrid(*[(np.arange(600) + 0.5) / 600] * 2)  # the prior's quantiles
    cuts = np.searchsorted(dose, np.column_stack([3 * u.ravel(), (3 * u + 1.4 + v * (3.6 - 3 * u)).ravel()]))
    pairs, counts = np.unique(cuts, axis=0, return_counts=True)
    evidence = special.logsumexp([gamma_evidence(*np.split(y, pair)) for pair in pairs], b=counts / u.size)
    run = wb.fit(model_of(build), profile=False)
    assert run.mle.loglik == approx(max(poisson_loglik(*np.split(y, pair)) for pair in pairs), abs=1e-8)
    assert run.posterior.log_evidence == approx(evidence, abs=0.04)


def test_the_stagnant_band_of_bugs():
    # Bacon and Watts's (1971) data, with the change at one of the rows, as the BUGS example first has it.
    x = [-139, -139, -108, -108, -94, -80, -63, -63, -25, -25, -12, -12, 1, 11, 11, 11, 25, 25, 34, 34, 44, 59, 70]
    y = [112, 112, 99, 103, 92, 90, 81, 83, 65, 67, 60, 59, 51, 44, 43, 43, 33, 30, 25, 24, 13, -1, -13]
    x, y = np.array([*x, 70, 85, 85, 99, 99, 119]) / 100, np.array([*y, -14, -30, -33, -46, -43, -65]) / 100

    def build():
        k, slopes = pm.Categorical("k", np.full(29, 1 / 29)), pm.Normal("slope", 0, 1000, shape=2)
        mean = pm.Normal("a", 0, 1000) + slopes[(np.arange(29) > k).astype(int)] * (x - pt.as_tensor(x)[k])
        pm.Normal("y", mean, tau=pm.Gamma("tau", 0.001, 0.001), observed=y)

    logliks = [gaussian_loglik(np.column_stack([x**0, x, np.maximum(x - knot, 0)]), y) for knot in x]
    run = wb.fit(model_of(build), sample=False)
    assert (run.mle.loglik, np.argmax(logliks)) == (approx(max(logliks)), 12)
    assert "k is 12 (95% CI 12 to 12)" in said(run)
    assert "under 3.8, the usual χ² threshold, since 99 simulated data sets called for no higher one." in said(run)


def test_a_population_size():
    def size_of(counts, prior):
        model = model_of(lambda: pm.Binomial("y", prior(), pm.Beta("p", 1, 1), observed=counts))
        return wb.fit(model, sample=False, profile=False)

    counts = np.random.default_rng(7).binomial(40, 0.6, 25)
    sizes = np.arange(counts.max(), 500)
    logliks = [stats.binom.logpmf(counts, size, counts.mean() / size).sum() for size in sizes]
    run = size_of(counts, lambda: pm.Poisson("N", 60))
    assert (run.mle.parameters["N"].estimate, run.results.models[0].n) == (sizes[np.argmax(logliks)], 25)

    # Counts that vary more than a Poisson's are best fitted in its limit.
    counts = np.array([16, 28, 22, 25, 37, 12, 20])
    mle = size_of(counts, lambda: pm.Poisson("N", 100)).mle
    assert (mle.status, mle.parameters["N"].estimate, mle.parameters["p"].estimate) == ("boundary", np.inf, 0)
    assert (
        mle.loglik == approx(poisson_loglik(counts), abs=1e-4) and "keeps rising as N goes to infinity" in mle.message
    )
    mle = size_of(counts, lambda: pm.DiscreteUniform("N", 37, 100)).mle
    assert mle.status == "boundary" and "N stops at 100 only because its prior ends there" in mle.message


def test_an_indicators_posterior_probability_is_said():
    y = np.array([0.9, -0.2, 0.7, 0.5])
    run = wb.fit(model_of(lambda: pm.Normal("y", pm.Bernoulli("z", 0.5), 1, observed=y)), profile=False)
    chance = special.expit((y - 0.5).sum())
    assert run.posterior.parameters["z"].mean == approx(chance, abs=0.03)
    assert f"being 1 is {run.posterior.parameters['z'].mean:.0%} for z" in said(run)


def test_an_indicator_leaves_its_coefficient_unbounded():
    rng = np.random.default_rng(8)
    x, noise = rng.normal(size=(2, 50))
    mle = mle_of(lambda: pm.Normal("y", pm.Bernoulli("z", 0.5) * pm.Normal("b") * x, 1, observed=0.2 * x + noise))
    assert (mle.parameters["z"].estimate, mle.parameters["z"].profile) == (1, (0, 1))
    assert mle.parameters["b"].profile == (-np.inf, np.inf)


def test_places_with_no_maximum_are_left_out():
    y = np.random.default_rng(4).normal(size=20) * np.where(np.arange(20) < 10, 1, 5)

    def build():
        is_late = np.arange(20) >= pm.DiscreteUniform("tau", 1, 19)
        means, sds = pm.Normal("mean", 0, 5, shape=2), pm.HalfNormal("sd", 3, shape=2)
        pm.Normal("y", pt.switch(is_late, means[1], means[0]), pt.switch(is_late, sds[1], sds[0]), observed=y)

    logliks = [sum(gaussian_loglik(np.ones((len(part), 1)), part) for part in np.split(y, [t])) for t in range(2, 19)]
    mle = mle_of(build, profile=False)
    assert mle.loglik == approx(max(logliks)) and "At 2 of the values of tau the likelihood is unbounded" in mle.message


@pytest.mark.parametrize(
    ("build", "status", "words"),
    [
        (lambda: steps(pm.DiscreteUniform("t", 2, 9)), "ok", "at the end of the range that its prior allows"),
        (lambda: steps(pm.DiscreteUniform("t", 2, 40) // 2), "ok", "just as high with t at 25 as at 24"),
        (
            lambda: pm.Normal(
                "y", pm.Normal("d") * (pm.DiscreteUniform("t", 1, 39) > WEEKS), 1, observed=WEEKS // 20 * (WEEKS < 22)
            ),
            "ok",
            "No value of t fits much worse than the best, so there may be no change at all.",
        ),
        (lambda: steps(12 + 0 * pm.DiscreteUniform("t", 1, 3)), "unidentified", "Every value of t fits as well"),
        (lambda: steps(*pm.DiscreteUniform("t", 1, 39, shape=5)), "unsupported", "each of 90,224,199 combinations"),
    ],
)
def test_what_the_other_places_show(build, status, words):
    mle = mle_of(build, profile=False)
    assert mle.status == status and words in mle.message


def test_a_change_point_beside_random_effects():
    rng = np.random.default_rng(6)
    group, time = np.divmod(np.arange(48), 6)
    y = rng.normal(size=8)[group] + 1.5 * (time >= 2) + rng.normal(size=48)

    def build():
        effects = pm.Normal("u", 0, pm.HalfNormal("spread", 1), shape=8)
        pm.Normal("y", effects[group] + pm.Normal("d", 0, 3) * (time >= pm.DiscreteUniform("tau", 1, 5)), 1, observed=y)

    def highest_at(tau):
        def deviance(v):
            covariance = np.eye(48) + v[1] ** 2 * (group[:, None] == group)
            return -stats.multivariate_normal.logpdf(y, v[0] * (time >= tau), covariance)

        return -optimize.minimize(deviance, [1, 1]).fun

    assert mle_of(build, profile=False).loglik == approx(max(map(highest_at, range(1, 6))), abs=1e-6)


def test_only_a_shared_change_point_has_a_chi_square():
    def place():
        return pm.DiscreteUniform("t", 1, 39)

    builds = steps, lambda: steps(place()), lambda: steps(place(), slope=pm.Normal("slope", 0, 0.1))
    results = compared(*builds, profile=False, simulate=19, validate=10, jobs=1)
    no_change, _, no_slope = results.lr_tests
    one_change = max(poisson_loglik(*np.split(CASES, [t])) for t in range(1, 40))
    assert no_change.statistic == approx(2 * (one_change - poisson_loglik(CASES)))
    assert (no_change.df, no_change.p, no_change.p_simulated) == (2, None, 0.05)
    assert no_change.message.startswith("m1 searches over t, which m0 does not estimate, so no χ² distribution holds")
    assert (no_slope.df, no_slope.p) == (1, approx(stats.chi2.sf(no_slope.statistic, 1)))
    assert results.models[1].validation.message.startswith("--validate is not offered here")
    assert results.models[1].simulation.message.startswith("--simulate gives no coverage here")


def test_a_known_date_is_nested_in_a_searched_one():
    def searched():
        steps(pm.DiscreteUniform("t", 1, 39), slope=pm.Normal("slope", 0, 0.1))

    results = compared(lambda: steps(20), searched, profile=False)
    assert [(test.df, test.p) for test in results.lr_tests] == [(2, None)]
    assert any("Where no χ² holds, --simulate gives a p-value." in finding.text for finding in results.findings)


def test_a_searched_date_is_not_nested_in_the_date_that_it_finds():
    def known():
        steps(12, slope=pm.Normal("slope", 0, 0.1) + pm.Normal("bend", 0, 0.01) * WEEKS)

    def saturated():
        pm.Poisson("y", pm.Exponential("rate", 1, shape=len(WEEKS)), observed=CASES)

    results = compared(lambda: steps(pm.DiscreteUniform("t", 1, 39)), known, saturated, profile=False)
    assert results.models[0].mle.parameters["t"].estimate == 12
    assert [(test.alternative, test.p) for test in results.lr_tests if test.null == "m0"] == [("m2", None)]


def test_a_median_has_a_profile_interval():
    y = np.random.default_rng(1).laplace(size=31)

    def loglik(centre):
        return -np.abs(y - centre).sum()

    centre = mle_of(lambda: pm.Potential("loglik", -abs(y - pm.Normal("centre")))).parameters["centre"]
    ends = [profile_end(loglik, loglik(np.median(y)), np.median(y), outside) for outside in (-3, 3)]
    assert (centre.estimate, centre.profile) == (approx(np.median(y)), approx(ends, rel=1e-6))


def test_a_maximum_on_a_kink():
    t = np.arange(20.0)
    y = 1 + 0.2 * t - 0.5 * np.maximum(t - 9, 0) + np.random.default_rng(1).normal(0, 0.5, 20)

    def build():
        b = pm.Normal("b", 0, 10, shape=3)
        mean = b[0] + b[1] * t + b[2] * pt.maximum(t - pm.Uniform("knot", 1, 18), 0)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)

    def loglik(knot):
        return gaussian_loglik(np.column_stack([t**0, t, np.maximum(t - knot, 0)]), y)

    run = wb.fit(model_of(build), sample=False)
    knot = run.mle.parameters["knot"]
    assert loglik(9) > max(map(loglik, np.arange(1.005, 18, 0.01)))
    assert (run.mle.status, run.mle.loglik, knot.estimate, knot.se) == ("ok", approx(loglik(9)), approx(9), None)
    assert knot.profile == approx([profile_end(loglik, loglik(9), 9, outside) for outside in (5, 13)], rel=1e-6)
    assert "knot lies on a kink in the likelihood, so it has no standard error." in said(run)


@pytest.mark.slow
def test_on_a_kink_only_the_knot_lacks_a_wald_interval():
    t = np.arange(30.0)
    y = 1 + 0.2 * t - 0.15 * np.maximum(t - 12, 0) + np.random.default_rng(0).normal(0, 0.6, 30)

    def build():
        b = pm.Normal("b", 0, 10, shape=3)
        pm.Normal("y", b[0] + b[1] * t + b[2] * pt.maximum(t - pm.Uniform("knot", 1, 28), 0), 0.6, observed=y)

    # About half of the data sets have their maximum on a kink.
    (model,) = compared(build, profile=False, simulate=20, jobs=1).models
    assert model.simulation.coverage["b[0]"].wald >= 0.75 > model.simulation.coverage["knot"].wald


def test_a_place_may_have_a_prior_with_parameters():
    mle = mle_of(lambda: steps(pm.Categorical("t", pm.Dirichlet("p", np.ones(15)))), profile=False)
    assert mle.loglik == approx(max(poisson_loglik(*np.split(CASES, [t])) for t in range(15)))
    assert mle.status == "unidentified" and "The likelihood does not depend on p[0]" in mle.message


def test_the_threshold_of_an_upper_bound():
    # For the bound of a uniform distribution the deviance is χ² on 2 degrees of freedom, whose quantile is 5.99.
    mle = mle_of(lambda: pm.DiscreteUniform("y", 1, pm.DiscreteUniform("N", 1, 1500), observed=[10, 256, 202, 97]))
    assert (mle.parameters["N"].estimate, mle.places["N"].threshold) == (
        256,
        approx(5.99, abs=1.9),
    )  # 3 Monte Carlo SEs


def test_a_change_point_beside_summed_labels():
    rng = np.random.default_rng(1)
    year = np.repeat(np.arange(6), 10)
    seen = rng.binomial(4, 0.5 * (rng.random(60) < np.where(year < 3, 0.8, 0.2)))

    def build():
        psi = pt.switch(year < pm.DiscreteUniform("tau", 1, 5), 0.8, pm.Beta("late", 1, 1))
        pm.Binomial("seen", 4, 0.5 * pm.Bernoulli("occupied", psi, shape=60), observed=seen)

    late = (np.arange(2000) + 0.5) / 2000
    psi = np.where(year < np.arange(1, 6)[:, None, None], 0.8, late[:, None])
    logliks = np.log(psi * stats.binom.pmf(seen, 4, 0.5) + (1 - psi) * (seen == 0)).sum(axis=2)
    run = wb.fit(model_of(build), profile=False)
    assert run.mle.loglik == approx(logliks.max(), abs=1e-4)
    assert run.posterior.log_evidence == approx(special.logsumexp(logliks) - np.log(logliks.size), abs=0.02)
