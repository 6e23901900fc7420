"""Rows that are no observation: totals, subtotals and means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.errors import InputError
from workbench.tables.arithmetic import SAMPLE, NumberBlock, is_spread, match
from workbench.tables.blocks import halves
from workbench.tables.notes import Note
from workbench.tables.subtotals import chains
from workbench.tables.survey import MENTIONED, NAMED, OUT_OF_PLACE, Survey
from workbench.tables.table import Table
from workbench.words import listing

KEEP = "keep_row"  # the column in which a user vouches for a row

# Bits of evidence, from a row's arithmetic and its labels together.
_SURE = 18.0
_SUSPECT = 13.0
_BESIDE_A_SUMMARY = 4.0
_AGREEING = 4.0  # for a row whose name and numbers say the same
_SOUGHT = 4.0  # the cost of trying many ways to cut a table into groups

_MOST_AT_AN_END = 8  # rows
_MOST_GROUPS = 12  # whose arithmetic is weighed
_MOST_ROUNDS = 6  # levels of subtotals, and the table's two ends


@dataclass(frozen=True, eq=False)
class SummaryRow:
    positions: Array
    bits: float
    what: str


def summary_rows(survey: Survey, table: Table, only_named: bool) -> tuple[Array, list[Note]]:
    """The rows that surely summarise others, and the notes that say so. One that only may is asked about."""
    remaining, notes = np.arange(survey.length), []
    for _ in range(_MOST_ROUNDS if survey.numbers else 0):
        findings = [
            found
            for found in _findings(survey, remaining)
            if found.bits >= _SUSPECT and not np.isin(found.positions, survey.vouched).any()
        ]
        if only_named:
            findings = [found for found in findings if found.bits >= _SURE and survey.naming(found.positions)]
        if not findings:
            break
        best = max(findings, key=lambda found: (found.bits, -len(found.positions)))
        is_one, positions = len(best.positions) == 1, np.sort(best.positions)
        rows = listing(table.row(int(position)).removeprefix("row ") for position in positions)
        quotation = listing(repr(text[:60]) for text in survey.texts(positions[0])[:2])
        if best.bits < _SURE:
            raise InputError(
                f"{'Row' if is_one else 'Rows'} {rows} of {table.source}{f' ({quotation})' * bool(quotation)} may be "
                f"{best.what}, and no observation. Delete a row that is a total or a mean. To keep one that is an "
                f"observation, add a column called {KEEP}, with yes in that row."
            )
        subject = f"Row {rows} was" if is_one else f"Rows {rows} were"
        notes.append(Note(f"{subject} left out as {best.what}.", quotation=quotation))
        remaining = remaining[~np.isin(remaining, positions)]
    return np.flatnonzero(~np.isin(np.arange(survey.length), remaining)), notes


def _findings(survey: Survey, rows: Array) -> Iterator[SummaryRow]:
    if len(rows) < 3:
        return
    whole = _Whole(survey, rows)
    for order in (rows, rows[::-1]):
        yield from _at_the_end(survey, order, whole)
        yield from _subtotals(survey, order)
    yield from _anywhere(survey, rows, whole)
    for positions, bits in halves(survey, rows):
        signs = min(survey.naming(positions), 3 * bits) or -_SOUGHT
        yield SummaryRow(positions, bits + signs, "subtotals of groups")


class _Whole:
    """Each column is added up once, and any few rows are then taken off."""

    def __init__(self, survey: Survey, rows: Array) -> None:
        self.survey, sums, counts, self.largest = survey, [], [], set[int]()
        for column in survey.numbers:
            values = column if len(rows) == survey.length else column[rows]
            missing = np.isnan(values)
            values = np.where(missing, 0.0, values) if missing.any() else values
            sums.append(values.sum())
            counts.append(len(rows) - missing.sum())
            self.largest.add(int(np.argmax(values)))
        self.sums, self.counts = np.array(sums), np.array(counts)

    def block(self, body: Array, others: Array) -> NumberBlock:
        taken = NumberBlock.of(self.survey.rows(others))
        return NumberBlock(self.survey.rows(body[-SAMPLE:]), self.sums - taken.sums, self.counts - taken.counts)


def _at_the_end(survey: Survey, order: Array, whole: _Whole) -> Iterator[SummaryRow]:
    """The last few rows, of which one surely summarises the rest and each may."""
    for count in range(1, min(_MOST_AT_AN_END, len(order) - 2) + 1):
        last = order[-count:]
        block, weights, kinds = whole.block(order[:-count], last), list[float](), []
        if count > 1 and _are_statistics(survey, last, block):
            yield SummaryRow(last, _SURE + count, "summaries of the other rows")
        for position, row in zip(last, survey.rows(last), strict=True):
            bits, kind = _weighed(survey, np.roll(last, -len(weights)), row, block)
            if count > 1 and bits < _BESIDE_A_SUMMARY and not survey.names_a_spread(position):
                break
            weights.append(bits)
            kinds.append(kind)
        else:
            what = {"sum": "the sum", "mean": "the mean"}.get(kinds[0], "a summary") if count == 1 else "summaries"
            yield SummaryRow(last, max(weights), f"{what} of the other rows")


def _are_statistics(survey: Survey, positions: Array, block: NumberBlock) -> bool:
    """Rows such as Median, Min and Max, each of which is what it is called."""
    are_named = all(map(survey.names_a_spread, positions)) and survey.oddness(positions) >= 0
    return are_named and all(is_spread(row, block) for row in survey.rows(positions))


def _weighed(survey: Survey, positions: Array, row: Array, block: NumberBlock) -> tuple[float, str]:
    """Of the first of these rows."""
    found, naming = match(row, block), survey.naming(positions[:1])
    if not found.kind and naming < NAMED:
        return 0.0, ""
    oddness = survey.oddness(positions)
    # In a trial, a "Combined" arm may have as many events as the others together, but not as many patients too.
    may_be_an_arm = survey.may_name_an_arm(positions[0]) and not _adds_up_throughout(row, block)
    if naming == NAMED and found.bits >= 1 and may_be_an_arm:
        return max(found.bits, _SUSPECT), found.kind
    if naming == NAMED and found.bits >= 1:
        return naming + found.bits + max(oddness, 0) + _AGREEING, found.kind
    if (
        naming == NAMED and _is_near_the_sum(row, block) and _adds_up_throughout(row, block)
    ):  # as where small counts are withheld
        return _SURE, "sum"
    if naming == NAMED and (oddness == OUT_OF_PLACE or _could_be_pooled(row, block)):
        return naming + max(oddness, 0), ""
    if found.kind == "spread":
        return _BESIDE_A_SUMMARY * (oddness > 0), ""
    if len(block.sample) < 3 and naming + oddness <= 0:  # two rows show too little of how their numbers are made
        return min(found.bits + naming + oddness, _SUSPECT), found.kind
    # An odd label is common enough, and only adds weight to arithmetic that has some of its own.
    return found.bits + min(naming + oddness, 2 * found.bits), found.kind


def _could_be_pooled(row: Array, block: NumberBlock) -> bool:
    """A weighted mean, or the rate of the whole, lies above the lowest of its parts."""
    lowest, highest = np.fmin.reduce(block.sample, axis=0), np.fmax.reduce(block.sample, axis=0)
    return not ((row <= lowest) & (lowest < highest)).any()


def _is_near_the_sum(row: Array, block: NumberBlock) -> bool:
    is_largest = row > 2 * np.nan_to_num(block.sample).max(axis=0)
    return bool((is_largest & (row > 0.9 * block.sums) & (row < 1.5 * block.sums)).any())


def _adds_up_throughout(row: Array, block: NumberBlock) -> bool:
    """Whether it exceeds the others in every column of whole numbers, as their total must."""
    rows = np.nan_to_num(block.sample)
    are_counts = (rows == np.round(rows)).all(axis=0) & rows.any(axis=0)
    return not (are_counts & (row <= rows.max(axis=0))).any()


def _anywhere(survey: Survey, rows: Array, whole: _Whole) -> Iterator[SummaryRow]:
    """A total that sorting has moved among the others."""
    for index in whole.largest - {0, len(rows) - 1}:
        own = rows[[index]]
        row = survey.rows(own)[0]
        if np.isclose(2 * row, whole.sums, rtol=0.02).any():
            found = match(row, whole.block(np.delete(rows, index), own))
            signs = min(survey.naming(own) + survey.oddness(own), 2 * found.bits)
            if found.kind == "sum":
                yield SummaryRow(
                    own, found.bits + signs - 2 * np.log2(min(len(rows), SAMPLE)), "the sum of the other rows"
                )


def _subtotals(survey: Survey, order: Array) -> Iterator[SummaryRow]:
    for start, ends in chains(column[order] for column in survey.numbers):
        yield _groups(survey, order, np.append(start, ends[:-1] + 1), ends, were_sought=True)
    for marked in survey.marked():
        ends = np.flatnonzero(marked[order])
        starts = np.append(0, ends[:-1] + 1)[: len(ends)]
        # One that follows another sums a higher level, and is found once the lower is gone.
        if (has_rows := starts < ends).sum() > 1:
            yield _groups(survey, order, starts[has_rows], ends[has_rows], were_sought=False)
        for index in np.flatnonzero(has_rows)[:_MOST_GROUPS] if len(ends) <= _MOST_GROUPS else ():
            yield from _lone_subtotal(survey, order[starts[index] : ends[index]], order[ends[[index]]])


def _groups(survey: Survey, order: Array, starts: Array, ends: Array, were_sought: bool) -> SummaryRow:
    """`were_sought` says that the groups were cut so as to fit, which makes a fit less surprising."""
    bits, positions = 0.0, order[ends]
    # Where rows were marked and not sought, none has been checked yet, and all must fit.
    for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if were_sought and number == _MOST_GROUPS:
            break
        found = match(survey.rows(order[[end]])[0], NumberBlock.of(survey.rows(order[start:end])))
        if found.kind not in ("sum", "mean"):
            return SummaryRow(positions, 0.0, "")
        bits += max(found.bits - were_sought * 2 * np.log2(end - start + 1), 0.0)
    everywhere = np.concatenate([positions, np.setdiff1d(order[[0, -1]], positions)])  # a grand total is as odd
    signs = survey.naming(everywhere) + survey.oddness(everywhere)
    return SummaryRow(positions, bits + min(signs, 2 * bits) - were_sought * _SOUGHT, "subtotals of groups")


def _lone_subtotal(survey: Survey, above: Array, own: Array) -> Iterator[SummaryRow]:
    """Where only some groups have one, it is named, and sums the last few of the rows above it."""
    if not survey.mentions_a_total(own[0]):
        return
    row, rows = survey.rows(own)[0], survey.rows(above[-SAMPLE:])
    agreeing = np.isclose(np.nancumsum(rows[::-1], axis=0), row, rtol=1e-3).sum(axis=1)
    count = int(np.argmax(agreeing)) + 1
    if (found := match(row, NumberBlock.of(rows[-count:]))).kind == "sum":
        bits = found.bits - 2 * np.log2(len(rows) + 1)
        yield SummaryRow(own, bits + min(MENTIONED, bits), "the subtotal of a group")
