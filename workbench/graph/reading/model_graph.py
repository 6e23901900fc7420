"""Read a `pm.Model` into a `CompiledModel`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError, replace_rvs_by_values
from pytensor.graph.replace import graph_replace

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.declaration import Declaration
from workbench.graph.inspector import Dependence
from workbench.graph.nodes import op_name, value_ancestors
from workbench.graph.observed_variables import Simulator, outcome_of
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.graph.reading.named_variables import VariableReader
from workbench.graph.reading.normalisation import Normalisation, flat_values, log_density, missing_constant
from workbench.graph.reading.refusals import blaming, check_no_minibatch, check_outcome, obstacle_to_mle, repeatable
from workbench.graph.reading.rereading import ChainedTerms, fed_by_outcomes, with_latents_held
from workbench.graph.reading.typesetting import Typesetter
from workbench.graph.roles.assignment import parts_of
from workbench.graph.roles.latent_rules import Reason
from workbench.graph.roles.predicted_variables import predictions_of, without
from workbench.graph.term_builder import TermBuilder
from workbench.inference.checks.prior_share import with_vague_priors
from workbench.likelihood.conditioning import conditioned
from workbench.likelihood.density import Density
from workbench.likelihood.integration import BY_LAPLACE
from workbench.likelihood.likelihood_kinds import LikelihoodKind, PartialKind, RowwiseKind
from workbench.likelihood.model import CompiledModel, Outcome, Variable
from workbench.likelihood.term import Term
from workbench.size_limits import MAX_PARAMETERS


class ModelGraph:
    """A model's graph with each free variable replaced by its value: no prior is left in the likelihood.

    `model` is as it was declared, and `fitted_model` is that without its predictions.
    """

    def __init__(self, declaration: Declaration, row_by_row: bool = True) -> None:
        self.declaration, self.model = declaration, declaration.model
        check_no_minibatch(self.model, declaration.name)
        with interpreting(), blaming(declaration.name, self.model):
            self.predictions = predictions_of(self.model, declaration.roles)
            self.fitted_model = without(self.model, self.predictions)
            self.typesetter = Typesetter(self.model, self.predictions)
            roles = {**declaration.guesses, **declaration.roles}
            self._read(roles, row_by_row)
            guessed = [name for name, reason in self.parts.reasons.items() if reason is Reason.OWN_ROWS]
            self.vague = with_vague_priors(self.compiled, guessed)  # these were guessed to be parameters
            if self.vague:
                self._read(roles | dict.fromkeys(self.vague, "parameter"), row_by_row)

    def _read(self, roles: Mapping[str, str], row_by_row: bool) -> None:
        declaration, model = self.declaration, self.fitted_model
        initial = model.initial_point(random_seed=0) if model.free_RVs else {}
        start = {rv: np.asarray(initial[model.rvs_to_values[rv].name]) for rv in model.free_RVs}
        self.parts = parts_of(model, roles, start)
        if declaration.labels:
            self.parts.parameters.sort(key=lambda rv: list(declaration.labels).index(rv.name))
        self.free = [*self.parts.parameters, *self.parts.latents]
        self.builder = TermBuilder({model.rvs_to_values[rv]: start[rv] for rv in self.free}, row_by_row)
        graphs = [*self.free, *model.deterministics, *model.potentials]
        graphs += [v for rv in (*self.free, *model.observed_RVs) for v in rv.owner.inputs if v.owner]
        # One call, so that the terms share their nodes and each predictor is worked out once.
        self.valued = dict(zip(graphs, model.replace_rvs_by_values(graphs), strict=True))
        # A Potential with no rows, as where nothing is censored, is no part of the likelihood.
        with_rows = [p for p in self.parts.likelihood_potentials if prod(self.builder.inspector.shape(self.valued[p]))]
        self.parts = replace(self.parts, likelihood_potentials=with_rows)
        if not model.observed_RVs and not with_rows:
            raise InputError(f"“{declaration.name}” has no data. Give one of its variables observed=...")
        self.compiled = conditioned(self._compile())
        for term in self.compiled.posterior.terms:
            if isinstance(term, GraphTerm):  # so that shapes which do not fit show now
                term.rows(self.compiled.start)

    def distribution(self, rv: Tensor) -> Tensor:
        inputs = [self.valued.get(v, v) for v in rv.owner.inputs]
        return rv.owner.clone_with_new_inputs(inputs, strict=False).outputs[rv.index]

    def _compile(self) -> CompiledModel:
        builder, parts = self.builder, self.parts
        size = sum(builder.start[self.model.rvs_to_values[rv]].size for rv in parts.parameters)
        if size > MAX_PARAMETERS:
            raise InputError(
                f"The model {self.declaration.name} has {size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "If they are effects of groups, give them a common distribution and the role latent."
            )
        observed = [self._observed(rv) for rv in self.model.observed_RVs]
        potentials = map(self._potential, self._own_potentials)
        likelihood = Density((*(term for term, _ in observed), *potentials), self.declaration.weights)
        outcomes = tuple(outcome for _, outcome in observed)
        densities = {rv: Density((self._log_prior(rv),)) for rv in self.free}
        jacobians = {rv: Density(self._log_jacobians([rv])) for rv in self.free}
        prior = _joined(densities, parts.parameters) + Density(tuple(map(self._potential, parts.prior_potentials)))
        latent_density = _joined(densities, parts.latents) + _joined(jacobians, parts.latents)
        start = builder.x
        judge = Normalisation(
            self.fitted_model, builder, {rv: densities[rv] + jacobians[rv] for rv in self.free}, start
        )
        self.has_gradient = all(term.has_gradient(start) for term in likelihood.terms if isinstance(term, GraphTerm))
        variables = VariableReader(self.declaration, parts, builder, self.valued)
        free = {
            rv: variables.free(rv, self.distribution(rv), str(self.typesetter.distribution(rv))) for rv in self.free
        }
        rows = self._row_counts(outcomes)
        return CompiledModel(
            name=self.declaration.name,
            criterion=self._kind_of(likelihood),
            likelihood=likelihood,
            latent_density=latent_density,
            prior=prior,
            log_jacobian=_joined(jacobians, parts.parameters),
            parameters=tuple(free[rv] for rv in parts.parameters),
            latents=tuple(free[rv] for rv in parts.latents),
            derived=(*variables.derived(rows), *variables.predicted(self.predictions, rows)),
            effects=variables.effects(),
            outcomes=outcomes,
            start=start,
            basis=np.eye(size),
            draw=self._simulator(),
            obstacle=obstacle_to_mle(parts, self.has_gradient, likelihood + latent_density, size)
            or judge.obstacle(parts.latents),
            is_differentiable=self.has_gradient and all(rv.dtype.startswith("float") for rv in self.free),
            potential_rows=likelihood.partial.ranking.events if likelihood.partial else self._potential_rows(),
            is_concave=self.declaration.is_concave,
            designed=self._designed(likelihood, outcomes),
            unnormalised_prior=judge.of(
                parts.parameters, [p for p in parts.prior_potentials if p.name not in self.declaration.normalised]
            ),
            unnormalised_latents=judge.of(parts.latents),
            chained_terms=ChainedTerms(self.model, builder, [term.length for term, _ in observed])
            if fed_by_outcomes(self.model.observed_RVs, self.model)
            else None,
        )

    def _kind_of(self, likelihood: Density) -> LikelihoodKind:
        """Return the kind of this likelihood. Latents start with Laplace's method, on which `most_exact` improves."""
        if self.parts.latents:
            return BY_LAPLACE
        if likelihood.partial:
            return PartialKind(likelihood.partial.ranking.name)
        return RowwiseKind()

    def log_posterior(self) -> Tensor:
        """PyMC's own log density of the unconstrained variables, without the outcomes that are merely missing."""
        logp = self.fitted_model.logp([*self.free, *self.model.observed_RVs, *self.model.potentials])
        return pt.add(logp, *self.missing_constants.values())

    @cached_property
    def missing_constants(self) -> dict[str, Tensor]:
        found = {rv.name: missing_constant(self.distribution(rv)) for rv in (*self.free, *self.model.observed_RVs)}
        return {name: constant for name, constant in found.items() if constant is not None}

    def rises_beyond(self, variable: Variable, index: int, limit: float, inner: float, x: Array) -> bool:
        """Whether the likelihood is higher just past a bound, which is then the prior's and not the model's."""
        rv = self.model[variable.name]
        beyond = np.array(variable.values.rows(x))
        beyond[index] = limit + 0.01 * (limit - inner)
        with interpreting(), suppress(ParameterValueError):
            graphs = [pm.logp(self.distribution(y), self.model.rvs_to_values[y]) for y in self.model.observed_RVs]
            graphs += [self.valued[potential] for potential in self.parts.likelihood_potentials]
            total = pt.add(0.0, *(graph.sum() for graph in graphs))
            moved = graph_replace(total, {self.valued[rv]: pt.constant(beyond.reshape(variable.shape))}, strict=False)
            at, past = (self.builder.log_density(g, length=1).rows(self.compiled.to_pymc(x))[0] for g in (total, moved))
            return bool(past > at + 1e-9)
        return False

    def _observed(self, rv: Tensor) -> tuple[Term, Outcome]:
        inspector, data = self.builder.inspector, self.model.rvs_to_values[rv]
        if (
            op_name(rv) in ("MinibatchRandomVariable", "PartialObservedRV")
            or inspector.kind(data) is not Dependence.FIXED
        ):
            raise InputError(
                f"The observed variable {rv.name} is a minibatch (it has a total_size) or a multivariate outcome with "
                "gaps, so it has no one value for each row. Give it the complete rows as a plain array."
            )
        values = np.asarray(inspector.value(data))
        if op_name(data) == "Cast":
            check_outcome(rv.name, rv.dtype, np.asarray(inspector.value(data.owner.inputs[0])))
        check_outcome(rv.name, rv.dtype, values)
        values = np.atleast_1d(values) if rv.ndim == 0 else values
        placeholder = self.builder.outcome(values)
        distribution = self.distribution(rv)
        logp = repeatable(rv, log_density(distribution, placeholder))
        is_joint = rv.owner.op.ndim_supp != 0  # then the shape of its density need not be that of its leading axes
        term = self.builder.log_density(logp, placeholder, None if is_joint else prod(values.shape[: logp.ndim]))
        outcome = outcome_of(rv.name, distribution, values, term.length, self.builder)
        return term, replace(outcome, given=flat_values(rv, self.model))

    def _designed(self, likelihood: Density, outcomes: tuple[Outcome, ...]) -> Density | None:
        may_separate = any(outcome.is_mass.any() for outcome in outcomes) and not self.parts.likelihood_potentials
        if likelihood.is_rowwise or not (may_separate and self.parts.latents and self.builder.row_by_row):
            return None
        distributions = {rv: self.distribution(rv) for rv in self.model.observed_RVs}
        return with_latents_held(self.model, self.parts, self.builder.start, distributions)

    @property
    def _own_potentials(self) -> list[Tensor]:
        return [p for p in self.parts.likelihood_potentials if p.name != self.declaration.repeats]

    def _potential_rows(self) -> int | None:
        """The observations in Potentials. One that corrects an outcome's own rows, as for truncation, adds none."""
        potentials = self._own_potentials
        if any(potential.ndim == 0 for potential in potentials):
            return None
        shape_of, count = self.builder.inspector.shape, 0
        for graph in (self.valued[potential] for potential in potentials):
            alike = [rv for rv in self.model.observed_RVs if shape_of(self.model.rvs_to_values[rv]) == shape_of(graph)]
            shared = value_ancestors([graph]) & value_ancestors(map(self.distribution, alike))
            is_correction = any(v.owner and getattr(v, "ndim", 0) and shape_of(v) == shape_of(graph) for v in shared)
            count += 0 if is_correction else prod(shape_of(graph))
        return count

    def _potential(self, potential: Tensor) -> Term:
        return self.builder.log_density(repeatable(potential, self.valued[potential]))

    def _log_prior(self, rv: Tensor) -> Term:
        logp = repeatable(rv, log_density(self.distribution(rv), self.valued[rv]))
        logp = logp.owner.inputs[0] if op_name(logp) == "Alloc" and not logp.ndim else logp
        # Only a prior's total matters, so what it sums may go row by row.
        return self.builder.log_density(logp.owner.inputs[0] if op_name(logp) == "Sum" else logp)

    def _log_jacobians(self, rvs: list[Tensor]) -> tuple[Term, ...]:
        return tuple(
            self.builder.values(
                transform.log_jac_det(self.model.rvs_to_values[rv], *self.distribution(rv).owner.inputs)
            )
            for rv in rvs
            if (transform := self.model.rvs_to_transforms[rv]) is not None
        )

    def _row_counts(self, outcomes: tuple[Outcome, ...]) -> set[int]:
        shapes = [self.builder.inspector.shape(self.valued[v]) for v in self.parts.likelihood_potentials if v.ndim]
        shapes += [self.builder.inspector.shape(self.model.rvs_to_values[rv]) for rv in self.model.observed_RVs]
        return {outcome.is_mass.size for outcome in outcomes} | {shape[0] for shape in shapes if shape}

    def _simulator(self) -> Simulator:
        parameters = {rv: self.model.rvs_to_values[rv] for rv in self.parts.parameters}
        outcomes = replace_rvs_by_values(
            self.model.observed_RVs, rvs_to_values=parameters, rvs_to_transforms=self.model.rvs_to_transforms
        )
        x = pt.dvector("x")
        return Simulator(x, self.builder.in_terms_of(x, list(outcomes)))


def _joined(densities: dict[Tensor, Density], rvs: list[Tensor]) -> Density:
    return Density(tuple(term for rv in rvs for term in densities[rv].terms))
