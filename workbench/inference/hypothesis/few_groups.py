"""A reference for the LR statistic that allows for the number of groups.

In a balanced gaussian trial of m clusters with k coefficients between them, G = m·log(1 + qF/(m − k)) exactly. The same
map serves other models. A quantity that takes the share b of its information from between the groups has (m − k)/b²
degrees of freedom, as Satterthwaite's rule gives, so a comparison within groups keeps its χ².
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
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.sparse_cholesky import Cholesky, factorised

_MANY = 200  # degrees of freedom, from which the χ² is left as it is
_FEWEST = 0.5
_STEP = 3e-5  # standard errors
_FAINT = 1e-9  # the weight of a distribution that is to pool nothing
_FEW_PARAMETERS = 12  # beyond which every unbounded one is taken for a coefficient
_NO_CHANGE = 1e-11  # relative
_RANK = 1e-6


class Reference(NamedTuple):
    df: float  # of F's denominator
    groups: float  # m, on the same footing

    @property
    def exists(self) -> bool:
        """Not where the coefficients have used up the groups."""
        return self.df >= _FEWEST

    def p_value(self, statistic: float, df: int) -> float:
        return float(fdtrc(df, self.df, np.expm1(statistic / self.groups) * self.df / df))

    def root_of_cutoff(self, level: float) -> float:
        """In place of z, for a profile interval."""
        return float(np.sqrt(self.groups * np.log1p(stdtrit(self.df, (1 + level) / 2) ** 2 / self.df)))

    def reach(self, level: float) -> float:
        """In place of z, for a Wald interval."""
        return float(stdtrit(self.df, (1 + level) / 2) * np.sqrt(self.groups / self.df))


class _Grouping(NamedTuple):
    number: int
    left: float  # of that number, by the coefficients
    between: Array  # the share of the information that is lost if its groups are not pooled, on the root's columns


@dataclass(frozen=True, eq=False)
class FewGroups:
    root: Array  # of the coefficients' covariance, given the other parameters
    groupings: list[_Grouping]

    @property
    def are_used_up(self) -> bool:
        return any(grouping.left < _FEWEST for grouping in self.groupings)

    def reference(self, gradients: Array) -> Reference | None:
        """For a test of the quantities that have these gradients. None where the χ² will do."""
        reaches = gradients @ self.root
        reaches = reaches[np.linalg.norm(reaches, axis=1) > 0]
        if not len(reaches) or not np.isfinite(reaches).all():
            return None
        span, found = orth(reaches.T / np.linalg.norm(reaches, axis=1), _RANK), Reference(inf, inf)
        for count, left, between in self.groupings:
            if (weight := float(np.mean(np.linalg.eigvalsh(span.T @ between @ span) ** 2))) > 1 / _MANY:
                found = min(found, Reference(left / weight, count / weight))
        return found if found.df < _MANY else None


def _moves_the_mean(marginal: Marginal, x: Array) -> Array:
    """Of a typical group. That tells a coefficient from a spread, whichever of them has bounds."""
    model = marginal.model
    found, means = ~model.bounded, [outcome.mean for outcome in model.outcomes if outcome.mean]

    def typical(at: Array) -> Array:
        mode = marginal.reweighted_mode(at, 0.0, 1.0)
        return np.full(1, np.nan) if mode is None else np.concatenate([mean.rows(mode) for mean in means])

    if means and np.isfinite(here := typical(x)).all():
        for axis in np.flatnonzero(model.bounded | (model.size <= _FEW_PARAMETERS)):
            change = np.abs(typical(x + 0.1 * (np.arange(len(x)) == axis)) - here).max()
            found[axis] = change > _NO_CHANGE * np.abs(here).max()
    return found


def few_groups_of(maximum: Maximum) -> FewGroups | None:
    model = maximum.model
    if not (model.likelihood + model.latent_density).is_rowwise or (marginal := model.laplace()) is None:
        return None
    steps = maximum.conditional_factor(_moves_the_mean(marginal, maximum.interior))
    if not steps.size or (mode := marginal.mode(maximum.optimum.inside)) is None:
        return None

    def information(factor: Cholesky, steps: Array, joint: Density | None = None) -> Array:
        up, down = (marginal.profiled(mode.x, factor, side * steps, joint)[0] for side in (_STEP, -_STEP))
        return np.asarray((up + down) / (2 * _STEP**2))

    values, vectors = np.linalg.eigh(information(mode.factor, steps))
    if not (root := steps @ (vectors / np.sqrt(np.abs(values)))[:, values > _RANK]).size:
        return None
    groupings, lengths = [], [term.length for term in model.latent_density.terms]
    for position, variable in enumerate(model.latents):
        weights = np.repeat(np.where(np.arange(len(lengths)) == position, _FAINT, 1.0), lengths)
        unpooled = model.likelihood + model.latent_density.with_weights(weights)
        factor = factorised(marginal.structure.pattern, marginal.information_at(mode.x, unpooled))
        if factor and (count := max(variable.shape, default=1)) > 1:
            between = np.eye(root.shape[1]) - information(factor, root, unpooled)
            used = np.trace(between) * count / len(variable.labels)
            groupings.append(_Grouping(count, max(count - float(used), 0.0), between))
    return FewGroups(root, groupings)
