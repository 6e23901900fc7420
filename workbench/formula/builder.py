"""Declare a regression as an ordinary PyMC model, which is then read and fitted as a handwritten one is.

This module builds the priors and the linear predictors. The outcome's kind builds the likelihood out of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from workbench.common.arrays import Array, Matrix
from workbench.formula.design.groupings import Grouping, Loadings, Partials
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.design.matrix import Piece
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.family import GraphLibrary
from workbench.formula.families.kinds.single_number import NumericOutcome
from workbench.formula.families.links import LINKS
from workbench.formula.families.response import Response
from workbench.formula.language.typed_priors import REAL_LINE, Prior
from workbench.formula.regression import Regression
from workbench.graph.declaration import Declaration
from workbench.graph.distributions.centred_normal import CentredNormal
from workbench.graph.distributions.custom import CUSTOM_DISTRIBUTIONS, CumulativeRV, IntervalRV
from workbench.graph.distributions.partial_likelihood import PartialLikelihood
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.partial.ranking import Ranking

_LIBRARY = GraphLibrary(
    pm, pt, ours={**CUSTOM_DISTRIBUTIONS, "Cumulative": CumulativeRV, "IntervalCensored": IntervalRV}
)
_MISSING_TRANSFORMS = {"LogitNormal": {"default_transform": pm.distributions.transforms.logodds}}  # PyMC gives none
_RESERVED = ("chain", "draw", "beta", "coefficient")
_MOST_PROFILED_LEVELS = 50  # the coefficients of one factor, over all the levels of an outcome
_THRESHOLD_GRID = np.linspace(-16, 16, 8001)  # which holds nearly all the mass of any default prior on a threshold


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionDeclaration(Declaration):
    """A declared model that keeps the regression which it was built from."""

    regression: Regression


def regression_of(declaration: Declaration) -> Regression | None:
    """Return the regression from which a model was built, or None if it was written by hand."""
    return declaration.regression if isinstance(declaration, RegressionDeclaration) else None


def declare(name: str, regression: Regression) -> RegressionDeclaration:
    """Return the regression as a PyMC model of that name. Nothing is compiled."""
    with interpreting():
        return _Builder(regression).declaration(name)


def log_densities(family: str, parameters: list[Array], response: Response) -> Array:
    """Return the log density of each outcome, given the parameters in its row. The family is of numbers or of times."""
    kind = FAMILIES[family].kind
    assert isinstance(kind, NumericOutcome)
    with interpreting(), pm.Model(model=None) as model:
        # Read as any model is, since PyMC's own arithmetic loses every digit where a parameter is all but infinite.
        one = pt.exp(pm.Flat("zero"))
        distribution = kind.distribution(FAMILIES[family], [one * values for values in parameters], response, _LIBRARY)
        model.register_rv(distribution, "y", observed=response.values)
    return ModelGraph(Declaration(family, model)).compiled.likelihood.rows(np.zeros(1))


def _levels_of_large_factors(regression: Regression) -> frozenset[str]:
    """Return the labels of the coefficients of each wide piece that has too many for a profile each."""
    labels_by_piece: dict[Piece, list[str]] = {}
    for linear in regression.linear:
        for piece in linear.design.wide_pieces:
            positions = linear.positions[linear.design.columns_of([piece])]
            labels_by_piece.setdefault(piece, []).extend(regression.coefficients[i] for i in positions)
    large = (labels for labels in labels_by_piece.values() if len(labels) > _MOST_PROFILED_LEVELS)
    return frozenset(label for labels in large for label in labels)


def _log_chance_of_order(priors: list[Prior]) -> float:
    """Return the log probability that independent normals come out in ascending order."""
    chance = np.ones(len(_THRESHOLD_GRID))  # that those so far are in order, and all below each point
    for prior in priors:
        density = stats.norm.pdf(_THRESHOLD_GRID, *prior.arguments)
        chance = cumulative_trapezoid(chance * density, _THRESHOLD_GRID, initial=0)
    return float(np.log(chance[-1]))


def _log_density(prior: Prior, value: Tensor) -> Tensor:
    return pm.logp(getattr(pm, prior.distribution).dist(**prior.keywords), value)


class _Builder:
    """Builds one model. Its public methods but `declaration` are the steps that a kind calls, as a `ModelBuilder`.

    The parameters are reported in the order in which they are made.
    """

    library = _LIBRARY

    def __init__(self, regression: Regression) -> None:
        self.regression = regression
        self.family = FAMILIES[regression.family]
        self.priors = regression.priors
        self.model = pm.Model(model=None)
        # These become the fields of the declaration, which documents them.
        self.labels: dict[str, tuple[str, ...]] = {}
        self.roles: dict[str, str] = {}
        self.correlations: list[str] = []
        self.normalised: list[str] = []
        self.weights: Array | None = None
        self.repeats: str | None = None
        with self.model:
            self.beta = self._coefficients()

    def declaration(self, name: str) -> RegressionDeclaration:
        """Add the likelihood, and return the finished model."""
        kind = self.regression.kind
        with self.model:
            kind.add_likelihood(self.family, self.regression, self)
        is_unconstrained = all(prior.range == REAL_LINE for prior in self.priors.values())
        return RegressionDeclaration(
            name=name,
            model=self.model,
            roles=self.roles,
            labels=self.labels,
            weights=self.weights,
            repeats=self.repeats,
            is_concave=is_unconstrained and kind.is_concave,
            correlations=tuple(self.correlations),
            normalised=tuple(self.normalised),
            nuisance=_levels_of_large_factors(self.regression),
            regression=self.regression,
        )

    def linear_predictors(self) -> list[Tensor]:
        """Make the random effects, and return the first parameter's linear predictor, or one for each level."""
        regression = self.regression
        predictors = [self._fixed_part(linear) for linear in regression.linear if not linear.parameter]
        for grouping, is_centred in zip(regression.groupings, regression.learnt.samples_centred, strict=True):
            predictors[0] = predictors[0] + self._random_part(grouping, is_centred)
        return predictors

    def family_parameters(self) -> list[Tensor]:
        """Make the constants and the random effects, and return each of the family's parameters on its own scale."""
        regression = self.regression
        further = {name: self._parameter(name) for name in regression.constants}
        for linear in regression.linear:
            if linear.parameter:
                link = LINKS[self.family.further[linear.parameter].links[0]]
                further[linear.parameter] = link.inverse(pm.math, self._fixed_part(linear))
        (eta,) = self.linear_predictors()
        return [LINKS[regression.link].inverse(pm.math, eta), *(further[name] for name in self.family.further)]

    def thresholds(self) -> Tensor:
        """Return the thresholds. Their prior is cut off where they are out of order, and a default is scaled up."""
        labels = self.regression.thresholds
        if len(labels) > 1:
            is_default = self.regression.chosen.keys().isdisjoint(labels)
            log_mass = _log_chance_of_order([self.priors[label] for label in labels]) if is_default else 0.0
            potential = self._potential("order", pt.constant(np.array([-log_mass])), "prior")
            if is_default:
                self.normalised.append(potential.name)
        return self.beta[len(self.regression.coefficients) :]

    def observe(self, distribution: Tensor) -> None:
        """Make the outcome an observed variable with this distribution."""
        response = self.regression.response
        y = self.model.register_rv(distribution, self._free_name(response.label), observed=response.values)
        if (weights := self.regression.units.weights) is not None:
            self._repeat(pm.logp(y, self.model.rvs_to_values[y]), weights)

    def partial_design(self) -> Matrix:
        """Return the design for a partial likelihood. Any offset is its last column, whose coefficient is 1."""
        return self.regression.linear[0].as_matrix()

    def add_partial_likelihood(self, ranking: Ranking, weights: Array | None) -> None:
        """Add a partial likelihood on the `partial_design`, whose own terms have these weights."""
        beta = self.beta if self.regression.offset is None else pt.concatenate([self.beta, np.ones(1)])
        terms = self._potential(ranking.name.replace(" ", "_"), PartialLikelihood(ranking)(beta), "likelihood")
        if weights is not None:
            self._repeat(terms, weights)

    def _repeat(self, terms: Tensor, weights: Array) -> None:
        """Add each term of the log-likelihood again, as much as its weight exceeds 1."""
        self.weights = weights
        self.repeats = self._potential("repeats", (weights - 1) * terms, "likelihood").name

    def _free_name(self, wanted: str) -> str:
        """Return a name that is not taken. PyMC keeps slashes, double colons and trailing double underscores."""
        name = wanted.replace("/", "∕").replace("::", ":").strip(":_") or "y"
        while name in self.model.named_vars or name in self.model.coords or name in _RESERVED:
            name += "'"
        return name

    def _potential(self, name: str, value: Tensor, role: str) -> Tensor:
        potential = pm.Potential(self._free_name(name), value)
        self.roles[potential.name] = role
        return potential

    def _parameter(self, label: str) -> Tensor:
        """Make a scalar variable with that parameter's prior."""
        prior = self.priors[label]
        keywords = prior.keywords | _MISSING_TRANSFORMS.get(prior.distribution, {})
        variable = getattr(pm, prior.distribution)(self._free_name(label), **keywords)
        self.labels[variable.name] = (label,)
        return variable

    def _coefficients(self) -> Tensor:
        """Make the vector of coefficients and thresholds. Those with normal priors are one variable, `beta`."""
        labels = [*self.regression.coefficients, *self.regression.thresholds]
        if not labels:
            return pt.zeros(0)
        normal = [i for i, label in enumerate(labels) if self.priors[label].distribution == "Normal"]
        others = [i for i, label in enumerate(labels) if self.priors[label].distribution != "Normal"]
        self.labels["beta"] = tuple(labels[i] for i in normal)
        parts = [self._parameter(labels[i])[None] for i in others]
        if normal:
            parts.insert(0, self._normal_coefficients(normal, others, parts))
        return pt.concatenate(parts)[np.argsort(normal + others)] if others else parts[0]

    def _normal_coefficients(self, normal: list[int], others: list[int], other_values: list[Tensor]) -> Tensor:
        """Make `beta`, whose prior is on the centred design, given the other coefficients."""
        labels = self.labels["beta"]
        to_centred = self.regression.to_centred[normal]
        self.model.add_coord("coefficient", labels)
        self.roles["beta"] = "parameter"
        centres, widths = np.array([self.priors[label].arguments for label in labels], float).T
        if to_centred[:, others].any():
            centres = centres - pt.dot(to_centred[:, others], pt.concatenate(other_values))
        are_independent = np.count_nonzero(to_centred[:, normal]) == len(normal)
        if are_independent:
            return pm.Normal("beta", centres, widths, dims="coefficient")
        return CentredNormal("beta", to_centred[:, normal], centres, widths, dims="coefficient")

    def _fixed_part(self, linear: LinearPredictor) -> Tensor:
        """Return design·β + offset. A wide piece is a look-up of each row's coefficient, and no product."""
        design = linear.design
        offsets = [] if linear.offset is None else [linear.offset]
        if not linear.positions.size:
            return pt.add(pt.zeros(design.length), *offsets)
        has_all = len(linear.positions) == len(self.regression.to_centred)
        beta = self.beta if has_all else self.beta[linear.positions]
        terms = []
        narrow = design.columns_of(design.narrow_pieces)
        if narrow.size:
            terms.append(pt.dot(design.narrow, beta[narrow] if design.wide_pieces else beta))
        for piece in design.wide_pieces:
            columns, values = piece.entries()
            terms.append(beta[pt.constant(design.columns_of([piece])[columns])] * values)
        first, *rest = terms
        return sum([*rest, *offsets], first)

    def _random_part(self, grouping: Grouping, is_centred: bool) -> Tensor:
        """Make a grouping's variables, and return what its effects add to each row.

        The effects are standard normals z, mixed by the Cholesky factor of the correlations and scaled by each sigma.
        Where a lone intercept `is_centred`, z is the effect itself.
        """
        dim = self._free_name(f"{grouping.name}_level")
        self.model.add_coord(dim, grouping.factor.levels)
        sigmas = [self._parameter(label) for label in grouping.sigmas]
        correlations = [self._parameter(label) for label in grouping.correlation_priors]
        self.correlations += [variable.name for variable in correlations]
        partial = grouping.partial_correlations(correlations)
        z = [
            pm.Normal(self._free_name(f"{label}_z"), 0, sigmas[0] if is_centred else 1, dims=dim)
            for label in grouping.labels
        ]
        self.roles |= {variable.name: "latent" for variable in z}

        total: Any = 0.0
        cholesky = grouping.loadings(pm.math, partial)
        for j, label in enumerate(grouping.labels):
            mixed = sum(loading * z[i] for i, loading in cholesky[j].items())
            effect = pm.Deterministic(self._free_name(label), z[0] if is_centred else sigmas[j] * mixed, dims=dim)
            total = total + effect[pt.constant(grouping.factor.codes)] * grouping.effects.narrow[:, j]
        if self.regression.centred_sigmas(grouping):
            self._centre_prior(grouping, sigmas, partial, cholesky)
        return total

    def _centre_prior(self, grouping: Grouping, sigmas: list[Tensor], partial: Partials, cholesky: Loadings) -> None:
        """Move the default prior to the centred effects: half-normal sigmas, and LKJ(1) correlations.

        With K effects, the covariance then has the density ∏ HalfNormal(σ)/σᴷ in the centred σ, and centring keeps its
        volume. The potential is the log ratio of that density to the one that the variables were made with.
        """
        size = len(sigmas)
        log_ratios = []
        for label, (weights, prior) in self.regression.centred_sigmas(grouping).items():
            sigma = sigmas[grouping.sigmas.index(label)]
            loadings = [sum(weights[j] * sigmas[j] * cholesky[j][i] for j in range(i, size)) for i in range(size)]
            centred_sigma = pt.sqrt(sum(loading**2 for loading in loadings))
            log_ratios.append(_log_density(prior, centred_sigma) - _log_density(self.priors[label], sigma))
            log_ratios.append(size * pt.log(sigma / centred_sigma))
        for (i, _), correlation in partial.items():
            shape = (size - i) / 2  # under LKJ(1), a partial correlation is a symmetric beta on (−1, 1)
            if shape > 1:
                log_ratios.append(pm.logp(pm.Beta.dist(shape, shape), (1 + correlation) / 2))
        self.normalised.append(self._potential(f"{grouping.name}_centring", sum(log_ratios), "prior").name)
