"""A model's draws in ArviZ's layout, with the groups that its functions and PyMC's need."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np
import xarray as xr

from workbench.common.arrays import Array, random_stream
from workbench.common.errors import Faults, InputError
from workbench.fitting.fit import Fit
from workbench.graph.reading.named_variables import axes_of
from workbench.graph.reading.predictive import Predictive
from workbench.posterior.draws import LEAST_ESS, Draws
from workbench.results.draw_groups import EVERY_DRAW, Wanted
from workbench.results.store.run_folder import netcdf_name

_ROUNDING = 1e-3  # standard deviations
_TIE_BREAK = 1e-10

type Named = dict[str, tuple[Array, Mapping[str, list[Any]]]]  # each variable's values, and its own axes


def as_data_tree(fit: Fit, wanted: Wanted, seed: int) -> xr.DataTree:
    source, faults = _Groups(fit, wanted, seed), Faults()
    groups: dict[str, xr.Dataset] = {}

    def group(name: str) -> xr.Dataset:
        return _dataset(getattr(source, name)(), None if name == "observed_data" else source.draws.chains.shape[:2])

    for name in wanted.groups:
        is_needed = wanted.is_demanded or name == "posterior"
        if dataset := group(name) if is_needed else faults.attempt(f"the group {name}", partial(group, name)):
            groups[name] = dataset
        elif wanted.is_demanded:
            raise InputError(f"{fit.name} has no {name}: it has nothing of that kind, or no way to draw it.")
    whole = source.whole
    groups["posterior"].attrs = {"sampling_method": whole.method, "divergences": whole.divergences}
    if source.step > 1:
        groups["posterior"].attrs["thinned_by"] = source.step
        groups[EVERY_DRAW] = _dataset(source.without_latents(), whole.chains.shape[:2])
    groups["posterior"].attrs |= {"faults": " ".join(faults.messages)} if faults.messages else {}
    return xr.DataTree.from_dict(groups)


def _dataset(variables: Named, leading: tuple[int, ...] | None) -> xr.Dataset:
    sampled: dict[str, Any] = dict(zip(("chain", "draw"), map(range, leading or ()), strict=False))
    data, coords = {}, dict(sampled)
    for name, (values, axes) in variables.items():
        shape = (*(leading or ()), *map(len, axes.values()))
        data[netcdf_name(name)] = ((*sampled, *map(netcdf_name, axes)), np.reshape(values, shape))
        for dim, labels in axes.items():
            coords[netcdf_name(dim)] = labels if all(map(_is_storable, labels)) else list(map(str, labels))
    return xr.Dataset(data, coords)


def _is_storable(label: object) -> bool:
    is_time = isinstance(label, np.datetime64) or (isinstance(label, datetime) and label.tzinfo is None)
    return is_time or isinstance(label, int | float | np.number)


def _with_ties_broken(logliks: Array) -> Array:
    """ArviZ refuses to smooth a row that is the same in every draw, so such rows are moved in their tenth decimal.

    A censored row of a Cox model is one, and so is a matched set whose members are all alike.
    """
    is_constant = np.ptp(logliks, axis=0) < _TIE_BREAK / 100
    if not is_constant.any():
        return logliks
    ripple = random_stream(0, "ties").permutation(np.linspace(-_TIE_BREAK, 0, len(logliks)))
    return np.asarray(logliks + np.outer(ripple, is_constant))


class _Groups:
    """A row with a frequency weight is repeated, so that each observation has its own place."""

    def __init__(self, fit: Fit, wanted: Wanted, seed: int) -> None:
        assert fit.posterior and fit.posterior.draws
        self.fit, self.graph, self.model, self.whole = fit, fit.graph, fit.model, fit.posterior.draws
        model, count = self.model, len(self.whole.points)
        self.variables = {
            v.name: v.declared or v for v in (*model.parameters, *model.latents, *model.derived, *model.effects)
        }
        self.of_latents = {v.name for v in (*model.latents, *model.effects)}
        size = 8 * count * sum(self.variables[name].values.length for name in self.of_latents)
        excess = size / wanted.most_latent_bytes
        # Half the digits go first, and then draws.
        self.is_shortened, self.step = excess > 1, max(min(ceil(excess / 2), count // LEAST_ESS), 1)
        self.draws = self.whole.thinned(self.step)
        self.most, self.seed, weights = wanted.most_values, seed, fit.model.likelihood.weights
        self.repeats = None if weights is None else np.round(weights).astype(int)
        self.growth = self.model.likelihood.total_weight / self.model.likelihood.length

    def _fits(self, values_in_a_draw: float) -> bool:
        return values_in_a_draw * self.growth * len(self.draws.points) <= self.most

    def _axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        return axes_of(self.graph.model, name, shape if self.repeats is None else (int(self.repeats.sum()),))

    def _repeated(self, values: Array) -> Array:
        return values if self.repeats is None else np.repeat(values, self.repeats, axis=-1)

    def _shape(self, rv: Any) -> tuple[int, ...]:
        return self.graph.builder.inspector.shape(self.graph.model.rvs_to_values[rv])

    def posterior(self) -> Named:
        return {name: (self._thinned_values(name), v.axes) for name, v in self.variables.items()}

    def _thinned_values(self, name: str) -> Array:
        if name in self.of_latents or self.step == 1:
            return self._values(name, self.draws)
        # Predictions are drawn for all the points at once, and these must be among those that were summarised.
        return self._values(name, self.whole).reshape(*self.whole.chains.shape[:2], -1)[:, :: self.step]

    def without_latents(self) -> Named:
        kept = (v.name for v in (*self.model.parameters, *self.model.derived) if not v.is_by_row)
        return {name: (self._values(name, self.whole), self.variables[name].axes) for name in kept}

    def _values(self, name: str, draws: Draws) -> Array:
        values = self.variables[name].values.rows(draws.points)
        if name in {rv.name for rv in self.graph.model.discrete_value_vars} and not np.isnan(values).any():
            return values.astype(int)
        if self.is_shortened and name in self.of_latents:
            single = values.astype(np.float32)
            if (np.abs(single - values) <= _ROUNDING * values.std(axis=0)).all():
                return single
        return values.astype(float)

    def sample_stats(self) -> Named:
        return {name: (values, {}) for name, values in self.draws.statistics.items()}

    def log_prior(self) -> Named:
        """Of the parameters alone. The latents' distribution is part of the likelihood."""
        variables = [v.declared or v for v in self.model.parameters]
        names = [*(v.name for v in variables), *(potential.name for potential in self.graph.parts.prior_potentials)]
        found: Named = {}
        for i, (name, term) in enumerate(zip(names, self.model.prior.terms, strict=True)):
            if (
                i < len(variables)
                and term.length == prod(variables[i].shape)
                and not self.graph.free[i].owner.op.ndim_supp
            ):
                found[name] = term.rows(self.draws.points), variables[i].axes
            else:
                found[name] = term.totals(self.draws.points), {}
        return found

    def observed_data(self) -> Named:
        if self.model.likelihood.total_weight > self.most:
            return {}
        pairs = zip(self.graph.model.observed_RVs, self.model.outcomes, strict=True)
        return {rv.name: (self._repeated(o.values), self._axes(rv.name, self._shape(rv))) for rv, o in pairs}

    def log_likelihood(self) -> Named:
        if not self._fits(self.model.likelihood.length):
            return {}
        found: Named = {}
        parts = [*self.graph.model.observed_RVs, *self.graph.parts.likelihood_potentials]
        for part, term in zip(parts, self.model.likelihood.terms, strict=False):
            shape = self._shape(part) if part in self.graph.model.observed_RVs else (term.length,) * (term.length > 1)
            # A multivariate outcome has one density for all its last axes.
            depth = next((i for i in range(len(shape), -1, -1) if prod(shape[:i]) == term.length), None)
            axes = self._axes(part.name, (term.length,) if depth is None else shape)
            values = self._repeated(_with_ties_broken(term.rows(self.draws.points)))
            found[part.name] = values, dict(list(axes.items())[:depth])
        return found

    def posterior_predictive(self) -> Named:
        if not self.model.outcomes or not self._fits(sum(outcome.values.size for outcome in self.model.outcomes)):
            return {}
        found: Named = {}
        graph, rng = self.fit.with_rows_repeated(), random_stream(self.seed, "posterior predictive")
        points = graph.compiled.from_pymc(self.model.to_pymc(self.draws.points))
        for rv in graph.model.observed_RVs:
            predictive = Predictive(graph, rv, graph.free)
            try:
                if self._fits(predictive.cost / self.growth):
                    found[rv.name] = predictive(points, rng), self._axes(rv.name, predictive.shape)
            except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
                continue
        return found
