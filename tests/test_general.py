"""Models that are no regression, against closed forms, statsmodels and R."""

import json
import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import estimates, mle_of, model_of
from pytest import approx
from scipy import optimize, special, stats
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph

rng = np.random.default_rng(0)
X, T = rng.normal(size=(90, 2)), np.linspace(0, 10, 90)
GRADE = np.searchsorted([-1, 0.5], X @ [1, -0.5] + rng.logistic(size=90))
WAVE = np.sin(T) + rng.normal(0, 0.4, 90)
ORDERED = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 1]}


def goes_row_by_row(run):
    model = run._source.graph("model").compiled
    return bool((model.likelihood + model.latent_density).row_terms)


def highest(loglik, start):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxiter": 5000}
    search = optimize.minimize(lambda x: -loglik(*x), start, method="Nelder-Mead", options=options)
    return search.x, -search.fun


def ordinal(x, y):
    b = pm.Normal("b", shape=x.shape[1])
    pm.OrderedLogistic("y", eta=pm.Data("X", x) @ b, cutpoints=pm.Normal("cut", shape=2, **ORDERED), observed=y)


def softmax(x, y):
    scores = pm.Data("X", np.c_[np.ones(len(y)), x]) @ pm.Normal("B", shape=(x.shape[1] + 1, 2))
    pm.Categorical("y", logit_p=pt.concatenate([pt.zeros((len(y), 1)), scores], axis=1), observed=y)


def test_an_ordered_outcome():
    run = wb.fit(model_of(lambda: ordinal(X, GRADE)), sample=False)
    peer = OrderedModel(GRADE, X, distr="logit").fit(method="newton", disp=False)
    assert goes_row_by_row(run)
    assert (run.mle.loglik, *estimates(run.mle)[:3]) == approx((peer.llf, *peer.params[:3]), rel=1e-5)
    assert estimates(run.mle, "se")[:3] == approx(peer.bse[:3], rel=1e-4)
    assert run.predict({"X": X[:4]})["mean[1]"].to_numpy() == approx(peer.predict(X[:4])[:, 1], rel=1e-5)


def test_a_softmax():
    run = wb.fit(model_of(lambda: softmax(X, GRADE)), sample=False)
    peer = MNLogit(GRADE, np.c_[np.ones(90), X]).fit(disp=False)
    assert goes_row_by_row(run)
    assert (*estimates(run.mle), *estimates(run.mle, "se")) == approx((*peer.params.flat, *peer.bse.flat))
    shares = run.predict({"X": [[1, 0.5, -1], [1, 2, 0]]})[["mean[0]", "mean[1]", "mean[2]"]]
    assert shares.to_numpy() == approx(peer.predict([[1, 0.5, -1], [1, 2, 0]]))


@pytest.mark.parametrize(("absent", "limits"), [(0, [np.inf, np.inf]), (2, [np.log(2), -np.inf])])
def test_a_category_that_one_group_never_has_is_separation(absent, limits):
    counts = np.array([[5, 5, 5], np.insert([3, 6], absent, 0)])
    exposed, y = np.divmod(np.repeat(np.arange(6), counts.ravel()), 3)
    mle = mle_of(lambda: softmax(exposed[:, None], y))
    assert (mle.status, *estimates(mle)[2:]) == ("separated", *map(approx, limits))
    assert mle.loglik == approx(special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum())


def test_grades_in_the_order_of_a_predictor_are_completely_separated():
    mle = mle_of(lambda: ordinal(X[:, :1], np.searchsorted([-0.5, 0.5], X[:, 0])), profile=False)
    assert (mle.status, mle.message.split(":")[0]) == ("separated", "Complete separation")


@pytest.mark.parametrize("form", ["centred", "non-centred"])
def test_varying_slopes_have_sds_and_a_correlation(form):
    design, group = np.c_[np.ones(6), np.arange(6) - 2.0], np.repeat(np.arange(15), 6)
    y = rng.multivariate_normal([0, 0], [[4, 1], [1, 1]], 15) @ design.T + rng.normal(size=(15, 6))

    def build():
        chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        centred = form == "centred"
        u = pm.MvNormal("u", 0, chol=chol, shape=(15, 2)) if centred else (chol @ pm.Normal("u", shape=(2, 15))).T
        pm.Normal("y", u[group, 0] + u[group, 1] * np.tile(design[:, 1], 15), 1, observed=y.ravel())

    def loglik(first, second, correlation):
        between = np.outer([first, second], [first, second]) * [[1, correlation], [correlation, 1]]
        return stats.multivariate_normal.logpdf(y, cov=design @ between @ design.T + np.eye(6)).sum()

    run, (best, top) = wb.fit(model_of(build), sample=False), highest(loglik, [2, 1, 0.3])
    assert goes_row_by_row(run)
    assert list(run.mle.parameters) == ["chol_stds[0]", "chol_stds[1]", "chol_corr[0, 1]"]
    assert (run.mle.loglik, *estimates(run.mle)) == approx((top, *best), rel=1e-5)
    correlation = run.mle.parameters["chol_corr[0, 1]"]
    reach = stats.norm.ppf([0.025, 0.975]) * correlation.se / (1 - best[2] ** 2)
    assert correlation.wald == approx(np.tanh(np.arctanh(best[2]) + reach), rel=1e-4)
    end = correlation.profile[0]
    assert 2 * (top - highest(lambda a, b: loglik(a, b, end), best[:2])[1]) == approx(3.841459, rel=1e-4)
    assert set(re.findall(r"chol_corr\[.*?\]", run.details())) == {"chol_corr[0, 1]"}
    assert "triangle" in run.html
    assert "subtensor" not in run.html


