"""Posterior bands over many rows, against NumPy on the same simulated draws."""

import numpy as np
import pytest
from scipy.special import expit

from workbench.likelihood.rowwise.expression import apply, predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.quantities import bands

ETA = predictor(0)


@pytest.mark.parametrize("many_cells", [0, np.inf], ids=["single precision", "double precision"])
@pytest.mark.parametrize(
    ("expr", "function", "intercept"),
    [
        (apply("sigmoid", ETA), expit, -1),
        (apply("sigmoid", ETA), expit, 15),
        (apply("sigmoid", ETA), expit, -110),
        (apply("exp", ETA), np.exp, 87),
        (ETA, np.positive, 1e9),
    ],
    ids=["a risk", "nearly 1", "nearly 0", "nearly overflowing", "narrow and far from 0"],
)
def test_a_band_is_the_mean_and_the_quantiles_of_the_draws(expr, function, intercept, many_cells, monkeypatch):
    monkeypatch.setattr(bands, "_MANY_CELLS", many_cells)
    rng = np.random.default_rng(0)
    matrix = np.column_stack([np.ones(600), rng.normal(size=(600, 2))])
    points = rng.normal([intercept, 0.5, 0], 0.2, (1001 + 6, 3))
    term = RowTerm(expr, (Design.of(np.arange(3), matrix),), (np.zeros(1),), len(matrix))
    with np.errstate(all="ignore"):
        found = bands.posterior_band(term.take, term.length, points, 0.95)
    draws = function(points @ matrix.T)
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    assert (np.abs(found - [draws.mean(axis=0), lower, upper]) < 1e-4 * (upper - lower)).all()
