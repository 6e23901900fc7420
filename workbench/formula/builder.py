"""A regression as an ordinary PyMC model."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from workbench.formula.families import FAMILIES
from workbench.formula.groups import Grouping
from workbench.formula.links import LINKS
from workbench.formula.regression import Regression
from workbench.graph.declaration import Declaration
from workbench.graph.modes import Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionDeclaration(Declaration):
    regression: Regression


def declare(name: str, regression: Regression) -> RegressionDeclaration:
    return _Builder(regression).declaration(name)


class _Builder:
    def __init__(self, regression: Regression) -> None:
        self.regression, self.priors = regression, regression.priors
        self.labels: dict[str, tuple[str, ...]] = {}
        self.roles: dict[str, str] = {}
        self.correlations: list[str] = []
        self.model = pm.Model(model=None)

    def declaration(self, name: str) -> RegressionDeclaration:
        regression = self.regression
        family, response, weights = FAMILIES[regression.family], regression.response, regression.variables.weights
        with self.model:
            eta = self._fixed_part()
            further = {label: self._parameter(label) for label in family.further}
            for grouping in regression.groupings:
                eta = eta + self._random_part(grouping)
            mean = LINKS[regression.link].in_graph(
                pm.math, eta if regression.offset is None else eta + regression.offset
            )
            y = family.observe(self._free_name(response.label), mean, further, response.values, response.trials)
            if weights is not None:
                repeats = pm.Potential(
                    self._free_name("repeats"), (weights - 1) * pm.logp(y, self.model.rvs_to_values[y])
                )
                self.roles[repeats.name] = "likelihood"
        return RegressionDeclaration(
            name, self.model, self.roles, self.labels, weights, tuple(self.correlations), regression=regression
        )

    def _free_name(self, wanted: str) -> str:
        """PyMC keeps slashes, double colons and trailing double underscores for itself."""
        name = wanted.replace("/", "∕").replace("::", ":").strip(":_") or "y"
        while name in self.model.named_vars or name in self.model.coords or name in ("chain", "draw"):
            name += "'"
        return name

    def _parameter(self, label: str) -> Tensor:
        variable = self.priors[label].variable(self._free_name(label))
        self.labels[variable.name] = (label,)
        return variable

    def _fixed_part(self) -> Tensor:
        design, coefficients = self.regression.design, self.regression.coefficients
        if not coefficients:
            return pt.zeros(design.length)
        normal = [label for label in coefficients if self.priors[label].distribution == "Normal"]
        parts, order = [], list(normal)
        if normal:
            self.model.add_coord("coefficient", normal)
            centres, widths = np.array([self.priors[label].arguments for label in normal], float).T
            parts.append(pm.Normal("beta", centres, widths, dims="coefficient"))
            self.labels["beta"] = tuple(normal)
        order += [label for label in coefficients if self.priors[label].distribution != "Normal"]
        parts += [self._parameter(label)[None] for label in order[len(normal) :]]
        beta = (
            parts[0]
            if order == coefficients and len(parts) == 1
            else pt.concatenate(parts)[[*map(order.index, coefficients)]]
        )
        wide = [piece for piece in design.pieces if piece.is_wide]
        narrow = design.columns_of([piece for piece in design.pieces if not piece.is_wide])
        terms = [pt.dot(design.narrow, beta[narrow] if wide else beta)] if narrow.size else []
        for piece in wide:
            columns, values = piece.entries()
            terms.append(beta[design.columns_of([piece])[columns]] * values)
        return sum(terms[1:], terms[0])

    def _random_part(self, grouping: Grouping) -> Tensor:
        """Standard normal z, mixed by the Cholesky factor of the correlations and scaled by each sigma."""
        dim, size = self._free_name(f"{grouping.name}_level"), len(grouping.sigmas)
        self.model.add_coord(dim, grouping.factor.levels)
        sigmas = [self._parameter(label) for label in grouping.sigmas]
        partial = dict(
            zip(combinations(range(size), 2), map(self._correlation, grouping.correlation_priors), strict=False)
        )
        # The likelihood is the same either way, but NUTS mixes better centred where the groups are well told apart.
        centred = size == 1 and self.regression.tells_apart(grouping)
        z = [
            pm.Normal(self._free_name(f"{label}_z"), 0, sigmas[0] if centred else 1, dims=dim)
            for label in grouping.labels
        ]
        self.roles |= {variable.name: "latent" for variable in z}
        total: Any = 0.0
        for j, label in enumerate(grouping.labels):
            mixed, remainder = [], 1.0
            for i in (i for i in range(j) if (i, j) in partial):
                mixed.append(remainder * partial[i, j] * z[i])
                remainder = remainder * pt.sqrt((1 - partial[i, j]) * (1 + partial[i, j]))
            effect = pm.Deterministic(
                self._free_name(label), z[0] if centred else sigmas[j] * sum(mixed, remainder * z[j]), dims=dim
            )
            total = total + effect[grouping.factor.codes] * grouping.effects.narrow[:, j]
        return total

    def _correlation(self, label: str) -> Tensor:
        variable = self._parameter(label)
        self.correlations.append(variable.name)
        return variable
