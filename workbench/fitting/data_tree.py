"""Lay out a model's draws as ArviZ does, with the groups that its functions and PyMC's need.

A row with a frequency weight is repeated, so that each observation has its own place. A group that would be too large
is left out. Latent variables that would be too large are kept in single precision, and then the draws are thinned.
"""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from workbench.common.arrays import Array, random_stream
from workbench.common.errors import Faults, InputError
from workbench.fitting.fit import Fit
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.named_variables import axes_of
from workbench.graph.reading.predictive import Predictive
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.term import Term
from workbench.posterior.draws import LEAST_ESS, Draws
from workbench.results.draw_groups import EVERY_DRAW, DrawRequest
from workbench.results.store.netcdf import netcdf_name

_BYTES_IN_A_DOUBLE = 8
_HARMLESS_ROUNDING = 1e-3  # in posterior standard deviations
_TIE_BREAK = 1e-10  # in a row's log-likelihood

type _Axes = Mapping[str, list[Any]]  # the labels along each dimension, other than the chain and the draw


class _Labelled(NamedTuple):
    values: Array
    axes: _Axes


type _Group = dict[str, _Labelled]  # by the name of the variable


def as_data_tree(fit: Fit, wanted: DrawRequest, seed: int) -> xr.DataTree:
    """Return the groups that are wanted of a fit that has draws.

    Parameters
    ----------
    wanted
        The groups, and limits to their size. Unless they are demanded, one that cannot be had is left out.
    seed
        For the posterior predictive draws.

    Raises
    ------
    InputError
        If a group is demanded and the model has nothing for it.
    """
    source = _GroupSource(fit, wanted, seed)
    faults = Faults()
    groups: dict[str, xr.Dataset] = {}
    for name in wanted.groups:
        if wanted.is_demanded or name == "posterior":
            dataset: xr.Dataset | None = source.dataset(name)
        else:
            dataset = faults.attempt(f"the group {name}", partial(source.dataset, name))
        if dataset:
            groups[name] = dataset
        elif wanted.is_demanded:
            raise InputError(f"{fit.name} has no {name}: it has nothing of that kind, or no way to draw it.")

    all_draws = source.all_draws
    attributes: dict[str, str | int] = {"sampling_method": all_draws.method, "divergences": all_draws.divergences}
    if source.thinning > 1:
        attributes["thinned_by"] = source.thinning
        groups[EVERY_DRAW] = _dataset(source.without_latents(), _chains_and_draws(all_draws))
    if faults.messages:
        attributes["faults"] = " ".join(faults.messages)
    groups["posterior"].attrs = attributes
    return xr.DataTree.from_dict(groups)


def _chains_and_draws(draws: Draws) -> dict[str, int]:
    chains, length = draws.chains.shape[:2]
    return {"chain": chains, "draw": length}


def _dataset(group: _Group, leading_sizes: dict[str, int]) -> xr.Dataset:
    """Return a group as a dataset in which these dimensions come before each variable's own."""
    coords: dict[str, Any] = {dimension: range(size) for dimension, size in leading_sizes.items()}
    data = {}
    for name, (values, axes) in group.items():
        dimensions = (*leading_sizes, *map(netcdf_name, axes))
        shape = (*leading_sizes.values(), *map(len, axes.values()))
        data[netcdf_name(name)] = (dimensions, np.reshape(values, shape))
        for dimension, labels in axes.items():
            coords[netcdf_name(dimension)] = labels if all(map(_is_storable, labels)) else list(map(str, labels))
    return xr.Dataset(data, coords)


def _is_storable(label: object) -> bool:
    """Return whether a NetCDF file can hold a label as it is, and not as text."""
    is_time = isinstance(label, np.datetime64) or (isinstance(label, datetime) and label.tzinfo is None)
    return is_time or isinstance(label, int | float | np.number)