WALKS = {
    "centred": lambda step: pm.GaussianRandomWalk("u", sigma=step, init_dist=pm.Normal.dist(0, step), shape=90),
    "a running sum": lambda step: pt.cumsum(step * pm.Normal("u", shape=90)),
}


@pytest.mark.parametrize("form", WALKS)
def test_a_random_walk(form):
    def loglik(step, sigma):
        steps = np.minimum.outer(np.arange(90), np.arange(90)) + 1
        return stats.multivariate_normal.logpdf(WAVE, cov=step**2 * steps + sigma**2 * np.eye(90))

    model = model_of(lambda: pm.Normal("y", WALKS[form](pm.HalfNormal("step")), pm.HalfNormal("sigma"), observed=WAVE))
    run, (best, top) = wb.fit(model, sample=False), highest(loglik, [0.2, 0.4])
    assert goes_row_by_row(run)
    assert (run.mle.loglik, *estimates(run.mle)) == approx((top, *best), rel=1e-5)


@pytest.mark.slow
def test_a_matern_process_whose_distances_tie_with_zero():
    def build():
        covariance = pm.gp.cov.Matern52(1, ls=pm.Gamma("length", 4, 2))
        pm.gp.Marginal(cov_func=covariance).marginal_likelihood("y", X=T[:, None], y=WAVE, sigma=pm.HalfNormal("s"))

    def loglik(length, sigma):
        r = np.sqrt(5) * np.abs(T - T[:, None]) / length
        return stats.multivariate_normal.logpdf(
            WAVE, cov=(1 + r + r * r / 3) * np.exp(-r) + (sigma**2 + 1e-6) * np.eye(90)
        )

    mle, (best, top) = mle_of(build), highest(loglik, [2, 0.4])
    assert (mle.loglik, *estimates(mle)) == approx((top, *best), rel=1e-5)
    end = mle.parameters["length"].profile[1]
    assert 2 * (top - highest(lambda sigma: loglik(end, sigma), best[1:])[1]) == approx(3.841459, rel=1e-4)


def test_a_basis_with_a_scale_for_each_coefficient():
    basis, order = np.cos(np.outer(T, np.arange(1, 17)) / 4), np.arange(16)

    def build():
        scales = pm.HalfNormal("height") * pt.exp(-pm.HalfNormal("decay") * order)
        pm.Normal("y", basis @ (scales * pm.Normal("z", shape=16)), 0.4, observed=WAVE)

    def loglik(height, decay):
        scaled = basis * height * np.exp(-decay * order)
        return stats.multivariate_normal.logpdf(WAVE, cov=scaled @ scaled.T + 0.16 * np.eye(90))

    mle, (best, top) = mle_of(build, profile=False), highest(loglik, [0.5, 0.2])
    assert (mle.loglik, *estimates(mle)) == approx((top, *best), rel=1e-5)


@pytest.mark.slow
def test_lake_huron(command):
    # arima(LakeHuron, c(1, 0, 1), xreg = (1875:1972 - 1920) / 10, method = "CSS")
    results = json.loads(command("run", "lake-huron", "--no-sample", "--no-profile", "--json").stdout)
    fitted = [entry["estimate"] for entry in results["models"][2]["mle"]["parameters"].values()]
    assert fitted == approx([579.14666, -0.2239967, 0.6731005, 0.3273534, 0.6819259], rel=2e-5)
    assert [test["df"] for test in results["lr_tests"]] == [1, 2, 1]


@pytest.mark.slow
def test_a_change_point_moves():
    years = np.arange(60)
    counts = np.random.default_rng(1).poisson(np.where(years < 25, 3.0, 1.5))

    def build():
        rates = pm.Gamma("rate", 1, 1, shape=2)
        pm.Poisson("y", pt.switch(years < pm.Uniform("change", 0, 59), rates[0], rates[1]), observed=counts)

    before, cuts = np.cumsum(counts)[:-1], np.arange(1, 60)
    parts = ((before, cuts), (counts.sum() - before, 60 - cuts))
    chances = special.softmax(sum(special.gammaln(1 + total) - (1 + total) * np.log(1 + n) for total, n in parts))
    mean = chances @ (cuts - 0.5)
    sd = np.sqrt(chances @ (cuts - 0.5 - mean) ** 2 + 1 / 12)
    run = wb.fit(model_of(build), sampler="nuts", profile=False)
    assert (run.mle.status, run.posterior.status, run.posterior.method) == ("ok", "ok", "NUTS and Metropolis")
    assert run.posterior.parameters["change"].mean == approx(mean, abs=4 * sd / np.sqrt(1000))


