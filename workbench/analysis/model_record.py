"""The stages of one model, in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from workbench.common.errors import InputError
from workbench.common.faults import Faults
from workbench.common.progress import Progress
from workbench.diagnostics.fit.influence import influence_of, row_namer
from workbench.diagnostics.fit.laplace_check import laplace_check
from workbench.diagnostics.fit.outcome_checks import checks_of
from workbench.diagnostics.fit.proportionality import regression_checks
from workbench.diagnostics.fit.residuals import residuals_of
from workbench.diagnostics.remarks import incidental_of, missing_outcomes, notes_of, repeats_of
from workbench.fitting.clusters import clusters_of
from workbench.fitting.derived.average_effects import with_effects
from workbench.fitting.derived.cox_effects import with_cox_effects
from workbench.fitting.derived.derive import Derivation, with_derived
from workbench.fitting.derived.intraclass import with_intraclass
from workbench.fitting.derived.pending import pending_variables, with_pending_null
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.mle_fit import MleFit, QuickPathError, fit_mle
from workbench.formula.builder import RegressionDeclaration
from workbench.formula.meaning.marginality import model_terms
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.integration import most_exact
from workbench.likelihood.model import CompiledModel
from workbench.options import Options
from workbench.quantities.group_effects import group_effects
from workbench.quantities.regression_summary import regression_result
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import ModelResult


@dataclass(frozen=True, eq=False)
class Stages:
    options: Options
    progress: Progress
    derivations: list[Derivation]
    table: pd.DataFrame | None
    clusters: pd.Series | None  # of the table's rows
    row_name: Callable[[int], str] | None

    def read(self, declaration: Declaration, row_by_row: bool = True) -> ModelGraph:
        """With the quantities that were asked for, which from here on are derived quantities like any other."""
        graph = ModelGraph(declaration, row_by_row)
        if self.options.integration is None:
            graph.compiled = replace(graph.compiled, criterion=most_exact(graph.compiled))
        if self.options.cluster is not None:
            clusters = clusters_of(graph, self.options.cluster, self.clusters, self.table)
            graph.compiled = replace(graph.compiled, clusters=clusters)
        if isinstance(declaration, RegressionDeclaration):
            graph.compiled = replace(graph.compiled, terms=model_terms(declaration.regression))
            graph.compiled = with_effects(
                with_intraclass(graph.compiled, declaration.regression), declaration.regression
            )
        graph.compiled = with_derived(graph, self.derivations)
        return graph

    def with_every_name(self, graph: ModelGraph) -> CompiledModel:
        """The model with its pending quantities too: for looking up names, and not for fitting."""
        model = graph.compiled
        return replace(model, derived=(*model.derived, *pending_variables(graph, self.derivations)))

    def fit(self, graph: ModelGraph) -> Fit:
        options, progress, faults = self.options, self.progress, Faults()

        def by_either_path() -> tuple[ModelGraph, MleFit]:
            try:
                return graph, fit_mle(graph, options, progress, faults)
            except QuickPathError:
                general = self.read(graph.declaration, row_by_row=False)
                return general, fit_mle(general, options, progress, faults)

        read, mle = faults.attempt("the maximum likelihood", by_either_path) or (
            graph,
            MleFit.failed(faults.messages.pop()),
        )
        fit = Fit(read, mle, None, faults)
        if options.sample:
            # ArviZ takes a second to import, which a run without a posterior is spared.
            from workbench.fitting.bayesian.posterior_fit import PosteriorFit, fit_posterior

            posterior = faults.attempt("the posterior", lambda: fit_posterior(read, mle, options, progress, faults))
            fit = replace(fit, posterior=posterior or PosteriorFit.withheld(faults.messages.pop()))
        add_effects = partial(with_cox_effects, fit, self.derivations, options.level)
        return faults.attempt("the named effects", add_effects, (InputError,)) or fit

    def record(self, fit: Fit) -> ModelResult:
        options, attempt, model, maximum = self.options, fit.faults.attempt, fit.model, fit.mle.maximum
        named = self.with_every_name(fit.graph)
        asked = [derivation for derivation in self.derivations if derivation.is_in(named)]
        record = extended(
            ModelResult(
                name=fit.name,
                n=model.observations,
                k=maximum.rank if maximum else None,
                family=model.outcomes[0].family
                if len(model.outcomes) == 1
                else (fit.regression.family if fit.regression else None),
                mle=fit.mle.record,
            ),
            posterior=fit.posterior.record if fit.posterior else None,
            checks=(
                None
                if maximum is None
                else attempt(
                    "the checks of fit", lambda: regression_checks(fit, maximum) or checks_of(maximum, fit.has_groups)
                )
            ),
            residuals=attempt("the quantile residuals", partial(residuals_of, fit, options.seed)),
            incidental=None
            if maximum is None
            else attempt("how many rows each parameter has", partial(incidental_of, fit)),
            by_row=tuple(label for v in model.derived if v.is_by_row for label in v.labels),
            repeats=repeats_of(fit),
            asked=tuple(d.name for d in asked),
            truths=tuple(d.name for d in asked if d.is_truth(named)),
            notes=notes_of(fit),
            missing=missing_outcomes(fit),
        )
        with self.progress.stage(f"{fit.name}: influential rows"):
            work = partial(influence_of, fit, options, row_namer(fit, self.table, self.row_name))
            record = extended(record, influence=attempt("the influential rows", work))
        if model.latents:
            with self.progress.stage(f"{fit.name}: groups"):
                if maximum and not maximum.integration:
                    check = partial(laplace_check, fit, maximum, options.seed)
                    record = extended(record, laplace=attempt("the check of the integral", check))
                record = extended(record, groups=attempt("each group's effect", partial(group_effects, fit, options)))
        if regression := fit.regression:
            with self.progress.stage(f"{fit.name}: effects"):
                found = attempt("the terms' tests and effects", partial(regression_result, fit, regression, options))
            record = updated(extended(record, regression=found), default_priors=regression.has_default_priors)
            record = record.with_withheld_effects()
        return with_pending_null(record, [d.name for d in asked if not d.is_in(model)])
