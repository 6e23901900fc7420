"""One model's posterior, as a record."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.confidence import equal_tails
from workbench.common.errors import Faults
from workbench.common.progress import Progress
from workbench.common.words import counted
from workbench.fitting.bayesian.rescaling import with_rescaled
from workbench.fitting.bayesian.sampler_choice import jumps_of_posterior, sample
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.descriptive.binary_scores import Tally, brier, cross_entropy, left_out_auc, risks
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.estimates import estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.optimize.objectives import Sum
from workbench.options import Options
from workbench.posterior.criteria.evidence import log_evidence, under_stretched_priors
from workbench.posterior.criteria.logo import Logo, leave_one_group_out
from workbench.posterior.criteria.loo import Loo, leave_one_out, standard_error
from workbench.posterior.criteria.sensitivity import power_scaling
from workbench.posterior.draws import LEAST_ESS, MOST_RHAT, Draws, NoStartError, ess_and_rhat
from workbench.posterior.samplers.angles import unwrapped, within_one_turn
from workbench.posterior.samplers.marginal_sampler import groups_integrated
from workbench.posterior.samplers.modes import posterior_modes
from workbench.posterior.samplers.nuts import Effort
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import (
    BinaryScores,
    Estimate,
    EvidenceChecks,
    LogoChecks,
    LooChecks,
    Posterior,
    Summary,
)

_MOST_EVIDENCE_ERROR = 0.25
_MOST_BRIDGED = 400  # dimensions


@dataclass(frozen=True, eq=False)
class PosteriorFit:
    record: Posterior
    draws: Draws | None = None
    loo: Loo | None = None

    @classmethod
    def withheld(cls, message: str) -> "PosteriorFit":
        return cls(Posterior(status="unreliable", message=message, method="none"))

    def with_derived(self, summaries: dict[str, Summary]) -> "PosteriorFit":
        """Return the posterior with these derived quantities too, which are no function of its draws alone."""
        return replace(self, record=updated(self.record, derived=self.record.derived | summaries))


def fit_posterior(graph: ModelGraph, mle: MleFit, options: Options, progress: Progress, faults: Faults) -> PosteriorFit:
    model = mle.annotated(graph.compiled)
    if not len(model.start):
        return _without_parameters(model)
    hint = mle.maximum.x if mle.maximum and mle.maximum.is_regular else None
    stepped = jumps_of_posterior(graph, options.seed)
    has_modes = model.is_differentiable and model.size and mle.record.status != "unsupported" and not stepped
    with progress.stage(f"{model.name}: posterior mode"):
        if has_modes and any(v.transform is Transform.CIRCULAR for v in (*model.parameters, *model.latents)):
            model, hint = within_one_turn(model, hint)
        modes = posterior_modes(model, hint, random_stream(options.seed, "modes")) if has_modes else []
        by_groups = (
            partial(groups_integrated, model, modes[0], random_stream(options.seed, "groups")) if modes else None
        )
        integrated = faults.attempt("the groups' integrals", by_groups) if by_groups and len(modes) == 1 else None
    may_be_improper = _may_be_improper(model, mle, len(modes))
    try:
        effort = Effort.TOKEN if may_be_improper else Effort.FULL
        draws = sample(graph, model, modes, integrated, stepped, effort, options, progress)
    except NoStartError:
        message = "No chain found a point of finite posterior density to start from. Check the data, or set initval."
        return PosteriorFit.withheld(message)

    with progress.stage(f"{model.name}: LOO and evidence"):
        doubts = _doubts(draws, may_be_improper, len(modes))
        has_loo = model.has_rows and not model.unnormalised_outcome
        loo = faults.attempt("LOO", lambda: leave_one_out(model, draws, options.seed, integrated)) if has_loo else None
        found = faults.attempt("the posterior's mode", lambda: _declared_mode(model, modes[0].x)) if modes else None
        at_mode = found or {}
        evidence = faults.attempt("the evidence", lambda: _evidence(model, draws, bool(doubts), options.seed))
        record = Posterior(
            status="unreliable" if doubts else "ok",
            message=" ".join(doubts) or None,
            method=draws.method,
            draws=len(draws.points),
            divergences=draws.divergences,
            ess=draws.mixing[0],
            rhat=draws.mixing[1],
            parameters=_parameters(model, draws, mle, at_mode, options.level),
            derived={
                label: Summary(**fields)
                for variable in model.derived
                for label, fields in summaries_of(variable, draws, mle.record.derived, at_mode, options.level).items()
            },
            elpd_loo=loo.elpd if loo else None,
            **evidence or {"log_evidence": None},
        )
        if has_loo and integrated and not doubts and not model.unnormalised_latents:
            record = _with_logo(record, faults.attempt("LOO by group", partial(leave_one_group_out, integrated, draws)))
    work = partial(with_rescaled, record, draws.points, mle, options.level)
    record = faults.attempt("the posterior's check against the sandwich", work) or record
    return PosteriorFit(
        extended(
            record,
            saturated=draws.saturated,
            loo=_loo_checks(loo) if loo else None,
            checks=_scores(model, draws, loo) if loo else None,
        ),
        draws,
        loo,
    )


def _without_parameters(model: CompiledModel) -> PosteriorFit:
    rows, frequencies = model.likelihood.rows(model.start), model.likelihood.frequencies
    loglik = float(frequencies @ rows)
    loo = Loo(rows, loglik, standard_error(rows, frequencies), len(rows), 0.0, 0.0, 0, 0, None)
    record = Posterior(
        status="ok",
        message=None,
        method="exact",
        parameters={},
        derived={},
        elpd_loo=loglik,
        loo=_loo_checks(loo),
        log_evidence=loglik,
        evidence=EvidenceChecks(error=0.0, priors_narrower=loglik, priors_wider=loglik),
    )
    return PosteriorFit(record, None, loo)


def _may_be_improper(model: CompiledModel, mle: MleFit, modes: int) -> bool:
    unbounded_fit = mle.record.status in ("separated", "unidentified", "boundary", "failed")
    return bool(not modes and unbounded_fit and model.unnormalised_prior and model.unnormalised_prior.is_improper)


def _doubts(draws: Draws, may_be_improper: bool, modes: int) -> list[str]:
    (ess, rhat), doubts = draws.mixing, []
    if may_be_improper:
        doubts.append(
            "The posterior may not exist: a flat prior meets a likelihood that does not fall off. Use a proper prior."
        )
    if rhat > MOST_RHAT:
        advice = (
            f"The posterior has {modes} modes. If they are relabellings of one another, order the parameters."
            if modes > 1
            else "Take longer chains with --draws, rescale or reparametrise the model, or tighten its priors."
        )
        doubts.append(f"The chains disagree (R-hat {rhat:.3f}, above {MOST_RHAT}). {advice}")
    if ess < LEAST_ESS:
        doubts.append(
            f"The draws are worth only {ess:.0f} independent ones, where {LEAST_ESS} are the least to trust. "
            "Take more with --draws."
        )
    if draws.divergences:
        doubts.append(
            f"{counted(draws.divergences, 'transition')} diverged, so part of the posterior may be unexplored. "
            "Try --target-accept 0.995, or tighter priors. A centred hierarchy may do better non-centred, and the "
            "other way round."
        )
    return doubts


def values_by_chain(variable: Variable, draws: Draws) -> Array:
    return variable.values.rows(draws.points).reshape(*draws.chains.shape[:2], -1)


def summaries_of(
    variable: Variable, draws: Draws, estimates: dict[str, Estimate], at_mode: dict[str, float], level: float
) -> dict[str, dict[str, Any]]:
    values = variable.values.rows(draws.points)
    mles = [estimates.get(label) or Estimate(estimate=None, se=None) for label in variable.labels]
    modes = np.array([at_mode.get(label, np.nan) for label in variable.labels])
    if variable.transform is Transform.CIRCULAR:
        values, modes = unwrapped(values, modes, np.array([mle.estimate for mle in mles], float))
    intervals = np.quantile(values, equal_tails(level), axis=0).T
    found = {}
    for label, own, interval, mode, mle in zip(variable.labels, values.T, intervals, modes, mles, strict=True):
        found[label] = {"mean": own.mean(), "sd": own.std(ddof=1), "interval": tuple(interval), "mode": mode}
        found[label] |= {"median": np.median(own), "p_positive": None if np.isnan(own).any() else np.mean(own > 0)}
        if mle.se and mle.estimate is not None:
            found[label] |= {"prior_pull": (mode - mle.estimate) / mle.se, "skew": (own.mean() - mode) / mle.se}
    return found


def _parameters(
    model: CompiledModel, draws: Draws, mle: MleFit, at_mode: dict[str, float], level: float
) -> dict[str, Summary]:
    log_prior = model.prior.totals(draws.points)
    if draws.by_set is not None:
        log_likelihood = draws.by_set.sum(axis=1)
    elif draws.log_posterior is None:
        log_likelihood = model.likelihood.totals(draws.points)
    else:  # spares a pass over the rows for every draw
        log_likelihood = (
            draws.log_posterior - log_prior - (model.latent_density + model.log_jacobian).totals(draws.points)
        )
    found = {}
    for variable in model.parameters:
        values = values_by_chain(variable, draws)
        ess, rhat = ess_and_rhat(values)
        to_prior, to_likelihood = (power_scaling(values, part) for part in (log_prior, log_likelihood))
        for i, (label, fields) in enumerate(
            summaries_of(variable, draws, mle.record.parameters, at_mode, level).items()
        ):
            found[label] = Summary(
                **fields,
                ess=ess[i],
                rhat=rhat[i],
                prior_sensitivity=to_prior[i],
                likelihood_sensitivity=to_likelihood[i],
            )
    return found


def _declared_mode(model: CompiledModel, start: Array) -> dict[str, float]:
    """Without the transforms' Jacobian, so that with flat priors it is the MLE."""
    objective = Sum(model.objective(), model.prior)
    mode = Maximum(model, objective, climb(objective, start, model.bounded), [])
    variables = [variable for variable in (*model.parameters, *model.derived) if not variable.uses_latents]
    return {e.label: e.value for v in variables for e in estimates_of(v, mode)} if mode.converged else {}


