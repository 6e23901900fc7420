"""Fit one model, by maximum likelihood and by Bayes.

`fit` needs only a declaration and the options, so it may be called in a loop. The method has two halves.

`read_model` prepares the model, and finds the user's mistakes:

1. Read the PyMC graph into a likelihood and a prior.
2. Choose how to integrate out any latent variables.
3. Find the rows' clusters, for robust standard errors.
4. Add the derived quantities: intraclass correlations, named effects, and those of --derive.

`fit_graph` does the work:

5. Maximise the likelihood, and summarise each quantity at the maximum.
6. Sample the posterior, starting from the maximum, if that is asked for.
7. Add the named effects that need a fitted baseline hazard, or a fit of a competing event's hazard.

A caller with several models can read them all before it fits any.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import Faults, InputError
from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.fitting.bayesian.rescaling import stretched
from workbench.fitting.clusters import clusters_of
from workbench.fitting.competing_fit import competing_cause
from workbench.fitting.derived.average_effects import with_effects
from workbench.fitting.derived.derive import read_derivations, with_derived
from workbench.fitting.derived.effects_after_fit import effects_after_fit, has_effects_after_fit
from workbench.fitting.derived.exposures import Exposure, exposures_of
from workbench.fitting.derived.intraclass import with_intraclass
from workbench.fitting.frequentist.audit import QuickPathError
from workbench.fitting.frequentist.mle_fit import MleFit, fit_mle
from workbench.fitting.frequentist.summariser import WaldSummariser
from workbench.fitting.labelled_covariance import covariance_frame
from workbench.formula.builder import RegressionDeclaration, declare, regression_of
from workbench.formula.meaning.marginality import model_terms
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.formula.weights.weighted_request import weighting_flag
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.integration import most_exact
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.term import Quantity
from workbench.options import Options
from workbench.results.records.mle_results import Estimate

if TYPE_CHECKING:
    from workbench.fitting.bayesian.posterior_fit import PosteriorFit
    from workbench.posterior.draws import Draws


def fit(
    declaration: Declaration,
    options: Options,
    progress: Progress | None = None,
    profiled: Collection[str] | None = None,
) -> "Fit":
    """Fit one model by maximum likelihood and, if `options.sample`, by Bayes.

    Parameters
    ----------
    declaration
        The model, from a formula or written by hand.
    options
        A quantity of `options.derive` is left out if it uses a name that this model lacks, since the options may be
        shared by several models.
    progress
        Where to say which stage is running. By default nothing is said.
    profiled
        The labels of the parameters and derived quantities that get a profile interval, if `options.profile`. By
        default all do. The others are summarised as under --no-profile, and a label that the model lacks is ignored.
        At a maximum that is not regular all are profiled, since Wald intervals cannot be relied on there. The
        declaration's `nuisance` parameters are an exception to both: they get one only if they have no standard error.

    Returns
    -------
    Fit
        Also where no maximum was found, or a step of the fitting broke: `mle.record.status` and `faults` then say so.
        A fault in reading the model is raised.

    Raises
    ------
    InputError
        If the model or an option cannot be used as it is given.
    """
    graph = read_model(declaration, options)
    return fit_graph(graph, options, progress, profiled)


@repeatable_numerics()
def read_model(declaration: Declaration, options: Options, row_by_row: bool = True) -> ModelGraph:
    """Return the model's graph, with its clusters and the quantities that are asked for, ready for `fit_graph`.

    With `row_by_row` false, every term is evaluated by PyTensor, and the quick row-by-row path is not looked for.
    """
    return with_what_is_asked(read_graph(declaration, options, row_by_row), options)


def read_graph(declaration: Declaration, options: Options, row_by_row: bool = True) -> ModelGraph:
    """Take the first two steps."""
    graph = ModelGraph(declaration, row_by_row)
    if options.integration is None:
        graph.compiled = replace(graph.compiled, kind=most_exact(graph.compiled))
    return graph


def with_what_is_asked(graph: ModelGraph, options: Options) -> ModelGraph:
    """Take the third and the fourth steps, which change the graph's compiled model."""
    clusters = clusters_of(graph, options.cluster)
    if clusters is not None:
        graph.compiled = replace(graph.compiled, clusters=clusters)

    regression = regression_of(graph.declaration)
    if regression is not None:
        has_known_errors = regression.kind.has_known_errors
        if has_known_errors and options.validate:
            raise InputError(
                "--validate scores predictions for people, so it cannot go with --se. Leave it out: the prediction "
                "interval says what to expect of a new study."
            )
        _check_refits(regression, options)
        graph.compiled = replace(
            graph.compiled,
            terms=model_terms(regression),
            has_known_errors=has_known_errors,
            weighting=regression.weighting,
        )
        graph.compiled = with_intraclass(graph.compiled, regression)
        graph.compiled = with_effects(graph.compiled, regression)
    graph.compiled = with_derived(graph, read_derivations(options.derive))
    return graph


