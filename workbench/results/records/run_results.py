"""The top level of results.json: a run's models, and how they compare. docs/results.md says what each key means."""

from typing import Literal, Self

from pydantic import Field, model_validator

from workbench.results.records.base import MaybeNumber, Number, Record
from workbench.results.records.imputation_results import Imputation
from workbench.results.records.model_results import Missing, ModelResult
from workbench.results.records.p_value_results import PValues
from workbench.results.records.saved_options import SavedOptions

FORMAT = 6  # of a run's files. Each earlier one has a migration, and a run in tests/saved

type AssumptionVerdict = Literal["met", "violated", "not checked"]


class LrTest(PValues):
    """The likelihood ratio test of one model, the null, against another in which it is nested.

    Under sampling or propensity weights, `statistic` is Wald's, and there is only `p_robust`.
    """

    null: str
    alternative: str
    statistic: Number
    df: int
    p: MaybeNumber  # null if a parameter has no meaning under the null hypothesis
    boundary: bool  # the null is on a boundary, so p is from an even mixture of two χ² distributions
    p_simulated: MaybeNumber = None
    p_simulated_error: MaybeNumber = None  # its Monte Carlo error
    failed_simulations: int = 0
    needs_simulation: bool = False  # in a small table with few events, where no other p-value decides
    change: str | None = None  # what differs between two formulas, in words
    message: str | None = None


class NotCompared(Record):
    """A pair of models that has no test, and the reason."""

    models: tuple[str, str]
    reason: str


class BayesFactor(Record):
    """The logarithm of the Bayes factor for the alternative over the null."""

    null: str
    alternative: str
    log_value: Number
    error: Number  # its Monte Carlo error
    priors_narrower: MaybeNumber  # its value with every prior half as wide
    priors_wider: MaybeNumber  # and twice as wide


class Subset(Record):
    """The condition that the analysed rows meet."""

    condition: str  # as a formula would have it
    unknown: int = 0  # of the excluded rows, those that lack a value which would decide
    identifying: tuple[str, ...] = ()  # its columns that have so many values that one may single out a person


class Partitioning(Record):
    """A table that was read a partition at a time."""

    count: int
    sampled_rows: int  # of those that are fitted. The checks, the figures and the rows' description are of these


class Data(Record):
    """The table that was read, and how much of it the models use."""

    source: str  # its name, with no folder
    rows_read: int
    rows_excluded: int | None = None  # by --subset
    rows_used: int
    subset: Subset | None = None
    missing: Missing | None = None
    totals_left_out: int = 0  # rows that were sums of others, and are not among those read
    notes: tuple[str, ...] = ()  # what was changed or assumed in reading it
    imputation: Imputation | None = None
    partitions: Partitioning | None = None

    @property
    def rows_per_table(self) -> int:
        """How many rows were read or, of a stack of completed tables, how many each of those has."""
        return (self.imputation.rows_per_table if self.imputation else None) or self.rows_read


class Provenance(Record):
    """What made the run."""

    command: str | None  # None for a run that was made from Python
    seed: int
    versions: dict[str, str]  # of Python and the main libraries


class Finding(Record):
    """A few sentences of the report: its answer, a caution, or what one of its tables shows."""

    kind: Literal["result", "caution"]
    text: str
    section: str | None = None  # of the page, where it stands beside its table; None if the report opens with it
    verdict: AssumptionVerdict | None = None  # of an assumption
    is_advice: bool = False  # to the author, on what to type, and so no part of a paper


class Results(Record):
    """A run's results.json."""

    format: int
    level: float  # the confidence level of every interval
    title: str
    introduction: str
    findings: tuple[Finding, ...] = ()
    data: Data | None = None
    models: tuple[ModelResult, ...] = Field(min_length=1)  # in the order in which they were declared
    lr_tests: tuple[LrTest, ...]
    not_compared: tuple[NotCompared, ...]  # each pair of models is here or in `lr_tests`
    comparable: tuple[tuple[str, ...], ...]  # the sets of models that can be ranked against each other
    bayes_factors: tuple[BayesFactor, ...] = ()
    formulas: tuple[str, ...] = ()  # as they were typed
    options: SavedOptions | None = None  # None before format 5
    provenance: Provenance

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        unknown = {name for group in self.comparable for name in group} - {model.name for model in self.models}
        if unknown:
            raise ValueError(f"there is no model called {unknown.pop()}")
        return self

    @property
    def is_weighted(self) -> bool:
        """Whether its models are under a survey's design or propensity weights. All are, or none."""
        return any(model.is_weighted for model in self.models)

    @property
    def imputation(self) -> Imputation | None:
        """The record of the completed tables, if the models were fitted to several."""
        return self.data.imputation if self.data else None

    @property
    def is_imputed(self) -> bool:
        """Whether its models are pooled over completed tables. All are, or none."""
        return self.imputation is not None

    @property
    def scored_model(self) -> ModelResult | None:
        """The logit whose points score and calculator the report shows: the one with the lowest AIC."""
        scored = [model for model in self.models if model.regression and model.regression.score]
        return min(scored, key=lambda model: model.mle.ranking_aic or 0.0, default=None)

    @property
    def calculated_model(self) -> ModelResult | None:
        """The model of the report's calculator: the scored one, or else the first that gives the risk by a time."""
        timed = (model for model in self.models if model.regression and model.regression.gives_risks_by_a_time)
        return self.scored_model or next((model for model in timed if model.mle.status == "ok"), None)

    def finding_texts(self, kind: str) -> list[str]:
        """Return the texts of the findings of one kind, "result" or "caution"."""
        return [finding.text for finding in self.findings if finding.kind == kind]

    def findings_in(self, section: str | None) -> list[Finding]:
        """Return the findings of one section of the page or, for None, those with which it opens."""
        return [finding for finding in self.findings if finding.section == section]

    def position(self, model: ModelResult) -> int:
        """Return a model's position in the run, from 0."""
        return [each.name for each in self.models].index(model.name)

    def model(self, name: str) -> ModelResult:
        """Return the model of this name, which must be in the run."""
        return next(model for model in self.models if model.name == name)
