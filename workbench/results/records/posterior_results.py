"""The `posterior` block of a model in results.json: the summaries of its draws, and its predictive criteria."""

from typing import Literal

from workbench.results.records.base import Interval, MaybeNumber, Record

TOO_NARROW = 1.1  # the value of `Summary.too_narrow` from which it matters


class Summary(Record):
    """The posterior of one parameter or derived quantity."""

    mean: MaybeNumber
    sd: MaybeNumber
    interval: Interval  # the equal-tailed credible interval
    mode: MaybeNumber = None  # at the joint posterior mode
    ess: MaybeNumber = None  # effective sample size
    rhat: MaybeNumber = None
    prior_pull: MaybeNumber = None  # mode − MLE, in standard errors
    skew: MaybeNumber = None  # mean − mode, likewise
    prior_sensitivity: MaybeNumber = None  # to a slightly higher or lower power of the prior
    likelihood_sensitivity: MaybeNumber = None  # and of the likelihood
    median: MaybeNumber = None
    p_positive: MaybeNumber = None  # the probability that it is above 0
    too_narrow: MaybeNumber = None  # the factor by which the robust standard error stretches the interval
    robust: Interval | None = None  # the interval, so stretched
    p_positive_robust: MaybeNumber = None  # p_positive, so stretched

    @property
    def centre(self) -> float | None:
        """The median or, in a run of format 1, which has none, the mean."""
        return self.mean if self.median is None else self.median

    @property
    def reported_interval(self) -> Interval:
        """The credible interval, rescaled to the robust standard errors where those are reported."""
        return self.robust or self.interval

    @property
    def reported_p_positive(self) -> float | None:
        """The probability of being above 0 that goes with the reported interval."""
        return self.p_positive if self.p_positive_robust is None else self.p_positive_robust


class LooChecks(Record):
    """How far the leave-one-out (LOO) log predictive density can be trusted."""

    se: MaybeNumber  # of elpd_loo
    highest_k: MaybeNumber  # the largest Pareto k of the rows' importance weights, before any refit
    refitted_rows: int  # which importance sampling could not leave out, so that the model was fitted again
    unsound_rows: int  # whose values are still unreliable
    subsample: int | None = None  # the number of rows that were scored, if not all were
    subsampling_error: MaybeNumber = None


class LogoChecks(Record):
    """How far the leave-one-group-out log predictive density can be trusted."""

    se: MaybeNumber  # of elpd_logo
    groups: int
    highest_k: MaybeNumber  # the largest Pareto k of the groups' importance weights
    unsound_groups: int  # with any, elpd_logo is withheld


class EvidenceChecks(Record):
    """How far the log evidence (the marginal likelihood) can be trusted."""

    error: MaybeNumber = None  # its Monte Carlo error
    priors_narrower: MaybeNumber = None  # the log evidence with every prior half as wide
    priors_wider: MaybeNumber = None  # and twice as wide
    withheld: str | None = None  # why there is none


class BinaryScores(Record):
    """The scores of the predictions of a binary outcome. The last two are means over the observations."""

    auc: MaybeNumber
    brier: MaybeNumber
    cross_entropy: MaybeNumber


class Posterior(Record):
    """A model's posterior, as its draws show it."""

    status: Literal["ok", "unreliable"]
    message: str | None  # explains the status
    method: str  # the sampler
    draws: int = 0  # in all the chains together
    divergences: int = 0
    saturated: int = 0  # trajectories that reached the greatest depth of tree
    ess: MaybeNumber = None  # the smallest effective sample size
    rhat: MaybeNumber = None  # the largest R-hat
    parameters: dict[str, Summary] = {}
    derived: dict[str, Summary] = {}
    elpd_loo: MaybeNumber = None  # the leave-one-out log predictive density, summed over the rows
    loo: LooChecks | None = None
    elpd_logo: MaybeNumber = None  # the same, with whole groups left out
    logo: LogoChecks | None = None
    checks: BinaryScores | None = None  # with each row left out
    log_evidence: MaybeNumber = None
    evidence: EvidenceChecks | None = None
    one_labelling: bool | None = None  # whether the draws are kept to one labelling of classes that can swap
    file: str | None = None  # the name of the file of draws in the run's folder
