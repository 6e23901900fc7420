"""The records of multiple imputation: what was missing, how it was filled in, and the fit that does without."""

from typing import Literal

from workbench.results.records.base import MaybeNumber, Number, Record
from workbench.results.records.mle_results import Estimate, Status
from workbench.results.records.predictor_results import Contrast

type ColumnMethod = Literal["logit", "multinomial", "adjacent_categories", "transformation", "heaps", "own_group"]


class Values(Record):
    """A column's observed values, or its imputed ones in all the tables together."""

    mean: MaybeNumber = None  # of numbers, as is the next
    sd: MaybeNumber = None
    shares: tuple[Number, ...] = ()  # of each of the column's levels or bins


class ImputedColumn(Record):
    """One column that had gaps. One that may identify people has no values here."""

    name: str
    missing: int  # rows
    is_auxiliary: bool = False
    has_labels: bool = False  # it was imputed as levels, and not as numbers
    method: ColumnMethod | None = None  # of its model given the other predictors; unknown under --imputed
    per: str | None = None  # the grouping within which it is constant, so that each group got one value
    levels: tuple[str, ...] = ()
    edges: tuple[Number, ...] = ()  # of the bins of an amount. The outer ones also hold whatever lies beyond
    observed: Values | None = None
    imputed: Values | None = None


class Pattern(Record):
    """The rows that lack just these columns."""

    columns: tuple[str, ...]
    rows: int


class Convergence(Record):
    """Whether the tables have forgotten their common start."""

    sweeps: int  # of each table, after those of the pilot chain
    persistence: Number  # the greatest correlation from one sweep to the next
    converged: bool  # persistence ** sweeps is negligible


class Imputation(Record):
    """The completed tables of --impute or --imputed. Its counts are of the rows that are fitted."""

    tables: int
    source: Literal["workbench", "file"]
    incomplete_rows: int
    columns: tuple[ImputedColumn, ...]
    patterns: tuple[Pattern, ...]  # the commonest. None of very few rows is listed
    rows_per_table: int | None = None  # in the file, before any is left out
    has_original: bool | None = None  # whether the file has the table with its gaps
    model: str | None = None  # the formula of the imputation model
    family: str | None = None
    link: str | None = None
    frailty: str | None = None  # the clusters that each have one in that model
    has_follow_up: bool = False  # whose end, unless by the event, is taken to say nothing of the missing values
    auxiliary: tuple[str, ...] = ()  # the columns that only help to impute
    convergence: Convergence | None = None

    @property
    def is_only_copied(self) -> bool:
        """Whether nothing was drawn, since every gap was filled from its group's other rows."""
        return self.source == "workbench" and self.convergence is None


class CompleteCases(Record):
    """The same model, fitted to the rows that have no imputed value in its columns."""

    rows: int
    status: Status | None  # None if it could not be fitted to them
    contrasts: tuple[Contrast, ...] = ()
    discrepant: tuple[Contrast, ...] = ()  # those too far from the pooled ones for chance, the furthest first
    parameters: dict[str, Estimate] = {}
    derived: dict[str, Estimate] = {}
