"""Analyse a set of models: read them all, fit each, describe each, and compare them."""

import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from workbench.analysis.completed_tables import CompletedTables, check_options, completed_tables
from workbench.analysis.crude_estimates import CrudeFits
from workbench.analysis.model_record import model_record
from workbench.analysis.report_inputs import Prominence, characteristics, model_report_data, with_export_tables
from workbench.common.errors import Faults
from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.diagnostics.column_summaries import column_summaries, columns_of_groups
from workbench.diagnostics.comparison import comparable_groups, compare_pair
from workbench.diagnostics.integrals import errors_of_integrals
from workbench.diagnostics.model_ranks import bayes_factors, ranks
from workbench.diagnostics.refits import with_refits
from workbench.fitting.derived.derive import check_all_derived, read_derivations, with_pending_names
from workbench.fitting.fit import Fit, fit_graph, read_model
from workbench.fitting.frequentist.mle_fit import MleFit, canonical_optimizer
from workbench.fitting.partitioned.partitioned_fit import fit_partitions
from workbench.fitting.pooled.pooled_fit import fit_tables
from workbench.formula.builder import regression_of
from workbench.formula.missing_values.to_impute import ToImpute
from workbench.formula.partitions.partitioned_plan import PartitionedTable
from workbench.formula.plan import Completion, Plan
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.shared_guesses import shared_guesses
from workbench.options import Options, Request, check_model_count, keywords_to_save
from workbench.quantities.imputation_summary import imputation_record, sweep_traces
from workbench.quantities.saved_fit import saved_fit
from workbench.results.draw_groups import DrawRequest
from workbench.results.main_models import answering_models, pictured_models
from workbench.results.records.base import extended, updated
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import FORMAT, Data, LrTest, NotCompared, Provenance, Results
from workbench.results.records.saved_fits import Origin, SavedFits
from workbench.results.store.run_folder import draws_file

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers

_LIBRARIES = ("likelihood-workbench", "pymc", "pytensor", "jax", "blackjax", "arviz", "numpy", "scipy")


@dataclass(frozen=True, eq=False)
class Setting:
    """What the report says of a run, apart from its models. No fit depends on it."""

    title: str
    introduction: str = ""
    data: Data | None = None
    table: pd.DataFrame | None = None  # the columns that the models use
    command: str | None = None
    origin: Origin = field(default_factory=Origin)
    left_out: pd.DataFrame | None = None  # the rows that formulas lose to a missing value
    request: Request | None = None  # from which formulas' models were built

    @classmethod
    def of_plan(cls, plan: Plan, request: Request, command: str | None = None) -> "Setting":
        """Return the setting of the models that were planned for a request."""
        return cls(
            plan.title, data=plan.data, table=plan.frame, command=command, left_out=plan.left_out, request=request
        )


