"""The commands and their options. Each imports its work when called, so that `--help` and `list` start at once."""

import atexit
import gc
import os
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli.streams import guard_streams
from workbench.common.errors import DEBUG_VARIABLE, InputError, fault_message
from workbench.common.words import terminal_safe
from workbench.options import DEFAULT_SEED, Options

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # at the usual 700, a fifth of the time for imports goes to collecting
_OUR_FAULT = 70  # the exit status that sysexits.h gives an internal error

app = typer.Typer(
    help="Fit a model by maximum likelihood and by Bayes, and compare the two in a report.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_FAMILY_HELP = (
    "gaussian, bernoulli, binomial, poisson, negativebinomial, zero_inflated_poisson, "
    "zero_inflated_negativebinomial, hurdle_poisson, hurdle_negativebinomial, gamma, beta, betabinomial, studentt, "
    "cumulative, categorical, cox, exponential, weibull, loglogistic or lognormal. Default: chosen from the outcome."
)

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the run is saved. Default: reports/NAME.")]
NoSample = Annotated[bool, typer.Option("--no-sample", help="Maximum likelihood only.")]
NoProfile = Annotated[bool, typer.Option("--no-profile", help="No profile intervals.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same numbers.")]
Level = Annotated[float, typer.Option(metavar="P", help="The level of every interval.")]
Optimizer = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="newton, gradient-descent or a method of pm.find_MAP. Newton always finishes."),
]
Sampler = Annotated[
    str, typer.Option(metavar="NAME", help="auto tries the quick sampler before NUTS; nuts forces NUTS.")
]
Draws = Annotated[
    int | None, typer.Option(metavar="N", help="Draws a chain. Default: enough for 1,000 effective ones.")
]
TargetAccept = Annotated[
    float | None, typer.Option(metavar="P", help="NUTS's acceptance rate. Default: 0.85, and 0.98 if that diverges.")
]
Integration = Annotated[
    str | None, typer.Option(metavar="NAME", help="How latent variables are integrated out: laplace, as in glmmTMB.")
]
Validate = Annotated[int | None, typer.Option(metavar="N", help="N bootstrap refits: how well the model generalises.")]
Simulate = Annotated[
    int | None, typer.Option(metavar="N", help="N data sets drawn from the fit: p-values and coverage.")
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Local workers for those refits. Default: all cores.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster for those refits.")]
Derive = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=EXPRESSION", help='A function of the parameters, as "or = exp(smoke)".'),
]
Robust = Annotated[bool, typer.Option("--robust", help="Sandwich intervals and tests lead.")]
Cluster = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Likewise, where rows that share it may be alike.")
]
NameGroups = Annotated[
    bool, typer.Option("--name-groups", help="Name groups and clusters in the report. Default: they are numbered.")
]
CaseControl = Annotated[
    bool, typer.Option("--case-control", help="Rows were sampled by outcome: give no absolute risk.")
]
Time = Annotated[float | None, typer.Option(metavar="T", help="For a time to an event: give the risk by then.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one with the lowest AIC.")]
FittedStudy = Annotated[str | None, typer.Option(metavar="FILE", help="The run's hand-written study, which is run.")]
FittedTable = Annotated[Path | None, typer.Option(metavar="FILE", help="That study's table, if it has moved.")]
Weights = Annotated[str | None, typer.Option(metavar="COLUMN", help="How many times each row occurs.")]
Json = Annotated[bool, typer.Option("--json", help="Print results.json in place of the tables.")]
Details = Annotated[bool, typer.Option("--details", help="Print every table, and not only the answer.")]
Sheet = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The sheet of a workbook, or the table of a SAS transport file. Default: the first."
    ),
]
SavedRun = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a saved run.")]


def _once(option: str, given: list[str] | None) -> str | None:
    if given and len(given) > 1:
        raise InputError(
            f"{option} takes one column, and was given {' and '.join(given)}. Choose one, or join them in the table."
        )
    return given[0] if given else None


def _options(given: dict[str, Any]) -> Options:
    """From a command's own arguments."""
    shared = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    shared["cluster"] = _once("--cluster", given["cluster"])
    return Options(**shared, sample=not given["no_sample"], profile=not given["no_profile"])


@app.command()
def run(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A bundled study's name, or a Python file.")],
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="The table for its models(data).")] = None,
    sheet: Sheet = None,
    out: Out = None,
    no_sample: NoSample = False,
    no_profile: NoProfile = False,
    seed: Seed = DEFAULT_SEED,
    level: Level = 0.95,
    optimizer: Optimizer = None,
    sampler: Sampler = "auto",
    draws: Draws = None,
    target_accept: TargetAccept = None,
    integration: Integration = None,
    validate: Validate = None,
    simulate: Simulate = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    derive: Derive = None,
    robust: Robust = False,
    cluster: Cluster = None,
    name_groups: NameGroups = False,
    json: Json = False,
    details: Details = False,
) -> None:
    """Fit a study's models, and write the report."""
    from workbench.cli.fit_command import Output, run_study
    from workbench.cli.report_process import drawer

    options = _options(locals())
    with drawer() as drawing:
        raise typer.Exit(run_study(study, data, sheet, options, out, Output(json, details, drawing)))


