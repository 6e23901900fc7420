"""A regression as an ordinary PyMC model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from workbench.arrays import Array
from workbench.formula.centred_normal import CentredNormal
from workbench.formula.families import FAMILIES, Family
from workbench.formula.groups import Grouping, Loadings, Partials
from workbench.formula.links import LINKS
from workbench.formula.priors import Prior
from workbench.formula.regression import Regression
from workbench.formula.response import Response
from workbench.graph.declaration import Declaration
from workbench.graph.modes import Tensor, interpreting

_RESERVED = ("chain", "draw", "beta", "coefficient")


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionDeclaration(Declaration):
    regression: Regression


def declare(name: str, regression: Regression) -> RegressionDeclaration:
    return _Builder(regression).declaration(name)


def log_densities(family: str, parameters: list[Array], response: Response) -> Array:
    """Of each outcome, given the family's parameters in its row."""
    with interpreting():
        distribution, arguments = _distribution(FAMILIES[family], parameters, response)
        return np.asarray(pm.logp(distribution.dist(**arguments), response.values).eval())


def _distribution(family: Family, parameters: list[Any], response: Response) -> tuple[Any, dict[str, Any]]:
    trials = {} if response.trials is None else {"n": response.trials}
    return getattr(pm, family.distribution), family.arguments(*parameters) | trials


def _log_density(prior: Prior, value: Tensor) -> Tensor:
    return pm.logp(getattr(pm, prior.distribution).dist(**prior.keywords), value)


