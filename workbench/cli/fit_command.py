"""What `workbench run` and `workbench fit` do, from the files to the exit status.

The numerical libraries are imported within a stage of progress, since they take seconds to load.
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console

from workbench.cli.destination import Destination, file_identity
from workbench.cli.progress_bars import Bars
from workbench.cli.streams import OutputError
from workbench.common.words import terminal_safe
from workbench.options import Options, Output, Request
from workbench.report.terminal import print_run
from workbench.results.records.model_results import Missing
from workbench.results.records.private import Inputs
from workbench.results.records.run_results import Data, Results
from workbench.results.records.saved_fits import Origin
from workbench.results.store.redaction import UNTITLED
from workbench.results.store.run_folder import REPORT, check_destination
from workbench.run import Run
from workbench.run_files import Drawer
from workbench.studies.bundled import bundled_studies, locate_study

if TYPE_CHECKING:
    import pandas as pd

    from workbench.analysis.study import Setting
    from workbench.formula.partitions.partitioned_plan import PartitionedTable
    from workbench.formula.plan import Completion
    from workbench.graph.declaration import Declaration
    from workbench.studies.loader import Study

_A_FIT_FAILED = 1
_OUTPUT_LOST = 74  # the exit status that sysexits.h gives an error of input or output


class _Work(NamedTuple):
    """Models that are ready to be fitted, and where their run goes."""

    declarations: Sequence["Declaration"]
    setting: "Setting"
    notes: list[str]  # on the table, for the terminal
    destination: Destination
    completion: "Completion | None" = None
    partitioned: "PartitionedTable | None" = None


class _StudyData(NamedTuple):
    """A study's models, with what is known of the table that they were built from, if there is one."""

    declarations: Sequence["Declaration"]
    record: Data | None
    used: "pd.DataFrame | None"  # the columns that the models use
    notes: list[str]  # for the terminal


def run_study(
    study: str, data: Path | None, sheet: str | None, options: Options, output: Output, drawer: Drawer | None
) -> int:
    """Fit a study's models, save and print the run, and return the exit status."""
    name, path = locate_study(study)
    folder = output.out or Path("reports", name)
    check_destination(folder)
    bars = Bars()
    with bars.stage("Loading the study"):
        from workbench.analysis.study import Setting
        from workbench.studies.loader import load_study

        # A study.py is named after its folder, which may not be passed on as a title.
        loaded = load_study(UNTITLED if path.stem == "study" else name, path, data, sheet, cluster=options.cluster)
    declarations: Sequence[Declaration]
    if loaded.formulas:
        planned, request = loaded.formulas
        declarations, notes, columns = planned.declarations, planned.terminal_notes, planned.columns
        setting = Setting.of_plan(planned, request, _command())
    else:
        declarations, record, used, notes = _study_data(loaded, options.cluster)
        columns = () if used is None else tuple(used.columns)
        setting = Setting(loaded.title, data=record, table=used, command=_command())

    bundled = study if study in bundled_studies() else None
    origin = Origin(bundled=bundled, data=None if data is None else str(data), sheet=sheet)
    setting = replace(setting, title=loaded.title, introduction=loaded.introduction, origin=origin)
    inputs = Inputs(
        study=bundled or file_identity(path),
        table=None if data is None else file_identity(data),
        sheet=sheet,
        columns=columns,
    )
    table_columns = list(loaded.table.frame.columns) if loaded.table else []
    destination = Destination(folder, output.out is None, inputs, table_columns)
    return _carry_out(_Work(declarations, setting, notes, destination), options, output, drawer, bars)


def _study_data(study: "Study", cluster: str | None) -> _StudyData:
    """Work out which rows and columns of its table a study uses, and tell its models of them."""
    if study.table is None:
        return _StudyData(study.declarations, None, None, [])
    from workbench.data.codes import as_groups, crossed_columns, with_cautions, with_crossing
    from workbench.graph.declaration import StudyTable
    from workbench.studies.used_columns import rows_dropped

    columns = study.columns_used()
    table = with_cautions(study.table, columns)
    rows = len(table.frame)
    lost = rows_dropped(table.frame, [declaration.model for declaration in study.declarations], columns)
    record = Data(
        source=table.source,
        rows_read=rows,
        rows_used=rows - lost,
        missing=Missing(lost=lost, total=rows) if lost else None,
        notes=tuple(table.notes_to_save(columns)),
    )
    used = table.frame[columns] if columns else None
    notes = table.notes_for_terminal()
    clusters = None
    if cluster is not None and set(crossed_columns(table, cluster)) <= set(table.frame.columns):
        clusters = as_groups(with_crossing(table, cluster), cluster).frame[cluster]
    study_table = StudyTable(used, study.table.row, clusters)
    declarations = [replace(declaration, table=study_table) for declaration in study.declarations]
    return _StudyData(declarations, record, used, notes)


def fit_table(
    data: Path, sheet: str | None, request: Request, options: Options, output: Output, drawer: Drawer | None
) -> int:
    """Fit formulas to a table, save and print the run, and return the exit status."""
    folder = output.out or Path("reports", table_name(data))
    check_destination(folder)
    bars = Bars()
    with bars.stage("Loading the libraries"):
        from workbench.analysis.study import Setting
        from workbench.analysis.table_reading import plan_on

    planned, columns, partitioned = plan_on(data, sheet, request, options, bars)
    inputs = Inputs(table=file_identity(data), sheet=sheet, columns=planned.columns)
    destination = Destination(folder, output.out is None, inputs, columns)
    work = _Work(
        planned.declarations,
        Setting.of_plan(planned, request, _command()),
        planned.terminal_notes,
        destination,
        planned.completion,
        partitioned,
    )
    return _carry_out(work, options, output, drawer, bars)


def table_name(data: Path) -> str:
    """Return a table's file name without its folder and endings."""
    return Path(data.absolute().name.removesuffix(".gz")).stem


def _command() -> str:
    """Return the command as it was typed."""
    return terminal_safe(shlex.join(["workbench", *sys.argv[1:]]))


def _carry_out(work: _Work, options: Options, output: Output, drawer: Drawer | None, bars: Bars) -> int:
    """Fit the models, save and print the run, and return the exit status."""
    from workbench.analysis.study import analyse

    for note in work.notes:
        bars.note(note)
    run = Run(analyse(work.declarations, work.setting, options, bars, work.completion, work.partitioned), bars, drawer)
    for model in run.results.models:
        for note in model.notes:
            bars.note(f"{model.name}: {note}")

    destination = work.destination
    fate_of_earlier_run = destination.save(run.files(destination.inputs))
    if fate_of_earlier_run:
        bars.note(fate_of_earlier_run)
    try:
        _print(run.results, destination.folder / REPORT, output)
    except OutputError as error:  # status 2 would say that nothing was saved
        print(terminal_safe(f"Error: {error} The run is saved in {destination.folder}."), file=sys.stderr)
        return _OUTPUT_LOST
    has_failed = any(model.mle.status == "failed" for model in run.results.models)
    return _A_FIT_FAILED if has_failed else 0


def _print(results: Results, report: Path, output: Output) -> None:
    where = terminal_safe(f"\nReport: {report}")
    if output.as_json:
        print(results.to_json(1))
        print(where, file=sys.stderr)
        return
    print_run(results, Console(highlight=False), output.details)
    if not output.details:
        print("\nFor every table here too, add --details.", end="")
    print(where)
