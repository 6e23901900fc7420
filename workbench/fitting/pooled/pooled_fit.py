"""Fit one regression to each of several completed tables, and pool the fits.

1. Read the model on each table, in the first one's coordinates.
2. Maximise each likelihood. Robust standard errors are reported if half the tables call for them.
3. Pool the parameters and the derived quantities.
4. Sample each posterior, and mix the draws.
5. Fit any competing event's hazard in the same way, and pool the effects that need it or a baseline hazard.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import override

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import Faults
from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.fitting.competing_fit import has_finite_maximum
from workbench.fitting.derived.effects_after_fit import EffectsAfterFit, effects_after_fit, has_effects_after_fit
from workbench.fitting.fit import Fit, fit_by_likelihood, read_graph, read_model, with_what_is_asked
from workbench.fitting.parameters import parameters_of
from workbench.fitting.pooled.baselines import pooled_baseline
from workbench.fitting.pooled.mle_record import pooled_record, position_of_worst, with_largest_fmi, with_table_count
from workbench.fitting.pooled.same_graph import Carrier
from workbench.fitting.pooled.summariser import PooledSummariser
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.design.column_types import columns_used, uses_in_fit
from workbench.formula.over_time.competing_cause import CompetingCause, JointSandwich
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import DeferredGraph, ModelGraph
from workbench.likelihood.model import Variable
from workbench.likelihood.term import Quantity
from workbench.options import Options
from workbench.results.records.mle_results import Estimate
from workbench.results.records.posterior_results import Summary


@dataclass(frozen=True, eq=False)
class PooledFit(Fit):
    """A model over all its completed tables. The records, the draws, `summariser` and `targets` are pooled.

    The graph, the maximum and whatever else `mle` holds are those of the `representative` table.
    """

    of_tables: tuple[Fit, ...] = field(default=(), kw_only=True)
    pooled: PooledSummariser | None = field(default=None, kw_only=True)

    @property
    @override
    def tables(self) -> tuple[Fit, ...]:
        return self.of_tables

    @property
    @override
    def representative(self) -> Fit:
        return self.tables[position_of_worst([table.mle for table in self.tables])]

    @property
    @override
    def summariser(self) -> PooledSummariser | None:
        return self.pooled

    @override
    def of_variables(self, variables: Sequence[Variable], profiled: bool) -> Estimate:
        assert self.pooled
        return self.pooled.of_variables(variables, profiled)

    @override
    def at_draws(self, quantities: Sequence[Quantity], step: int = 1) -> Array:
        assert self.draws
        points, numbers = self.draws.points[::step], self.draws.statistics["table"].ravel()[::step]
        values = np.empty((len(points), quantities[0].length))
        for number, quantity in enumerate(quantities, 1):
            if (is_own := numbers == number).any():
                values[is_own] = quantity.rows(points[is_own])
        return values

    @cached_property
    @override
    def stretched_points(self) -> Array:
        from workbench.fitting.pooled.mixture import mixed

        assert self.draws
        return mixed([table.stretched_points for table in self.tables], len(self.draws.chains))

    @override
    def alike(self, declaration: RegressionDeclaration, options: Options, profiled: Collection[str] | None) -> Fit:
        model, rows = declaration.regression, declaration.regression.variables.frame.index
        frames = [table.regression.variables.frame.loc[rows] for table in self.tables if table.regression]
        used = columns_used([*uses_in_fit([model.formula], model.weight_column), *model.question.uses])
        if all(frame[used].equals(frames[0][used]) for frame in frames[1:]):  # nothing that it uses was imputed
            return super().alike(declaration, options, profiled)
        graphs = read_tables(declaration, [model.on_frame(frame) for frame in frames], options)
        return fit_tables(graphs, options, profiled=profiled)

    @cached_property
    @override
    def targets(self) -> Targets:
        targets = self._own_targets
        other = self.competing
        if not isinstance(other, PooledFit) or other.pooled is None or other.regression is None:
            return targets
        if not all(has_finite_maximum(table.mle) for table in (*self.tables, *other.tables)):
            return targets
        by_model = other.pooled.as_reported(other.pooled.by_model, other.model, other.regression)
        sandwich = None
        if self.pooled and self.pooled.by_sandwich and other.pooled.by_sandwich:
            # For a row's own risk, the two causes' errors are taken as independent. Effects are pooled table by table.
            robust = other.pooled.as_reported(other.pooled.by_sandwich, other.model, other.regression)
            assert robust.inestimable is not None
            shared = np.zeros((len(robust.point), self.pooled.by_sandwich.covariance_factor.shape[1]))
            sandwich = JointSandwich(shared, robust.covariance_factor, robust.inestimable)
        draws = None
        if other.posterior and other.posterior.record.status == "ok" and other.draws:
            draws = parameters_of(other.model, other.regression).rows(other.draws.points)
        competing = CompetingCause(
            by_model.point,
            by_model.covariance_factor,
            by_model.null_space,
            other._own_targets.baseline,
            sandwich,
            draws,
        )
        return replace(targets, competing=competing)

    @property
    def _own_targets(self) -> Targets:
        """The targets with the pooled baseline hazard, if there is one, and with no competing cause."""
        assert self.regression
        baselines, factors = [], []
        for table in self.tables:
            summariser, baseline = table.mle.summariser, table.targets.baseline
            if summariser is None or baseline is None:
                return self.regression.targets
            baselines.append(baseline)
            uncertainty = summariser.reported_uncertainty if summariser.is_robust_asked else summariser.by_model
            factors.append(summariser.as_reported(uncertainty, table.model, self.regression).covariance_factor)
        return replace(self.regression.targets, baseline=pooled_baseline(baselines, factors))


def read_tables(declaration: Declaration, regressions: Sequence[Regression], options: Options) -> list[ModelGraph]:
    """Return the graph of a declared model on each of these regressions' rows, all in one set of coordinates."""

    def declared(regression: Regression, basis: Array | None) -> Declaration:
        return replace(
            declare(declaration.name, regression),
            is_unimodal=declaration.is_unimodal,
            has_independent_events=declaration.has_independent_events,
            basis=basis,
        )

    first = read_graph(declared(regressions[0], None), options)
    carrier, graphs = Carrier(first.compiled, regressions[0]), [first]
    for regression in regressions[1:]:
        on_table, model = declared(regression, first.compiled.basis), carrier.model_of(regression)
        graphs.append(DeferredGraph(on_table, model) if model else read_graph(on_table, options))
    return [with_what_is_asked(graph, options) for graph in graphs]


