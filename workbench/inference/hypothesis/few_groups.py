"""A small-sample distribution for the likelihood ratio statistic G, which allows for a mixed model's few groups.

In a balanced gaussian trial of m clusters, with k coefficients that vary only between them, a test of q of those has

    G = m·log(1 + qF/(m − k))

exactly, where F has q and m − k degrees of freedom. The same map serves other models as an approximation. A quantity
that takes the share b of its information from between the groups is given (m − k)/b² degrees of freedom, by the rule
of Satterthwaite (1946). So a comparison within groups keeps its χ².

The share b is measured as the information that is lost when the groups' effects are left free, and not pooled.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtrc, stdtrit

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.marginal.sparse_cholesky import Cholesky, factorised
from workbench.likelihood.model import CompiledModel

_MANY_DF = 200  # from which the χ² is left as it is
_FEWEST_DF = 0.5  # below which the coefficients have used up the groups
_DIFFERENCE_STEP = 3e-5  # standard errors
_NO_POOLING = 1e-9  # the weight of the effects' distribution when it is to pool nothing
_FEW_PARAMETERS = 12  # beyond which every unbounded one is taken for a coefficient, untried
_TRIAL_MOVE = 0.1  # of a coordinate, to see whether it moves the mean
_NO_CHANGE = 1e-11  # of the mean, relative to its size
_RANK = 1e-6  # a singular value or an eigenvalue that counts as zero, where the others are near 1


class SmallSampleReference(NamedTuple):
    """The distribution of G for one hypothesis, as a function of an F statistic."""

    df: float  # of F's denominator: (m − k)/b²
    groups: float  # m/b²

    @property
    def exists(self) -> bool:
        """Return whether the coefficients have left any degrees of freedom to the groups."""
        return self.df >= _FEWEST_DF

    def p_value(self, statistic: float, df: int) -> float:
        """Return the p value of the statistic G, for a test of `df` restrictions."""
        return float(fdtrc(df, self.df, np.expm1(statistic / self.groups) * self.df / df))

    def root_of_cutoff(self, confidence_level: float) -> float:
        """Return the value of √G that takes the place of z in a profile interval."""
        return float(np.sqrt(self.groups * np.log1p(self._t_quantile(confidence_level) ** 2 / self.df)))

    def reach(self, confidence_level: float) -> float:
        """Return the number of standard errors that takes the place of z in a Wald interval."""
        return float(self._t_quantile(confidence_level) * np.sqrt(self.groups / self.df))

    def _t_quantile(self, confidence_level: float) -> np.float64:
        return np.float64(stdtrit(self.df, (1 + confidence_level) / 2))


class _Grouping(NamedTuple):
    """One set of random effects."""

    groups: int  # m
    df: float  # m − k
    between: Array  # the share of the information that is between its groups, on the covariance factor's columns


@dataclass(frozen=True, eq=False)
class FewGroups:
    """How much of what a mixed model knows about its coefficients comes from between the groups of each grouping."""

    covariance_factor: Array  # of the coefficients, given the other parameters
    groupings: list[_Grouping]

    @property
    def are_used_up(self) -> bool:
        """Return whether the coefficients leave some grouping with no degrees of freedom."""
        return any(grouping.df < _FEWEST_DF for grouping in self.groupings)

    def reference(self, gradients: Array) -> SmallSampleReference | None:
        """Return the distribution for a test of the quantities with these rows of gradients, or None if χ² will do.

        Of several groupings, the one that gives the fewest degrees of freedom decides.
        """
        whitened = gradients @ self.covariance_factor
        whitened = whitened[np.linalg.norm(whitened, axis=1) > 0]
        if not len(whitened) or not np.isfinite(whitened).all():
            return None
        span = orth(whitened.T / np.linalg.norm(whitened, axis=1), _RANK)
        fewest = SmallSampleReference(inf, inf)
        for grouping in self.groupings:
            squared_share = float(np.mean(np.linalg.eigvalsh(span.T @ grouping.between @ span) ** 2))
            if squared_share > 1 / _MANY_DF:
                fewest = min(fewest, SmallSampleReference(grouping.df / squared_share, grouping.groups / squared_share))
        return fewest if fewest.df < _MANY_DF else None


def few_groups_of(maximum: Maximum) -> FewGroups | None:
    """Return the allowance for few groups, or None unless the model has coefficients and row-by-row random effects."""
    model = maximum.model
    if not (model.likelihood + model.latent_density).is_rowwise:
        return None
    if any(term.is_field for term in model.latent_density.row_terms):  # a field's values are no independent groups
        return None
    marginal = model.laplace()
    if marginal is None:
        return None
    steps = maximum.conditional_factor(_moves_the_mean(marginal, maximum.interior))
    if not steps.size:
        return None
    mode = marginal.mode(maximum.optimum.inside)
    if mode is None:
        return None
    values, vectors = np.linalg.eigh(_information(marginal, mode, mode.factor, steps))
    covariance_factor = steps @ (vectors / np.sqrt(np.abs(values)))[:, values > _RANK]
    if not covariance_factor.size:
        return None
    return FewGroups(covariance_factor, _groupings(marginal, mode, covariance_factor))


def _groupings(marginal: Marginal, mode: Mode, covariance_factor: Array) -> list[_Grouping]:
    """Return a grouping for each latent variable that has several groups, and a mode when they are not pooled."""
    model = marginal.model
    groupings = []
    for position, variable in enumerate(model.latents):
        unpooled = _without_pooling(model, position)
        cholesky = factorised(marginal.structure.pattern, marginal.information_at(mode.x, unpooled))
        groups = max(variable.shape, default=1)
        if not cholesky or groups <= 1:
            continue
        # Along the covariance factor's columns the whole information is the identity.
        within = _information(marginal, mode, cholesky, covariance_factor, unpooled)
        between = np.eye(covariance_factor.shape[1]) - within
        # The trace counts the coefficients between groups, which a group's several effects share among them.
        used_df = float(np.trace(between) * groups / len(variable.labels))
        groupings.append(_Grouping(groups, max(groups - used_df, 0.0), between))
    return groupings


def _without_pooling(model: CompiledModel, position: int) -> Density:
    """Return the joint density with next to no weight on the distribution of the latent variable at that position."""
    lengths = [term.length for term in model.latent_density.terms]
    weight_of_term = np.where(np.arange(len(lengths)) == position, _NO_POOLING, 1.0)
    return model.likelihood + model.latent_density.with_weights(np.repeat(weight_of_term, lengths))


def _information(
    marginal: Marginal, mode: Mode, cholesky: Cholesky, steps: Array, joint: Density | None = None
) -> Array:
    """Return the information along the columns of `steps` if the latents follow, by central differences."""
    forward, _ = marginal.profiled(mode.x, cholesky, _DIFFERENCE_STEP * steps, joint)
    backward, _ = marginal.profiled(mode.x, cholesky, -_DIFFERENCE_STEP * steps, joint)
    return np.asarray((forward + backward) / (2 * _DIFFERENCE_STEP**2))


def _moves_the_mean(marginal: Marginal, x: Array) -> Array:
    """Return, for each coordinate, whether it moves a typical group's mean.

    That tells a coefficient from a spread, whichever of them has bounds. Where it is not tried, the unbounded
    coordinates are taken for the coefficients.
    """
    model = marginal.model
    is_coefficient = ~model.bounded
    means = [outcome.mean for outcome in model.outcomes if outcome.mean]
    if not means:
        return is_coefficient

    def typical_means(parameters: Array) -> Array:
        mode = marginal.reweighted_mode(parameters, 0.0, 1.0)  # with no weight on the data
        if mode is None:
            return np.full(1, np.nan)
        return np.concatenate([mean.rows(mode) for mean in means])

    here = typical_means(x)
    if not np.isfinite(here).all():
        return is_coefficient
    for axis in np.flatnonzero(model.bounded | (model.size <= _FEW_PARAMETERS)):
        moved = typical_means(x + _TRIAL_MOVE * (np.arange(len(x)) == axis))
        is_coefficient[axis] = np.abs(moved - here).max() > _NO_CHANGE * np.abs(here).max()
    return is_coefficient
