"""What the user asks of a regression, with --effect, --by, --time and the like, checked against the formulas."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from numbers import Real
from typing import Literal

import pandas as pd

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data import Table, codes
from workbench.formula.design.column_types import Use, columns_used, uses_of
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node, parse
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of


@dataclass(frozen=True)
class Question:
    """The options that say what to report of a fit, and how its rows were sampled. They leave its formula alone."""

    effects: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by column, any values that were chosen
    amounts: dict[str, tuple[float, ...]] = field(default_factory=dict)  # default values that several tables share
    by: tuple[str, ...] = ()  # the columns that make subgroups, each on its own
    by_factors: dict[str, Node] = field(default_factory=dict)  # for those given as factor(...), that call
    case_control: bool = False
    time: float | None = None
    cluster: str | None = None
    better: Literal["lower", "higher"] | None = None
    labels: dict[str, str] = field(default_factory=dict)  # of columns, and of parts of the formulas
    has_one_row_each: bool = False  # each cluster has, so that a row is known to be a person
    sampling_weights: str | None = None
    sampling_strata: str | None = None
    propensity: Formula | None = None  # of the exposure, which is its outcome

    @property
    def is_survey(self) -> bool:
        """Whether the rows are a survey's sample. `cluster` then names its sampling units, within their strata."""
        return self.sampling_weights is not None or self.sampling_strata is not None

    @property
    def cluster_columns(self) -> list[str]:
        """The columns that together tell a row's cluster. A survey may number its units afresh in each stratum."""
        if self.cluster is None:
            return []
        return list(dict.fromkeys(filter(None, [self.sampling_strata, self.cluster])))

    @property
    def design_uses(self) -> list[Use]:
        """The columns that say how the rows were sampled."""
        uses = [Use(name, "group") for name in (self.cluster, self.sampling_strata) if name is not None]
        return uses if self.sampling_weights is None else [*uses, Use(self.sampling_weights, "amount")]

    @property
    def uses(self) -> list[Use]:
        """The columns that it needs beside the formula's."""
        subgroups = uses_of([], [self.by_factors.get(name) or Node("column", name) for name in self.by])
        return [*subgroups, *self._needed_uses]

    @property
    def _needed_uses(self) -> list[Use]:
        """Those in which a row must have a value."""
        return [*self.design_uses, *uses_of(self.propensity.predictors if self.propensity else ())]

    def optional_columns(self, needed: Collection[str]) -> list[str]:
        """Return the columns that only make subgroups, and in which a row may lack a value and still be fitted."""
        also_needed = columns_used(self._needed_uses)
        return [name for name in self.by if name not in needed and name not in also_needed]

    def with_crossings(self, table: Table) -> Table:
        """Return the table with a column for clusters or strata that are named as centre:id is."""
        for name in (self.cluster, self.sampling_strata):
            if name is not None:
                table = codes.with_crossing(table, name)
        return table

    def about(self, rows: pd.DataFrame) -> "Question":
        """Return the question with what these rows show of their clusters."""
        if self.cluster is None:
            return self
        return replace(self, has_one_row_each=not rows.duplicated(self.cluster_columns).any())


def column_name(text: str, columns: Collection[str]) -> str:
    """Return a typed name as the table spells it, where it can mean only one column."""
    name = " ".join(text.strip().strip("`").split())
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return name if name in columns or len(alike) != 1 else alike[0]


def read_by(text: str, columns: Collection[str]) -> Node:
    """Return what a --by names: a column, or a call of factor() that orders or labels one column's codes."""
    name = column_name(text, columns)
    if name in columns or text.partition("(")[0].strip() not in FACTOR_FUNCTIONS or "(" not in text:
        return Node("column", name)
    try:
        call = parse(text)
    except InputError as error:
        raise InputError(f"--by {error}") from None
    subject, *settings = call.args or [call]
    if not call.is_call(*FACTOR_FUNCTIONS) or subject.kind != "column" or any(arg.columns for arg in settings):
        raise InputError(
            f"--by {call} must be a column, or a factor of one with its labels in quotes, as in "
            """--by 'factor(sex, levels = c(0, 1), labels = c("women", "men"))'."""
        )
    return replace(call, args=(Node("column", column_name(subject.text, columns)), *settings))