def _with_ties_broken(logliks: Array) -> Array:
    """Return the rows' log-likelihoods, with those that are the same in every draw moved in their tenth decimal.

    ArviZ refuses to smooth such a row. A censored row of a Cox model is one, and so is a matched set whose members are
    all alike.
    """
    is_constant = np.ptp(logliks, axis=0) < _TIE_BREAK / 100
    if not is_constant.any():
        return logliks
    ripple = random_stream(0, "ties").permutation(np.linspace(-_TIE_BREAK, 0, len(logliks)))
    return np.asarray(logliks + np.outer(ripple, is_constant))


def _variables_of(model: CompiledModel) -> dict[str, Variable]:
    variables = (*model.parameters, *model.latents, *model.derived, *model.effects)
    return {variable.name: variable.declared or variable for variable in variables}


class _GroupSource:
    """Works out each of ArviZ's groups, in the method that has the group's name."""

    def __init__(self, fit: Fit, wanted: DrawRequest, seed: int) -> None:
        assert fit.draws
        model = fit.model
        self.fit = fit
        self.graph = fit.graph
        self.model = model
        self.units = model.units
        self.seed = seed
        self.most_values = wanted.most_values
        self.observations_per_row = self.units.sample_size / self.units.length

        self.variables = _variables_of(model)
        self.variables_by_table = [_variables_of(table.model) for table in fit.tables]
        self.latent_names = {variable.name for variable in (*model.latents, *model.effects)}

        # Where the latent variables take too much room, half their digits go first, and then draws.
        self.all_draws = fit.draws
        draw_count = len(self.all_draws.points)
        latent_values = sum(self.variables[name].values.length for name in self.latent_names)
        excess = _BYTES_IN_A_DOUBLE * draw_count * latent_values / wanted.most_latent_bytes
        self.is_single_precision = excess > 1
        self.thinning = max(min(ceil(excess / 2), draw_count // LEAST_ESS), 1)
        self.draws = self.all_draws.thinned(self.thinning)

    def dataset(self, name: str) -> xr.Dataset:
        """Return the group of that name. It is empty if the model has nothing for it, or it would be too large."""
        group = getattr(self, name)()
        return _dataset(group, {} if name == "observed_data" else _chains_and_draws(self.draws))

    # The groups.

    def posterior(self) -> _Group:
        return {name: _Labelled(self._thinned_values(name), variable.axes) for name, variable in self.variables.items()}

    def without_latents(self) -> _Group:
        """Return every draw of the small variables, to be kept beside a thinned posterior."""
        names = [variable.name for variable in (*self.model.parameters, *self.model.derived) if not variable.is_by_row]
        return {name: _Labelled(self._values(name, self.all_draws), self.variables[name].axes) for name in names}

    def sample_stats(self) -> _Group:
        return {name: _Labelled(values, {}) for name, values in self.draws.statistics.items()}

    def log_prior(self) -> _Group:
        """Return the log prior of the parameters alone. The latents' distribution is part of the likelihood."""
        points = self.draws.points
        terms = self.model.prior.terms  # one for each parameter, and then one for each Potential
        parameter_count = len(self.model.parameters)
        group: _Group = {}
        for parameter, rv, term in zip(
            self.model.parameters, self.graph.parts.parameters, terms[:parameter_count], strict=True
        ):
            variable = parameter.declared or parameter
            is_elementwise = term.length == prod(variable.shape) and not rv.owner.op.ndim_supp
            if is_elementwise:
                group[variable.name] = _Labelled(term.rows(points), variable.axes)
            else:
                group[variable.name] = _Labelled(term.totals(points), {})
        for potential, term in zip(self.graph.parts.prior_potentials, terms[parameter_count:], strict=True):
            group[potential.name] = _Labelled(term.totals(points), {})
        return group

    def observed_data(self) -> _Group:
        if self.units.sample_size > self.most_values or self.fit.model.kind.is_partitioned:
            return {}
        return {
            rv.name: _Labelled(self.units.repeat(outcome.values), self._row_axes(rv.name, self._observed_shape(rv)))
            for rv, outcome in zip(self.graph.model.observed_RVs, self.model.outcomes, strict=True)
        }

    def log_likelihood(self) -> _Group:
        # ArviZ's LOO would take weighted rows for equal and independent ones, and one table or a sample for all.
        if self.units.weighting or self.fit.representative is not self.fit or not self._has_room_for(self.units.length):
            return {}
        group: _Group = {}
        parts = [*self.graph.model.observed_RVs, *self.graph.parts.likelihood_potentials]
        # The Potential that repeats weighted rows comes last, and has no term.
        terms = self.model.likelihood.terms
        logliks = self.model.kind.rows_given_others(self.model).rows(self.draws.points)
        by_term = np.split(logliks, np.cumsum([term.length for term in terms]), axis=1)
        for part, term, of_term in zip(parts, terms, by_term, strict=False):
            values = self.units.repeat(_with_ties_broken(of_term))
            group[part.name] = _Labelled(values, self._likelihood_axes(part, term))
        return group

    def posterior_predictive(self) -> _Group:
        outcomes = self.model.outcomes
        if (
            not outcomes
            or self.fit.representative is not self.fit
            or not self._has_room_for(sum(outcome.values.size for outcome in outcomes))
        ):
            return {}
        graph = self.fit.with_rows_repeated()
        rng = random_stream(self.seed, "posterior predictive")
        points = graph.compiled.from_pymc(self.model.to_pymc(self.draws.points))
        group: _Group = {}
        for rv in graph.model.observed_RVs:
            predictive = Predictive(graph, rv, graph.free)
            try:
                if self._has_room_for(predictive.cost / self.observations_per_row):
                    group[rv.name] = _Labelled(predictive(points, rng), self._row_axes(rv.name, predictive.shape))
            except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
                continue
        return group

    # Values.

    def _thinned_values(self, name: str) -> Array:
        if name in self.latent_names or self.thinning == 1:
            return self._values(name, self.draws)
        # Predictions are drawn for all the points at once, and these must be among those that were summarised.
        by_chain = self._values(name, self.all_draws).reshape(*self.all_draws.chains.shape[:2], -1)
        return by_chain[:, :: self.thinning]

    def _values(self, name: str, draws: Draws) -> Array:
        """Return a variable's value at each draw, in the type in which it is to be stored."""
        if name in self.latent_names:
            values = self.variables[name].values.rows(draws.points)
        else:  # which are always wanted at every draw
            values = self.fit.at_draws([of_table[name].values for of_table in self.variables_by_table])
        is_discrete = name in {rv.name for rv in self.graph.model.discrete_value_vars}
        if is_discrete and not np.isnan(values).any():
            return values.astype(int)
        if self.is_single_precision and name in self.latent_names:
            rounded = values.astype(np.float32)
            if (np.abs(rounded - values) <= _HARMLESS_ROUNDING * values.std(axis=0)).all():
                return rounded
        return values.astype(float)

    # Sizes and axes.

    def _has_room_for(self, values_in_a_draw: float) -> bool:
        """Return whether a group is within the limit, given its size in one draw before any row is repeated."""
        return values_in_a_draw * self.observations_per_row * len(self.draws.points) <= self.most_values

    def _observed_shape(self, rv: Tensor) -> tuple[int, ...]:
        return self.graph.builder.inspector.shape(self.graph.model.rvs_to_values[rv])

    def _row_axes(self, name: str, shape: tuple[int, ...]) -> _Axes:
        """Return the axes of an outcome of this shape, once its rows are repeated."""
        if self.units.has_frequencies:
            shape = (round(self.units.sample_size),)
        return axes_of(self.graph.model, name, shape)

    def _likelihood_axes(self, part: Tensor, term: Term) -> _Axes:
        """Return the axes of the log-likelihood of an observed variable or a Potential."""
        if part in self.graph.model.observed_RVs:
            shape = self._observed_shape(part)
        else:
            shape = (term.length,) if term.length > 1 else ()
        # A multivariate outcome has one density for all its last axes.
        for axis_count in range(len(shape), -1, -1):
            if prod(shape[:axis_count]) == term.length:
                return dict(list(self._row_axes(part.name, shape).items())[:axis_count])
        return self._row_axes(part.name, (term.length,))