@dataclass(frozen=True, eq=False)
class Analysis:
    """A run's fits and results, as `analyse` returns them. Its methods give what only a report or a folder needs."""

    setting: Setting
    options: Options
    progress: Progress
    fits: dict[str, Fit]  # by name, of the models that could be read
    results: Results
    tables: CompletedTables | None

    def report_data(self) -> ReportData:
        """Return what the report draws."""
        results = self.results
        main_models = [model.name for model in answering_models(results)]
        pictured = pictured_models(results)
        models = {model.name: ModelReportData(equations=()) for model in results.models}
        dragged_priors: set[str] = set()
        # The main models come first, since a prior that can be dragged is offered for only one model.
        names = [name for name in dict.fromkeys([*main_models, *self.fits]) if name in self.fits]
        with repeatable_numerics(), self.progress.stage("Drawing the report", len(names)) as advance:
            for name in names:
                record = results.model(name)
                prominence = Prominence(
                    is_main=name in main_models,
                    is_pictured=name in pictured,
                    has_calculator=record is results.calculated_model,
                    dragged_priors=dragged_priors,
                )
                models[name] = model_report_data(self.fits[name], record, prominence)
                dragged_priors |= {prior.label for prior in models[name].live_priors}
                advance(1)
        table = self._outcomes() if self.setting.table is None else self.setting.table
        data = ReportData(columns=column_summaries(table), models=tuple(models.values()))
        imputed = self.tables.imputed if self.tables else None
        return extended(data, sweeps=sweep_traces(imputed) if imputed else {})

    def _outcomes(self) -> dict[str, pd.Series]:
        """Return the observed variables, each as the first model that has it gives it."""
        fits = reversed(self.fits.values())
        return {outcome.name: pd.Series(outcome.values) for fit in fits for outcome in fit.model.outcomes}

    def with_export_data(self, report_data: ReportData) -> ReportData:
        """Return the report's data with what only an export shows: crude estimates, and the rows' characteristics."""
        if any(fit.model.has_known_errors for fit in self.fits.values()):  # its rows are studies, and not people
            return report_data
        models = list(report_data.models)
        main_models = answering_models(self.results)
        fits = [self.fits[model.name] for model in main_models] or list(self.fits.values())
        described = None
        with repeatable_numerics(), self.progress.stage("Crude estimates, for export"):
            # An export may be of any model. One of another kind than the main ones would need crude fits all its own.
            main_kinds = {_kind_of(model) for model in main_models}
            pictured = pictured_models(self.results)
            crude_fits = CrudeFits()
            for name in dict.fromkeys([*(model.name for model in main_models), *self.fits]):
                record = self.results.model(name)
                index = self.results.position(record)
                may_fit = _kind_of(record) in main_kinds
                if name in pictured:
                    models[index] = with_export_tables(models[index], self.fits[name], crude_fits, may_fit)
            if fits:
                work = partial(
                    characteristics, fits[0].in_memory, self.fits.values(), self.setting.table, self.setting.left_out
                )
                described = Faults().attempt("the rows' characteristics", work)
        return extended(report_data, models=tuple(models), characteristics=described)

    def group_columns(self) -> set[str]:
        """Return the columns that label clusters, and a hand-written study's groups. A formula names its own."""
        columns: set[str] = set()
        if self.setting.table is not None:
            by_hand = [fit.model for fit in self.fits.values() if not fit.regression]
            columns |= columns_of_groups(self.setting.table, by_hand)
        if isinstance(self.options.cluster, str):
            columns.add(self.options.cluster)
        regressions = (fit.regression for fit in self.fits.values() if fit.regression)
        for regression in regressions:  # as the table spells them
            columns.update(filter(None, (regression.question.cluster, regression.question.sampling_strata)))
        return columns

    def draws(self, name: str, wanted: DrawRequest) -> Any:
        """Return a model's posterior draws as an xarray DataTree."""
        from workbench.fitting.data_tree import as_data_tree

        with repeatable_numerics():
            return as_data_tree(self.fits[name], wanted, self.options.seed)

    def saved_fits(self) -> SavedFits:
        """Return what fits.json holds. A model whose part breaks is left out, and `predict` then says so."""
        models = {}
        with repeatable_numerics():
            for name, fit in self.fits.items():
                saved = Faults().attempt("what predict needs", partial(saved_fit, fit))
                if saved:
                    models[name] = saved
        return SavedFits(origin=self.setting.origin, models=models)

    def graph(self, name: str) -> ModelGraph | None:
        """Return a model's graph, or None if it could not be read."""
        return self.fits[name].graph if name in self.fits else None


def _kind_of(model: ModelResult) -> tuple[str, str] | None:
    return (model.regression.family, model.regression.link) if model.regression else None


class _Unread(NamedTuple):
    """A model whose graph the workbench broke on."""

    message: str


def analyse(
    declarations: Sequence[Declaration],
    setting: Setting,
    options: Options,
    progress: Progress | None = None,
    completion: Completion | None = None,
    partitioned: PartitionedTable | None = None,
) -> Analysis:
    """Fit these models and compare them.

    With a plan's `completion`, each is fitted to several completed tables. With a `partitioned` table, they were
    declared on its sample, and each is fitted to the whole.

    Raises
    ------
    InputError
        If a model or an option cannot be used. Every graph is read before any is fitted, so that a mistake in the
        last costs no waiting.
    """
    progress = progress or Progress()
    check_model_count(len(declarations))
    if options.optimizer is not None:
        canonical_optimizer(options.optimizer)
    derivations = read_derivations(options.derive)
    if completion:
        check_options(completion, options)
    with (
        repeatable_numerics(),
        _workers(options, isinstance(completion, ToImpute) or partitioned is not None) as workers,
    ):
        with progress.stage("Reading the models"):
            readings = _read_all(declarations, options)
        graphs = {name: graph for name, graph in readings.items() if isinstance(graph, ModelGraph)}
        check_all_derived(derivations, [with_pending_names(graph, derivations) for graph in graphs.values()])
        tables = completed_tables(completion, options.seed, workers, progress) if completion else None
        fits: dict[str, Fit]
        if partitioned and workers:
            fits = {
                name: fit_partitions(each, partitioned, options, workers, progress) for name, each in graphs.items()
            }
        else:
            fits = _fit_all(graphs, tables, options, progress)
        records = {}
        for position, (name, reading) in enumerate(readings.items()):
            if isinstance(reading, _Unread):
                records[name] = _unread_record(name, reading)
            else:
                records[name] = _record(fits[name], position, progress)
        if tables:
            setting = _with_imputation(setting, tables, declarations[0])
        results = _results(fits, records, setting, options, workers, progress)
    return Analysis(setting, options, progress, fits, results, tables)


def _with_imputation(setting: Setting, tables: CompletedTables, declaration: Declaration) -> Setting:
    regression = regression_of(declaration)
    assert regression and setting.data
    record = imputation_record(tables.completion, tables.frames, tables.imputed_rows, tables.imputed, regression)
    return replace(setting, data=updated(setting.data, imputation=record))


