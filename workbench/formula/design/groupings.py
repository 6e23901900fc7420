"""The groups of a formula: strata, and the grouping factors of random effects with the effects that vary by them.

A grouping's effects are normal, with a standard deviation each and a matrix of correlations. That matrix is built from
partial correlations, as in the C-vine of Lewandowski, Kurowicka and Joe (2009), so that any values between −1 and 1
make a valid one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from workbench.common.errors import InputError
from workbench.formula.design.matrix import DesignMatrix, design_matrix
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, RandomTerm, term_label
from workbench.formula.language.typed_priors import Prior
from workbench.formula.language.variables import Factor, Variables, crossed
from workbench.size_limits import MAX_RANDOM_EFFECTS

type Partials = dict[tuple[int, int], Any]  # the partial correlation of each pair of effects
type Loadings = list[dict[int, Any]]  # a Cholesky factor: each row's entries, by column


@dataclass(frozen=True, eq=False)
class Grouping:
    """One term of random effects on some rows."""

    name: str
    factor: Factor  # in rows to predict for, a group that the fit never saw has the code −1
    effects: DesignMatrix
    correlated: bool

    @property
    def _effect_names(self) -> list[str]:
        return ["1" if label == "Intercept" else label for label in self.effects.labels]

    @property
    def labels(self) -> list[str]:
        """The label of each effect, such as `1|site`."""
        return [f"{effect}|{self.name}" for effect in self._effect_names]

    @property
    def sigmas(self) -> list[str]:
        """The label of each effect's standard deviation."""
        return [f"{label}_sigma" for label in self.labels]

    @property
    def correlation_priors(self) -> dict[str, Prior]:
        """The default prior of each correlation, by its label. Beyond the first effect's, they are partial ones."""
        if not self.correlated:
            return {}
        effects = self._effect_names
        priors = {}
        for i, j in combinations(range(len(effects)), 2):
            given = f" given {', '.join(effects[:i])}" if i else ""
            priors[f"{effects[i]},{effects[j]}|{self.name}_corr{given}"] = Prior("Uniform", (-1.0, 1.0))
        return priors

    @property
    def parameter_labels(self) -> list[str]:
        """The labels of the standard deviations, and then of the correlations."""
        return [*self.sigmas, *self.correlation_priors]

    def partial_correlations(self, values: Iterable[Any]) -> Partials:
        """Return the values by pair of effects, given them in the order of `correlation_priors`."""
        return dict(zip(combinations(range(len(self.labels)), 2), values, strict=False))

    def loadings(self, math: Any, partial: Partials) -> Loadings:
        """Return the Cholesky factor of the effects' correlations. `math` is `pm.math` for graphs, or `ExprMath`."""
        rows = []
        for j in range(len(self.labels)):
            row = {}
            remainder = 1.0  # the length that is left for the rest of this row, which has length one
            for i in range(j):
                if (i, j) in partial:
                    row[i] = remainder * partial[i, j]
                    remainder = remainder * math.sqrt((1 - partial[i, j]) * (1 + partial[i, j]))
            row[j] = remainder
            rows.append(row)
        return rows


def strata_of(formula: Formula, variables: Variables) -> Factor | None:
    """Return each row's stratum, or None if the formula has no strata()."""
    if not formula.strata:
        return None
    observed = crossed([variables.labels(node) for node in formula.strata])
    return variables.factor(Node("call", "strata", formula.strata), observed)


def grouping_of(term: RandomTerm, variables: Variables, allow_new: bool = True) -> Grouping:
    """Return a random term on the variables' rows. A group that was not learnt is refused, unless `allow_new`."""
    name = term_label(term.group)
    observed = crossed([variables.labels(node) for node in term.group])
    factor = variables.factor(Node("call", "group", term.group), observed, allow_new)
    effects = design_matrix(term.effects, variables)
    if variables.learning and len(factor.levels) < 2:
        raise InputError(f"{name} has one group, so nothing can vary by it. Take that random effect out.")
    if len(effects.labels) > MAX_RANDOM_EFFECTS:
        raise InputError(
            f"{len(effects.labels)} effects vary by {name} in one term, and the limit is {MAX_RANDOM_EFFECTS}. "
            "Use fewer."
        )
    return Grouping(name, factor, effects, term.correlated)
