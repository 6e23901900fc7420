"""The top level of results.json: a run's models, and how they compare. docs/results.md says what each key means."""

from typing import Literal, Self

from pydantic import Field, model_validator

from workbench.results.records import check_results, mle_results, model_results, posterior_results
from workbench.results.records.base import MaybeNumber, Number, Record
from workbench.results.records.model_results import Missing, ModelResult
from workbench.results.records.p_value_results import PValues

FORMAT = 5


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


Status = mle_results.Status  # FORWARD
RemlEstimate = mle_results.RemlEstimate  # FORWARD
Estimate = mle_results.Estimate  # FORWARD
SandwichUse = mle_results.SandwichUse  # FORWARD
Search = mle_results.Search  # FORWARD
QuadratureRule = mle_results.QuadratureRule  # FORWARD
Mle = mle_results.Mle  # FORWARD
TOO_NARROW = posterior_results.TOO_NARROW  # FORWARD
Summary = posterior_results.Summary  # FORWARD
LooChecks = posterior_results.LooChecks  # FORWARD
LogoChecks = posterior_results.LogoChecks  # FORWARD
EvidenceChecks = posterior_results.EvidenceChecks  # FORWARD
BinaryScores = posterior_results.BinaryScores  # FORWARD
Posterior = posterior_results.Posterior  # FORWARD
OVERDISPERSED = check_results.OVERDISPERSED  # FORWARD
MISFIT_P = check_results.MISFIT_P  # FORWARD
Checks = check_results.Checks  # FORWARD
Residuals = check_results.Residuals  # FORWARD
Shift = check_results.Shift  # FORWARD
Influence = check_results.Influence  # FORWARD
Incidental = check_results.Incidental  # FORWARD
Validation = check_results.Validation  # FORWARD
Coverage = check_results.Coverage  # FORWARD
Simulation = check_results.Simulation  # FORWARD
LaplaceCheck = check_results.LaplaceCheck  # FORWARD
Rank = model_results.Rank  # FORWARD
Missing = Missing  # FORWARD
GroupEffect = model_results.GroupEffect  # FORWARD
ModelResult = ModelResult  # FORWARD