def _check_refits(regression: Regression, options: Options) -> None:
    """Refuse refits under a weighting, since they would take the rows for a simple random sample from the model."""
    flag = weighting_flag(regression.question)
    if flag and options.validate:
        raise InputError(f"--validate cannot go with {flag}, since its bootstrap would ignore how the weights arose.")
    if flag and options.simulate:
        raise InputError(f"--simulate cannot go with {flag}, since data drawn from the model would have no weights.")


@repeatable_numerics()
def fit_graph(
    graph: ModelGraph, options: Options, progress: Progress | None = None, profiled: Collection[str] | None = None
) -> "Fit":
    """Fit a model that `read_model` has read with these options. The rest is as for `fit`."""
    progress = progress or Progress()
    fitted = _fit_both_ways(graph, options, progress, profiled)
    faults, regression = fitted.faults, fitted.regression
    if regression and regression.response.competing_event:
        work = partial(_fit_competing_cause, regression, options, progress)
        fitted = replace(fitted, fit_competing=cache(partial(faults.attempt, "the competing event's hazard", work)))
    if regression and has_effects_after_fit(regression):
        fitted = faults.attempt("the named effects", partial(_with_effects_after_fit, fitted)) or fitted
    return fitted


def _fit_both_ways(graph: ModelGraph, options: Options, progress: Progress, profiled: Collection[str] | None) -> "Fit":
    fitted = fit_by_likelihood(graph, options, progress, profiled)
    if not options.sample:
        return fitted
    return replace(fitted, posterior=sample_or_withhold(fitted.graph, fitted.mle, options, progress, fitted.faults))


def fit_by_likelihood(
    graph: ModelGraph, options: Options, progress: Progress, profiled: Collection[str] | None, near: Array | None = None
) -> "Fit":
    """Return the fit of step 5 alone. `near` is as for `fit_mle`."""
    faults = Faults()  # a step that breaks is noted here and withheld, and the other steps still run
    work = partial(_maximise, graph, options, progress, faults, profiled, near)
    graph, mle = faults.attempt("the maximum likelihood", work) or (graph, MleFit.failed(faults.messages.pop()))
    return Fit(graph, options, mle, None, faults)


@repeatable_numerics()
def _fit_competing_cause(regression: Regression, options: Options, progress: Progress) -> "Fit":
    competing = regression.of_competing_cause()
    # Under one seed, the two causes' draws would be correlated.
    options = replace(options, derive=(), seed=options.seed + 1)
    return _fit_both_ways(read_model(declare(competing.formula.text, competing), options), options, progress, None)


def _maximise(
    graph: ModelGraph,
    options: Options,
    progress: Progress,
    faults: Faults,
    profiled: Collection[str] | None,
    near: Array | None,
) -> tuple[ModelGraph, MleFit]:
    """Return the graph and its fit. The model is read again, without the quick path, if that path fails the audit."""
    try:
        return graph, fit_mle(graph, options, progress, faults, profiled, near)
    except QuickPathError:
        general_graph = read_model(graph.declaration, options, row_by_row=False)
        return general_graph, fit_mle(general_graph, options, progress, faults, profiled)


def sample_or_withhold(
    graph: ModelGraph, mle: MleFit, options: Options, progress: Progress, faults: Faults
) -> "PosteriorFit":
    """Return the posterior of step 6 or, if that breaks, one that says so."""
    # ArviZ takes a second to import, which a run without a posterior is spared.
    from workbench.fitting.bayesian.posterior_fit import PosteriorFit, fit_posterior

    with progress.saved_by("--no-sample"):
        posterior = faults.attempt("the posterior", partial(fit_posterior, graph, mle, options, progress, faults))
    return posterior or PosteriorFit.withheld(faults.messages.pop())


