"""Sample one model's posterior, and make its record.

1. Find the posterior's modes, starting from the maximum of the likelihood.
2. Take the draws, by the sampler that suits the model (`sampler_choice`).
3. Judge whether they can be trusted, by R-hat, the effective sample size and the divergences (`convergence_advice`).
4. Summarise each quantity (`draw_summaries`), and estimate the leave-one-out score and the evidence.
5. Widen the intervals, if robust standard errors are reported (`rescaling`).

Under sampling or propensity weights the draws themselves are rescaled before step 4, and there is no score or evidence.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import random_stream
from workbench.common.errors import Faults
from workbench.common.progress import Progress
from workbench.fitting.bayesian.convergence_advice import ModelForm, doubts_about
from workbench.fitting.bayesian.draw_summaries import parameter_summaries, summaries_of
from workbench.fitting.bayesian.place_draws import sample_over_places
from workbench.fitting.bayesian.rescaling import rescaled_draws, with_rescaled
from workbench.fitting.bayesian.sampler_choice import jumps_of_posterior, sample
from workbench.fitting.bayesian.summed_draws import model_to_sample, with_latents_drawn
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.descriptive.binary_scores import EventCounts, brier, cross_entropy, left_out_auc, risks
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.estimates import estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import CompiledModel, Transform
from workbench.likelihood.term import Point
from workbench.optimize.objectives import Sum
from workbench.options import Options
from workbench.posterior.criteria.evidence import log_evidence, under_stretched_priors
from workbench.posterior.criteria.logo import Logo, leave_one_group_out
from workbench.posterior.criteria.loo import Loo, leave_one_out
from workbench.posterior.draws import CHAIN_LENGTH, CHAINS, Draws, NoDrawsError
from workbench.posterior.samplers.angles import within_one_turn
from workbench.posterior.samplers.labellings import within_one_labelling
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated, groups_integrated
from workbench.posterior.samplers.modes import missed_share, posterior_modes
from workbench.posterior.samplers.nuts import Effort
from workbench.posterior.samplers.place_metropolis import METHOD as OVER_PLACES
from workbench.results.records.base import extended, none_if_nan, updated
from workbench.results.records.posterior_results import (
    BinaryScores,
    EvidenceChecks,
    LogoChecks,
    LooChecks,
    Posterior,
    Summary,
)

_MOST_EVIDENCE_ERROR = 0.25  # the Monte Carlo error of the log evidence, past which it is withheld
_MOST_BRIDGED_DIMENSIONS = 400  # for bridge sampling, which is used where the draws have no importance weights
_PRIOR_STRETCHES = (0.5, 2.0)  # the evidence is also given with every prior half as wide, and twice as wide


@dataclass(frozen=True, eq=False)
class PosteriorFit:
    """A posterior's record, with the draws and the rows' leave-one-out scores behind it, where there are any."""

    record: Posterior
    draws: Draws | None = None
    loo: Loo | None = None

    @classmethod
    def withheld(cls, message: str) -> "PosteriorFit":
        """Return a posterior that has no figures, for this reason."""
        return cls(Posterior(status="unreliable", message=message, method="none"))

    def with_derived(self, summaries: dict[str, Summary]) -> "PosteriorFit":
        """Return the posterior with these derived quantities too, which are no function of its draws alone."""
        return replace(self, record=updated(self.record, derived=self.record.derived | summaries))


class _Exploration(NamedTuple):
    """What is learnt of the posterior's shape before it is sampled."""

    model: CompiledModel  # with any discrete latents summed out, and any angles kept to one turn
    modes: list[Point]  # empty if the posterior is not smooth, or none was found
    integrated: GroupsIntegrated | None  # the posterior with the groups' effects integrated out
    jumps: dict[int, float]  # the coordinates in which it jumps
    may_be_improper: bool
    has_one_labelling: bool  # whether it is cut to one labelling of classes that can swap


