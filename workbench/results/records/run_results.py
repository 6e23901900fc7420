"""results.json, as records. docs/results.md says what each number means."""

from collections.abc import Collection
from typing import Literal, Self

from pydantic import Field, model_validator

from workbench.results.records.base import Interval, IntervalKind, MaybeNumber, Number, Record, updated
from workbench.results.records.regression_results import NamedEffect, PValues, RegressionResult
from workbench.results.records.reported import ReportedInterval

FORMAT = 5
OVERDISPERSED = 1.3  # the dispersion from which it matters
MISFIT_P = 0.01
TOO_NARROW = 1.1  # the factor by which the sandwich stretches a credible interval, from which it matters

type Status = Literal["ok", "boundary", "separated", "unidentified", "unsupported", "failed"]


class RemlEstimate(Record):
    """A variance parameter has only its estimate."""

    estimate: MaybeNumber
    se: MaybeNumber = None
    df: MaybeNumber = None
    interval: Interval | None = None


class Estimate(Record):
    estimate: MaybeNumber
    se: MaybeNumber
    se_robust: MaybeNumber = None
    wald: Interval | None = None
    profile: Interval | None = None
    exact: Interval | None = None
    robust: Interval | None = None  # only where the sandwich leads
    reml: RemlEstimate | None = None
    adjusted: Interval | None = None  # for the number of groups
    reported: ReportedInterval | None = None  # unless no interval has both its ends

    @property
    def best_interval(self) -> tuple[IntervalKind, Interval] | None:
        """Return the kind and the ends of the reported interval."""
        return (self.reported.kind, self.reported.interval) if self.reported else None

    @property
    def best_estimate(self) -> float | None:
        """Return the estimate that goes with the reported interval."""
        return self.reported.estimate if self.reported else self.estimate


class SandwichUse(Record):
    """The sandwich leads, and this is what it rests on."""

    asked: bool
    cluster: str | None = None  # what the units are, if they are not rows
    rows: int
    clusters: int | None = None
    even_clusters: MaybeNumber = None  # so many of one size would be worth as much
    worst: str | None = None  # the parameter whose SE the model understates most
    thin: dict[str, Number] = {}  # estimates that rest on few units, and on about how many


class Search(Record):
    method: str
    steps: int  # before Newton took over
    newton_steps: int
    gain_by_newton: MaybeNumber  # in log-likelihood


class QuadratureRule(Record):
    nodes: int  # on each axis, at the maximum
    error: MaybeNumber  # in log-likelihood, against the next coarser rule


class Mle(Record):
    status: Status
    message: str | None
    loglik: MaybeNumber = None
    aic: MaybeNumber = None
    bic: MaybeNumber = None
    parameters: dict[str, Estimate] = {}
    derived: dict[str, Estimate] = {}
    firth: dict[str, Estimate] | None = None
    reml: dict[str, RemlEstimate] | None = None
    search: Search | None = None
    criterion: str | None = None
    quadrature: QuadratureRule | None = None
    sandwich: SandwichUse | None = None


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


class Checks(Record):
    dispersion: MaybeNumber = None
    dispersion_p: MaybeNumber = None
    overdispersed: bool = False
    zeros: MaybeNumber = None
    zeros_expected: MaybeNumber = None
    zeros_p: MaybeNumber = None
    events: MaybeNumber = None
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    cross_entropy: MaybeNumber = None
    concordance: MaybeNumber = None
    proportional_hazards: MaybeNumber = None  # p
    proportional_odds: MaybeNumber = None  # p
    proportional_by_column: dict[str, MaybeNumber] = {}
    subsample: int | None = None  # the rows on which those rest, if not all


class Residuals(Record):
    """Whether the randomised quantile residuals are spread as the model says."""

    rows: int
    p: Number
    departure: Literal["low", "high", "wide", "narrow", "left", "right", "heavy", "light"] | None


