"""The `posterior` block of a model in results.json: the summaries of its draws, and its predictive criteria."""

from typing import Literal

from workbench.results.records.base import Interval, MaybeNumber, Record

TOO_NARROW = 1.1  # the factor by which the sandwich stretches a credible interval, from which it matters


class Summary(Record):
    mean: MaybeNumber
    sd: MaybeNumber
    interval: Interval
    mode: MaybeNumber = None
    ess: MaybeNumber = None
    rhat: MaybeNumber = None
    prior_pull: MaybeNumber = None  # mode − MLE, in standard errors
    skew: MaybeNumber = None  # mean − mode, likewise
    prior_sensitivity: MaybeNumber = None
    likelihood_sensitivity: MaybeNumber = None
    median: MaybeNumber = None
    p_positive: MaybeNumber = None
    too_narrow: MaybeNumber = None  # the factor by which the sandwich stretches the interval
    robust: Interval | None = None  # the interval, so stretched
    p_positive_robust: MaybeNumber = None

    @property
    def centre(self) -> float | None:
        """Format 1 has no median."""
        return self.mean if self.median is None else self.median

    @property
    def reported_interval(self) -> Interval:
        """Return the credible interval, rescaled to the robust standard errors where those are reported."""
        return self.robust or self.interval

    @property
    def leading_p_positive(self) -> float | None:
        return self.p_positive if self.p_positive_robust is None else self.p_positive_robust


class LooChecks(Record):
    se: MaybeNumber
    highest_k: MaybeNumber
    refitted_rows: int
    unsound_rows: int
    subsample: int | None = None
    subsampling_error: MaybeNumber = None


class LogoChecks(Record):
    se: MaybeNumber
    groups: int
    highest_k: MaybeNumber
    unsound_groups: int  # with any, elpd_logo is withheld


class EvidenceChecks(Record):
    error: MaybeNumber = None
    priors_narrower: MaybeNumber = None  # the log evidence with every prior half as wide
    priors_wider: MaybeNumber = None  # and twice as wide
    withheld: str | None = None


class BinaryScores(Record):
    auc: MaybeNumber
    brier: MaybeNumber
    cross_entropy: MaybeNumber


class Posterior(Record):
    status: Literal["ok", "unreliable"]
    message: str | None
    method: str
    draws: int = 0
    divergences: int = 0
    saturated: int = 0  # trajectories that reached the greatest depth of tree
    ess: MaybeNumber = None  # the least
    rhat: MaybeNumber = None  # the highest
    parameters: dict[str, Summary] = {}
    derived: dict[str, Summary] = {}
    elpd_loo: MaybeNumber = None
    loo: LooChecks | None = None
    elpd_logo: MaybeNumber = None
    logo: LogoChecks | None = None
    checks: BinaryScores | None = None  # with each row left out
    log_evidence: MaybeNumber = None
    evidence: EvidenceChecks | None = None
    file: str | None = None
