"""Under the default priors no fitted value depends on a column's origin, and a chosen prior is taken as it is given."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.supports import POSITIVE, REAL
from workbench.formula.plan import Request, plan
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.reading.model_graph import ModelGraph

rng = np.random.default_rng(5)
TABLE = pd.DataFrame(
    {
        "w": rng.normal(0, 3, 120),
        "v": rng.normal(size=120),
        "dummy": rng.integers(2, size=120),
        "arm": np.tile(["control", "drug"], 60),
        "site": np.repeat([f"s{i:02}" for i in range(30)], 4),
    }
)
TABLE["y"] = TABLE.w * (TABLE.arm == "drug") + rng.normal(0, 4, 120)
MOVED = TABLE.assign(w=100 * (TABLE.w + 82), v=TABLE.v + 20, dummy=TABLE.dummy + 1)


def declared(table, formula, **priors):
    return plan(as_table(table), Request([formula], priors=priors)).declarations[0]


def prior_covariance_of_fitted_values(table, formula):
    regression = declared(table, formula).regression
    widths = np.array([regression.priors[label].arguments[1] for label in regression.coefficients])
    root = regression.design.whole @ np.linalg.solve(regression.to_centred, np.diag(widths))
    return root @ root.T


@pytest.mark.parametrize(
    "right",
    [
        "w + v",
        "arm * w",
        "arm / w",
        "arm / w + I(w^2)",
        "arm / (w + I(w^2.0))",
        "arm / w + v + w:v",
        "0 + arm + w",
        "w * v * dummy",
        "I(w^2) + w + I(w^3)",
        "arm * poly(w, 2, raw=TRUE)",
        "w + v + I(w * v)",
        "site * w",
    ],
)
def test_the_prior_of_the_fitted_values_is_the_same_in_any_units_and_from_any_origin(right):
    plain, moved = (prior_covariance_of_fitted_values(table, f"y ~ {right}") for table in (TABLE, MOVED))
    assert np.abs(moved - plain).max() < 0.01 * plain.max()


def test_an_interaction_with_an_uncentred_column_keeps_its_size():
    expected, run = smf.ols("y ~ arm * w", MOVED).fit(), wb.regress(MOVED, "y ~ arm * w", profile=False)
    label = "arm[T.drug]:w"
    assert run.posterior.parameters[label].mean == approx(expected.params[label], abs=0.15 * expected.bse[label])
    assert run.posterior.log_evidence is not None


def test_a_chosen_prior_is_on_the_reported_scale():
    model = declared(MOVED, "y ~ arm * w", arm="Normal(3, 0.5)", w="Laplace(0, 1)").model
    beta, slope = pm.draw([model["beta"], model["w"]], 2000, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(beta[:, 1], stats.norm(3, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(slope, stats.laplace.cdf).pvalue > 0.01


@pytest.mark.parametrize("slopes", [["w"], ["w", "v"]])
def test_the_prior_of_random_slopes_is_the_same_from_any_origin(slopes):
    """On the covariance matrix, whose volume a change of origin keeps, it is ∏ HalfNormal(σ)/σᴷ in the centred σ."""
    size, table = len(slopes) + 1, TABLE.assign(w=TABLE.w + 10, v=TABLE.v - 3)
    with repeatable_numerics():
        model = ModelGraph(declared(table, f"y ~ ({' + '.join(slopes)} | site)")).compiled
    centring = np.eye(size)
    centring[0, 1:] = table[slopes].mean()
    widths = [float(f"{2.5 * table.y.std() / spread:.2g}") for spread in (1, *table[slopes].std())]

    def gap(x):
        values = np.concatenate([variable.values.rows(x) for variable in model.parameters])
        sigmas, partial = values[2 : 2 + size], np.append(values[2 + size :], [0, 0])
        root = np.sqrt(1 - partial**2)
        factor = np.array([[1, 0, 0], [partial[0], root[0], 0], [partial[1], root[1] * partial[2], root[1] * root[2]]])
        centred = np.linalg.norm(centring @ (sigmas[:, None] * factor[:size, :size]), axis=1)
        volume = size * np.log(sigmas / centred).sum() + (size == 3) * np.log(root[0] * root[1])
        lkj = np.log(0.5 if size == 2 else 2 / np.pi**2)
        own = sum(term.rows(x).sum() for term in model.prior.terms[2:])
        return own - (stats.halfnorm.logpdf(centred, scale=widths).sum() + volume + lkj)

    assert [gap(rng.normal(size=model.size)) for _ in range(3)] == approx([0] * 3, abs=1e-6)
    assert model.unnormalised_prior is None


def simulated_amounts(rows=200):
    """Positive, and skewed enough that every family's parameters have a finite maximum."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": np.exp(1 + 0.3 * x + 0.6 * rng.normal(size=rows))})


def continuous_models():
    """Yield each family whose outcome has units, with each link, and with a formula for each further parameter."""
    for name, family in FAMILIES.items():
        if family.support in (REAL, POSITIVE) and not family.kind.has_known_errors:
            formula = "Surv(y) ~ x" if family.is_timed else "y ~ x"
            yield from ((name, link, formula) for link in family.links)
            yield from ((name, family.links[0], f"{formula}; {parameter} ~ x") for parameter in family.further)


def places_of_the_mle_in_the_priors(table, family, link, formula):
    """Return, by parameter, the normal score of the prior's probability below the MLE."""
    mle = wb.regress(table, formula, family=family, link=link, sample=False, profile=False).mle
    assert mle.status == "ok"
    regression = plan(as_table(table), Request([formula], [family], [link])).declarations[0].regression
    values = {label: mle.parameters[label].estimate for label in regression.priors}
    centred = regression.to_centred @ [values[label] for label in regression.coefficients]
    values |= dict(zip(regression.coefficients, centred, strict=True))
    with interpreting():
        below = {
            label: pm.logcdf(getattr(pm, prior.distribution).dist(**prior.keywords), values[label]).eval()
            for label, prior in regression.priors.items()
        }
    return {label: stats.norm.ppf(np.exp(log_chance)) for label, log_chance in below.items()}


@pytest.mark.slow
@pytest.mark.parametrize(("family", "link", "formula"), list(continuous_models()))
def test_a_change_of_the_outcomes_units_moves_each_prior_as_it_moves_the_mle(family, link, formula):
    """If this fails, a parameter has units that its default prior lacks. `Parameter` says how to scale one."""
    table = simulated_amounts()
    plain = places_of_the_mle_in_the_priors(table, family, link, formula)
    rescaled = places_of_the_mle_in_the_priors(table.assign(y=1000 * table.y), family, link, formula)
    assert rescaled == approx(plain, abs=0.05)  # a prior's centre is rounded to two digits of its width
