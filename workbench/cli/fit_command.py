"""What `run` and `fit` do, from the files to the exit status."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import Console

from workbench.cli.destination import Destination, file_identity
from workbench.cli.progress_bars import Bars
from workbench.cli.streams import OutputError
from workbench.common.words import terminal_safe
from workbench.options import Options
from workbench.report.terminal import print_run
from workbench.results.records.private import Inputs
from workbench.results.records.run_results import Data, Missing, Results
from workbench.results.records.saved_fits import Origin
from workbench.results.store.redaction import UNTITLED
from workbench.results.store.run_folder import REPORT, check_destination
from workbench.run import Drawer, Run
from workbench.studies.bundled import bundled_studies, locate_study

if TYPE_CHECKING:
    from workbench.analysis.study import Setting
    from workbench.graph.declaration import Declaration

_OUTPUT_LOST = 74  # the exit status that sysexits.h gives an error of input or output


class Output(NamedTuple):
    as_json: bool
    details: bool
    drawer: Drawer | None


def run_study(
    study: str, data: Path | None, sheet: str | None, options: Options, out: Path | None, output: Output
) -> int:
    name, path = locate_study(study)
    folder, bars = out or Path("reports", name), Bars()
    check_destination(folder)
    with bars.stage("Loading the study"):
        from workbench.analysis.study import Setting
        from workbench.fitting.declarations import StudyDeclaration, StudyTable
        from workbench.studies.loader import load_study

        loaded = load_study(UNTITLED if path.stem == "study" else name, path, data, sheet)  # no folder is a title
    declarations: Sequence[Declaration] = loaded.declarations
    record, shown, said = None, None, []
    if loaded.table is not None:
        from workbench.data.codes import as_groups, with_cautions
        from workbench.studies.used_columns import rows_dropped

        used = loaded.columns_used()
        table = with_cautions(loaded.table, used)
        rows, lost = len(table.frame), rows_dropped(table.frame, [d.model for d in loaded.declarations], used)
        record = Data(
            source=table.source,
            rows_read=rows,
            rows_used=rows - lost,
            missing=Missing(lost=lost, total=rows) if lost else None,
            notes=tuple(table.saved(used)),
        )
        shown, said = table.frame[used] if used else None, table.said()
        clusters = None
        if options.cluster in table.frame.columns:
            clusters = as_groups(table, options.cluster).frame[options.cluster]
        study_table = StudyTable(shown, loaded.table.row, clusters)
        declarations = [StudyDeclaration.of(declaration, study_table) for declaration in declarations]
    origin = Origin(
        bundled=study if study in bundled_studies() else None, data=None if data is None else str(data), sheet=sheet
    )
    setting = Setting(loaded.title, loaded.introduction, record, shown, _command(), origin)
    inputs = Inputs(
        study=origin.bundled or file_identity(path),
        table=None if data is None else file_identity(data),
        sheet=sheet,
        columns=() if shown is None else tuple(shown.columns),
    )
    destination = Destination(folder, out is None, inputs, list(loaded.table.frame.columns) if loaded.table else [])
    return _analyse(declarations, setting, said, options, destination, output, bars)


def fit_table(
    data: Path,
    sheet: str | None,
    formulas: list[str],
    priors: list[str],
    options: Options,
    out: Path | None,
    output: Output,
    **asked: Any,
) -> int:
    """`asked` has further fields of the request."""
    folder, bars = out or Path("reports", table_name(data)), Bars()
    check_destination(folder)
    with bars.stage("Reading the table"):
        from workbench.data import read_table

        table = read_table(data, sheet)
    with bars.stage("Building the models"):
        from workbench.analysis.study import Setting
        from workbench.formula.language.typed_priors import split_setting
        from workbench.formula.plan import Request, plan

        planned = plan(
            table, Request(formulas, priors=dict(map(split_setting, priors)), cluster=options.cluster, **asked)
        )
    inputs = Inputs(table=file_identity(data), sheet=sheet, columns=tuple(planned.frame.columns))
    destination = Destination(folder, out is None, inputs, list(table.frame.columns))
    del table  # its unused columns may be large
    setting = Setting(planned.title, "", planned.data, planned.frame, _command(), left_out=planned.left_out)
    return _analyse(planned.declarations, setting, planned.said, options, destination, output, bars)


def table_name(data: Path) -> str:
    return Path(data.absolute().name.removesuffix(".gz")).stem


def _command() -> str:
    return terminal_safe(shlex.join(["workbench", *sys.argv[1:]]))


def _analyse(
    declarations: Sequence["Declaration"],
    setting: "Setting",
    said: list[str],
    options: Options,
    destination: Destination,
    output: Output,
    bars: Bars,
) -> int:
    from workbench.analysis.study import analyse

    for note in said:
        bars.note(note)
    run = Run(analyse(declarations, setting, options, bars), bars, output.drawer)
    for model in run.results.models:
        for note in model.notes:
            bars.note(f"{model.name}: {note}")
    if fate_of_earlier_run := destination.save(run.files(destination.inputs)):
        bars.note(fate_of_earlier_run)
    try:
        _print(run.results, destination.folder / REPORT, output)
    except OutputError as error:  # status 2 would say that nothing was saved
        print(terminal_safe(f"Error: {error} The run is saved in {destination.folder}."), file=sys.stderr)
        return _OUTPUT_LOST
    return int(any(model.mle.status == "failed" for model in run.results.models))


def _print(results: Results, report: Path, output: Output) -> None:
    if output.as_json:
        print(results.to_json(1))
    else:
        print_run(results, Console(highlight=False), output.details)
    more = "" if output.as_json or output.details else "\nFor every table here too, add --details."
    print(terminal_safe(f"{more}\nReport: {report}"), file=sys.stderr if output.as_json else sys.stdout)
