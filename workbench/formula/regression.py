"""One formula, family and link on a table's rows, and the PyMC model that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from workbench.arrays import Array
from workbench.errors import InputError
from workbench.formula.bases import mean_and_sd
from workbench.formula.families import FAMILIES
from workbench.formula.groups import Grouping
from workbench.formula.links import LINKS
from workbench.formula.matrix import DesignMatrix
from workbench.formula.priors import POSITIVE, UNIT, Prior
from workbench.formula.response import Response
from workbench.formula.terms import Formula, term_label
from workbench.formula.variables import Variables
from workbench.graph.declaration import Declaration
from workbench.graph.modes import Tensor

_WIDTH = 2.5  # of a default prior, in standard deviations of the outcome on the link's scale


@dataclass(frozen=True, eq=False)
class Regression:
    formula: Formula
    family: str
    link: str
    variables: Variables
    response: Response
    design: DesignMatrix
    offset: Array | None
    groupings: list[Grouping]
    chosen_priors: Mapping[str, Prior]

    @cached_property
    def coefficients(self) -> list[str]:
        """A column that shares its name with another parameter keeps the backticks of a formula."""
        taken = {*FAMILIES[self.family].further, *(label for g in self.groupings for label in g.parameter_labels)}
        labels = []
        for label in self.design.labels:
            while label in taken:
                label = f"`{label}`"
            labels.append(label)
            taken.add(label)
        return labels

    @cached_property
    def _outcome_scale(self) -> tuple[float, float]:
        """The outcome's level and spread on the scale of the link."""
        y, trials, weights = self.response.values, self.response.trials, self.variables.weights
        if self.link == "identity":
            mean, sd = mean_and_sd(y if self.offset is None else y - self.offset, weights)
            return mean, sd or abs(mean) or 1.0
        rows = len(y) if weights is None else weights.sum()
        mean = np.average(y, weights=weights) / (1.0 if trials is None else np.average(trials, weights=weights))
        mean = (mean if mean > 0 else 0.5 / rows) if self.link == "log" else np.clip(mean, 0.5 / rows, 1 - 0.5 / rows)
        return float(
            LINKS[self.link].forward(mean) - (0.0 if self.offset is None else np.average(self.offset, weights=weights))
        ), 1.0

    @cached_property
    def default_priors(self) -> dict[str, Prior]:
        """Wide enough for a change of one SD in a predictor, or of one level, to move the outcome by a great deal."""
        level, scale = self._outcome_scale
        means, spreads = self.design.column_moments(self.variables.weights)
        widths = _WIDTH * scale / spreads
        has_intercept = () in self.formula.terms
        if has_intercept:  # as wide as the slopes make it, so that it does not tie them to the origin
            widths[0] = np.linalg.norm(np.append(means[1:] * widths[1:], _WIDTH * scale))
        else:
            widths = np.hypot(widths, _WIDTH * level / np.maximum(spreads, np.abs(means)))
        centres = [_rounded(level, widths[0]) if has_intercept and not i else 0.0 for i in range(len(widths))]
        priors = {
            c: Prior("Normal", (m, _rounded(w, w))) for c, m, w in zip(self.coefficients, centres, widths, strict=True)
        }
        sd = mean_and_sd(self.response.values, self.variables.weights)[1] or 1.0
        priors |= {name: prior(_rounded(sd, sd)) for name, prior in FAMILIES[self.family].further.items()}
        for grouping in self.groupings:
            widths = _WIDTH * scale / grouping.effects.column_moments(self.variables.weights)[1]
            priors |= {s: Prior("HalfNormal", (_rounded(w, w),)) for s, w in zip(grouping.sigmas, widths, strict=True)}
            priors |= grouping.correlation_priors
        return priors

    @cached_property
    def prior_names(self) -> dict[str, list[str]]:
        """The parameters that each name in --prior sets. A term's name sets all its coefficients."""
        names: dict[str, list[str]] = {}
        for piece in self.design.pieces:
            names.setdefault(term_label(piece.term), []).extend(
                self.coefficients[i] for i in self.design.columns_of([piece])
            )
        return names | {label: [label] for label in self.default_priors}

    @cached_property
    def _chosen(self) -> dict[str, Prior]:
        chosen = sorted(
            (name for name in self.chosen_priors if name in self.prior_names), key=lambda n: n in self.default_priors
        )
        priors = {label: self.chosen_priors[name] for name in chosen for label in self.prior_names[name]}
        for label, prior in priors.items():
            low, high = self.default_priors[label].range
            if prior.range[0] < low or prior.range[1] > high:
                example = {POSITIVE: "HalfNormal or LogNormal", UNIT: "Beta"}.get((low, high), "Uniform")
                raise InputError(
                    f"{label} lies between {low:g} and {high:g}, and its prior {prior.typeset()} does not. "
                    f"Use one such as {example}."
                )
        return priors

    @property
    def priors(self) -> dict[str, Prior]:
        return self.default_priors | self._chosen

    @property
    def has_default_priors(self) -> bool:
        return len(self._chosen) < len(self.default_priors)


def _rounded(value: float, width: float) -> float:
    """To two digits of the width, so that the prior that is printed is the prior that was used."""
    return float(round(value, 1 - int(np.floor(np.log10(width)))))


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
        """Non-centred: standard normal z, mixed by the Cholesky factor of the correlations and scaled by each sigma."""
        dim, size = self._free_name(f"{grouping.name}_level"), len(grouping.sigmas)
        self.model.add_coord(dim, grouping.factor.levels)
        sigmas = [self._parameter(label) for label in grouping.sigmas]
        partial = dict(
            zip(combinations(range(size), 2), map(self._correlation, grouping.correlation_priors), strict=False)
        )
        z = [pm.Normal(self._free_name(f"{label}_z"), 0, 1, dims=dim) for label in grouping.labels]
        self.roles |= {variable.name: "latent" for variable in z}
        total: Any = 0.0
        for j, label in enumerate(grouping.labels):
            mixed, remainder = [], 1.0
            for i in (i for i in range(j) if (i, j) in partial):
                mixed.append(remainder * partial[i, j] * z[i])
                remainder = remainder * pt.sqrt((1 - partial[i, j]) * (1 + partial[i, j]))
            effect = pm.Deterministic(self._free_name(label), sigmas[j] * sum(mixed, remainder * z[j]), dims=dim)
            total = total + effect[grouping.factor.codes] * grouping.effects.narrow[:, j]
        return total

    def _correlation(self, label: str) -> Tensor:
        variable = self._parameter(label)
        self.correlations.append(variable.name)
        return variable