class Rank(Record):
    """A model's place among those comparable with it. A difference is from the best, which has 0."""

    delta_aic: MaybeNumber = None
    aic_weight: MaybeNumber = None
    delta_bic: MaybeNumber = None
    bic_weight: MaybeNumber = None
    delta_loo: MaybeNumber = None
    delta_loo_se: MaybeNumber = None
    loo_weight: MaybeNumber = None


class Shift(Record):
    estimate: Number
    se: Number


class Missing(Record):
    """Left out for a missing value."""

    lost: int
    total: int
    unit: Literal["row", "observation"] = "row"  # under frequency weights, the latter


class Influence(Record):
    """A few rows that lie far from the rest, and the estimates that are quite different without them."""

    rows: tuple[str, ...]  # the first 50
    count: int
    without: dict[str, Shift]  # the most changed first


class Incidental(Record):
    """Parameters that each rest on a row or two, or on a few latents, beside others that all those rows share."""

    count: int
    examples: tuple[str, ...]
    shared: tuple[str, ...]


class Validation(Record):
    """The scores are corrected for optimism."""

    resamples: int
    separated: int = 0
    failed: int = 0
    groups: int | None = None  # where whole groups or clusters were resampled
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    calibration_slope: MaybeNumber = None
    concordance: MaybeNumber = None
    log_score: MaybeNumber = None
    apparent: dict[str, MaybeNumber] = {}
    errors: dict[str, MaybeNumber] = {}
    message: str | None = None


class Coverage(Record):
    wald: Number
    wald_error: Number
    profile: MaybeNumber = None
    profile_error: MaybeNumber = None


class Simulation(Record):
    data_sets: int
    failed: int = 0
    coverage: dict[str, Coverage]
    message: str | None = None


class LaplaceCheck(Record):
    """The marginal likelihood by a more exact method, maximised again."""

    method: str | None = None
    loglik: MaybeNumber = None
    largest_shift: MaybeNumber = None  # of an estimate, in standard errors
    estimates: dict[str, MaybeNumber] = {}
    message: str | None = None


class GroupEffect(Record):
    unpooled: MaybeNumber
    mode: MaybeNumber  # given the MLE
    mean: MaybeNumber = None  # of the posterior
    interval: Interval | None = None


class ModelResult(Record):
    name: str
    label: str | None = None  # what the findings call a formula's model
    description: str | None = None
    n: int | None
    k: int | None
    family: str | None
    mle: Mle
    posterior: Posterior | None = None
    checks: Checks | None = None
    residuals: Residuals | None = None
    validation: Validation | None = None
    simulation: Simulation | None = None
    laplace: LaplaceCheck | None = None
    groups: dict[str, dict[str, GroupEffect]] | None = None
    rank: Rank | None = None
    influence: Influence | None = None
    missing: Missing | None = None  # in a hand-written model, the outcomes that are NaN
    regression: RegressionResult | None = None
    incidental: Incidental | None = None
    by_row: tuple[str, ...] = ()  # the derived quantities that are each of one row
    repeats: tuple[str, ...] = ()  # and those that only repeat a covariance's parameters
    asked: tuple[str, ...] = ()  # and those of --derive
    truths: tuple[str, ...] = ()  # among which these are comparisons
    faults: tuple[str, ...] = ()  # what is withheld because the workbench broke
    notes: tuple[str, ...] = ()
    default_priors: bool = False

    @property
    def asides(self) -> set[str]:
        """Derived quantities that are not what the model is about, or that have a section of their own."""
        return {*self.by_row, *self.repeats, *self.effect_labels}.union(*(self.groups or {}).values())

    @property
    def effect_labels(self) -> list[str]:
        return [label for effect in self.named_effects for c in effect.comparisons for label in c.labels]

    @property
    def is_partial(self) -> bool:
        """Whether its likelihood is conditional on how many events there were in each set of rows."""
        return self.mle.criterion in ("partial likelihood", "conditional likelihood")

    @property
    def unit(self) -> str:
        """Of its likelihood."""
        return "set" if self.mle.criterion == "conditional likelihood" else "row"

    @property
    def named_effects(self) -> tuple[NamedEffect, ...]:
        return self.regression.effects if self.regression else ()

    def with_withheld_effects(self) -> Self:
        """With null for each figure of a named effect that the design cannot give, or that would have no meaning."""
        if (regression := self.regression) is None:
            return self
        kept = regression.quantities.keys() if regression.described_outcome.competing is None else set[str]()
        if regression.withheld:
            kept = kept & self.mle.derived.keys()
        withheld = [label for label in self.effect_labels if label not in kept]
        return self._with_nulls(withheld, withheld)

    def with_nulls_if_absent(self, names: Collection[str]) -> Self:
        """Return the record with null for each of these derived quantities, wherever it has no figure."""
        summaries = self.posterior.derived if self.posterior else {}
        return self._with_nulls(
            [name for name in names if name not in self.mle.derived],
            [name for name in names if name not in summaries],
        )

    def _with_nulls(self, at_mle: Collection[str], in_posterior: Collection[str]) -> Self:
        record = self
        if at_mle:
            estimates = dict.fromkeys(at_mle, Estimate(estimate=None, se=None, profile=None))
            record = updated(record, mle=updated(self.mle, derived=self.mle.derived | estimates))
        if in_posterior and self.posterior:
            summaries = dict.fromkeys(in_posterior, Summary(mean=None, sd=None, interval=(None, None), p_positive=None))
            record = updated(record, posterior=updated(self.posterior, derived=self.posterior.derived | summaries))
        return record


