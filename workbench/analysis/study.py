"""Fit a set of models, and compare them."""

import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from itertools import combinations
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis.model_record import Stages
from workbench.analysis.report_inputs import Prominence, characteristics, model_exhibits, with_crude
from workbench.common.faults import Faults
from workbench.common.progress import Progress
from workbench.common.threads import numerics
from workbench.diagnostics.column_summaries import column_summaries, columns_of_groups
from workbench.diagnostics.comparison import bayes_factors, comparable_groups, compare_pair, ranks
from workbench.diagnostics.integrals import errors_of_integrals
from workbench.diagnostics.refits import with_refits
from workbench.fitting.derived.derive import check_all_derived, read_derivations
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.mle_fit import MleFit, canonical_optimizer
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.shared_guesses import shared_guesses
from workbench.options import Options, check_model_count
from workbench.quantities.saved_fit import saved_fit
from workbench.results.draw_groups import Wanted
from workbench.results.main_models import answering_models, pictured_models
from workbench.results.records.base import extended, updated
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import FORMAT, Data, LrTest, ModelResult, NotCompared, Provenance, Results
from workbench.results.records.saved_fits import Origin, SavedFits
from workbench.results.store.run_folder import draws_file

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers

_LIBRARIES = ("likelihood-workbench", "pymc", "pytensor", "jax", "blackjax", "arviz", "numpy", "scipy")


@dataclass(frozen=True, eq=False)
class Setting:
    """What the report says of a run, apart from its models."""

    title: str
    introduction: str = ""
    data: Data | None = None
    table: pd.DataFrame | None = None
    command: str | None = None
    origin: Origin = field(default_factory=Origin)
    row_name: Callable[[int], str] | None = None  # of a study's table, by position
    clusters: pd.Series | None = None  # the column that --cluster names, in that table's rows
    left_out: pd.DataFrame | None = None  # the rows that formulas lose to a missing value


def _workers(options: Options) -> AbstractContextManager["Workers | None"]:
    """A cluster is reached before the fits, so that a wrong address costs no waiting."""
    if not options.validate and not options.simulate:
        return nullcontext()
    from workbench.resampling.tasks import workers

    return workers(options.jobs, options.scheduler)