@repeatable_numerics()
def fit_tables(
    graphs: Sequence[ModelGraph],
    options: Options,
    progress: Progress | None = None,
    profiled: Collection[str] | None = None,
) -> PooledFit:
    """Fit the graphs of `read_tables`, and return their pooled fit. The other arguments are as for `fit`."""
    progress = progress or Progress()
    fitted = _fit_both_ways(graphs, options, progress, profiled)
    regression = fitted.regression
    assert regression
    if regression.response.competing_event:
        competing = fitted.faults.attempt("the competing event's hazard", partial(_competing_cause, fitted, progress))
        if competing:
            pairs = zip(fitted.tables, competing.tables, strict=True)
            tables = tuple(replace(table, fit_competing=partial(_same, other)) for table, other in pairs)
            fitted = replace(fitted, of_tables=tables, fit_competing=partial(_same, competing))
    if has_effects_after_fit(regression) and fitted.pooled:
        fitted = fitted.faults.attempt("the named effects", partial(_with_effects_after_fit, fitted)) or fitted
    fitted.faults.messages.extend(dict.fromkeys(message for each in fitted.tables for message in each.faults.messages))
    return fitted


def _same(fit: Fit) -> Fit:
    return fit


def _competing_cause(fitted: PooledFit, progress: Progress) -> PooledFit:
    assert fitted.regression
    competing = fitted.regression.of_competing_cause()
    # Under one seed, the two causes' draws would be correlated.
    options = replace(fitted.options, derive=(), seed=fitted.options.seed + 1)
    regressions = [competing.on_frame(table.regression.variables.frame) for table in fitted.tables if table.regression]
    graphs = read_tables(declare(competing.formula.text, competing), regressions, options)
    return _fit_both_ways(graphs, options, progress, None)


def _fit_both_ways(
    graphs: Sequence[ModelGraph], options: Options, progress: Progress, profiled: Collection[str] | None
) -> PooledFit:
    name = graphs[0].compiled.name
    tables: list[Fit] = []
    with progress.stage(f"{name}: maximum likelihood in each table", len(graphs)) as advance:
        for graph in graphs:
            tables.append(_maximised(graph, options, profiled, tables[0] if tables else None))
            advance(1)

    fits = [table.mle for table in tables]
    worst = tables[position_of_worst(fits)]
    pooled = _summariser(tables, worst)
    record = pooled_record(fits, pooled) if pooled else with_table_count(fits)
    fitted = PooledFit(
        worst.graph, options, replace(worst.mle, record=record), None, Faults(), of_tables=tuple(tables), pooled=pooled
    )
    return _with_posterior(fitted, progress) if options.sample else fitted