class LrTest(PValues):
    null: str
    alternative: str
    statistic: Number
    df: int
    p: MaybeNumber
    boundary: bool
    p_simulated: MaybeNumber = None
    p_simulated_error: MaybeNumber = None
    failed_simulations: int = 0
    needs_simulation: bool = False  # in a small table with few events, where no other p-value decides
    change: str | None = None  # between formulas, in words
    message: str | None = None


class NotCompared(Record):
    models: tuple[str, str]
    reason: str


class BayesFactor(Record):
    """For the alternative over the null, as a logarithm."""

    null: str
    alternative: str
    log_value: Number
    error: Number
    priors_narrower: MaybeNumber
    priors_wider: MaybeNumber


class Data(Record):
    source: str
    rows_read: int
    rows_used: int
    missing: Missing | None = None
    totals_left_out: int = 0  # rows that were sums of others, and are not among those read
    notes: tuple[str, ...] = ()


class Provenance(Record):
    command: str | None
    seed: int
    versions: dict[str, str]


class Finding(Record):
    kind: Literal["result", "caution"]
    text: str


class Results(Record):
    format: int
    level: float
    title: str
    introduction: str
    findings: tuple[Finding, ...] = ()
    data: Data | None = None
    models: tuple[ModelResult, ...] = Field(min_length=1)
    lr_tests: tuple[LrTest, ...]
    not_compared: tuple[NotCompared, ...]
    comparable: tuple[tuple[str, ...], ...]
    bayes_factors: tuple[BayesFactor, ...] = ()
    provenance: Provenance

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if unknown := {name for group in self.comparable for name in group} - {model.name for model in self.models}:
            raise ValueError(f"there is no model called {unknown.pop()}")
        return self

    @property
    def scored_model(self) -> ModelResult | None:
        """The logit whose points score and calculator the report shows: the one with the lowest AIC."""
        scored = [model for model in self.models if model.regression and model.regression.score]
        return min(scored, key=lambda model: model.mle.aic or 0.0, default=None)

    @property
    def calculated_model(self) -> ModelResult | None:
        """That one or, with none, the first that gives the risk by a time."""
        timed = (model for model in self.models if model.regression and model.regression.gives_risks_by_a_time)
        return self.scored_model or next((model for model in timed if model.mle.status == "ok"), None)

    def said(self, kind: str) -> list[str]:
        return [finding.text for finding in self.findings if finding.kind == kind]

    def position(self, model: ModelResult) -> int:
        return [own.name for own in self.models].index(model.name)

    def model(self, name: str) -> ModelResult:
        return next(model for model in self.models if model.name == name)
