"""The contrasts within a term whose sandwich variance differs most from the model's own.

The ratios of the two variances are the term's generalised design effects (Rao and Scott). They are eigenvalues, and so
the same however the term is coded.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc, gammaln

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import ModelTerm

_RANK = 1e-8  # a singular value, among quantities with a standard error of 1


def principal_contrasts(
    term: ModelTerm, gradients: Mapping[str, Array], maximum: Maximum, robust: Uncertainty
) -> Array:
    """Their gradients, as rows. Each has a standard error of 1 by the model, and none is correlated with another.

    As in a type II test, the term is what it adds to those that contain it. So an intercept is taken at the centre of
    the data, and a main effect as an average over its interactions.
    """

    def estimable(labels: tuple[str, ...]) -> Array:
        rows = np.reshape([gradients[label] for label in labels], (len(labels), len(maximum.x)))
        rows = rows[rows.any(axis=1)]
        if maximum.null_space.size:
            rows = robust.testable(rows, maximum.inner_curvature.scale)
        errors = np.linalg.norm(rows @ maximum.covariance_factor, axis=1)
        return np.asarray(rows[errors > 0] / errors[errors > 0, None])

    contrasts = estimable(term.labels + term.containing)
    if term.containing:
        containing = _orthonormal(estimable(term.containing), maximum.covariance_factor)
        contrasts = (
            contrasts
            - (contrasts @ maximum.covariance_factor) @ (containing @ maximum.covariance_factor).T @ containing
        )
    contrasts = _orthonormal(contrasts, maximum.covariance_factor)
    moves = contrasts @ robust.covariance_factor
    return np.asarray(np.linalg.eigh(moves @ moves.T).eigenvectors.T @ contrasts)


def _orthonormal(gradients: Array, root: Array) -> Array:
    """Uncorrelated combinations of variance 1 that span these, under the covariance with this root."""
    axes, sizes, _ = np.linalg.svd(gradients @ root, full_matrices=False)
    return np.asarray((axes[:, sizes > _RANK] / sizes[sizes > _RANK]).T @ gradients)


def p_among_levels(effects: Array, df: Array, dimensions: Array) -> Array:
    """The chance of so large a design effect in a term, where each unit is a row and so lies in one level.

    It is Satterthwaite's χ², with Bonferroni's correction for all pairs of levels.
    """
    return np.asarray(chdtrc(df, df * effects) * dimensions * (dimensions + 1) / 2)


def p_among_directions(effects: Array, df: Array, dimensions: Array) -> Array:
    """The same where each unit is a group of rows, and has a score in every direction.

    The scores' products are then a Wishart matrix, whose largest eigenvalue has a density below a multiple of a χ²'s.
    In one dimension the bound is exact.
    """
    wider = df + dimensions - 1
    log_multiple = gammaln(0.5) + gammaln(wider / 2) - gammaln(dimensions / 2) - gammaln(df / 2)
    return np.asarray(np.exp(log_multiple + np.log(chdtrc(wider, df * effects))))
