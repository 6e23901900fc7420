"""A regression as an ordinary PyMC model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from workbench.common.arrays import Array
from workbench.formula.design.groupings import Grouping, Loadings, Partials
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES, Family, Kind
from workbench.formula.families.links import LINKS
from workbench.formula.families.response import Response
from workbench.formula.language.typed_priors import REAL_LINE, Prior
from workbench.formula.regression import Regression
from workbench.graph.declaration import Declaration
from workbench.graph.distributions.centred_normal import CentredNormal
from workbench.graph.distributions.custom import OWN, CumulativeRV
from workbench.graph.distributions.partial_likelihood import PartialLikelihood
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.descriptive.time_to_event import ends_of_follow_up
from workbench.likelihood.partial.conditional_logit import Matched
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.ranking import Ranking
from workbench.likelihood.rowwise.linear_predictor import dense

_RESERVED = ("chain", "draw", "beta", "coefficient")


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionDeclaration(Declaration):
    regression: Regression


def declare(name: str, regression: Regression) -> RegressionDeclaration:
    return _Builder(regression).declaration(name)


def log_densities(family: str, parameters: list[Array], response: Response) -> Array:
    """Of each outcome, given the family's parameters in its row."""
    with interpreting(), pm.Model(model=None) as model:
        # Read as any model is, since PyMC's own arithmetic loses every digit where a parameter is all but infinite.
        one = pt.exp(pm.Flat("zero"))
        distribution = _distribution(FAMILIES[family], [one * values for values in parameters], response)
        model.register_rv(distribution, "y", observed=response.values)
    return ModelGraph(Declaration(family, model)).compiled.likelihood.rows(np.zeros(1))


def _distribution(family: Family, parameters: list[Any], response: Response) -> Tensor:
    size, follow_up = len(response.values), response.follow_up
    if family.kind is Kind.TIME:
        entry = 0.0 if follow_up is None or follow_up.start is None else follow_up.start
        limit = np.inf if follow_up is None else ends_of_follow_up(follow_up)
        arguments = entry, limit, pt.log(parameters[0]), family.shape(*parameters[1:])
        return OWN[family.distribution]()(*(pt.as_tensor(value, dtype="float64") for value in arguments), size=size)
    named = family.arguments(*parameters) | ({} if response.trials is None else {"n": response.trials})
    if family.distribution in OWN:
        return OWN[family.distribution]()(*named.values(), size=size)
    return getattr(pm, family.distribution).dist(**named, shape=size)


def _log_chance_of_order(priors: list[Prior]) -> float:
    """That independent normals come out ascending."""
    grid, chance = np.linspace(-16, 16, 8001), np.ones(8001)
    for prior in priors:
        chance = cumulative_trapezoid(chance * stats.norm.pdf(grid, *prior.arguments), grid, initial=0)
    return float(np.log(chance[-1]))


def _log_density(prior: Prior, value: Tensor) -> Tensor:
    return pm.logp(getattr(pm, prior.distribution).dist(**prior.keywords), value)