class Analysis:
    def __init__(
        self, declarations: Sequence[Declaration], setting: Setting, options: Options, progress: Progress
    ) -> None:
        check_model_count(len(declarations))
        if options.optimizer is not None:
            canonical_optimizer(options.optimizer)
        self.setting, self.options, self.progress = setting, options, progress
        self._names, self._unread = [declaration.name for declaration in declarations], dict[str, ModelResult]()
        derivations = read_derivations(options.derive)
        self._stages = Stages(options, progress, derivations, setting.table, setting.clusters, setting.row_name)
        with numerics(), _workers(options) as workers:
            # Every graph is read before any is fitted, so that a mistake in the last costs no waiting.
            with progress.stage("Reading the models"):
                graphs = self._read_all(declarations)
            check_all_derived(derivations, [self._stages.with_every_name(graph) for graph in graphs])
            self.fits = list(map(self._stages.fit, graphs))
            self.results = self._results(workers)

    def _read_all(self, declarations: Sequence[Declaration]) -> list[ModelGraph]:
        """The graphs that can be read, with one guess between them at any role that is in doubt."""
        graphs = {declaration.name: self._read(declaration) for declaration in declarations}
        guesses = shared_guesses([graph for graph in graphs.values() if graph])
        for declaration in declarations:
            if declaration.name in guesses:
                graphs[declaration.name] = self._read(replace(declaration, guesses=guesses[declaration.name]))
        return [graph for graph in graphs.values() if graph]

    def _read(self, declaration: Declaration) -> ModelGraph | None:
        faults = Faults()
        graph = faults.attempt("the likelihood of this graph", partial(self._stages.read, declaration))
        if graph is None:
            failure = MleFit.failed(faults.messages[0]).record
            self._unread[declaration.name] = ModelResult(
                name=declaration.name, n=None, k=None, family=None, mle=failure
            )
        return graph

    def _compared(self, first: str, second: str, errors: dict[str, float]) -> LrTest | NotCompared:
        if unread := self._unread.get(first) or self._unread.get(second):
            return NotCompared(models=(first, second), reason=f"{unread.name} has no certified maximum likelihood.")
        faults, work = Faults(), partial(compare_pair, self._fit(first), self._fit(second), self.options.seed, errors)
        return faults.attempt("their test", work) or NotCompared(models=(first, second), reason=faults.messages[0])

    def _record(self, fit: Fit) -> ModelResult:
        record, file = self._stages.record(fit), draws_file(self._names.index(fit.name), fit.name)
        has_draws = fit.posterior and fit.posterior.draws
        return (
            extended(record, posterior=extended(record.posterior, file=file))
            if record.posterior and has_draws
            else record
        )

    def _results(self, workers: "Workers | None") -> Results:
        options, pairs = self.options, list(combinations(self._names, 2))
        records = {fit.name: self._record(fit) for fit in self.fits}
        maxima = {fit.name: fit.mle.maximum for fit in self.fits if fit.mle.maximum}
        errors = errors_of_integrals(maxima, records) if pairs and options.integration is None else {}
        compared: list[LrTest | NotCompared] = []
        with self.progress.stage("Comparing the models", len(pairs)) as advance:
            for first, second in pairs:
                compared.append(self._compared(first, second, errors))
                advance(1)
        groups, tests = comparable_groups(self.fits, errors), [pair for pair in compared if isinstance(pair, LrTest)]
        rank_of = {name: rank for group in groups if len(group) > 1 for name, rank in ranks(group).items()}
        records = {name: extended(record, rank=rank_of.get(name)) for name, record in records.items()}
        if workers:
            records, tests = with_refits(records, tests, self.fits, options, workers, self.progress)
        records = {fit.name: extended(records[fit.name], faults=tuple(fit.faults.messages)) for fit in self.fits}
        versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
        results = extended(
            Results(
                format=FORMAT,
                level=options.level,
                title=self.setting.title,
                introduction=self.setting.introduction,
                models=tuple((records | self._unread)[name] for name in self._names),
                lr_tests=tuple(tests),
                not_compared=tuple(pair for pair in compared if isinstance(pair, NotCompared)),
                comparable=tuple(tuple(fit.name for fit in group) for group in groups),
                provenance=Provenance(command=self.setting.command, seed=options.seed, versions=versions),
            ),
            data=self.setting.data,
        )
        if not options.sample:
            return results
        return updated(results, bayes_factors=tuple(factor for group in groups for factor in bayes_factors(group)))

    def exhibits(self) -> ReportData:
        table, models = self.setting.table, dict.fromkeys(self._names, ModelReportData(equations=()))
        if table is None:
            table = {o.name: pd.Series(o.values) for fit in reversed(self.fits) for o in fit.model.outcomes}
        leaders, labels = [model.name for model in answering_models(self.results)], set[str]()
        pictured = pictured_models(self.results)
        fits = sorted(self.fits, key=lambda fit: [*leaders, fit.name].index(fit.name))
        with numerics(), self.progress.stage("Drawing the report", len(fits)) as advance:
            for fit in fits:
                record = self.results.model(fit.name)
                prominence = Prominence(
                    fit.name in leaders, fit.name in pictured, record is self.results.calculated_model, labels
                )
                models[fit.name] = model_exhibits(fit, record, self._stages, prominence)
                labels |= {prior.label for prior in models[fit.name].live_priors}
                advance(1)
        return ReportData(columns=column_summaries(table), models=tuple(models.values()))

    def for_a_paper(self, exhibits: ReportData) -> ReportData:
        models, setting = list(exhibits.models), self.setting
        leaders = answering_models(self.results)
        fits = [self._fit(model.name) for model in leaders] or self.fits
        with numerics(), self.progress.stage("Crude estimates, for export"):
            for model, fit in zip(leaders, fits, strict=False):
                index = self.results.position(model)
                models[index] = with_crude(models[index], fit, self._stages)
            work = partial(characteristics, fits[0], setting.table, setting.left_out) if fits else None
            described = Faults().attempt("the rows' characteristics", work) if work else None
        return extended(exhibits, models=tuple(models), characteristics=described)

    def group_columns(self) -> set[str]:
        """Of a hand-written study's table. A formula says itself which columns are its groups."""
        table, cluster = self.setting.table, self.options.cluster
        by_hand = [fit.model for fit in self.fits if not fit.regression]
        names = set() if table is None else columns_of_groups(table, by_hand)
        return names | {cluster} if isinstance(cluster, str) else names

    def draws(self, name: str, wanted: Wanted) -> Any:
        from workbench.fitting.data_tree import as_data_tree

        with numerics():
            return as_data_tree(self._fit(name), wanted, self.options.seed)

    def saved_fits(self) -> SavedFits:
        """One that breaks is left out, and `predict` then says so."""
        with numerics():
            saved = {fit.name: Faults().attempt("what predict needs", partial(saved_fit, fit)) for fit in self.fits}
        return SavedFits(origin=self.setting.origin, models={name: fit for name, fit in saved.items() if fit})

    def graph(self, name: str) -> ModelGraph | None:
        return None if name in self._unread else self._fit(name).graph

    def _fit(self, name: str) -> Fit:
        return next(fit for fit in self.fits if fit.name == name)