def inputs_of_mean(formula: Formula) -> tuple[str, ...]:
    """Return the columns that an effect may be of: the predictors, and strata, each of which has its own baseline."""
    return columns_of((*formula.predictors, *formula.strata))


def read_effects(texts: Sequence[str], formulas: Sequence[Formula]) -> dict[str, tuple[str, ...]]:
    """Return the chosen values, if any, by column. Each text is COLUMN or COLUMN=A,B, and names a predictor."""
    predictors = dict.fromkeys(name for formula in formulas for name in inputs_of_mean(formula))
    effects: dict[str, tuple[str, ...]] = {}
    for text in texts:
        end = _end_of_name(text, predictors)
        name = column_name(text[:end], predictors)
        if name in effects:
            raise InputError(f'--effect names {name} twice. Give all its values at once, as in "{name}=A,B,C".')
        listed = " ".join(text[end + 1 :].splitlines())
        values = tuple(value.strip() for value in next(csv.reader([listed], skipinitialspace=True)))
        if end < len(text) and (len(values) < 2 or not all(values)):
            raise InputError(f'--effect {text} needs two or more values, the reference first, as in "{name}=A,B".')
        effects[name] = values
    return effects


def _end_of_name(text: str, predictors: Collection[str]) -> int:
    """Return where the predictor's name ends in the text of an --effect. The name may itself hold an equals sign."""
    equals_signs = [i for i, character in enumerate(text) if character == "="]
    for end in (len(text), *equals_signs):
        if column_name(text[:end], predictors) in predictors:
            return end
    name = text.partition("=")[0].strip()
    choices = f"The predictors are {listing(predictors, 30)}." if predictors else "The formulas have no predictor."
    raise InputError(
        f"--effect names {name}, which is a predictor in no formula.{suggestion(name, predictors)} Give a column's "
        f'name, as in --effect arm or --effect "age=50,70". {choices}'
    )


def checked_time(time: object) -> float | None:
    """Return the time by which to give a risk, or None if there is none. Any but a finite one above 0 is refused."""
    if time is None:
        return None
    if isinstance(time, bool) or not isinstance(time, Real) or not 0 < float(time) < inf:
        raise InputError(f"The time must be a number above 0, in the units of the outcome. It is {time!r}.")
    return float(time)


def check_question(question: Question, formulas: Sequence[Formula]) -> None:
    """Refuse a --by column that cannot make subgroups for an effect, and --better with no effect to judge."""
    if question.better and not question.effects and not formulas[0].standard_errors:
        raise InputError("--better says which way an effect is a benefit. Name that effect with --effect COLUMN.")
    for by in question.by:
        _check_subgroups(by, question, formulas)


def _check_subgroups(by: str, question: Question, formulas: Sequence[Formula]) -> None:
    if question.by.count(by) > 1:
        raise InputError(f"--by names {by} twice. Give each column once.")
    if any(by in columns_of(term.group) for formula in formulas for term in formula.random):
        raise InputError(
            f"{by} has random effects, and an effect is averaged over new groups, so --by cannot give each "
            f"group its own. The report's section on the groups has those; or make {by} a fixed factor."
        )
    if any(by in formula.outcome.columns for formula in formulas):
        raise InputError(f"{by} is part of the outcome, so it cannot make subgroups. Give --by another column.")
    if not question.effects:
        raise InputError(f"--by {by} gives an effect within subgroups. Name that effect with --effect COLUMN.")
    if by in question.effects:
        raise InputError(f"{by} is both the --effect and the subgroups of --by. Give --by another column.")
