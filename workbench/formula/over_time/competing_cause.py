"""The fit of a competing event's hazard, as far as a cumulative incidence needs it.

The likelihood is a product of one factor for each cause, so each is fitted alone, and their estimates and posteriors
are independent (Prentice and others, 1978). Only the sandwich ties them: a cluster's scores for the two causes may be
correlated.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from workbench.common.arrays import Array
from workbench.formula.families.baseline_hazard import Baseline
from workbench.inference.uncertainty import Uncertainty


class JointSandwich(NamedTuple):
    """The robust covariance of the competing cause's parameters. Each matrix has a row for each of those."""

    shared: Array  # how they move along each column of the factor of the event's own robust covariance
    own: Array  # a factor of the rest of their covariance
    inestimable: Array


@dataclass(frozen=True, eq=False)
class CompetingCause:
    """The competing cause's parameters, with the labels of the event's. The first fields are as in `Uncertainty`."""

    point: Array
    covariance_factor: Array
    null_space: Array
    baseline: Baseline | None = None  # of a Cox model
    sandwich: JointSandwich | None = None
    draws: Array | None = None  # from the posterior, if it is sound

    def joined_to(self, event: Uncertainty) -> Uncertainty:
        """Return the event's uncertainty, extended by these parameters' departures from their estimates."""
        size, count = len(event.point), len(self.point)
        wider = event.mapped(np.pad(event.point, (0, count)), np.eye(size + count, size))
        shared = np.zeros((count, event.covariance_factor.shape[1]))
        own, inestimable = self.covariance_factor, wider.inestimable
        if event.is_robust:
            assert event.inestimable is not None
            shared, own, own_inestimable = self.sandwich or (shared, own, own)
            inestimable = block_diag(event.inestimable, own_inestimable)
        factor = block_diag(event.covariance_factor, own)
        factor[size:, : shared.shape[1]] = shared
        null_space = block_diag(event.null_space, self.null_space)
        return replace(wider, covariance_factor=factor, null_space=null_space, inestimable=inestimable)

    def departures(self, count: int) -> Array:
        """Return so many draws, less the estimates. The draws are used again if there are fewer."""
        assert self.draws is not None
        return np.asarray(self.draws[np.arange(count) % len(self.draws)] - self.point)

    def robust_departures(self, event_points: Array, event: Uncertainty, inflation: float) -> Array:
        """Return draws as `departures` does, but with the robust covariance, to go with the event's stretched draws.

        `event` is the event's robust uncertainty, and `inflation` the factor by which its draws allow for few clusters.
        """
        assert self.sandwich
        departures = self.departures(len(event_points))
        centre = departures.mean(axis=0)
        of_event = (event_points - event_points.mean(axis=0)) @ np.linalg.pinv(event.covariance_factor).T
        own = (departures - centre) @ np.linalg.pinv(self.covariance_factor).T
        return np.asarray(centre + of_event @ self.sandwich.shared.T + inflation * own @ self.sandwich.own.T)