def test_a_short_deterministic_is_reported_and_is_not_the_first_finding():
    def build(rows):
        line = pm.Deterministic("line", pm.Normal("b") * T[1 : rows + 1])
        pm.Normal("y", line, 1, observed=WAVE[1 : rows + 1])

    run = wb.fit(model_of(lambda: build(8)), sample=False)
    slope = run.mle.parameters["b"]
    assert run.mle.derived["line[7]"].profile == approx(T[8] * np.array(slope.profile))
    assert "line[" not in run.results.findings[0].text
    assert not mle_of(lambda: build(51), profile=False).derived


@pytest.mark.parametrize(
    ("potential", "n"),
    [
        (lambda b, line: pm.logp(pm.Normal.dist(b * T[45:]), WAVE[45:]), 90),
        (lambda b, line: pm.logp(pm.Normal.dist(b * T[45:]), WAVE[45:]).sum(), None),
        (lambda b, line: -pm.logcdf(pm.Normal.dist(line), 3), 45),
    ],
    ids=["other rows", "summed", "a truncation"],
)
def test_the_rows_of_a_potential_count(potential, n):
    with pm.Model() as model:
        pm.Normal("y", line := (b := pm.Normal("b")) * T[:45], observed=WAVE[:45])
        pm.Potential("rest", potential(b, line))
    assert wb.fit(model, roles={"rest": "likelihood"}, sample=False, profile=False)["model"].n == n


def test_separation_leaves_a_hierarchys_mean_as_the_other_rows_have_it():
    group, exposed = np.arange(90) % 9, np.arange(90) < 10
    y = exposed | (np.random.default_rng(2).logistic(size=90) < 1 + np.linspace(-2, 2, 9)[group])

    def build(rows, shift):
        u = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("tau"), shape=9)
        pm.Bernoulli("y", logit_p=u[group[rows]] + shift(), observed=y[rows])

    whole = mle_of(lambda: build(slice(None), lambda: pm.Normal("b") * exposed), profile=False)
    rest = mle_of(lambda: build(~exposed, lambda: 0), profile=False)
    assert (whole.status, *estimates(whole)) == ("separated", *map(approx, estimates(rest)), np.inf)


def test_a_model_with_named_dimensions():
    from pymc import dims

    with pm.Model(coords={"row": range(90)}) as model:
        line = dims.Normal("a") + dims.Normal("b") * dims.Data("x", T, dims=("row",))
        dims.Normal("y", line, dims.HalfNormal("sigma"), observed=dims.as_xtensor(WAVE, dims=("row",)))
    assert estimates(wb.fit(model, sample=False).mle)[:2] == approx(np.polyfit(T, WAVE, 1)[::-1])


def test_whole_numbers_in_a_prior_mean_the_same_in_every_model():
    for _ in range(2):
        with repeatable_numerics():
            model = model_of(lambda: pm.Normal("y", pm.Gamma("m", 4, 2), observed=WAVE))
            compiled = ModelGraph(Declaration("model", model)).compiled
        assert compiled.prior.evaluate(np.zeros(1), 0).value == approx(stats.gamma.logpdf(1, 4, scale=0.5))


def test_a_profile_goes_on_where_a_knot_meets_a_row():
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(0, 1, 150))
    y = 1 + 2 * x - 5 * np.maximum(x - 0.55, 0) + rng.normal(0, 0.2, 150)

    def build():
        knot, b = pm.Uniform("knot", 0, 1), pm.Normal("b", 0, 5, shape=3)
        pm.Normal("y", b[0] + b[1] * x + b[2] * pt.maximum(x - knot, 0), pm.HalfNormal("s"), observed=y)

    designs = [np.c_[np.ones(150), x, np.maximum(x - knot, 0)] for knot in np.linspace(0.4, 0.7, 1501)]
    slopes, squares = map(np.array, zip(*(np.linalg.lstsq(design, y)[:2] for design in designs), strict=True))
    room = squares.min() * np.exp(3.841459 / 150) - squares[:, 0]
    variances = np.array([np.linalg.inv(design.T @ design)[1, 1] for design in designs])
    lowest = (slopes[room > 0, 1] - np.sqrt(room[room > 0] * variances[room > 0])).min()
    assert mle_of(build).parameters["b[1]"].profile[0] == approx(lowest, abs=1e-3)


@pytest.mark.slow
def test_separation_beside_a_smooth_curve():
    basis, exposed = np.cos(np.outer(T, np.arange(1, 15)) / 4), np.arange(90) % 9 == 0
    y = exposed | (np.random.default_rng(0).logistic(size=90) < 3 * np.sin(T))

    def build():
        curve = basis @ (pm.HalfNormal("height") * 0.9 ** np.arange(14) * pm.Normal("z", shape=14))
        pm.Bernoulli("y", logit_p=pm.Normal("b") * exposed + curve, observed=y)

    mle = mle_of(build, profile=False)
    assert (mle.status, mle.parameters["b"].estimate) == ("separated", np.inf)
    assert "10 of the 90 rows" in mle.message
