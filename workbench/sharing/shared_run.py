"""Make the form of a run that may be passed on.

It names no folder, and has no label of a group, a cluster, a matched set or one of many strata. A fresh analysis and a
run of an earlier format both come through here, on their way to results.json, the report and the exports. `predict`
never does: it reads fits.json and the draws, which keep the labels.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from workbench.migrations import without_misstatements
from workbench.results.records.base import updated
from workbench.results.records.private import Key
from workbench.results.records.report_data import ColumnSummary, ReportData
from workbench.results.records.run_results import Results
from workbench.results.store.redaction import without_folders
from workbench.sharing.concealment import Concealment

if TYPE_CHECKING:
    from workbench.analysis.study import Analysis

# These match the notes on a table as formats 1 to 3 word them.
_OPENINGS_OF_GENERAL_NOTES = ("Left out", "Read ", "With ", "The levels of ", "The outcome ")
_QUOTED_CELL = re.compile(r""" \((['"]).*\1\)""", re.DOTALL)
_BETWEEN_COLUMNS = re.compile(", | and ")


def _unchanged(data: ReportData) -> ReportData:
    return data


class Shared(NamedTuple):
    """A run as it may be passed on, with the key that only its owner keeps."""

    results: Results
    key: Key  # from the numbers back to the labels
    conceal_report_data: Callable[[ReportData], ReportData] = _unchanged  # that data is made only if it is needed


def share_analysis(analysis: "Analysis") -> Shared:
    """Return a fresh analysis without its folders and, unless --name-groups was given, without its private labels."""
    results = without_folders(analysis.results, is_bundled=analysis.setting.origin.bundled is not None)
    if analysis.options.name_groups:
        return Shared(results, {})
    concealment = Concealment(results, analysis.group_columns())
    return Shared(concealment.results(), concealment.numbering.key, concealment.report_data)


def share_earlier_run(results: Results, data: ReportData, saved_format: int, is_bundled: bool) -> Shared:
    """Return a run of format 1, 2 or 3, which was saved with every label in it, without them.

    The caller must write its findings again.
    """
    results = without_folders(without_misstatements(results), is_bundled)
    concealment = Concealment(results, _earlier_group_columns(results, data, saved_format))
    results = _without_quoted_cells(concealment.results(), concealment.listable_columns(data))
    return Shared(results, concealment.numbering.key, concealment.report_data)


def _earlier_group_columns(results: Results, data: ReportData, saved_format: int) -> set[str]:
    """Return the columns of a hand-written study's table that label its clusters, or that may label its groups."""
    group_counts = {len(effects) for model in results.models for effects in (model.groups or {}).values()}
    clusters = {model.mle.sandwich.cluster for model in results.models if model.mle.sandwich}
    outcomes = {bars.outcome for model in data.models for bars in (*model.frequencies, *model.groups)}

    def may_label_groups(column: ColumnSummary) -> bool:
        if column.level_count:
            return column.level_count in group_counts
        has_whole_ends = all(end is not None and end % 1 == 0 for end in (column.least, column.most))
        # Format 1 also lists the columns that no model uses, which may be identifiers even where there are no groups.
        return has_whole_ends and (bool(group_counts) or saved_format == 1)

    suspects = {column.name for column in data.columns if column.name in clusters or may_label_groups(column)}
    return suspects - outcomes


def _without_quoted_cells(results: Results, listable: set[str]) -> Results:
    """Return the results without the notes on any column that may not be listed, since a note may quote its cells."""
    if results.data is None:
        return results
    notes = []
    for note in results.data.notes:
        subject, colon, _ = note.partition(": ")
        if note.startswith(_OPENINGS_OF_GENERAL_NOTES):
            notes.append(note)
        elif not colon:
            notes.append(_QUOTED_CELL.sub("", note))
        elif subject in listable or listable.issuperset(_BETWEEN_COLUMNS.split(subject)):
            notes.append(note)
    return updated(results, data=updated(results.data, notes=tuple(notes)))