class _Builder:
    def __init__(self, regression: Regression) -> None:
        self.regression, self.priors = regression, regression.priors
        self.labels: dict[str, tuple[str, ...]] = {}
        self.roles: dict[str, str] = {}
        self.correlations: list[str] = []
        self.normalised: list[str] = []
        self.model = pm.Model(model=None)

    def declaration(self, name: str) -> RegressionDeclaration:
        regression = self.regression
        family, response, weights = FAMILIES[regression.family], regression.response, regression.variables.weights
        with self.model:
            eta = self._fixed_part()
            further = [self._parameter(label) for label in family.further]
            for grouping in regression.groupings:
                eta = eta + self._random_part(grouping)
            eta = eta if regression.offset is None else eta + regression.offset
            location = LINKS[regression.link].inverse(pm.math, eta)
            distribution, arguments = _distribution(family, [location, *further], response)
            y = distribution(self._free_name(response.label), **arguments, observed=response.values)
            if weights is not None:
                repeats = pm.Potential(
                    self._free_name("repeats"), (weights - 1) * pm.logp(y, self.model.rvs_to_values[y])
                )
                self.roles[repeats.name] = "likelihood"
        return RegressionDeclaration(
            name,
            self.model,
            self.roles,
            self.labels,
            weights,
            tuple(self.correlations),
            tuple(self.normalised),
            regression=regression,
        )

    def _free_name(self, wanted: str) -> str:
        """PyMC keeps slashes, double colons and trailing double underscores for itself."""
        name = wanted.replace("/", "∕").replace("::", ":").strip(":_") or "y"
        while name in self.model.named_vars or name in self.model.coords or name in _RESERVED:
            name += "'"
        return name

    def _parameter(self, label: str) -> Tensor:
        prior = self.priors[label]
        variable = getattr(pm, prior.distribution)(self._free_name(label), **prior.keywords)
        self.labels[variable.name] = (label,)
        return variable

    def _fixed_part(self) -> Tensor:
        design, coefficients = self.regression.design, self.regression.coefficients
        if not coefficients:
            return pt.zeros(design.length)
        beta = self._coefficients()
        wide = [piece for piece in design.pieces if piece.is_wide]
        narrow = design.columns_of([piece for piece in design.pieces if not piece.is_wide])
        terms = [pt.dot(design.narrow, beta[narrow] if wide else beta)] if narrow.size else []
        for piece in wide:
            columns, values = piece.entries()
            terms.append(beta[pt.constant(design.columns_of([piece])[columns])] * values)
        return sum(terms[1:], terms[0])

    def _coefficients(self) -> Tensor:
        """Those with normal priors are one variable, and each of the others is one of its own."""
        labels = self.regression.coefficients
        normal = [i for i, label in enumerate(labels) if self.priors[label].distribution == "Normal"]
        others = sorted(set(range(len(labels))) - set(normal))
        self.labels["beta"] = tuple(labels[i] for i in normal)
        parts = [self._parameter(labels[i])[None] for i in others]
        if normal:
            parts.insert(0, self._normal_coefficients(normal, others, parts))
        return pt.concatenate(parts)[np.argsort(normal + others)] if others else parts[0]

    def _normal_coefficients(self, normal: list[int], others: list[int], other_values: list[Tensor]) -> Tensor:
        labels, to_centred = self.labels["beta"], self.regression.to_centred[normal]
        self.model.add_coord("coefficient", labels)
        self.roles["beta"] = "parameter"
        centres, widths = np.array([self.priors[label].arguments for label in labels], float).T
        if to_centred[:, others].any():
            centres = centres - pt.dot(to_centred[:, others], pt.concatenate(other_values))
        if np.count_nonzero(to_centred[:, normal]) == len(normal):
            return pm.Normal("beta", centres, widths, dims="coefficient")
        return CentredNormal("beta", to_centred[:, normal], centres, widths, dims="coefficient")

    def _random_part(self, grouping: Grouping) -> Tensor:
        """Standard normal z, mixed by the Cholesky factor of the correlations and scaled by each sigma."""
        dim, size = self._free_name(f"{grouping.name}_level"), len(grouping.sigmas)
        self.model.add_coord(dim, grouping.factor.levels)
        sigmas = [self._parameter(label) for label in grouping.sigmas]
        partial = grouping.partial_correlations(map(self._correlation, grouping.correlation_priors))
        # The likelihood is the same either way, but NUTS mixes better centred where the groups are well told apart.
        centred = size == 1 and self.regression.tells_apart(grouping)
        z = [
            pm.Normal(self._free_name(f"{label}_z"), 0, sigmas[0] if centred else 1, dims=dim)
            for label in grouping.labels
        ]
        self.roles |= {variable.name: "latent" for variable in z}
        total: Any = 0.0
        factor = grouping.loadings(pm.math, partial)
        for j, label in enumerate(grouping.labels):
            mixed = sum(loading * z[i] for i, loading in factor[j].items())
            effect = pm.Deterministic(self._free_name(label), z[0] if centred else sigmas[j] * mixed, dims=dim)
            total = total + effect[pt.constant(grouping.factor.codes)] * grouping.effects.narrow[:, j]
        if self.regression.centred_sigmas(grouping):
            self._centre_prior(grouping, sigmas, partial, factor)
        return total

    def _centre_prior(self, grouping: Grouping, sigmas: list[Tensor], partial: Partials, factor: Loadings) -> None:
        """Move the default prior to the centred effects: half-normal sigmas, and LKJ(1) correlations.

        The covariance then has the density ∏ HalfNormal(σ)/σᴷ in the centred σ, and centring keeps its volume.
        """
        size, change = len(sigmas), []
        for label, (weights, prior) in self.regression.centred_sigmas(grouping).items():
            own = sigmas[grouping.sigmas.index(label)]
            loadings = [sum(weights[j] * sigmas[j] * factor[j][i] for j in range(i, size)) for i in range(size)]
            centred = pt.sqrt(sum(loading**2 for loading in loadings))
            change += [
                _log_density(prior, centred) - _log_density(self.priors[label], own),
                size * pt.log(own / centred),
            ]
        for (i, _), value in partial.items():
            if (shape := (size - i) / 2) > 1:
                change.append(pm.logp(pm.Beta.dist(shape, shape), (1 + value) / 2))
        potential = pm.Potential(self._free_name(f"{grouping.name}_centring"), sum(change))
        self.roles[potential.name] = "prior"
        self.normalised.append(potential.name)

    def _correlation(self, label: str) -> Tensor:
        variable = self._parameter(label)
        self.correlations.append(variable.name)
        return variable
