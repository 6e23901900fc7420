"""The contrasts within a term whose robust variance differs most from the model's own.

For a term's coefficients, with the covariance V by the model and W by the sandwich, the generalised design effects are
the eigenvalues of V⁻¹W (Rao and Scott, 1981). Each is the ratio of the two variances of one contrast, and they are the
same however the term is coded. Two bounds give the chance that the largest is so large though the model is right.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc, gammaln

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import ModelTerm

_RANK = 1e-8  # a singular value that counts as zero, among quantities with a standard error of 1


def principal_contrasts(
    term: ModelTerm, gradients: Mapping[str, Array], maximum: Maximum, robust: Uncertainty
) -> Array:
    """Return, as rows, the gradients of the contrasts whose robust variances are the term's design effects.

    Each has a standard error of 1 by the model, and none is correlated with another.

    As in a type II test, the term is what it adds to those that contain it. So an intercept is taken at the centre of
    the data, and a main effect as an average over its interactions.

    Parameters
    ----------
    gradients
        Each parameter's gradient, by its label.
    robust
        The uncertainty by the sandwich covariance.
    """
    factor = maximum.covariance_factor

    def standardised(labels: tuple[str, ...]) -> Array:
        """Return what can be estimated of these parameters, scaled to standard errors of 1."""
        rows = np.reshape([gradients[label] for label in labels], (len(labels), len(maximum.x)))
        rows = rows[rows.any(axis=1)]
        if maximum.null_space.size:
            rows = robust.testable(rows, maximum.inner_curvature.scale)
        errors = np.linalg.norm(rows @ factor, axis=1)
        return np.asarray(rows[errors > 0] / errors[errors > 0, None])

    contrasts = standardised(term.labels + term.containing)
    if term.containing:
        containing = _orthonormal(standardised(term.containing), factor)
        covariances = (contrasts @ factor) @ (containing @ factor).T
        contrasts = contrasts - covariances @ containing
    contrasts = _orthonormal(contrasts, factor)
    robust_factor = contrasts @ robust.covariance_factor
    return np.asarray(np.linalg.eigh(robust_factor @ robust_factor.T).eigenvectors.T @ contrasts)


def _orthonormal(gradients: Array, covariance_factor: Array) -> Array:
    """Return uncorrelated combinations of variance 1 that span these quantities, under that covariance."""
    axes, sizes, _ = np.linalg.svd(gradients @ covariance_factor, full_matrices=False)
    return np.asarray((axes[:, sizes > _RANK] / sizes[sizes > _RANK]).T @ gradients)


def p_among_levels(effects: Array, df: Array, dimensions: Array) -> Array:
    """Return a bound on the chance of each design effect, where each unit is a row and so lies in one level.

    It is Satterthwaite's χ², with Bonferroni's correction for all pairs of levels.

    Parameters
    ----------
    effects
        Each contrast's ratio of the robust variance to the model's.
    df
        The degrees of freedom of its robust variance.
    dimensions
        The number of contrasts in its term.
    """
    return np.asarray(chdtrc(df, df * effects) * dimensions * (dimensions + 1) / 2)


def p_among_directions(effects: Array, df: Array, dimensions: Array) -> Array:
    """Return the bound of `p_among_levels` where each unit is a group of rows, and has a score in every direction.

    The scores' products are then a Wishart matrix, whose largest eigenvalue has a density below a multiple of a χ²'s.
    In one dimension the bound is exact.
    """
    bounding_df = df + dimensions - 1
    log_multiple = gammaln(0.5) + gammaln(bounding_df / 2) - gammaln(dimensions / 2) - gammaln(df / 2)
    return np.asarray(np.exp(log_multiple + np.log(chdtrc(bounding_df, df * effects))))