def _fit_all(
    graphs: dict[str, ModelGraph], tables: CompletedTables | None, options: Options, progress: Progress
) -> dict[str, Fit]:
    if tables is None:
        return {name: fit_graph(graph, options, progress) for name, graph in graphs.items()}
    with progress.stage("Reading the models on each table"):
        by_table = {name: tables.read(graph, options) for name, graph in graphs.items()}
    return {name: fit_tables(on_tables, options, progress) for name, on_tables in by_table.items()}


def _workers(options: Options, has_tasks: bool) -> AbstractContextManager["Workers | None"]:
    """Return the workers for refits or other tasks. A cluster is reached first, so a wrong address costs no waiting."""
    if not (options.validate or options.simulate or has_tasks):
        return nullcontext()
    from workbench.resampling.tasks import workers

    return workers(options.jobs, options.scheduler)


def _read_all(declarations: Sequence[Declaration], options: Options) -> dict[str, ModelGraph | _Unread]:
    """Return each model's graph by name, with one guess between them at any role that is in doubt."""
    readings = {declaration.name: _read(declaration, options) for declaration in declarations}
    guesses = shared_guesses([graph for graph in readings.values() if isinstance(graph, ModelGraph)])
    for declaration in declarations:
        if declaration.name in guesses:
            readings[declaration.name] = _read(replace(declaration, guesses=guesses[declaration.name]), options)
    return readings


def _read(declaration: Declaration, options: Options) -> ModelGraph | _Unread:
    faults = Faults()
    graph = faults.attempt("the likelihood of this graph", partial(read_model, declaration, options))
    return graph or _Unread(faults.messages[0])


def _unread_record(name: str, unread: _Unread) -> ModelResult:
    return ModelResult(name=name, n=None, k=None, family=None, mle=MleFit.failed(unread.message).record)


def _record(fit: Fit, position: int, progress: Progress) -> ModelResult:
    """Return the record of the model at this position in the run, with the name of the file for its draws."""
    record = model_record(fit, progress)
    if record.posterior and fit.draws:
        return updated(record, posterior=updated(record.posterior, file=draws_file(position, fit.name)))
    return record


def _results(
    fits: dict[str, Fit],
    records: dict[str, ModelResult],
    setting: Setting,
    options: Options,
    workers: "Workers | None",
    progress: Progress,
) -> Results:
    """Return the run's results: these records, with the models' tests and ranks and any refits."""
    integration_errors = {}
    if len(records) > 1 and options.integration is None:
        maxima = {name: fit.mle.maximum for name, fit in fits.items() if fit.mle.maximum}
        integration_errors = errors_of_integrals(maxima, records)
    pairs = _compared_pairs(list(records), fits, options.seed, integration_errors, progress)
    tests = [pair for pair in pairs if isinstance(pair, LrTest)]
    groups = comparable_groups(list(fits.values()), integration_errors)
    rank_of = {name: rank for group in groups if len(group) > 1 for name, rank in ranks(group).items()}
    records = {name: extended(record, rank=rank_of.get(name)) for name, record in records.items()}
    if workers and (options.validate or options.simulate):
        records, tests = with_refits(records, tests, list(fits.values()), options, workers, progress)
    for name, fit in fits.items():
        records[name] = extended(records[name], faults=tuple(fit.faults.messages))

    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    results = Results(
        format=FORMAT,
        level=options.level,
        title=setting.title,
        introduction=setting.introduction,
        models=tuple(records.values()),
        lr_tests=tuple(tests),
        not_compared=tuple(pair for pair in pairs if isinstance(pair, NotCompared)),
        comparable=tuple(tuple(fit.name for fit in group) for group in groups),
        options=keywords_to_save(options, setting.request),
        provenance=Provenance(command=setting.command, seed=options.seed, versions=versions),
    )
    if options.sample:
        results = updated(results, bayes_factors=tuple(factor for group in groups for factor in bayes_factors(group)))
    return extended(results, data=setting.data, formulas=setting.request.formulas if setting.request else ())


def _compared_pairs(
    names: list[str], fits: dict[str, Fit], seed: int, integration_errors: dict[str, float], progress: Progress
) -> list[LrTest | NotCompared]:
    """Return, for each pair of models, their test or the reason why they have none."""
    pairs = list(combinations(names, 2))
    compared = []
    with progress.stage("Comparing the models", len(pairs)) as advance:
        for first, second in pairs:
            compared.append(_compared(first, second, fits, seed, integration_errors))
            advance(1)
    return compared


def _compared(
    first: str, second: str, fits: dict[str, Fit], seed: int, integration_errors: dict[str, float]
) -> LrTest | NotCompared:
    for name in (first, second):
        if name not in fits:
            return NotCompared(models=(first, second), reason=f"{name} has no maximum likelihood fit.")
    faults = Faults()
    compared = faults.attempt("their test", partial(compare_pair, fits[first], fits[second], seed, integration_errors))
    return compared or NotCompared(models=(first, second), reason=faults.messages[0])