def _loo_checks(loo: Loo) -> LooChecks:
    checks = LooChecks(se=loo.se, highest_k=loo.highest_k, refitted_rows=loo.refitted, unsound_rows=loo.unsound)
    is_subsample = loo.rows_scored < len(loo.pointwise)
    return (
        extended(checks, subsample=loo.rows_scored, subsampling_error=loo.subsampling_error) if is_subsample else checks
    )


def _with_logo(record: Posterior, logo: Logo | None) -> Posterior:
    if logo is None:
        return record
    checks = LogoChecks(se=logo.se, groups=logo.groups, highest_k=logo.highest_k, unsound_groups=logo.unsound)
    return updated(record, elpd_logo=None if logo.unsound else float(logo.elpd), logo=checks)


def _scores(model: CompiledModel, draws: Draws, loo: Loo) -> BinaryScores | None:
    if loo.predictions is None or loo.unsound or not (outcome := model.outcomes[0]).mean:
        return None
    tally, risk = Tally.of(outcome, model.likelihood.weights), risks(outcome, loo.predictions)
    fitted = risks(outcome, outcome.mean.rows(draws.points.mean(axis=0)))
    return BinaryScores(
        auc=left_out_auc(risk, fitted, tally), brier=brier(risk, tally), cross_entropy=cross_entropy(risk, tally)
    )


def _evidence(model: CompiledModel, draws: Draws, doubtful: bool, seed: int) -> dict[str, Any]:
    flaw = model.unnormalised_prior or model.unnormalised_likelihood
    reason = flaw.reason if flaw else None
    if not model.is_differentiable or (draws.log_weights is None and len(model.start) > _MOST_BRIDGED):
        reason = reason or "it cannot be estimated over discrete variables, or over so many"
    if doubtful:
        reason = reason or "the draws are unreliable"
    if reason is None:
        rng = random_stream(seed, "evidence")
        value, error = log_evidence(model.posterior, draws, rng)
        if error < _MOST_EVIDENCE_ERROR:
            narrower, wider = under_stretched_priors(model, draws, value, (0.5, 2.0), rng)
            return {
                "log_evidence": value,
                "evidence": EvidenceChecks(error=error, priors_narrower=narrower, priors_wider=wider),
            }
    return {"log_evidence": None, "evidence": EvidenceChecks(withheld=reason or "its Monte Carlo error is too large")}