class Sampled(NamedTuple):
    """A posterior's draws, and the reasons not to trust them."""

    exploration: _Exploration
    model: CompiledModel
    draws: Draws
    as_sampled: Draws  # before any rescaling for weights
    doubts: list[str]

    @property
    def verdict(self) -> Posterior:
        """The record of how the sampling went, with no figure of any quantity."""
        ess, rhat = self.as_sampled.mixing
        record = Posterior(
            status="unreliable" if self.doubts else "ok",
            message=" ".join(self.doubts) or None,
            method=self.draws.method,
            draws=len(self.draws.points),
            divergences=self.draws.divergences,
            ess=ess,
            rhat=rhat,
        )
        return extended(record, saturated=self.draws.saturated)


class InMixture(NamedTuple):
    """What spares work on a posterior that is one of many alike."""

    share: int  # the draws of each chain that are wanted
    has_one_mode: bool  # as another of them was found to have


class _Evidence(NamedTuple):
    log_evidence: float | None = None
    checks: EvidenceChecks | None = None


def fit_posterior(graph: ModelGraph, mle: MleFit, options: Options, progress: Progress, faults: Faults) -> PosteriorFit:
    """Return the posterior of a model whose maximum likelihood has been tried, whether or not that was found."""
    model = mle.annotated(graph.compiled)
    if not len(model.summed_model.start) and model.weighting:
        return PosteriorFit(Posterior(status="ok", message=None, method="exact"))
    if not len(model.summed_model.start):
        return _without_parameters(model, options)

    try:
        sampled = sample_posterior(graph, mle, options, progress, faults)
    except NoDrawsError as error:
        return PosteriorFit.withheld(str(error))
    with progress.stage(f"{model.name}: LOO and evidence"):
        record, loo = with_left_out_scores(_record(sampled, mle, options, faults), sampled, options.seed, faults)
    rescale = partial(with_rescaled, record, sampled.draws.points, mle, options.level)
    record = faults.attempt("the posterior's check against the robust standard errors", rescale) or record
    return PosteriorFit(record, sampled.draws, loo)


def sample_posterior(
    graph: ModelGraph,
    mle: MleFit,
    options: Options,
    progress: Progress,
    faults: Faults,
    in_mixture: InMixture | None = None,
) -> Sampled:
    """Take the first three steps.

    Raises
    ------
    NoDrawsError
        If no sampler can begin.
    """
    model = mle.annotated(graph.compiled)
    share, has_one_mode = in_mixture or (None, False)
    exploration = _explore(graph, model_to_sample(model), mle, has_one_mode, options.seed, progress, faults)
    sampled, modes, integrated, jumps, may_be_improper, _ = exploration
    effort = Effort.TOKEN if may_be_improper else Effort.FULL
    draws = None if may_be_improper else sample_over_places(mle, options, progress)
    draws = draws or sample(graph, sampled, modes, integrated, jumps, effort, options, progress, share)

    with progress.stage(f"{model.name}: convergence"):
        as_sampled, doubts = with_latents_drawn(model, draws, options.seed)
        missed = missed_share(modes, as_sampled.points) if sampled.latents else 0.0
        doubts += doubts_about(as_sampled, ModelForm.of(graph, sampled), options, may_be_improper, len(modes), missed)
        draws, unscaled = rescaled_draws(as_sampled, mle, options.level) if model.weighting else (as_sampled, [])
    return Sampled(exploration, model if model.discrete else sampled, draws, as_sampled, [*doubts, *unscaled])


def with_left_out_scores(
    record: Posterior, sampled: Sampled, seed: int, faults: Faults
) -> tuple[Posterior, Loo | None]:
    """Return the record with its scores on rows and groups that are left out, and the rows' own scores."""
    model, draws, integrated = sampled.model, sampled.draws, sampled.exploration.integrated
    record = updated(record, elpd_loo=None)
    if not model.has_rows or model.unnormalised_outcome or model.weighting or model.kind.is_partitioned:
        return record, None
    loo = faults.attempt("LOO", partial(leave_one_out, model, draws, seed, integrated))
    if integrated and not sampled.doubts and not model.unnormalised_latents:
        record = _with_logo(record, faults.attempt("LOO by group", partial(leave_one_group_out, integrated, draws)))
    if loo:
        record = extended(
            record, elpd_loo=none_if_nan(loo.elpd), loo=_loo_checks(loo), checks=_binary_scores(model, draws, loo)
        )
    return record, loo


