"""Read a `pm.Model` into a `CompiledModel`.

1. Set aside the variables that are only predictions.
2. Give each free variable and Potential its role: parameter or latent, likelihood or prior (`graph.roles`).
3. Replace each free variable by its value, so that no prior is left in the likelihood's graph.
4. Turn each log density into a `Term`, which goes row by row if it can (`graph.term_builder`).
5. Note what stands in the way of a maximum, and which densities lack their normalising constant.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError, replace_rvs_by_values
from pytensor.graph.replace import graph_replace

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.declaration import Declaration
from workbench.graph.nodes import is_continuous, op_name, outputs_on, value_ancestors
from workbench.graph.observed_variables import Simulator, outcome_of
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.discrete_latents import NotSummableError, range_of, read_discrete_latents
from workbench.graph.reading.named_variables import VariableReader
from workbench.graph.reading.normalisation import Normalisation, flat_values, log_density, missing_constant
from workbench.graph.reading.places import places_of
from workbench.graph.reading.refusals import (
    blaming,
    check_no_minibatch,
    check_outcome,
    check_whole_numbers_stay_whole,
    obstacle_to_mle,
    repeatable,
)
from workbench.graph.reading.rereading import ChainedTerms, fed_by_outcomes, with_latents_held
from workbench.graph.reading.typesetting import Typesetter
from workbench.graph.roles.assignment import imputed_variables, parts_of
from workbench.graph.roles.latent_rules import Reason
from workbench.graph.roles.predicted_variables import predictions_of, without
from workbench.graph.term_builder import TermBuilder
from workbench.inference.checks.prior_share import with_vague_priors
from workbench.inference.places.axes import Places
from workbench.likelihood.conditioning import conditioned
from workbench.likelihood.density import Density
from workbench.likelihood.discrete.latent_sets import DiscreteLatents
from workbench.likelihood.integration import BY_LAPLACE
from workbench.likelihood.likelihood_kinds import LikelihoodKind, PartialKind, RowwiseKind
from workbench.likelihood.model import CompiledModel, Outcome, Variable
from workbench.likelihood.summation import SummedKind, SummedLaplaceKind
from workbench.likelihood.term import Term
from workbench.size_limits import MAX_PARAMETERS

_STEP_PAST_BOUND = 0.01  # as a share of the distance from a point inside the range to its bound
_LEAST_RISE = 1e-9  # in the log-likelihood; less may be rounding


class ModelGraph:
    """A declared model, with its graph read into densities.

    Parameters
    ----------
    declaration
        The model to read.
    row_by_row
        Whether to look for terms that can be evaluated row by row. If not, PyTensor evaluates them all.

    Attributes
    ----------
    compiled
        The result: the densities and the variables, as functions of unconstrained coordinates.
    model
        The `pm.Model` as it was declared.
    fitted_model
        The same without its `predictions`.
    parts
        Its free variables and Potentials, by role.
    free
        The parameters and then the latent variables, in the order of the coordinates.
    valued
        For each of the model's tensors that is needed, the same with every free variable replaced by its value.
    discrete_ranges
        The range of each discrete latent variable, by its name.
    vague
        The names of variables that looked latent, but are taken for parameters because their priors are vague.

    Raises
    ------
    InputError
        If the model has no data, has too many parameters, or cannot be evaluated.
    """

    def __init__(self, declaration: Declaration, row_by_row: bool = True) -> None:
        self.declaration = declaration
        self.model = declaration.model
        check_no_minibatch(self.model, declaration.name)
        with interpreting(), blaming(declaration.name, self.model):
            self.predictions = predictions_of(self.model, declaration.roles)
            self.fitted_model = without(self.model, self.predictions)
            check_whole_numbers_stay_whole(self.fitted_model)
            self.typesetter = Typesetter(self.model, self.predictions)
            roles = {**declaration.guesses, **declaration.roles}
            self._read(roles, row_by_row)

            # Whether a prior is vague shows only against the compiled likelihood, so the model may be read twice.
            guessed_latents = [rv.name for rv in self.parts.latents_by(Reason.OWN_ROWS)]
            self.vague = with_vague_priors(self.compiled, guessed_latents)
            if self.vague:
                self._read(roles | dict.fromkeys(self.vague, "parameter"), row_by_row)

    @property
    def is_row_by_row(self) -> bool:
        """Return whether terms that can be evaluated row by row were looked for."""
        return self.builder.row_by_row

    def agrees_at(self, x: Array) -> bool:
        """Return whether the row-by-row terms have the values of PyMC's graph, at a point in PyMC's coordinates."""
        return self.builder.agrees_with_graphs(x)

    def distribution(self, rv: Tensor) -> Tensor:
        """Return a random variable whose arguments are functions of the free variables' values."""
        inputs = [self.valued.get(argument, argument) for argument in rv.owner.inputs]
        return outputs_on(rv.owner, inputs)[rv.index]

    def log_posterior(self) -> Tensor:
        """Return PyMC's own log density of the unconstrained variables, without outcomes that are merely missing."""
        logp = self.fitted_model.logp([*self.free, *self.model.observed_RVs, *self.model.potentials])
        return pt.add(logp, *self.missing_constants.values())

    @cached_property
    def missing_constants(self) -> dict[str, Tensor]:
        """Return, by the variable's name, each normalising constant that PyMC leaves out and that is added here."""
        constants = {rv.name: missing_constant(self.distribution(rv)) for rv in (*self.free, *self.model.observed_RVs)}
        return {name: constant for name, constant in constants.items() if constant is not None}

    @cached_property
    def places(self) -> Places | None:
        """Return the values to try for the discrete parameters and the places of jumps, or None if there are none."""
        # The Potential that repeats rows holds PyMC's logp, whose numerical switches are no jumps of the model.
        parts = replace(self.parts, likelihood_potentials=self._potentials_with_terms)
        with interpreting():
            return places_of(self.fitted_model, parts, self.compiled)

    def whole_of_imputed(self, gaps: Variable) -> Variable | None:
        """Return the variable, with its observed values too, whose gaps these are, or None if they are no gaps."""
        if self.model[gaps.name] not in imputed_variables(self.model):
            return None
        with interpreting():
            reader = VariableReader(self.declaration, self.parts, self.builder, self.valued)
            return reader.variable(self.model[gaps.name.removesuffix("_unobserved")])

    def rises_beyond(self, variable: Variable, index: int, limit: float, inner: float, x: Array) -> bool:
        """Return whether the likelihood is higher just past a bound, which is then the prior's and not the model's.

        Parameters
        ----------
        variable, index
            The parameter, and which of its elements is at the bound.
        limit, inner
            The bound, and a value of that element inside its range.
        x
            The coordinates of the maximum.
        """
        rv = self.model[variable.name]
        beyond = np.array(variable.values.rows(x))
        beyond[index] = limit + _STEP_PAST_BOUND * (limit - inner)
        with interpreting(), suppress(ParameterValueError):
            graphs = [pm.logp(self.distribution(y), self.model.rvs_to_values[y]) for y in self.model.observed_RVs]
            graphs += [self.valued[potential] for potential in self.parts.likelihood_potentials]
            loglik = pt.add(0.0, *(graph.sum() for graph in graphs))
            replacement = {self.valued[rv]: pt.constant(beyond.reshape(variable.shape))}
            loglik_beyond = graph_replace(loglik, replacement, strict=False)
            at_bound = self._value_at(loglik, x)
            return bool(self._value_at(loglik_beyond, x) > at_bound + _LEAST_RISE)
        return False  # the model itself forbids a value past the bound

    def _value_at(self, scalar: Tensor, x: Array) -> float:
        return float(self.builder.log_density(scalar, length=1).rows(self.compiled.to_pymc(x))[0])

    # Reading.

    def _read(self, roles: Mapping[str, str], row_by_row: bool) -> None:
        """Read the model with these roles, and set `parts`, `free`, `builder`, `valued` and `compiled`."""
        declaration, model = self.declaration, self.fitted_model
        initial_point = model.initial_point(random_seed=0) if model.free_RVs else {}
        start = {rv: np.asarray(initial_point[model.rvs_to_values[rv].name]) for rv in model.free_RVs}

        self.parts = parts_of(model, roles, start)
        if declaration.labels:
            declared_order = list(declaration.labels)
            self.parts.parameters.sort(key=lambda rv: declared_order.index(rv.name))
        self.parts.latents.sort(key=is_continuous, reverse=True)
        self.free = [*self.parts.parameters, *self.parts.latents]
        self.builder = TermBuilder({model.rvs_to_values[rv]: start[rv] for rv in self.free}, row_by_row)
        self.valued = self._with_values()
        discrete = [rv for rv in self.parts.latents if not is_continuous(rv)]
        self.discrete_ranges = {rv.name: range_of(self.distribution(rv), self.builder.inspector) for rv in discrete}

        # A Potential with no rows, as where nothing is censored, is no part of the likelihood.
        with_rows = [potential for potential in self.parts.likelihood_potentials if prod(self._shape(potential))]
        self.parts = replace(self.parts, likelihood_potentials=with_rows)
        if not model.observed_RVs and not with_rows:
            raise InputError(f"“{declaration.name}” has no data. Give one of its variables observed=...")

        self.compiled = conditioned(self._compile(), declaration.basis)
        for term in self.compiled.posterior.terms:
            if isinstance(term, GraphTerm):
                term.rows(self.compiled.start)  # so that shapes which do not fit show now

    def _with_values(self) -> dict[Tensor, Tensor]:
        model = self.fitted_model
        graphs = [*self.free, *model.deterministics, *model.potentials]
        for rv in (*self.free, *model.observed_RVs):
            graphs += [argument for argument in rv.owner.inputs if argument.owner]
        # One call, so that the terms share their nodes and each predictor is worked out once.
        return dict(zip(graphs, model.replace_rvs_by_values(graphs), strict=True))

    def _shape(self, potential: Tensor) -> tuple[int, ...]:
        return self.builder.inspector.shape(self.valued[potential])

    def _observed_shape(self, rv: Tensor) -> tuple[int, ...]:
        return self.builder.inspector.shape(self.model.rvs_to_values[rv])

    def _compile(self) -> CompiledModel:
        builder, parts = self.builder, self.parts
        size = self._parameter_count()
        likelihood, outcomes = self._likelihood_and_outcomes()

        densities = {rv: Density((self._log_prior(rv),)) for rv in self.free}
        jacobians = {rv: self._log_jacobian(rv) for rv in self.free}
        prior = _joined(densities, parts.parameters) + Density(tuple(map(self._potential, parts.prior_potentials)))
        latent_density = _joined(densities, parts.latents) + _joined(jacobians, parts.latents)

        start = builder.x
        unconstrained_densities = {rv: densities[rv] + jacobians[rv] for rv in self.free}
        spreads = {rv: parts.rules.spreads_of(rv) for rv in parts.latents}
        normalisation = Normalisation(self.fitted_model, builder, unconstrained_densities, start, spreads)
        unchecked_potentials = [
            potential for potential in parts.prior_potentials if potential.name not in self.declaration.normalised
        ]
        self.has_gradient = all(term.has_gradient(start) for term in likelihood.terms if isinstance(term, GraphTerm))

        reader = VariableReader(self.declaration, parts, builder, self.valued)
        free = {rv: reader.free(rv, self.distribution(rv), str(self.typesetter.distribution(rv))) for rv in self.free}
        row_counts = self._row_counts(outcomes)
        discrete, not_summable = self._discrete_latents(likelihood, latent_density, densities, size)
        return CompiledModel(
            name=self.declaration.name,
            kind=self._kind_of(likelihood, discrete),
            discrete=discrete,
            likelihood=likelihood,
            latent_density=latent_density,
            prior=prior,
            log_jacobian=_joined(jacobians, parts.parameters),
            parameters=tuple(free[rv] for rv in parts.parameters),
            latents=tuple(free[rv] for rv in parts.latents),
            derived=(*reader.derived(row_counts), *reader.predicted(self.predictions, row_counts)),
            effects=reader.effects(),
            outcomes=outcomes,
            start=start,
            basis=np.eye(size),
            draw=self._simulator(),
            obstacle=not_summable
            or obstacle_to_mle(parts, self.has_gradient, likelihood + latent_density, size)
            or normalisation.obstacle(parts.latents),
            is_differentiable=self.has_gradient and not not_summable and all(map(is_continuous, parts.parameters)),
            potential_rows=self._potential_rows(likelihood),
            is_concave=self.declaration.is_concave,
            designed=self._with_latents_held(likelihood, outcomes),
            unnormalised_prior=normalisation.why_unnormalised(parts.parameters, unchecked_potentials),
            unnormalised_latents=normalisation.why_unnormalised(parts.latents),
            chained_terms=self._chained_terms(likelihood),
        )

    def _parameter_count(self) -> int:
        """Return the number of the parameters' coordinates, and refuse a model that has too many."""
        size = sum(self.builder.start[self.model.rvs_to_values[rv]].size for rv in self.parts.parameters)
        if size > MAX_PARAMETERS:
            raise InputError(
                f"The model {self.declaration.name} has {size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "If they are effects of groups, give them a common distribution and the role latent."
            )
        return size

    # The likelihood.

    def _likelihood_and_outcomes(self) -> tuple[Density, tuple[Outcome, ...]]:
        """Return the likelihood, with a term for each observed variable and then each Potential, and the outcomes."""
        terms, outcomes = [], []
        for rv in self.model.observed_RVs:
            term, outcome = self._observed(rv)
            terms.append(term)
            outcomes.append(outcome)
        terms += [self._potential(potential) for potential in self._potentials_with_terms]
        return Density(tuple(terms), self.declaration.weights), tuple(outcomes)

    def _kind_of(self, likelihood: Density, discrete: DiscreteLatents | None) -> LikelihoodKind:
        """Return the kind of this likelihood. Latents start with Laplace's method, on which `most_exact` improves."""
        if discrete:
            return SummedLaplaceKind() if any(map(is_continuous, self.parts.latents)) else SummedKind()
        if self.parts.latents:
            return BY_LAPLACE
        if likelihood.partial:
            return PartialKind(likelihood.partial.ranking.name)
        return RowwiseKind()

    def _discrete_latents(
        self, likelihood: Density, latent_density: Density, densities: dict[Tensor, Density], size: int
    ) -> tuple[DiscreteLatents | None, tuple[str, str] | None]:
        """Return the discrete latents if there are any that can be summed out, or else any obstacle to the MLE."""
        if not self.discrete_ranges:
            return None, None
        by_name = {rv.name: density for rv, density in densities.items()}
        try:
            return read_discrete_latents(
                self.discrete_ranges, by_name, likelihood, latent_density, self.builder, size
            ), None
        except NotSummableError as error:
            return None, ("unsupported", str(error))

    def _observed(self, rv: Tensor) -> tuple[Term, Outcome]:
        """Return an observed variable's log-likelihood, and its data with what is known of its distribution."""
        values = self._observed_values(rv)
        placeholder = self.builder.outcome(values)
        distribution = self.distribution(rv)
        logp = repeatable(rv, log_density(distribution, placeholder))
        is_joint = rv.owner.op.ndim_supp != 0  # then the shape of its density need not be that of its leading axes
        length = None if is_joint else prod(values.shape[: logp.ndim])
        term = self.builder.log_density(logp, placeholder, length)
        outcome = outcome_of(rv.name, distribution, values, term.length, self.builder)
        return term, replace(outcome, given=flat_values(rv, self.model))

    def _observed_values(self, rv: Tensor) -> Array:
        """Return an observed variable's data, and refuse any that it cannot have."""
        inspector, data = self.builder.inspector, self.model.rvs_to_values[rv]
        if op_name(rv) in ("MinibatchRandomVariable", "PartialObservedRV") or not inspector.is_fixed(data):
            raise InputError(
                f"The observed variable {rv.name} is a minibatch (it has a total_size) or a multivariate outcome with "
                "gaps, so it has no one value for each row. Give it the complete rows as a plain array."
            )
        values = np.asarray(inspector.value(data))
        if op_name(data) == "Cast":  # which may have hidden a fraction or a missing value
            check_outcome(rv.name, rv.dtype, np.asarray(inspector.value(data.owner.inputs[0])))
        check_outcome(rv.name, rv.dtype, values)
        return np.atleast_1d(values) if rv.ndim == 0 else values

    def _with_latents_held(self, likelihood: Density, outcomes: tuple[Outcome, ...]) -> Density | None:
        """Return the likelihood with its latents held, where only that has a design in which to find separation."""
        if not all(map(is_continuous, self.parts.latents)):
            return Density(())  # No design shows it, since which rows are certain depends on their discrete values.
        if likelihood.is_rowwise or not self.parts.latents or not self.builder.row_by_row:
            return None
        may_separate = any(outcome.is_mass.any() for outcome in outcomes) and not self.parts.likelihood_potentials
        if not may_separate:
            return None
        distributions = {rv: self.distribution(rv) for rv in self.model.observed_RVs}
        return with_latents_held(self.model, self.parts, self.builder.start, distributions)

    def _chained_terms(self, likelihood: Density) -> ChainedTerms | None:
        """Return a way to build the outcomes' terms for new data, if one outcome is a predictor of another."""
        observed = self.model.observed_RVs
        if not fed_by_outcomes(observed, self.model):
            return None
        return ChainedTerms(self.model, self.builder, [term.length for term in likelihood.terms[: len(observed)]])

    def _row_counts(self, outcomes: tuple[Outcome, ...]) -> set[int]:
        """Return the lengths that show a Deterministic to have a value for each row."""
        shapes = [self._shape(potential) for potential in self.parts.likelihood_potentials if potential.ndim]
        shapes += [self._observed_shape(rv) for rv in self.model.observed_RVs]
        return {outcome.is_mass.size for outcome in outcomes} | {shape[0] for shape in shapes if shape}

    def _simulator(self) -> Simulator:
        """Return a function that draws the outcomes, with new latent variables, given the parameters."""
        parameters = {rv: self.model.rvs_to_values[rv] for rv in self.parts.parameters}
        outcomes = replace_rvs_by_values(
            self.model.observed_RVs, rvs_to_values=parameters, rvs_to_transforms=self.model.rvs_to_transforms
        )
        x = pt.dvector("x")
        return Simulator(x, self.builder.in_terms_of(x, list(outcomes)))

    # Potentials.

    @property
    def _potentials_with_terms(self) -> list[Tensor]:
        """Return the likelihood's Potentials, without the one that only repeats rows, whose place the weights take."""
        potentials = self.parts.likelihood_potentials
        return [potential for potential in potentials if potential.name != self.declaration.repeats]

    def _potential(self, potential: Tensor) -> Term:
        return self.builder.log_density(repeatable(potential, self.valued[potential]))

    def _potential_rows(self, likelihood: Density) -> int | None:
        """Return the number of observations in Potentials, or None if one has summed its rows."""
        if likelihood.partial:
            return likelihood.partial.ranking.events
        potentials = self._potentials_with_terms
        if any(potential.ndim == 0 for potential in potentials):
            return None
        return sum(prod(self._shape(potential)) for potential in potentials if not self._corrects_outcome(potential))

    def _corrects_outcome(self, potential: Tensor) -> bool:
        """Return whether a Potential corrects an outcome's own rows, as for truncation, and so adds no observations.

        It is taken to do so if it has the outcome's shape, and the two share a computed tensor of that shape.
        """
        shape = self._shape(potential)
        outcomes = [self.distribution(rv) for rv in self.model.observed_RVs if self._observed_shape(rv) == shape]
        shared = value_ancestors([self.valued[potential]]) & value_ancestors(outcomes)
        return any(
            tensor.owner and getattr(tensor, "ndim", 0) and self.builder.inspector.shape(tensor) == shape
            for tensor in shared
        )

    # The free variables' densities.

    def _log_prior(self, rv: Tensor) -> Term:
        logp = repeatable(rv, log_density(self.distribution(rv), self.valued[rv]))
        if op_name(logp) == "Alloc" and not logp.ndim:
            logp = logp.owner.inputs[0]
        if op_name(logp) == "Sum":  # only a prior's total matters, so what it sums may go row by row
            logp = logp.owner.inputs[0]
        if rv in self.parts.latents:
            return self.builder.latent_density(logp, self.valued[rv])
        return self.builder.log_density(logp)

    def _log_jacobian(self, rv: Tensor) -> Density:
        """Return the log Jacobian of a free variable's transform, which has no terms if there is no transform."""
        transform = self.model.rvs_to_transforms[rv]
        if transform is None:
            return Density(())
        log_determinant = transform.log_jac_det(self.model.rvs_to_values[rv], *self.distribution(rv).owner.inputs)
        return Density((self.builder.values(log_determinant),))


class DeferredGraph(ModelGraph):
    """A model whose compiled form is known from a like one that has no places. It is read only if more is asked."""

    def __init__(self, declaration: Declaration, compiled: CompiledModel) -> None:
        self.declaration = declaration
        self.model = self.fitted_model = declaration.model
        self.compiled = compiled
        self.places = None

    def __getattr__(self, name: str) -> Any:
        if "parts" in vars(self) or name.startswith("__"):
            raise AttributeError(name)
        vars(self).update(vars(ModelGraph(self.declaration)) | vars(self))
        return getattr(self, name)

    @property
    @override
    def is_row_by_row(self) -> bool:
        return True

    @override
    def agrees_at(self, x: Array) -> bool:
        """Return True, since the terms are those of the like model, which is audited itself."""
        return True


def _joined(densities: dict[Tensor, Density], rvs: list[Tensor]) -> Density:
    """Return the joint density of these variables."""
    return Density(tuple(term for rv in rvs for term in densities[rv].terms))
