"""Totals and subtotals. A row is left out only where arithmetic proves it one, and a likely one is asked about."""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.common.words import listing
from workbench.data.notes import Note, question, quoted_cells
from workbench.data.table import Table
from workbench.data.totals.candidates import Candidate, candidates
from workbench.data.totals.numeric_view import Survey

# Digits that must agree. Far more rows have no such name as Total, so a coincidence among them is likelier.
_PROOF_IF_NAMED = 4.0
_PROOF = 6.0
_SUSPICION = 2.7
_MOST_ROUNDS = 6  # levels of subtotals, and the table's two ends
_LONGEST_FOOTER = 10  # rows


def total_rows(survey: Survey, table: Table, new_rows: bool) -> tuple[Array, list[Note]]:
    """The positions of the rows that are proved totals, and the notes that say so.

    `new_rows` are to be predicted for, where a stray row does no harm: only a named total goes, and nothing is asked.
    """
    is_total, notes = np.zeros(survey.length, bool), []
    for _ in range(_MOST_ROUNDS if survey.numbers else 0):
        rows = np.flatnonzero(~is_total)
        if len(rows) < 3:
            break
        unvouched = [c for c in candidates(survey, rows) if not np.isin(c.positions, survey.vouched).any()]
        if new_rows:
            unvouched = [candidate for candidate in unvouched if survey.are_named(candidate.positions)]
        proved = [candidate for candidate in unvouched if _is_proved(candidate, survey)]
        if not proved:
            if not new_rows:
                _ask_about_suspects(survey, table, rows, unvouched)
            break
        best = max(proved, key=_digits)
        numbers, quotation = _described(survey, table, best.positions)
        subject = f"Row {numbers[0]} was" if len(numbers) == 1 else f"Rows {listing(numbers)} were"
        notes.append(Note(f"{subject} left out as {best.what}.", quotation=quotation))
        is_total[best.positions] = True
    return np.flatnonzero(is_total), notes


def _digits(candidate: Candidate) -> float:
    return sum(agreement.digits for agreement in candidate.agreements) - (candidate.search or 0.0)


def _is_proved(candidate: Candidate, survey: Survey) -> bool:
    is_named = survey.are_named(candidate.positions)
    needed = _PROOF_IF_NAMED if is_named else _PROOF
    return all(agreement.adds_up(is_named) for agreement in candidate.agreements) and _digits(candidate) >= needed


def _is_suspect(candidate: Candidate, survey: Survey) -> bool:
    """Whether the rows are near to sums or are means, more plainly than observations would be by chance."""
    agreements = [agreement for agreement in candidate.agreements if agreement.numbers]
    if not agreements:
        return False
    if candidate.search is None:
        is_named = survey.are_named(candidate.positions)
        if is_named and all(2 * agreement.rough > agreement.numbers for agreement in agreements):
            return True
        if all(agreement.means == agreement.numbers for agreement in agreements):
            finer_means = sum(agreement.finer_means for agreement in agreements)
            if finer_means >= (1 if is_named else 2):
                return True
    digits = sum(agreement.loose_digits for agreement in agreements) - (candidate.search or 0.0)
    if all(2 * agreement.rounded >= agreement.numbers for agreement in agreements):
        return digits >= _SUSPICION
    return candidate.search is None and digits >= _PROOF_IF_NAMED  # one sum among several rates


def _named_at_the_ends(survey: Survey, rows: Array) -> Iterator[Array]:
    """The last rows, or the first, that are called Total, Mean and the like, whatever their numbers."""
    for order in (rows[::-1], rows):
        kinds = []
        for position in order[:_LONGEST_FOOTER]:
            if position in survey.vouched or (kind := survey.statistic_named(position)) is None:
                break
            kinds.append(kind)
        if "summary" in kinds or len(kinds) > 1:  # alone, Max and SD are a name and a state
            yield order[: len(kinds)]


def _ask_about_suspects(survey: Survey, table: Table, rows: Array, unproved: list[Candidate]) -> None:
    suspects = [candidate.positions for candidate in unproved if _is_suspect(candidate, survey)]
    suspects += _named_at_the_ends(survey, rows)
    if suspects:
        numbers, quotation = _described(survey, table, max(suspects, key=len))
        what = "a total or a mean of other rows" if len(numbers) == 1 else "totals or means of other rows"
        raise question(table.source, numbers, quotation, what)


def _described(survey: Survey, table: Table, positions: Array) -> tuple[list[str], str]:
    """The rows' numbers in the file, and the labels of the first few."""
    positions = np.sort(positions)
    numbers = [table.row(int(position)).removeprefix("row ") for position in positions]
    return numbers, quoted_cells(dict.fromkeys(text for row in positions[:3] for text in survey.texts(row)[:2]))