def _without_parameters(model: CompiledModel, options: Options) -> PosteriorFit:
    """Return the posterior of a model that has nothing to estimate. Its evidence is its likelihood.

    So is its LOO, unless latents that were summed out tie rows together. Those are all that there is to draw.
    """
    nothing = np.empty(0)
    loglik = model.objective().evaluate(nothing, 0).value
    draws = None
    derived: dict[str, Summary] = {}
    if model.discrete:
        no_parameters = Draws(np.empty((CHAINS, options.draws or CHAIN_LENGTH, 0)), "exact")
        draws, _ = with_latents_drawn(model, no_parameters, options.seed)
        for variable in model.derived:
            derived |= summaries_of(variable, draws, {}, {}, options.level)
    if draws and model.kind.has_random_effects:
        loo = leave_one_out(model, draws, options.seed)
    else:
        rows, units = model.kind.rows_given_others(model).rows(nothing), model.units
        loo = Loo(rows, units.total(rows), units.standard_error_of_total(rows), len(rows), 0.0, 0.0, 0, 0, None)
    record = Posterior(
        status="ok",
        message=None,
        method="exact",
        parameters={},
        derived=derived,
        elpd_loo=loo.elpd,
        loo=_loo_checks(loo),
        log_evidence=loglik,
        evidence=EvidenceChecks(error=0.0, priors_narrower=loglik, priors_wider=loglik),
    )
    return PosteriorFit(record, draws, loo)


def _explore(
    graph: ModelGraph,
    model: CompiledModel,
    mle: MleFit,
    has_one_mode: bool,
    seed: int,
    progress: Progress,
    faults: Faults,
) -> _Exploration:
    start = mle.maximum.x if mle.maximum and mle.maximum.is_regular else None
    jumps = jumps_of_posterior(graph, seed)
    is_smooth = model.is_differentiable and mle.record.status != "unsupported" and not jumps and not mle.over_places
    modes: list[Point] = []
    integrated = relabelled = None
    with progress.stage(f"{model.name}: posterior mode"):
        if is_smooth and model.size:
            if any(variable.transform is Transform.CIRCULAR for variable in (*model.parameters, *model.latents)):
                model, start = within_one_turn(model, start)
            lower_maxima = mle.maximum.lower_points if mle.maximum else ()
            modes = posterior_modes(model, start, random_stream(seed, "modes"), lower_maxima, scatter=not has_one_mode)
        if modes and mle.maximum and mle.maximum.swappable:
            relabelled = within_one_labelling(model, modes, [mle.maximum.optimum.inside, *mle.maximum.mirror_images])
            model, modes = relabelled or (model, modes)
        if len(modes) == 1:
            integrate = partial(groups_integrated, model, modes[0], random_stream(seed, "groups"))
            integrated = faults.attempt("the groups' integrals", integrate)
    may_be_improper = not modes and _has_flat_prior_and_no_peak(model, mle)
    return _Exploration(model, modes, integrated, jumps, may_be_improper, relabelled is not None)


def _has_flat_prior_and_no_peak(model: CompiledModel, mle: MleFit) -> bool:
    """Return whether an improper prior meets a likelihood that may not fall off in every direction."""
    if model.unnormalised_latents and model.unnormalised_latents.has_pole:
        return True
    has_improper_prior = model.unnormalised_prior is not None and model.unnormalised_prior.is_improper
    return has_improper_prior and mle.record.status in ("separated", "unidentified", "boundary", "failed")


def _record(sampled: Sampled, mle: MleFit, options: Options, faults: Faults) -> Posterior:
    exploration, _, draws, as_sampled, doubts = sampled
    model = exploration.model
    at_mode = faults.attempt("the posterior's mode", partial(declared_mode, sampled)) or {}
    estimate_evidence = partial(_evidence, model, draws, bool(doubts), options.seed)
    if exploration.has_one_labelling:
        evidence = _Evidence(checks=EvidenceChecks(withheld="the draws cover only one labelling of the classes"))
    else:
        evidence = faults.attempt("the evidence", estimate_evidence) or _Evidence()

    parameters = parameter_summaries(model, draws, as_sampled, mle.record.parameters, at_mode, options.level)
    derived: dict[str, Summary] = {}
    for variable in model.derived:
        derived |= summaries_of(variable, draws, mle.record.derived, at_mode, options.level)
    record = updated(
        sampled.verdict, parameters=parameters, derived=derived, log_evidence=none_if_nan(evidence.log_evidence)
    )
    return extended(record, evidence=evidence.checks, one_labelling=exploration.has_one_labelling or None)