@app.command()
def fit(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, text, Excel, Parquet, Stata, SPSS or SAS file.")],
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help='In R\'s notation, such as "y ~ a + b".')],
    family: Annotated[list[str] | None, typer.Option(metavar="F", help=_FAMILY_HELP)] = None,
    link: Annotated[
        list[str] | None, typer.Option(metavar="L", help="identity, log, logit, probit or cloglog.")
    ] = None,
    weights: Weights = None,
    prior: Annotated[list[str] | None, typer.Option(metavar="NAME=DIST", help='Such as "age=Normal(0, 0.1)".')] = None,
    effect: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN[=A,B]", help="What the analysis is about; A is the reference.")
    ] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Subgroups, for each effect.")] = None,
    time: Time = None,
    case_control: CaseControl = False,
    sheet: Sheet = None,
    out: Out = None,
    no_sample: NoSample = False,
    no_profile: NoProfile = False,
    seed: Seed = DEFAULT_SEED,
    level: Level = 0.95,
    optimizer: Optimizer = None,
    sampler: Sampler = "auto",
    draws: Draws = None,
    target_accept: TargetAccept = None,
    integration: Integration = None,
    validate: Validate = None,
    simulate: Simulate = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    derive: Derive = None,
    robust: Robust = False,
    cluster: Cluster = None,
    name_groups: NameGroups = False,
    json: Json = False,
    details: Details = False,
) -> None:
    """Fit regression models to a table, and write the report. Most options for the models may be repeated."""
    from workbench.cli.fit_command import Output, fit_table
    from workbench.cli.report_process import drawer

    options = _options(locals())
    asked = {
        "families": family or [],
        "links": link or [],
        "weights": weights,
        "effects": effect or [],
        "time": time,
        "by": _once("--by", by),
    }
    with drawer() as drawing:
        output = Output(json, details, drawing)
        raise typer.Exit(
            fit_table(data, sheet, formulas, prior or [], options, out, output, case_control=case_control, **asked)
        )


@app.command()
def predict(
    folder: SavedRun,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The new rows.")],
    model: Model = None,
    study: FittedStudy = None,
    fitted_data: FittedTable = None,
    sheet: Sheet = None,
    time: Time = None,
) -> None:
    """Print the new rows as CSV, with each one's predicted mean and its intervals."""
    from workbench.cli.progress_bars import Bars
    from workbench.data import read_table
    from workbench.prediction.output_columns import as_csv
    from workbench.run import load

    with Bars().stage("Predicting"):
        table = read_table(data, sheet, new_rows=True)
        frame = load(folder).predict(table, model, study=study, fitted_data=fitted_data, time=time)
        text = terminal_safe(as_csv(frame))
    for note in frame.attrs["notes"]:
        print(terminal_safe(note), file=sys.stderr)
    sys.stdout.write(text)


@app.command()
def validate(
    folder: SavedRun,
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

    run, table = load(folder), read_table(data, sheet, new_rows=True)
    found = run.validate(
        table, model, study=study, fitted_data=fitted_data, time=time, weights=weights, case_control=case_control
    )
    page = found.save(out or folder / f"validation-{table_name(data)}.html")
    for note in dict.fromkeys([*table.said(), *found.scores.notes]):
        print(terminal_safe(note), file=sys.stderr)
    print(terminal_safe(found.scores.to_json(1) if json else found.text))
    print(terminal_safe(f"Page: {page}"), file=sys.stderr if json else sys.stdout)


@app.command()
def export(
    folder: SavedRun, file: Annotated[Path, typer.Argument(metavar="FILE", help="It ends in .docx, .tex or .md.")]
) -> None:
    """Write a saved run's methods, tables and figures for a paper."""
    from workbench.run import load

    for path in load(folder).export(file):
        print(terminal_safe(f"Wrote {path}"))


@app.command()
def report(folder: SavedRun) -> None:
    """Draw report.html again from a saved run."""
    from workbench.run import redraw

    page, is_earlier = redraw(folder)
    if is_earlier:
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
    for name, path in studies.items():
        print(f"{name:{max(map(len, studies))}}  {study_headline(path)}")


@app.command()
def new(name: Annotated[str, typer.Argument(metavar="NAME", help="The folder to make.")]) -> None:
    """Write a small working study to edit."""
    import shlex

    from workbench.studies.bundled import create_study

    path = create_study(name)
    print(terminal_safe(f"Wrote {path} and its data.csv. Run it with:\n  workbench run {shlex.quote(str(path))}"))


def main() -> None:
    guard_streams()
    os.environ["JAX_PLATFORMS"] = "cpu"  # all that we use, whatever the user's other programs do
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # the last collection would visit every object of every library
    run_app()


def run_app() -> None:
    try:
        app(prog_name="workbench")
    except InputError as error:
        print(terminal_safe(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print(
            "Error: This needs more memory than the machine has. Use fewer rows or terms, or --no-sample.",
            file=sys.stderr,
        )
        sys.exit(2)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        print(terminal_safe(f"Error: The workbench broke, and wrote nothing. {fault_message(error)}"), file=sys.stderr)
        sys.exit(_OUR_FAULT)
