"""What of a run may be passed on: no folder, and no label of a group, a cluster, a matched set or one of many strata.

A fresh analysis and a run of an earlier format both come through here, on their way to results.json, the report and
the exports. `predict` never does: it reads fits.json and the draws, which keep the labels.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from workbench.migrations import without_misstatements
from workbench.results.records.base import extended, updated
from workbench.results.records.private import Key
from workbench.results.records.report_data import ColumnSummary, ReportData
from workbench.results.records.run_results import Results
from workbench.results.store.redaction import without_folders
from workbench.sharing.concealment import Concealment

if TYPE_CHECKING:
    from workbench.analysis.study import Analysis

# Of the notes on a table, as formats 1 to 3 word them.
_OF_NO_COLUMN = ("Left out", "Read ", "With ", "The levels of ", "The outcome ")
_QUOTED_CELL = re.compile(r""" \((['"]).*\1\)""", re.DOTALL)


class Shared(NamedTuple):
    results: Results
    key: Key
    exhibits: Callable[[ReportData], ReportData] = lambda exhibits: exhibits  # which are worked out only when wanted


def share_analysis(analysis: "Analysis") -> Shared:
    results = without_folders(analysis.results, is_bundled=analysis.setting.origin.bundled is not None)
    if analysis.options.name_groups:
        return Shared(results, {})
    concealment = Concealment(results, analysis.group_columns())
    return Shared(concealment.results(), concealment.numbering.key, concealment.exhibits)


def share_earlier_run(results: Results, exhibits: ReportData, saved_format: int, is_bundled: bool) -> Shared:
    """Of format 1, 2 or 3, which was saved with every label in it. Its findings are to be written again."""
    results = without_folders(without_misstatements(results), is_bundled)
    concealment = Concealment(results, _earlier_group_columns(results, exhibits, saved_format))
    results = _without_quoted_cells(concealment.results(), concealment.shown_columns(exhibits))
    return Shared(results, concealment.numbering.key, concealment.exhibits)


def _earlier_group_columns(results: Results, exhibits: ReportData, saved_format: int) -> set[str]:
    """Of a hand-written study's table: the clusters, and any column that may label the groups."""
    sizes = {len(effects) for model in results.models for effects in (model.groups or {}).values()}
    clusters = {model.mle.sandwich.cluster for model in results.models if model.mle.sandwich}
    outcomes = {bars.outcome for model in exhibits.models for bars in (*model.frequencies, *model.groups)}

    def may_label(column: ColumnSummary) -> bool:
        if column.level_count:
            return column.level_count in sizes
        is_whole = all(end is not None and end % 1 == 0 for end in (column.least, column.most))
        return is_whole and (bool(sizes) or saved_format == 1)  # which lists the columns that no model uses too

    suspects = {column.name for column in exhibits.columns if column.name in clusters or may_label(column)}
    return suspects - outcomes


def _without_quoted_cells(results: Results, shown: set[str]) -> Results:
    """The notes on a column may quote it, so only those on the columns that are shown are kept."""
    if results.data is None:
        return results
    notes = []
    for note in results.data.notes:
        subject, colon, _ = note.partition(": ")
        if note.startswith(_OF_NO_COLUMN):
            notes.append(note)
        elif not colon:
            notes.append(_QUOTED_CELL.sub("", note))
        elif subject in shown or shown.issuperset(re.split(", | and ", subject)):
            notes.append(note)
    return extended(results, data=updated(results.data, notes=tuple(notes)))