def _with_effects_after_fit(fitted: "Fit") -> "Fit":
    effects = effects_after_fit(fitted.graph, fitted.mle, fitted.targets, fitted.options)
    if effects is None:
        return fitted
    posterior = fitted.posterior
    if posterior and posterior.draws:
        posterior = posterior.with_derived(effects.summaries(posterior.draws))
    return replace(fitted, mle=fitted.mle.with_derived(effects.estimates), posterior=posterior)


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model.

    Attributes
    ----------
    graph
        The model as it was read, with its declaration.
    options
        Those with which it was fitted.
    mle
        The maximum likelihood fit. `mle.record` has its status and estimates, and `summariser` summarises any other
        quantity of the parameters.
    posterior
        None unless the model was sampled.
    faults
        What is withheld because a step broke.
    fit_competing
        Gives `competing`, which is fitted only once, and only if it is asked for.
    """

    graph: ModelGraph
    options: Options
    mle: MleFit
    posterior: "PosteriorFit | None"
    faults: Faults
    fit_competing: "Callable[[], Fit | None] | None" = None

    # The model.

    @property
    def model(self) -> CompiledModel:
        """Return the model's densities and variables, with what the fit has shown of them."""
        return self.mle.annotated(self.graph.compiled)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def regression(self) -> Regression | None:
        """Return the regression from which the model was built, or None if it was written by hand."""
        return regression_of(self.graph.declaration)

    @property
    def has_groups(self) -> bool:
        """Return whether it has latent variables that are effects of groups, and not a curve or a value a row.

        A model with discrete latents has none, since a group's effect alone does not give its rows a distribution.
        """
        model = self.model
        if not model.latents or model.discrete:
            return False
        if self.regression:
            return True
        independent_sets = model.kind.resampled_units(model).length
        return 1 < independent_sets < model.units.length

    @cached_property
    def exposures(self) -> list[Exposure]:
        """Return the named effects that this model has as predictors."""
        return exposures_of(self.regression) if self.regression else []

    def with_rows_repeated(self) -> ModelGraph:
        """Return the model with each row repeated by its weight, for drawing data: each needs an outcome of its own."""
        if not self.model.units.has_frequencies or self.regression is None:
            return self.graph
        return ModelGraph(declare(self.name, self.regression.repeated()))

    # The tables. A `PooledFit` has several, and overrides all of these.

    @property
    def tables(self) -> "tuple[Fit, ...]":
        """Return the fit of each completed table. Without imputation, that is this one alone."""
        return (self,)

    @property
    def comparable_tables(self) -> tuple["Fit", ...]:
        """Return the fits on whose rows it is judged whether two models are on one scale, and nested."""
        return self.tables

    @property
    def in_memory(self) -> "Fit":
        """Return the fit whose rows are all at hand: this one or, if the table stays in its files, its sample's."""
        return self

    @property
    def representative(self) -> "Fit":
        """Return the fit of the table that stands for all in a picture or a diagnosis."""
        return self

    @property
    def summariser(self) -> WaldSummariser | None:
        """Return what summarises any quantity of the parameters over all the tables, or None with no maximum."""
        return self.mle.summariser

    def of_variables(self, variables: Sequence[Variable], profiled: bool) -> Estimate:
        """Return the record of a quantity that is given for each table, as an average over its rows must be."""
        assert self.mle.summariser
        return self.mle.summariser.of_variable(variables[0], profiled)

    def at_draws(self, quantities: Sequence[Quantity], step: int = 1) -> Array:
        """Return such a quantity's values at every `step`-th draw."""
        assert self.draws
        return quantities[0].rows(self.draws.points[::step])

    @cached_property
    def stretched_points(self) -> Array:
        """Return the draws at the robust covariance, which must be the reported one."""
        assert self.draws and self.mle.summariser
        return stretched(self.draws.points, self.mle.summariser, self.options.level)

    def alike(self, declaration: RegressionDeclaration, options: Options, profiled: Collection[str] | None) -> "Fit":
        """Return the fit of another regression on all or some of this one's rows, in each of its tables."""
        return fit(declaration, options, profiled=profiled)

    # What was found.

    @property
    def draws(self) -> "Draws | None":
        """Return the posterior's draws, or None if there are none."""
        return self.posterior.draws if self.posterior else None

    @property
    def competing(self) -> "Fit | None":
        """Return the fit of the competing event's hazard, if the formula names one."""
        return self.fit_competing() if self.fit_competing else None

    @cached_property
    def targets(self) -> Targets:
        """Return a formula's means and risks, as functions of its parameters."""
        assert self.regression
        targets, other = self.mle.targets(self.model, self.regression), self.competing
        if other is None or other.regression is None:
            return targets
        is_sound = other.posterior is not None and other.posterior.record.status == "ok"
        points = other.draws.points if is_sound and other.draws else None
        return replace(targets, competing=competing_cause(self.mle, other.mle, other.model, other.regression, points))

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """Return the parameters' uncertainty by the observed information, or None if there is no maximum.

        Its coordinates are the parameters on their reported scale, in the order of `covariance`. Under sampling or
        propensity weights it is None too, and only `robust_uncertainty` holds.
        """
        summariser = self.summariser
        if summariser is None or summariser.is_only_robust:
            return None
        return summariser.as_declared(summariser.by_model, self.model)

    @cached_property
    def robust_uncertainty(self) -> Uncertainty | None:
        """Return the robust (sandwich) uncertainty likewise, or None unless robust standard errors are reported."""
        summariser = self.summariser
        if summariser is None or summariser.robust is None:
            return None
        return summariser.as_declared(summariser.robust, self.model)

    @property
    def estimates(self) -> pd.Series | None:
        """Return the parameters' estimates by label, in the order of `covariance`, or None if there is no maximum.

        One that runs off to infinity is infinite, and one that the data do not identify is NaN.
        """
        if self.mle.maximum is None:
            return None
        return pd.Series({label: each.estimate for label, each in self.mle.record.parameters.items()}, dtype=float)

    @property
    def covariance(self) -> pd.DataFrame | None:
        """Return the covariance of `uncertainty`, by label. A parameter that has no standard error has NaN."""
        return self._labelled_covariance(self.uncertainty)

    @property
    def robust_covariance(self) -> pd.DataFrame | None:
        """Return the covariance of `robust_uncertainty`, likewise."""
        return self._labelled_covariance(self.robust_uncertainty)

    def _labelled_covariance(self, uncertainty: Uncertainty | None) -> pd.DataFrame | None:
        if uncertainty is None:
            return None
        labels = [estimate.label for estimate in self.mle.estimates]
        return covariance_frame(uncertainty, labels, self.mle.record.parameters)
