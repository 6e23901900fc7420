"""What a regression is about: --effect, --by and --case-control, checked against the formulas."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Real

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of


@dataclass(frozen=True)
class Question:
    effects: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by column, any values that were chosen
    by: str | None = None
    case_control: bool = False
    time: float | None = None
    cluster: str | None = None
    has_one_row_each: bool = False  # each cluster, so that a row is known to be a person


def column_name(text: str, columns: Collection[str]) -> str:
    """As the table spells it, where the text can mean only one column."""
    name = " ".join(text.strip().strip("`").split())
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return name if name in columns or len(alike) != 1 else alike[0]


def read_effects(texts: Sequence[str], formulas: Sequence[Formula]) -> dict[str, tuple[str, ...]]:
    """Each is COLUMN or COLUMN=A,B. A column's name may itself hold an equals sign."""
    known = dict.fromkeys(name for formula in formulas for node in formula.predictors for name in node.columns)
    found: dict[str, tuple[str, ...]] = {}
    for text in texts:
        cuts = [len(text), *(i for i, letter in enumerate(text) if letter == "=")]
        cut = next((i for i in cuts if column_name(text[:i], known) in known), None)
        if cut is None:
            name = text.partition("=")[0].strip()
            has = f"The predictors are {listing(known, 30)}." if known else "The formulas have no predictor."
            raise InputError(
                f"--effect names {name}, which is a predictor in no formula.{suggestion(name, known)} Give a column's "
                f'name, as in --effect arm or --effect "age=50,70". {has}'
            )
        name, listed = column_name(text[:cut], known), " ".join(text[cut + 1 :].splitlines())
        values = tuple(value.strip() for value in next(csv.reader([listed], skipinitialspace=True)))
        if name in found:
            raise InputError(f'--effect names {name} twice. Give all its values at once, as in "{name}=A,B,C".')
        if cut < len(text) and (len(values) < 2 or not all(values)):
            raise InputError(f'--effect {text} needs two or more values, the reference first, as in "{name}=A,B".')
        found[name] = values
    return found


def checked_time(time: object) -> float | None:
    if time is not None and (isinstance(time, bool) or not isinstance(time, Real) or not 0 < float(time) < inf):
        raise InputError(f"The time must be a number above 0, in the units of the outcome. It is {time!r}.")
    return None if time is None else float(time)


def check_question(question: Question, formulas: Sequence[Formula]) -> None:
    if any(question.by in columns_of(term.group) for formula in formulas for term in formula.random):
        raise InputError(
            f"{question.by} has random effects, and an effect is averaged over new groups, so --by cannot give each "
            f"group its own. The report's section on the groups has those; or make {question.by} a fixed factor."
        )
    if any(question.by in formula.outcome.columns for formula in formulas):
        raise InputError(
            f"{question.by} is part of the outcome, so it cannot make subgroups. Give --by another column."
        )
    if question.by is not None and not question.effects:
        raise InputError(f"--by {question.by} gives an effect within subgroups. Name that effect with --effect COLUMN.")
    if question.by in question.effects:
        raise InputError(f"{question.by} is both the --effect and the subgroups of --by. Give --by another column.")
