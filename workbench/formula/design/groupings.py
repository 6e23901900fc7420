"""Random effects: a grouping factor, and the effects that vary by it."""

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

type Partials = dict[tuple[int, int], Any]
type Loadings = list[dict[int, Any]]  # each row's entries, by column


@dataclass(frozen=True, eq=False)
class Grouping:
    name: str
    factor: Factor  # in new rows, a group that the fit never saw has the code −1
    effects: DesignMatrix
    correlated: bool

    @property
    def _effects(self) -> list[str]:
        return ["1" if label == "Intercept" else label for label in self.effects.labels]

    @property
    def labels(self) -> list[str]:
        return [f"{effect}|{self.name}" for effect in self._effects]

    @property
    def sigmas(self) -> list[str]:
        return [f"{label}_sigma" for label in self.labels]

    @property
    def correlation_priors(self) -> dict[str, Prior]:
        """Beyond the first effect's they are partial correlations, so that any values make a valid matrix."""
        effects, priors = self._effects, {}
        for i, j in combinations(range(len(effects)) if self.correlated else [], 2):
            given = f" given {', '.join(effects[:i])}" if i else ""
            priors[f"{effects[i]},{effects[j]}|{self.name}_corr{given}"] = Prior("Uniform", (-1.0, 1.0))
        return priors

    @property
    def parameter_labels(self) -> list[str]:
        return [*self.sigmas, *self.correlation_priors]

    def partial_correlations(self, values: Iterable[Any]) -> Partials:
        """By pair of effects, from values in the order of `correlation_priors`."""
        return dict(zip(combinations(range(len(self.labels)), 2), values, strict=False))

    def loadings(self, math: Any, partial: Partials) -> Loadings:
        """The Cholesky factor of the effects' correlation matrix, as graphs or as expressions."""
        rows = []
        for j in range(len(self.labels)):
            row, remainder = {}, 1.0
            for i in (i for i in range(j) if (i, j) in partial):
                row[i] = remainder * partial[i, j]
                remainder = remainder * math.sqrt((1 - partial[i, j]) * (1 + partial[i, j]))
            rows.append(row | {j: remainder})
        return rows


def strata_of(formula: Formula, variables: Variables) -> Factor | None:
    if not formula.strata:
        return None
    return variables.factor(
        Node("call", "strata", formula.strata), crossed(list(map(variables.labels, formula.strata)))
    )


def grouping_of(term: RandomTerm, variables: Variables) -> Grouping:
    name, factor = term_label(term.group), crossed(list(map(variables.labels, term.group)))
    factor = variables.factor(Node("call", "group", term.group), factor, allow_new=True)
    effects = design_matrix(term.effects, variables)
    if variables.learning and len(factor.levels) < 2:
        raise InputError(f"{name} has one group, so nothing can vary by it. Take that random effect out.")
    if len(effects.labels) > MAX_RANDOM_EFFECTS:
        raise InputError(
            f"{len(effects.labels)} effects vary by {name} in one term, and the limit is {MAX_RANDOM_EFFECTS}. "
            "Use fewer."
        )
    return Grouping(name, factor, effects, term.correlated)
