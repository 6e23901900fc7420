"""Hartung and Knapp's t and F for a mixed model whose rows have known variances, as a meta-analysis has.

Satterthwaite's degrees of freedom fail here. They are infinite where the spread is estimated at zero, which is when
the interval is most likely too narrow, and under 1 where one study outweighs the rest. So with n rows, p coefficients
and the residuals r of the REML fit, the coefficients' covariance is multiplied by

    q = max(1, rᵀV⁻¹r / (n − p)),

and t has n − p degrees of freedom (Knapp and Hartung, 2003). Without the floor of 1, studies that agree by chance
would give a narrower interval than if they were known to share one effect.

Where a group has several rows, a contrast that rests on the differences between m groups has m − b degrees of freedom,
with b the number of coefficients that the groups' effects could absorb. This is the rule of containment.
"""

from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.covariance.reml import Reml
from workbench.inference.mle.maximum import Maximum

_ABSORBED = 1e-10  # the share of a direction's information that is left within the groups
_NO_PART = 1e-6  # of a contrast along the absorbed directions, as a share of its length


class _Containment(NamedTuple):
    """The coefficients that one set of random effects could absorb."""

    directions: Array  # orthonormal columns, in the coordinates of the covariance factor's columns
    df: int


@dataclass(frozen=True, eq=False)
class HartungKnapp(Reml):
    """A fit by REML whose covariance factor has been multiplied by `inflation`, which is √q."""

    residual_df: int
    containments: list[_Containment]

    @override
    def _df(self, whitened: Array) -> float:
        least_part = _NO_PART * np.linalg.norm(whitened)
        between = [each.df for each in self.containments if np.linalg.norm(whitened @ each.directions) > least_part]
        return float(min([self.residual_df, *between]))


def with_hartung_knapp(reml: Reml, maximum: Maximum) -> HartungKnapp | None:
    """Return the REML fit with these references, or None if the coefficients leave no degrees of freedom.

    `maximum` is that of the likelihood. The latent variables must have a mean of zero.
    """
    model = maximum.model
    (outcome,) = model.outcomes
    assert outcome.mean and outcome.variance
    residual_df = len(outcome.values) - reml.covariance_factor.shape[1]
    containments = _containments(maximum, reml.covariance_factor)
    if min([residual_df, *(each.df for each in containments)]) < 1:
        return None

    at_mode = reml.with_latents
    without_effects = np.where(np.arange(len(at_mode)) < model.size, at_mode, 0.0)
    residuals = outcome.values - outcome.mean.rows(without_effects)
    # V⁻¹r is what the random effects leave of each residual, over the row's own variance.
    weighted_residuals = (outcome.values - outcome.mean.rows(at_mode)) / outcome.variance.rows(at_mode)
    inflation = float(np.sqrt(max(1.0, residuals @ weighted_residuals / residual_df)))
    return HartungKnapp(
        maximum=reml.maximum,
        is_coefficient=reml.is_coefficient,
        covariance_factor=reml.covariance_factor * inflation,
        covariance_changes=reml.covariance_changes,
        inflation=inflation,
        residual_df=residual_df,
        containments=containments,
    )


def _containments(maximum: Maximum, covariance_factor: Array) -> list[_Containment]:
    model = maximum.model
    mean = model.outcomes[0].mean
    assert mean
    # At a spread of zero no latent would move the mean, so the slopes are taken inside its range.
    slopes = mean.sparse_jacobian(maximum.with_latents(maximum.interior)).tocsc()
    design, triangle = np.linalg.qr(slopes[:, : model.size] @ covariance_factor)
    containments = []
    for variable in model.latents:
        groups = slopes[:, np.asarray(variable.coordinates)]  # no two of its columns share a row
        sizes = np.asarray((groups * groups).sum(axis=0)).ravel()
        between = (groups.T @ design)[sizes > 0] / np.sqrt(sizes[sizes > 0])[:, None]
        shares, vectors = np.linalg.eigh(between.T @ between)
        absorbed = vectors[:, shares > 1 - _ABSORBED]
        directions, _ = np.linalg.qr(np.linalg.solve(triangle, absorbed))
        containments.append(_Containment(directions, len(between) - absorbed.shape[1]))
    return containments
