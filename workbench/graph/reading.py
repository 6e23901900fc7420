"""Read a `pm.Model` into a `CompiledModel`."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError, replace_rvs_by_values
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from workbench.arrays import Array
from workbench.density.conditioning import conditioned
from workbench.density.density import Density
from workbench.density.model import CompiledModel, Outcome, Transform, Variable
from workbench.density.term import Term
from workbench.errors import InputError
from workbench.graph.affine import Kind, op_name
from workbench.graph.chained import ChainedTerms, fed_by_outcomes
from workbench.graph.declaration import Declaration
from workbench.graph.equations import Typesetter
from workbench.graph.general import GraphTerm
from workbench.graph.modes import Tensor, interpreting
from workbench.graph.normalisation import Normalisation, flat_values, log_density, missing_constant
from workbench.graph.outcomes import Simulator, outcome_of
from workbench.graph.refusals import blaming, check_no_minibatch, check_outcome, repeatable
from workbench.graph.roles import parts_of, roles_line
from workbench.graph.terms import TermBuilder
from workbench.words import listing

MOST_PARAMETERS = 2000
_MOST_GENERAL_LATENTS = 5000
_TRANSFORMS = dict.fromkeys(
    ["LogTransform", "LogOddsTransform", "Interval", "IntervalTransform", "LogExpM1"], Transform.ELEMENTWISE
) | {"NoneType": Transform.IDENTITY, "SimplexTransform": Transform.SIMPLEX, "CircularTransform": Transform.CIRCULAR}


class ModelGraph:
    """A model's graph with each free variable replaced by its value: no prior is left in the likelihood."""

    def __init__(self, declaration: Declaration, row_by_row: bool = True) -> None:
        self.declaration, self.model = declaration, declaration.model
        self.parts = parts_of(self.model, declaration.roles)
        if declaration.labels:
            self.parts.parameters.sort(key=lambda rv: list(declaration.labels).index(rv.name))
        self.free = [*self.parts.parameters, *self.parts.latents]
        if not self.model.observed_RVs and not self.parts.likelihood_potentials:
            raise InputError(f"“{declaration.name}” has no data. Give one of its variables observed=...")
        check_no_minibatch(self.model, declaration.name)
        with interpreting(), blaming(declaration.name):
            initial = self.model.initial_point(random_seed=0) if self.model.free_RVs else {}
            values = [self.model.rvs_to_values[rv] for rv in self.free]
            self.builder = TermBuilder({value: np.asarray(initial[value.name]) for value in values}, row_by_row)
            graphs = [*self.free, *self.model.deterministics, *self.model.potentials]
            graphs += [v for rv in (*self.free, *self.model.observed_RVs) for v in rv.owner.inputs if v.owner]
            # One call, so that the terms share their nodes and each predictor is worked out once.
            self.valued = dict(zip(graphs, self.model.replace_rvs_by_values(graphs), strict=True))
            self.typesetter = Typesetter(self.model)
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
        if size > MOST_PARAMETERS:
            raise InputError(
                f"The model {self.declaration.name} has {size:,} parameters, and the limit is {MOST_PARAMETERS:,}. "
                "If they are effects of groups, give them a common distribution and the role latent."
            )
        observed = [self._observed(rv) for rv in self.model.observed_RVs]
        potentials = map(self._potential, parts.likelihood_potentials if self.declaration.weights is None else [])
        likelihood = Density((*(term for term, _ in observed), *potentials), self.declaration.weights)
        outcomes = tuple(outcome for _, outcome in observed)
        densities = {rv: Density((self._log_prior(rv),)) for rv in self.free}
        jacobians = {rv: Density(self._log_jacobians([rv])) for rv in self.free}
        prior = _joined(densities, parts.parameters) + Density(tuple(map(self._potential, parts.prior_potentials)))
        latent_density = _joined(densities, parts.latents) + _joined(jacobians, parts.latents)
        start = np.concatenate([np.empty(0), *(values.ravel() for values in builder.start.values())])
        judge = Normalisation(self.model, builder, {rv: densities[rv] + jacobians[rv] for rv in self.free}, start)
        discrete = [rv.name for rv in self.free if not rv.dtype.startswith("float")]
        smooth = not discrete and all(
            term.functions.gradient for term in likelihood.terms if isinstance(term, GraphTerm)
        )
        return CompiledModel(
            name=self.declaration.name,
            likelihood=likelihood,
            latent_density=latent_density,
            prior=prior,
            log_jacobian=_joined(jacobians, parts.parameters),
            parameters=tuple(map(self._free_variable, parts.parameters)),
            latents=tuple(map(self._free_variable, parts.latents)),
            derived=tuple(self._variable(v) for v in self.model.deterministics if self._is_summary(v, outcomes)),
            effects=self._effects(),
            outcomes=outcomes,
            start=start,
            basis=np.eye(size),
            draw=self._simulator(),
            obstacle=self._obstacle(discrete, smooth, (likelihood + latent_density).terms, size)
            or judge.obstacle(parts.latents),
            is_differentiable=smooth,
            unnormalised_prior=judge.of(
                parts.parameters, [p for p in parts.prior_potentials if p.name not in self.declaration.normalised]
            ),
            unnormalised_latents=judge.of(parts.latents),
            chained_terms=ChainedTerms(self.model, builder, [term.length for term, _ in observed])
            if fed_by_outcomes(self.model.observed_RVs, self.model)
            else None,
        )

    def log_posterior(self) -> Tensor:
        """PyMC's own log density of the unconstrained variables, without the outcomes that are merely missing."""
        logp = self.model.logp([*self.free, *self.model.observed_RVs, *self.model.potentials])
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
        analysis, data = self.builder.analysis, self.model.rvs_to_values[rv]
        if op_name(rv) in ("MinibatchRandomVariable", "PartialObservedRV") or analysis.kind(data) is not Kind.FIXED:
            raise InputError(
                f"The observed variable {rv.name} is a minibatch (it has a total_size) or a multivariate outcome with "
                "gaps, so it has no one value for each row. Give it the complete rows as a plain array."
            )
        values = np.asarray(analysis.value(data))
        if op_name(data) == "Cast":
            check_outcome(rv.name, rv.dtype, np.asarray(analysis.value(data.owner.inputs[0])))
        check_outcome(rv.name, rv.dtype, values)
        values = np.atleast_1d(values) if rv.ndim == 0 else values
        placeholder = self.builder.outcome(values)
        distribution = self.distribution(rv)
        logp = repeatable(rv, log_density(distribution, placeholder))
        is_joint = rv.owner.op.ndim_supp != 0  # then the shape of its density need not be that of its leading axes
        term = self.builder.log_density(logp, placeholder, None if is_joint else prod(values.shape[: logp.ndim]))
        outcome = outcome_of(rv.name, distribution, values, term.length, self.builder)
        return term, replace(outcome, given=flat_values(rv, self.model))

    def _potential(self, potential: Tensor) -> Term:
        return self.builder.log_density(repeatable(potential, self.valued[potential]))

    def _log_prior(self, rv: Tensor) -> Term:
        logp = repeatable(rv, log_density(self.distribution(rv), self.valued[rv]))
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

    def _variable(self, variable: Tensor, transform: Transform = Transform.MIXING, **details: Any) -> Variable:
        shape = self.builder.analysis.shape(self.valued[variable])
        axes = {}
        for i, size in enumerate(shape):
            dim = (self.model.named_vars_to_dims.get(variable.name) or [None] * len(shape))[i]
            coords = self.model.coords.get(dim)
            name = dim if dim and dim not in axes else f"{variable.name}_dim_{i}"
            axes[name] = list(coords if coords is not None and len(coords) == size else range(size))
        labels = tuple(f"{variable.name}[{', '.join(map(str, index))}]" for index in product(*axes.values()))
        labels = self.declaration.labels.get(variable.name, labels if shape else (variable.name,))
        if len(set(labels)) < len(labels):
            raise InputError(f"The coords of {variable.name} repeat a label. Give each element a label of its own.")
        values = self.builder.values(self.valued[variable], prod(shape))
        latent = variable in self.parts.latents or (
            variable not in self.parts.parameters and not set(ancestors([variable])).isdisjoint(self.parts.latents)
        )
        return Variable(variable.name, labels, shape, axes, values, transform, uses_latents=latent, **details)

    def _free_variable(self, rv: Tensor) -> Variable:
        transform = _TRANSFORMS.get(type(self.model.rvs_to_transforms[rv]).__name__, Transform.MIXING)
        if type(self.model.rvs_to_transforms[rv]).__name__.startswith("Interval"):
            has_fixed_bounds = all(
                self.builder.analysis.kind(v) is Kind.FIXED for v in self.distribution(rv).owner.inputs
            )
            transform = transform if has_fixed_bounds else Transform.MIXING
        return self._variable(
            rv,
            transform,
            coordinates=self.builder.coordinates[self.model.rvs_to_values[rv]],
            prior=str(self.typesetter.distribution(rv)),
            is_correlation="LKJ" in op_name(rv) or rv.name in self.declaration.correlations,
        )

    def _is_summary(self, deterministic: Tensor, outcomes: tuple[Outcome, ...]) -> bool:
        """Not one value for each row, not tied to outcomes that are missing, and no fresh random draw."""
        above = set(ancestors([deterministic]))
        if not above.isdisjoint([*self.parts.missing, *self.model.observed_RVs]) or rvs_in_graph(
            self.valued[deterministic]
        ):
            return False
        shape = self.builder.analysis.shape(self.valued[deterministic])
        rows = {outcome.is_mass.size for outcome in outcomes} - {1}
        rows |= {self.builder.analysis.shape(self.valued[v])[0] for v in self.parts.likelihood_potentials if v.ndim}
        return rows.isdisjoint(shape) and 0 < prod(shape) <= MOST_PARAMETERS

    def _effects(self) -> tuple[Variable, ...]:
        """τ·z says more than z does, so a Deterministic with a value for each group stands in for its latents."""
        shapes = {rv: self.builder.analysis.shape(self.valued[rv]) for rv in self.parts.latents}
        found, covered = [], set()
        for variable in self.model.deterministics if shapes else ():
            above = set(ancestors([variable]))
            own = [rv for rv in shapes if rv in above]
            is_by_group = own and self.builder.analysis.shape(self.valued[variable]) in (
                shapes[own[0]],
                shapes[own[0]][:1],
            )
            if is_by_group and above.isdisjoint([*self.parts.missing, *self.model.observed_RVs]):
                found.append(variable)
                covered.update(own)
        return tuple(map(self._variable, [*found, *(rv for rv in shapes if rv not in covered)]))

    def _simulator(self) -> Simulator:
        parameters = {rv: self.model.rvs_to_values[rv] for rv in self.parts.parameters}
        outcomes = replace_rvs_by_values(
            self.model.observed_RVs, rvs_to_values=parameters, rvs_to_transforms=self.model.rvs_to_transforms
        )
        x = pt.dvector("x")
        return Simulator(x, self.builder.in_terms_of(x, list(outcomes)))

    def _obstacle(
        self, discrete: list[str], smooth: bool, joint: tuple[Term, ...], size: int
    ) -> tuple[str, str] | None:
        if discrete:
            return "unsupported", (
                f"{listing(discrete)} {'is' if len(discrete) == 1 else 'are'} discrete, so the likelihood has no "
                "gradient or Hessian there. Use the posterior, or sum the discrete values out, as pm.Mixture does."
            )
        if not smooth:
            return "unsupported", (
                "An operation in this graph has no derivative, so no maximum can be certified. Use the posterior, "
                "or write the likelihood with PyTensor's own operations."
            )
        if effects := self.parts.undeclared_effects:
            return "unidentified", (
                f"{listing(effects)} times a scale looks like a non-centred hierarchy. Taken as parameters, "
                f"the effects "
                f"trade off exactly against that scale. To integrate them out, add "
                f"{roles_line({**self.declaration.roles, **dict.fromkeys(effects, 'latent')})} at the top level of "
                "the study (roles= in Python)."
            )
        general = [term for term in joint if isinstance(term, GraphTerm) and (term.coordinates >= size).any()]
        latents = listing(rv.name for rv in self.parts.latents)
        if any(term.functions.third_product is None for term in general):
            return (
                "unsupported",
                f"Integrating out {latents} needs third derivatives, which this graph lacks. Use the posterior.",
            )
        if any((term.coordinates >= size).sum() > _MOST_GENERAL_LATENTS for term in general):
            return "unsupported", (
                f"{latents} has over {_MOST_GENERAL_LATENTS:,} values, "
                f"the limit unless each row depends on them through a "
                "sum such as u[group]. Write the effects in that form, or use the posterior."
            )
        return None


def _joined(densities: dict[Tensor, Density], rvs: list[Tensor]) -> Density:
    return Density(tuple(term for rv in rvs for term in densities[rv].terms))
