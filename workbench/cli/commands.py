"""The commands and their arguments. The options of `run` and `fit` are declared in options.py.

Each command imports its work when it is called, so that `--help` and `list` start at once.
"""

import os
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from workbench.cli.flags import as_keywords, flag_of, with_flags
from workbench.common.errors import DEBUG_VARIABLE, InputError, fault_message
from workbench.common.words import terminal_safe
from workbench.options import Options, Output, Request, options_from, output_from, request_from

_WRONG_INPUT = 2
_INTERNAL_ERROR = 70  # the exit status that sysexits.h gives one

app = typer.Typer(
    help="Fit a model by maximum likelihood and by Bayes, and compare the two in a report.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Sheet = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The sheet of a workbook, or the table of a SAS transport file. Default: the first."
    ),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a saved run.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one with the lowest AIC.")]
FittedStudy = Annotated[str | None, typer.Option(metavar="FILE", help="The run's hand-written study, which is run.")]
FittedTable = Annotated[Path | None, typer.Option(metavar="FILE", help="That study's table, if it has moved.")]

# These mean for new rows what they mean to `fit`.
Weights = Annotated[str | None, flag_of("weights")]
Time = Annotated[float | None, flag_of("time")]
CaseControl = Annotated[bool, flag_of("case_control")]


@app.command()
@with_flags(Options, Output)
def run(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A bundled study's name, or a Python file.")],
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="The table for its models(data).")] = None,
    sheet: Sheet = None,
    **flags: Any,
) -> None:
    """Fit a study's models, and write the report."""
    from workbench.cli.fit_command import run_study
    from workbench.cli.report_process import drawer

    keywords = as_keywords(flags)
    options = options_from(keywords)
    with drawer() as drawing:
        raise typer.Exit(run_study(study, data, sheet, options, output_from(keywords), drawing))


@app.command()
@with_flags(Request, Options, Output)
def fit(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, text, Excel, Parquet, Stata, SPSS or SAS file.")],
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help='In R\'s notation, such as "y ~ a + b".')],
    sheet: Sheet = None,
    **flags: Any,
) -> None:
    """Fit regression models to a table, and write the report. Most options for the models may be repeated."""
    from workbench.cli.fit_command import fit_table
    from workbench.cli.report_process import drawer

    keywords = as_keywords(flags)
    options = options_from(keywords)
    request = request_from(tuple(formulas), keywords)
    with drawer() as drawing:
        raise typer.Exit(fit_table(data, sheet, request, options, output_from(keywords), drawing))


@app.command()
def predict(
    folder: RunFolder,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The new rows.")],
    model: Model = None,
    study: FittedStudy = None,
    fitted_data: FittedTable = None,
    sheet: Sheet = None,
    time: Time = None,
) -> None:
    """Print the new rows as CSV, with each one's predicted mean and its intervals."""
    from workbench.cli.progress_bars import Bars
    from workbench.prediction.output_columns import as_csv
    from workbench.run import load

    parts = load(folder).predict_in_parts(data, model, sheet=sheet, study=study, fitted_data=fitted_data, time=time)
    with Bars().stage("Predicting"):  # the later parts show their own progress, as rows
        first = next(parts)
    for frame in chain([first], parts):
        for note in frame.attrs["notes"]:
            print(terminal_safe(note), file=sys.stderr)
        sys.stdout.write(as_csv(frame, with_header=frame is first))


@app.command()
def validate(
    folder: RunFolder,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Other rows, with their outcomes.")],
    model: Model = None,
    study: FittedStudy = None,
    fitted_data: FittedTable = None,
    sheet: Sheet = None,
    weights: Weights = None,
    time: Time = None,
    case_control: CaseControl = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The page. Default: RUN/validation-DATA.html.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a saved fit on other rows, and write a page of its own beside the run."""
    from workbench.cli.fit_command import table_name
    from workbench.data import read_table
    from workbench.run import load

    saved_run = load(folder)
    table = read_table(data, sheet, new_rows=True)
    cohort = saved_run.validate(
        table, model, study=study, fitted_data=fitted_data, time=time, weights=weights, case_control=case_control
    )
    page = cohort.save(out or folder / f"validation-{table_name(data)}.html")
    for note in dict.fromkeys([*table.notes_for_terminal(), *cohort.scores.notes]):
        print(terminal_safe(note), file=sys.stderr)
    print(terminal_safe(cohort.scores.to_json(1) if json else cohort.text))
    print(terminal_safe(f"Page: {page}"), file=sys.stderr if json else sys.stdout)


@app.command()
def export(
    folder: RunFolder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="It ends in .docx, .tex or .md.")],
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The main model, by name or number. Default: the report's.")
    ] = None,
) -> None:
    """Write a saved run's methods, tables and figures for a paper, with any validations in its folder."""
    from workbench.run import load

    for path in load(folder).export(file, model):
        print(terminal_safe(f"Wrote {path}"))


@app.command()
def report(folder: RunFolder) -> None:
    """Draw report.html again from a saved run."""
    from workbench.run import redraw

    page, may_name_groups = redraw(folder)
    if may_name_groups:
        print(
            "This run's results.json is from an earlier release, and is left as it is. Unlike the report, it may name "
            "groups and folders.",
            file=sys.stderr,
        )
    print(terminal_safe(f"Report: {page}"))


@app.command("list")
def list_studies() -> None:
    """List the bundled studies."""
    from workbench.studies.bundled import bundled_studies, study_headline

    studies = bundled_studies()
    width = max(map(len, studies))
    for name, path in studies.items():
        print(f"{name:{width}}  {study_headline(path)}")


@app.command()
def new(name: Annotated[str, typer.Argument(metavar="NAME", help="The folder to make.")]) -> None:
    """Write a small working study to edit."""
    import shlex

    from workbench.studies.bundled import create_study

    path = create_study(name)
    print(terminal_safe(f"Wrote {path} and its data.csv. Run it with:\n  workbench run {shlex.quote(str(path))}"))


def run_app() -> None:
    """Run the command in `sys.argv`, and exit. No error ends in a traceback, unless one was asked for."""
    try:
        app(prog_name="workbench")
    except InputError as error:
        _fail(str(error), _WRONG_INPUT)
    except MemoryError:
        _fail("This needs more memory than the machine has. Use fewer rows or terms, or --no-sample.", _WRONG_INPUT)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        _fail(f"The workbench broke, and wrote nothing. {fault_message(error)}", _INTERNAL_ERROR)


def _fail(message: str, status: int) -> NoReturn:
    print(terminal_safe(f"Error: {message}"), file=sys.stderr)
    sys.exit(status)
