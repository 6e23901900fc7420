"""What a loop around `fit` needs: estimates to pool, chosen profiles, and quantities under a pooled uncertainty."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit, logit

from workbench.data import as_table
from workbench.fitting.fit import fit
from workbench.fitting.frequentist.summariser import WaldSummariser
from workbench.fitting.parameters import parameters_of
from workbench.formula.plan import plan
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import predictor
from workbench.options import Options, Request
from workbench.quantities.mean_surface import MeanSurface, curves_of, risks_of
from workbench.quantities.predictor_contrasts import Contrasts

# Simulated counts of events among 100, in each arm of two sites.
CELLS = {("a", "north"): 20, ("b", "north"): 40, ("a", "south"): 30, ("b", "south"): 70}
OPTIONS = Options(sample=False)
T_8 = stats.t.ppf(0.95, 8)


def declared(formula, cells=CELLS):
    rows = [(arm, site, int(i < events)) for (arm, site), events in cells.items() for i in range(100)]
    table = as_table(pd.DataFrame(rows, columns=["arm", "site", "y"]))
    (declaration,) = plan(table, Request((formula,), ("bernoulli",))).declarations
    return declaration


def by_hand(formula, coefficients, errors):
    """Return a regression, its model, and a summariser of independent coefficients on 8 df. Nothing is fitted."""
    declaration = declared(formula)
    regression, model = declaration.regression, ModelGraph(declaration).compiled
    reported, origin = parameters_of(model, regression), np.zeros(model.size)
    to_coordinates = np.linalg.inv(reported.jacobian(origin))
    point = to_coordinates @ (coefficients - reported.rows(origin))
    uncertainty = Uncertainty(point, to_coordinates @ np.diag(errors), np.empty((model.size, 0)), df=8)
    return regression, model, WaldSummariser(uncertainty, 0.9)


def test_a_contrast_is_summarised_under_any_uncertainty():
    regression, model, summariser = by_hand("y ~ arm * site", [-1.0, 0.5, 0.2, 0.7], [0.1, 0.3, 0.2, 0.4])
    coefficients = {}
    for label in regression.coefficients:
        variable, index = model.sources[label]
        coefficient = function_of(predictor(0), [(variable.values, index)])
        coefficients[label] = summariser.of_variable(Variable.scalar(label, coefficient))
    in_north, in_south = Contrasts(regression, model, [], summariser, coefficients).by_column()["arm"]
    assert (in_north.estimate, in_south.estimate) == approx((0.5, 0.5 + 0.7))
    assert in_south.interval == approx(stats.t.interval(0.9, 8, 1.2, np.hypot(0.3, 0.4)))


def test_a_mean_is_summarised_under_any_uncertainty():
    *_, summariser = by_hand("y ~ arm", [-1.0, 0.5], [0.3, 0.4])
    fitted = fit(declared("y ~ arm"), OPTIONS)
    surface = MeanSurface(replace(fitted, mle=replace(fitted.mle, summariser=summariser)))
    log_odds, errors = np.array([-1.0, -0.5]), np.array([0.3, 0.5])
    (curve,) = curves_of(surface)
    assert curve.mean == approx(expit(log_odds))
    assert curve.low == approx(expit(log_odds - T_8 * errors))

    (effect,) = risks_of(surface)
    before, after = expit(log_odds)
    slope_before, slope_after = before * (1 - before), after * (1 - after)
    se = np.hypot(0.3 * (slope_after - slope_before), 0.4 * slope_after)
    assert effect.difference.estimate == approx(after - before)
    assert effect.difference.interval == approx(stats.t.interval(0.9, 8, after - before, se))


def test_the_estimates_match_the_covariance():
    fitted = fit(declared("y ~ arm"), OPTIONS)
    assert list(fitted.estimates.index) == list(fitted.covariance.index) == ["Intercept", "arm[T.b]"]
    assert list(fitted.estimates) == approx([logit(0.25), logit(0.55) - logit(0.25)])


@pytest.mark.parametrize(("events_in_a", "is_regular"), [(20, True), (0, False)])
def test_only_the_named_quantities_are_profiled_at_a_regular_maximum(events_in_a, is_regular):
    declaration = declared("y ~ arm", {("a", "north"): events_in_a, ("b", "north"): 40})
    every = fit(declaration, OPTIONS).mle.record.parameters
    chosen = fit(declaration, OPTIONS, profiled={"arm[T.b]"}).mle.record.parameters
    assert every["Intercept"].profile is not None
    assert chosen["arm[T.b]"] == every["arm[T.b]"]
    assert chosen["Intercept"].profile == (None if is_regular else every["Intercept"].profile)
