"""This module decides which rows are totals.

A row is left out only where arithmetic proves it a total, since a row called Total may be a total gastrectomy. A row
that is likely to be one, but is not proved, stops the run with a question.
"""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.common.words import listing
from workbench.data.notes import Note, question_about_rows, quoted_cells
from workbench.data.table import Table
from workbench.data.totals.arithmetic import Agreement
from workbench.data.totals.candidates import Candidate, find_candidates
from workbench.data.totals.numeric_view import NumericView

# The digits that must agree, as `arithmetic` counts them. Far more rows have no such name as Total than have one, so a
# coincidence among them is likelier.
_DIGITS_TO_PROVE_IF_NAMED = 4.0
_DIGITS_TO_PROVE = 6.0
_DIGITS_TO_SUSPECT = 2.7

_MAX_ROUNDS = 6  # enough for nested subtotals, and a total at each end
_MAX_FOOTER_ROWS = 10


def find_totals(view: NumericView, table: Table, new_rows: bool) -> tuple[Array, list[Note]]:
    """Return the positions of the rows that are proved to be totals, and the notes that say so.

    Each round takes out the best proved candidate, which may uncover a sum of sums. Once none is left, a suspect row
    raises `InputError`. Among `new_rows`, which are to be predicted for, a stray row does no harm: only a total that is
    named as one is taken out, and nothing is asked.
    """
    if not view.numbers:
        return np.empty(0, int), []
    is_total = np.zeros(view.row_count, bool)
    notes = []
    for _ in range(_MAX_ROUNDS):
        rows = np.flatnonzero(~is_total)
        if len(rows) < 3:
            break
        candidates = [
            candidate for candidate in find_candidates(view, rows) if _may_be_left_out(candidate, view, new_rows)
        ]
        proved = [candidate for candidate in candidates if _is_proved(candidate, view)]
        if not proved:
            if not new_rows:
                _ask_about_suspects(view, table, rows, candidates)
            break
        best = max(proved, key=_exact_digits)
        notes.append(_note_of_leaving_out(best, view, table))
        is_total[best.positions] = True
    return np.flatnonzero(is_total), notes


def _may_be_left_out(candidate: Candidate, view: NumericView, new_rows: bool) -> bool:
    if np.isin(candidate.positions, view.confirmed).any():
        return False
    return not new_rows or view.are_named(candidate.positions)


def _exact_digits(candidate: Candidate) -> float:
    """Return the evidence of the exact sums, less what the search would have found by chance."""
    return sum(agreement.exact_digits for agreement in candidate.agreements) - (candidate.search_digits or 0.0)


def _is_proved(candidate: Candidate, view: NumericView) -> bool:
    is_named = view.are_named(candidate.positions)
    if not all(agreement.adds_up(is_named) for agreement in candidate.agreements):
        return False
    return _exact_digits(candidate) >= (_DIGITS_TO_PROVE_IF_NAMED if is_named else _DIGITS_TO_PROVE)


def _is_suspect(candidate: Candidate, view: NumericView) -> bool:
    """Return whether the rows are near to sums, or are means, more plainly than observations would be by chance."""
    agreements = [agreement for agreement in candidate.agreements if agreement.compared > 0]
    if not agreements:
        return False
    was_sought = candidate.search_digits is not None
    if not was_sought:
        is_named = view.are_named(candidate.positions)
        if is_named and all(2 * agreement.rough > agreement.compared for agreement in agreements):
            return True
        are_means = all(agreement.means == agreement.compared for agreement in agreements)
        finer_means = sum(agreement.finer_means for agreement in agreements)
        if are_means and finer_means >= (1 if is_named else 2):
            return True
    digits = sum(agreement.rounded_digits for agreement in agreements) - (candidate.search_digits or 0.0)
    if all(2 * agreement.rounded >= agreement.compared for agreement in agreements):
        return digits >= _DIGITS_TO_SUSPECT
    is_one_sum_among_rates = not was_sought and _one_column_always_adds_up(agreements)
    return is_one_sum_among_rates and digits >= _DIGITS_TO_PROVE_IF_NAMED


def _one_column_always_adds_up(agreements: list[Agreement]) -> bool:
    """Return whether some column adds up in every group. In a wide table, each group has one that does by chance."""
    verdicts = [verdict for agreement in agreements for verdict in agreement.adds_up_by_column.items()]
    failing = {column for column, adds_up in verdicts if not adds_up}
    return any(column not in failing for column, _ in verdicts)


def _statistics_at_either_end(view: NumericView, rows: Array) -> Iterator[Array]:
    """Yield the last rows, or the first, that are called Total, Mean and the like, whatever their numbers."""
    for from_end in (rows[::-1], rows):
        kinds = []
        for position in from_end[:_MAX_FOOTER_ROWS]:
            kind = view.named_statistic(position)
            if kind is None or position in view.confirmed:
                break
            kinds.append(kind)
        if "summary" in kinds or len(kinds) > 1:  # alone, Max may be a person and SD a state
            yield from_end[: len(kinds)]


def _ask_about_suspects(view: NumericView, table: Table, rows: Array, unproved: list[Candidate]) -> None:
    """Raise the question about the largest set of suspect rows, if there is one."""
    suspects = [candidate.positions for candidate in unproved if _is_suspect(candidate, view)]
    suspects += _statistics_at_either_end(view, rows)
    if not suspects:
        return
    numbers, quotation = _describe_rows(max(suspects, key=len), view, table)
    suspicion = "a total or a mean of other rows" if len(numbers) == 1 else "totals or means of other rows"
    raise question_about_rows(table.source, numbers, quotation, suspicion)


def _note_of_leaving_out(candidate: Candidate, view: NumericView, table: Table) -> Note:
    numbers, quotation = _describe_rows(candidate.positions, view, table)
    subject = f"Row {numbers[0]} was" if len(numbers) == 1 else f"Rows {listing(numbers)} were"
    return Note(f"{subject} left out as {candidate.description}.", quotation=quotation)


def _describe_rows(positions: Array, view: NumericView, table: Table) -> tuple[list[int], str]:
    """Return the rows' numbers in the file, and a quotation of the labels of the first few."""
    positions = np.sort(positions)
    numbers = [table.row_number(int(position)) for position in positions]
    labels = [label for position in positions[:3] for label in view.labels_at(position)[:2]]
    return numbers, quoted_cells(dict.fromkeys(labels))
