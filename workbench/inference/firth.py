"""Firth's estimate for a logit: the maximum of the likelihood times Jeffreys' prior, which is always finite."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.density.term import Point
from workbench.inference.curvature import Curvature
from workbench.inference.newton import newton

_MOST_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class _Penalised:
    design: Array
    offset: Array
    events: Array
    trials: Array

    def information(self, x: Array) -> Array:
        eta = self.offset + self.design @ x
        return np.asarray(self.design.T * (self.trials * expit(eta) * expit(-eta)) @ self.design)

    def evaluate(self, x: Array, order: int) -> Point:
        eta, curvature = self.offset + self.design @ x, Curvature(self.information(x))
        p, variance = expit(eta), self.trials * expit(eta) * expit(-eta)
        penalty = np.log(curvature.scale).sum() + np.log(curvature.values).sum() / 2
        value = float(self.events @ log_expit(eta) + (self.trials - self.events) @ log_expit(-eta) + penalty)
        if order == 0 or curvature.is_flat.any():
            return Point(x, value if not curvature.is_flat.any() else -np.inf)
        whitened = self.design @ curvature.root
        leverage = variance * (whitened**2).sum(axis=1)
        gradient = (self.events - self.trials * p + leverage * (0.5 - p)) @ self.design
        slopes = np.array(
            [(whitened.T * (variance * (1 - 2 * p) * column) @ whitened).ravel() for column in self.design.T]
        )
        bend = self.design.T * (leverage * (1 - 6 * p * (1 - p))) @ self.design - slopes @ slopes.T
        return Point(x, value, gradient, bend / 2 - curvature.information)


def firth(model: CompiledModel) -> tuple[Array, Array] | None:
    """The estimate and a root of its covariance, if the model is a logit that is linear in all its parameters."""
    if (
        not model.criterion.sums_rows
        or len(model.outcomes) != 1
        or len(model.likelihood.terms) != 1
        or model.bounded.any()
    ):
        return None
    (outcome,), zero = model.outcomes, np.zeros(model.size)
    if (
        not outcome.is_binary
        or outcome.mean is None
        or model.likelihood.length * model.size > _MOST_CELLS
        or model.size > 100
    ):
        return None
    trials = np.ones(len(outcome.values)) if outcome.trials is None else outcome.trials.astype(float)
    p = outcome.mean.rows(zero) / trials
    offset, design = np.log(p / (1 - p)), outcome.mean.jacobian(zero) / (trials * p * (1 - p))[:, None]
    probe = np.cos(np.arange(model.size)) / np.maximum(np.abs(design).max(axis=0), 1e-300)
    if not np.allclose(outcome.mean.rows(probe) / trials, expit(offset + design @ probe), rtol=1e-9, atol=0):
        return None
    weights = model.likelihood.frequencies
    penalised = _Penalised(design, offset, weights * outcome.values, weights * trials)
    ascent = newton(penalised, zero, model.bounded)
    return (ascent.point.x, Curvature(penalised.information(ascent.point.x)).root) if ascent.settled else None