def declared_mode(sampled: Sampled) -> dict[str, float]:
    """Return each quantity's value at the mode on the declared scale, or nothing if the search does not converge.

    The transforms' Jacobian is left out, so that with flat priors the mode is the MLE.
    """
    model, modes = sampled.exploration.model, sampled.exploration.modes
    if not modes:
        return {}
    objective = Sum(model.objective(), model.prior)
    mode = Maximum(model, objective, climb(objective, modes[0].x, model.bounded), [])
    if not mode.converged:
        return {}
    variables = [variable for variable in (*model.parameters, *model.derived) if not variable.uses_latents]
    return {estimate.label: estimate.value for variable in variables for estimate in estimates_of(variable, mode)}


# Leaving out.


def _loo_checks(loo: Loo) -> LooChecks:
    checks = LooChecks(se=loo.se, highest_k=loo.highest_k, refitted_rows=loo.refitted, unsound_rows=loo.unsound)
    if loo.rows_scored < len(loo.pointwise):
        return extended(checks, subsample=loo.rows_scored, subsampling_error=loo.subsampling_error)
    return checks


def _with_logo(record: Posterior, logo: Logo | None) -> Posterior:
    """Return the record with its leave-one-group-out score, if that could be had."""
    if logo is None:
        return record
    checks = LogoChecks(se=logo.se, groups=logo.groups, highest_k=logo.highest_k, unsound_groups=logo.unsound)
    return updated(record, elpd_logo=None if logo.unsound else float(logo.elpd), logo=checks)


def _binary_scores(model: CompiledModel, draws: Draws, loo: Loo) -> BinaryScores | None:
    """Return the scores of a yes/no outcome's leave-one-out risks, or None if it has no sound ones."""
    if loo.predictions is None or loo.unsound:
        return None
    outcome = model.outcomes[0]
    if not outcome.mean:
        return None
    tally = EventCounts.of(outcome, model.likelihood.weights)
    left_out = risks(outcome, loo.predictions)
    fitted = risks(outcome, outcome.mean.rows(draws.points.mean(axis=0)))
    return BinaryScores(
        auc=left_out_auc(left_out, fitted, tally),
        brier=brier(left_out, tally),
        cross_entropy=cross_entropy(left_out, tally),
    )


# The evidence, or marginal likelihood.


def _evidence(model: CompiledModel, draws: Draws, is_doubtful: bool, seed: int) -> _Evidence:
    if reason := _why_no_evidence(model, draws, is_doubtful):
        return _Evidence(checks=EvidenceChecks(withheld=reason))
    rng = random_stream(seed, "evidence")
    draws = replace(draws, chains=draws.chains[..., : len(model.start)])  # without the latents that are summed out
    value, error = log_evidence(model.posterior, draws, rng)
    if not error < _MOST_EVIDENCE_ERROR:  # written so that an error of NaN fails too
        return _Evidence(checks=EvidenceChecks(withheld="its Monte Carlo error is too large"))
    if draws.method == OVER_PLACES:  # a place's prior cannot be stretched
        return _Evidence(value, EvidenceChecks(error=error, priors_narrower=None, priors_wider=None))
    narrower, wider = under_stretched_priors(model, draws, value, _PRIOR_STRETCHES, rng)
    return _Evidence(value, EvidenceChecks(error=error, priors_narrower=narrower, priors_wider=wider))


def _why_no_evidence(model: CompiledModel, draws: Draws, is_doubtful: bool) -> str | None:
    if model.weighting:
        return "a weighted likelihood is no probability of the data"
    if unnormalised := model.unnormalised_prior or model.unnormalised_likelihood:
        return unnormalised.reason
    can_bridge = model.is_differentiable and (len(model.start) <= _MOST_BRIDGED_DIMENSIONS or draws.mode is not None)
    if draws.log_weights is None and not can_bridge:
        return "it cannot be estimated over discrete variables, or over so many"
    if is_doubtful:
        return "the draws are unreliable"
    return None