class _Builder:
    def __init__(self, regression: Regression) -> None:
        self.regression, self.priors = regression, regression.priors
        self.labels: dict[str, tuple[str, ...]] = {}
        self.roles: dict[str, str] = {}
        self.correlations: list[str] = []
        self.normalised: list[str] = []
        self.frequencies = regression.variables.weights  # of the likelihood's own rows
        self.model = pm.Model(model=None)

    def declaration(self, name: str) -> RegressionDeclaration:
        regression = self.regression
        repeats = None
        with self.model:
            beta = self._coefficients()
            logp = self._partial(beta) if regression.kind in (Kind.COX, Kind.MATCHED) else self._observed(beta)
            if (weights := self.frequencies) is not None:
                repeats = self._potential("repeats", (weights - 1) * logp(), "likelihood").name
        is_free = all(prior.range == REAL_LINE for prior in self.priors.values())
        return RegressionDeclaration(
            name,
            self.model,
            self.roles,
            self.labels,
            weights,
            repeats,
            is_concave=is_free and regression.kind not in (Kind.NUMBER, Kind.TIME),
            correlations=tuple(self.correlations),
            normalised=tuple(self.normalised),
            regression=regression,
        )

    def _potential(self, name: str, value: Tensor, role: str) -> Tensor:
        potential = pm.Potential(self._free_name(name), value)
        self.roles[potential.name] = role
        return potential

    def _observed(self, beta: Tensor) -> Callable[[], Tensor]:
        """Gives a way to each row's log density."""
        regression = self.regression
        family, response = FAMILIES[regression.family], regression.response
        etas = [self._linear(own, beta) for own in regression.linear]
        further = {name: self._parameter(name) for name in regression.constants}
        for own, eta in zip(regression.linear, etas, strict=True):
            if own.parameter:
                further[own.parameter] = LINKS[family.further[own.parameter].links[0]].inverse(pm.math, eta)
        eta = sum(map(self._random_part, regression.groupings), etas[0])
        if family.kind is Kind.ORDERED:
            thresholds = self._thresholds(beta)
            distribution = CumulativeRV(regression.link, len(regression.thresholds))(eta, thresholds)
        elif family.kind is Kind.LABELS:
            distribution = pm.Categorical.dist(logit_p=pt.stack([pt.zeros(len(response.values)), *etas], axis=-1))
        else:
            parameters = [LINKS[regression.link].inverse(pm.math, eta), *map(further.__getitem__, family.further)]
            distribution = _distribution(family, parameters, response)
        y = self.model.register_rv(distribution, self._free_name(response.label), observed=response.values)
        return lambda: pm.logp(y, self.model.rvs_to_values[y])

    def _thresholds(self, beta: Tensor) -> Tensor:
        """Their prior is cut off where they are out of order, and is scaled up for that if it is the default."""
        labels = self.regression.thresholds
        if len(labels) > 1:
            is_default = self.regression.chosen.keys().isdisjoint(labels)
            lost = _log_chance_of_order([self.priors[label] for label in labels]) if is_default else 0.0
            potential = self._potential("order", pt.constant(np.array([-lost])), "prior")
            self.normalised += [potential.name] * is_default
        return beta[len(self.regression.coefficients) :]

    def _partial(self, beta: Tensor) -> Callable[[], Tensor]:
        regression = self.regression
        matrix, offset = dense(regression.design.whole), regression.offset
        if offset is not None:  # a column whose coefficient is 1
            matrix, beta = np.column_stack([matrix, offset]), pt.concatenate([beta, np.ones(1)])
        ranking: Ranking
        if regression.follow_up:
            ranking = Cox.of(regression.follow_up, matrix)
        else:
            assert regression.strata
            is_case, weights = regression.response.values == 1, regression.variables.weights
            ranking = matched = Matched.of(matrix, is_case, regression.strata.codes, weights)
            self.frequencies = matched.frequencies
        potential = self._potential(ranking.name.replace(" ", "_"), PartialLikelihood(ranking)(beta), "likelihood")
        return lambda: potential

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

    def _linear(self, own: LinearPredictor, beta: Tensor) -> Tensor:
        design, offset = own.design, [] if own.offset is None else [own.offset]
        if not own.positions.size:
            return pt.add(pt.zeros(design.length), *offset)
        beta = beta if len(own.positions) == len(self.regression.to_centred) else beta[own.positions]
        wide = [piece for piece in design.pieces if piece.is_wide]
        narrow = design.columns_of([piece for piece in design.pieces if not piece.is_wide])
        terms = [pt.dot(design.narrow, beta[narrow] if wide else beta)] if narrow.size else []
        for piece in wide:
            columns, values = piece.entries()
            terms.append(beta[pt.constant(design.columns_of([piece])[columns])] * values)
        return sum([*terms[1:], *offset], terms[0])

    def _coefficients(self) -> Tensor:
        """Those with normal priors are one variable, and each of the others is one of its own."""
        if not (labels := [*self.regression.coefficients, *self.regression.thresholds]):
            return pt.zeros(0)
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
        self.normalised.append(self._potential(f"{grouping.name}_centring", sum(change), "prior").name)

    def _correlation(self, label: str) -> Tensor:
        variable = self._parameter(label)
        self.correlations.append(variable.name)
        return variable
