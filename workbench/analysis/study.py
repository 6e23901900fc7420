"""Fit a set of models, and compare them."""

import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import combinations
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis.comparison import bayes_factors, comparable_groups, compare_pair, ranks
from workbench.analysis.exhibits import column_summaries, model_exhibits
from workbench.analysis.fitted import Fitted, fit_both_ways
from workbench.analysis.influence import influence_of, row_namer
from workbench.analysis.latents import group_effects, laplace_check
from workbench.analysis.mle import canonical_optimizer
from workbench.analysis.refits import with_refits
from workbench.analysis.regression import regression_result
from workbench.analysis.saving import saved_fit
from workbench.density.threads import numerics
from workbench.graph.declaration import Declaration
from workbench.graph.reading import ModelGraph
from workbench.options import Options, check_model_count
from workbench.progress import Progress
from workbench.results.exhibits import Exhibits
from workbench.results.fits import Fits, Origin
from workbench.results.records import FORMAT, Data, LrTest, NotCompared, Provenance, Results
from workbench.results.store import draws_file

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers

_LIBRARIES = ("likelihood-workbench", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")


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
        with numerics(), _workers(options) as workers:
            # Every graph is read before any is fitted, so that a mistake in the last costs no waiting.
            with progress.stage("Reading the models"):
                graphs = [ModelGraph(declaration) for declaration in declarations]
            self.fits = [fit_both_ways(graph, options, progress) for graph in graphs]
            self.results = self._results()
            if workers:
                self.results = with_refits(self.results, self.fits, options, workers, progress)

    def _results(self) -> Results:
        options, pairs = self.options, list(combinations(self.fits, 2))
        compared: list[LrTest | NotCompared] = []
        with self.progress.stage("Comparing the models", len(pairs)) as advance:
            for first, second in pairs:
                compared.append(compare_pair(first, second, options.seed))
                advance(1)
        groups = comparable_groups(self.fits)
        rank_of = {name: rank for group in groups if len(group) > 1 for name, rank in ranks(group).items()}
        models = []
        for position, fit in enumerate(self.fits):
            record = fit.record().adding(rank=rank_of.get(fit.name))
            with self.progress.stage(f"{fit.name}: influential rows"):
                record = record.adding(
                    influence=influence_of(fit, options, row_namer(fit, self.setting.table, self.setting.row_name))
                )
            if fit.model.latents:
                with self.progress.stage(f"{fit.name}: groups"):
                    check = fit.mle.maximum and laplace_check(fit, fit.mle.maximum, options.seed)
                    record = record.adding(laplace=check, groups=group_effects(fit, options))
            if regression := fit.regression:
                described = regression_result(fit, regression, options, self.progress)
                record = record.adding(regression=described, default_priors=regression.has_default_priors)
            if record.posterior and fit.posterior and fit.posterior.draws:
                record = record.adding(posterior=record.posterior.adding(file=draws_file(position, fit.name)))
            models.append(record)
        versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
        return Results(
            format=FORMAT,
            level=options.level,
            title=self.setting.title,
            introduction=self.setting.introduction,
            models=tuple(models),
            lr_tests=tuple(pair for pair in compared if isinstance(pair, LrTest)),
            not_compared=tuple(pair for pair in compared if isinstance(pair, NotCompared)),
            comparable=tuple(tuple(fit.name for fit in group) for group in groups),
            provenance=Provenance(command=self.setting.command, seed=options.seed, versions=versions),
        ).adding(
            data=self.setting.data,
            bayes_factors=tuple(factor for group in groups for factor in bayes_factors(group))
            if options.sample
            else None,
        )

    def exhibits(self) -> Exhibits:
        table, models = self.setting.table, []
        if table is None:
            table = {o.name: pd.Series(o.values) for fit in reversed(self.fits) for o in fit.model.outcomes}
        with numerics(), self.progress.stage("Drawing the report", len(self.fits)) as advance:
            for fit in self.fits:
                models.append(
                    model_exhibits(fit, self.options, self.results.model(fit.name) is self.results.scored_model)
                )
                advance(1)
        return Exhibits(columns=column_summaries(table), models=tuple(models))

    def draws(self, name: str) -> Any:
        from workbench.analysis.posterior import as_data_tree

        fit = self._fit(name)
        assert fit.posterior and fit.posterior.draws
        with numerics():
            return as_data_tree(fit.model, fit.posterior.draws)

    def saved_fits(self) -> Fits:
        with numerics():
            return Fits(
                origin=self.setting.origin, models={f.name: saved for f in self.fits if (saved := saved_fit(f))}
            )

    def graph(self, name: str) -> ModelGraph:
        return self._fit(name).graph

    def _fit(self, name: str) -> Fitted:
        return next(fit for fit in self.fits if fit.name == name)