def _maximised(graph: ModelGraph, options: Options, profiled: Collection[str] | None, first: Fit | None) -> Fit:
    """Return one table's fit. If the first had one regular maximum, the others' are sought only from there."""
    if first and not first.graph.is_row_by_row:  # its terms failed their audit
        graph = read_model(graph.declaration, options, row_by_row=False)
    maximum = first.mle.maximum if first else None
    start = maximum.x if maximum and maximum.is_regular and not maximum.lower_maxima else None
    return fit_by_likelihood(graph, options, Progress(), profiled, start)


def _summariser(tables: Sequence[Fit], worst: Fit) -> PooledSummariser | None:
    """Return the summariser, once the tables agree on robust standard errors. None if any has no maximum."""
    summarisers = [table.mle.summariser for table in tables if table.mle.summariser]
    if worst.mle.summariser is None:
        return None
    uses = [summariser.sandwich_use for summariser in summarisers if summariser.sandwich_use]
    is_robust = 2 * len(uses) >= len(tables) and all(summariser.sandwich for summariser in summarisers)
    for summariser in summarisers:
        summariser.sandwich_use = (summariser.sandwich_use or uses[0]) if is_robust else None
    return PooledSummariser(summarisers, worst.mle.summariser)


def _with_posterior(fitted: PooledFit, progress: Progress) -> PooledFit:
    # ArviZ takes a second to import, which a run without a posterior is spared.
    from workbench.fitting.bayesian.posterior_fit import PosteriorFit
    from workbench.fitting.pooled.mixture import mixture, table_posterior

    if not fitted.model.size:  # with nothing to estimate, the tables' posteriors are all alike
        return fitted

    def sampled() -> PooledFit:
        count, first = len(fitted.tables), fitted.tables.index(fitted.representative)
        posteriors = []
        with (
            progress.saved_by("--no-sample"),
            progress.stage(f"{fitted.name}: posterior in each table", count) as advance,
        ):
            representative = table_posterior(fitted.representative, first, count, None)
            for number, table in enumerate(fitted.tables):
                is_done = number == first
                posteriors.append(representative if is_done else table_posterior(table, number, count, representative))
                advance(1)
        tables = tuple(
            replace(table, posterior=each.fit) for table, each in zip(fitted.tables, posteriors, strict=True)
        )
        return replace(fitted, of_tables=tables, posterior=mixture(tables, posteriors, fitted.mle.record))

    with_posterior = fitted.faults.attempt("the posterior", sampled)
    return with_posterior or replace(fitted, posterior=PosteriorFit.withheld(fitted.faults.messages.pop()))


def _with_effects_after_fit(fitted: PooledFit) -> PooledFit:
    """Return the fit with those effects that every table has."""
    assert fitted.pooled
    found = (effects_after_fit(table.graph, table.mle, table.targets, table.options) for table in fitted.tables)
    by_table = [effects for effects in found if effects]
    if len(by_table) < len(fitted.tables):
        return fitted

    shared = [each for each in by_table[0].variables if all(each.name in effects.estimates for effects in by_table)]
    estimates = {
        variable.name: fitted.pooled.of_records(
            [effects.estimates[variable.name] for effects in by_table], variable.ranges[0] if variable.ranges else None
        )
        for variable in shared
    }
    mle = fitted.mle.with_derived(estimates)
    posterior = fitted.posterior
    if posterior and posterior.draws:
        posterior = posterior.with_derived(_effects_summaries(fitted, by_table, estimates))
    return replace(fitted, mle=replace(mle, record=with_largest_fmi(mle.record)), posterior=posterior)


def _effects_summaries(
    fitted: PooledFit, by_table: Sequence[EffectsAfterFit], estimates: dict[str, Estimate]
) -> dict[str, Summary]:
    from workbench.fitting.pooled.mixture import mixed_summary

    drawn = [
        effects.at_draws(table.draws.points, number)
        for number, (effects, table) in enumerate(zip(by_table, fitted.tables, strict=True))
        if table.draws and effects.targets.can_draw_noise
    ]
    if len(drawn) < len(by_table):
        return dict.fromkeys(estimates, Summary(mean=None, sd=None, interval=(None, None), p_positive=None))
    summaries = {}
    for name in estimates:
        robust = [each[name].stretched for each in drawn]
        known = [values for values in robust if values is not None]
        values = [each[name].values for each in drawn]
        summaries[name] = mixed_summary(
            values, known if len(known) == len(robust) else None, np.nan, None, fitted.options.level
        )
    return summaries
