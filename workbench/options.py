"""Every option of a run, each declared once.

An option is a field of one of the three classes below, annotated with an `Option`:

- `Options` says what to compute, for any model;
- `Request` says which models to build, and so is for formulas only;
- `Output` says what the command does with the results, and so is for the command line only.

The command's flags and help, Python's keywords and docstrings, the checks, and what a run saves of its options are all
made from these fields. To add an option, add a field, use it, and describe it in docs/commands.md. Then run
scripts/python_reference.py. This module imports no numerical library, so that `workbench --help` starts at once.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from workbench.common.errors import InputError
from workbench.common.value_checks import (
    Check,
    OneOf,
    Probability,
    Texts,
    WholeNumber,
    column_names,
    names_of,
    one_column,
    one_condition,
    one_list_of_terms,
    python_scalar,
    texts_by_name,
    truth_of,
)
from workbench.size_limits import MAX_IMPUTATIONS, MAX_MODELS

CLUSTERS_BY_LABEL = "<a label for each row>"  # what is saved in place of such labels, which may identify people


@dataclass(frozen=True)
class Option:
    """What there is to say of an option beyond its field's name, type and default.

    Attributes
    ----------
    flag
        How the command line spells it. The flag of a field that is True or False takes no value, and reverses the
        default. That of a tuple or a mapping may be repeated.
    metavar
        What `--help` calls the flag's value.
    help
        What it does, in a line.
    python_help
        What its keyword does, where `help` would not fit or there is more to say.
    python_type
        What its keyword accepts, where the check takes more than the field's type.
    keyword
        Python's name for it, if that is not the field's.
    check
        Refuses a bad value, and puts a good one in the field's type. It is not called on a default of None.
    refuses_repeats
        Whether the flag is refused when it is given twice. Otherwise the last value counts.
    joiner
        What such a refusal offers for joining the two values into one.
    is_saved
        False for an option that bears on no number and may tell of the user's machine. It is left out of the saved
        options and of the saved command.
    """

    flag: str
    metavar: str | None = None
    help: str = field(kw_only=True)
    python_help: str | None = None
    python_type: str | None = None
    keyword: str | None = None
    check: Check | None = None
    refuses_repeats: bool = False
    joiner: str = ""
    is_saved: bool = True


def _robust_or_not(value: object, name: str) -> bool:
    """Refuse anything but a bool, since other packages take the clusters or a kind of estimator here."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False. It is {value!r}. For clusters, use cluster=.")
    return value


@dataclass(frozen=True)
class Options:
    """What to compute for each model, and how. `help(wb.fit)` describes every field."""

    sample: Annotated[
        bool,
        Option(
            "--no-sample",
            help="Maximum likelihood only.",
            python_help="Whether to sample the posterior. With False, the fit is by maximum likelihood only.",
            check=truth_of,
        ),
    ] = True
    profile: Annotated[
        bool,
        Option(
            "--no-profile",
            help="No profile intervals.",
            python_help="Whether to compute profile likelihood intervals.",
            check=truth_of,
        ),
    ] = True
    seed: Annotated[
        int, Option("--seed", "N", help="The same seed gives the same numbers.", check=WholeNumber(0, 2**63 - 1))
    ] = 2015
    level: Annotated[
        float, Option("--level", "P", help="The confidence level of every interval.", check=Probability("level"))
    ] = 0.95
    # Its name is checked by `analyse`, since the list of methods needs PyMC.
    optimizer: Annotated[
        str | None,
        Option(
            "--optimizer", "NAME", help="newton, gradient-descent or a method of pm.find_MAP. Newton always finishes."
        ),
    ] = None
    sampler: Annotated[
        str,
        Option(
            "--sampler",
            "NAME",
            help="auto tries the quick sampler before NUTS; nuts forces NUTS.",
            check=OneOf(("auto", "nuts"), "sampler"),
        ),
    ] = "auto"
    draws: Annotated[
        int | None,
        Option(
            "--draws",
            "N",
            help="Draws in each chain. Default: enough for 1,000 effective ones.",
            check=WholeNumber(100, 100_000),
        ),
    ] = None
    target_accept: Annotated[
        float | None,
        Option(
            "--target-accept",
            "P",
            help="NUTS's acceptance rate. Default: 0.85, and 0.98 if that diverges.",
            check=Probability("target acceptance rate"),
        ),
    ] = None
    integration: Annotated[
        str | None,
        Option(
            "--integration",
            "NAME",
            help="How latent variables are integrated out: laplace, as in glmmTMB. Default: the most exact way.",
            check=OneOf(("laplace",), "integration method"),
        ),
    ] = None
    validate: Annotated[
        int | None,
        Option(
            "--validate",
            "N",
            help="The number of bootstrap refits, which show how well the model generalises.",
            check=WholeNumber(10, 100_000),
        ),
    ] = None
    simulate: Annotated[
        int | None,
        Option(
            "--simulate",
            "N",
            help="The number of data sets to draw from the fit, for p-values and coverage.",
            check=WholeNumber(10, 100_000),
        ),
    ] = None
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "N",
            help="Local workers for refits, imputations and the partitions of a large table. Default: all cores.",
            check=WholeNumber(1, 256),
            is_saved=False,
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option("--scheduler", "ADDRESS", help="The address of a Dask cluster for that work.", is_saved=False),
    ] = None
    derive: Annotated[
        tuple[str, ...],
        Option(
            "--derive",
            "NAME=EXPRESSION",
            help='A function of the parameters, as "or = exp(smoke)".',
            python_help='Functions of the parameters to estimate, as "or = exp(smoke)" or {"or": "exp(smoke)"}.',
            python_type="str, list of str or dict",
            check=Texts('"odds_ratio = exp(smoke)"'),
        ),
    ] = ()
    robust: Annotated[
        bool,
        Option(
            "--robust",
            help="Report robust standard errors, intervals and tests. Default: only where the data call for them.",
            check=_robust_or_not,
        ),
    ] = False
    cluster: Annotated[
        Any,
        Option(
            "--cluster",
            "COLUMN",
            help="Likewise, where rows that share this column's value may be alike. centre:id takes two columns.",
            python_help="Report cluster-robust standard errors. With formulas, it names a column, or several as "
            "in centre:id. With a PyMC model, it names a pm.Data or gives a label for each row.",
            python_type="str or array-like",
            refuses_repeats=True,
            joiner=":",
        ),
    ] = None
    name_groups: Annotated[
        bool,
        Option(
            "--name-groups", help="Name groups and clusters in the report. Default: they are numbered.", check=truth_of
        ),
    ] = False

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.jobs and self.scheduler:
            raise InputError(
                "--jobs sets the workers on this machine, and --scheduler uses a cluster's. Give one of them."
            )


# The catalogue of families needs NumPy, so `--help` cannot read it. A test keeps this list complete.
_FAMILY_HELP = (
    "gaussian, bernoulli, binomial, poisson, negativebinomial, zero_inflated_poisson, "
    "zero_inflated_negativebinomial, hurdle_poisson, hurdle_negativebinomial, gamma, beta, betabinomial, studentt, "
    "cumulative, categorical, cox, exponential, weibull, loglogistic or lognormal. Default: chosen from the outcome."
)


@dataclass(frozen=True)
class Request:
    """The regression models that a user asks for. Each formula is fitted with each family and each link.

    `help(wb.regress)` describes the fields. Whether they fit the table is checked by `formula.plan.plan`.
    """

    formulas: tuple[str, ...]
    families: Annotated[
        tuple[str, ...],
        Option("--family", "F", help=_FAMILY_HELP, keyword="family", python_type="str or list of str", check=names_of),
    ] = ()
    links: Annotated[
        tuple[str, ...],
        Option(
            "--link",
            "L",
            help="identity, log, logit, probit or cloglog. Default: the family's usual one.",
            keyword="link",
            python_type="str or list of str",
            check=names_of,
        ),
    ] = ()
    weights: Annotated[
        str | None,
        Option("--weights", "COLUMN", help="The column that says how many times each row occurs.", check=one_column),
    ] = None
    sampling_weights: Annotated[
        str | None,
        Option(
            "--sampling-weights",
            "COLUMN",
            help="A survey's weights. --cluster then names its sampling units, and --subset a domain.",
            python_help="The column of a survey's weights. cluster then names its sampling units, and subset a domain.",
            check=one_column,
            refuses_repeats=True,
        ),
    ] = None
    sampling_strata: Annotated[
        str | None,
        Option(
            "--sampling-strata",
            "COLUMN",
            help="The strata within which a survey drew its sampling units.",
            check=one_column,
            refuses_repeats=True,
            joiner=":",
        ),
    ] = None
    propensity: Annotated[
        str | None,
        Option(
            "--propensity",
            "TERMS",
            help='Weight each row by one over its chance of its own value of the effect, given terms as "age + sex".',
            check=one_list_of_terms,
            refuses_repeats=True,
            joiner=" + ",
        ),
    ] = None
    impute: Annotated[
        int | None,
        Option(
            "--impute",
            "N",
            help="Complete the table N times, in agreement with the models, and pool the fits. Try 40.",
            check=WholeNumber(2, MAX_IMPUTATIONS),
        ),
    ] = None
    auxiliary: Annotated[
        str | None,
        Option(
            "--auxiliary",
            "TERMS",
            help='Further terms that only help to impute, as "income + sex".',
            check=one_list_of_terms,
            refuses_repeats=True,
            joiner=" + ",
        ),
    ] = None
    imputed: Annotated[
        str | None,
        Option(
            "--imputed",
            "COLUMN",
            help="The table is a stack of completed tables, which this column numbers. Pool their fits.",
            check=one_column,
            refuses_repeats=True,
        ),
    ] = None
    se: Annotated[
        str | None,
        Option(
            "--se",
            "COLUMN",
            help="The outcome's known standard errors, for a meta-analysis.",
            check=one_column,
            refuses_repeats=True,
        ),
    ] = None
    priors: Annotated[
        Mapping[str, str],
        Option(
            "--prior",
            "NAME=DIST",
            help='A prior in place of the default, such as "age=Normal(0, 0.1)".',
            python_help='Priors in place of the defaults, by parameter, as {"age": "Normal(0, 0.1)"}.',
            python_type="dict",
            check=texts_by_name,
        ),
    ] = field(default_factory=dict)
    effects: Annotated[
        tuple[str, ...],
        Option(
            "--effect",
            "COLUMN[=A,B]",
            help="What the analysis is about; A is the reference.",
            python_help='The columns that the analysis is about, as "arm", "age=50,70" or {"age": [50, 70]}. The '
            "first value is the reference.",
            keyword="effect",
            python_type="str, list of str or dict",
            check=Texts('"arm" or "age=50,70"'),
        ),
    ] = ()
    by: Annotated[
        tuple[str, ...],
        Option(
            "--by",
            "COLUMN",
            help="A column that makes subgroups, for each effect.",
            python_help="The columns that make subgroups, for each effect. Each is taken on its own.",
            python_type="str or list of str",
            check=column_names,
        ),
    ] = ()
    subset: Annotated[
        str | None,
        Option(
            "--subset",
            "CONDITION",
            help='Analyse only the rows that meet it, as "age >= 18".',
            check=one_condition,
            refuses_repeats=True,
            joiner=" & ",
        ),
    ] = None
    labels: Annotated[
        tuple[str, ...],
        Option(
            "--label",
            "COLUMN=TEXT",
            help="What sentences, tables and figures call a column.",
            python_help='What sentences, tables and figures call the columns, as {"died": "death within a year"}.',
            keyword="label",
            python_type="dict, str or list of str",
            check=Texts('"died=death within a year"'),
        ),
    ] = ()
    better: Annotated[
        Literal["lower", "higher"] | None,
        Option(
            "--better",
            "lower|higher",
            help="Which way the outcome is good. Adds the probability of benefit, and a number needed to treat.",
            python_help='Which way the outcome is good, "lower" or "higher". It adds the probability of benefit, and '
            "a number needed to treat.",
            python_type="str",
            check=OneOf(("lower", "higher"), "direction for --better"),
        ),
    ] = None
    time: Annotated[float | None, Option("--time", "T", help="For a time to an event: give the risk by then.")] = None
    case_control: Annotated[
        bool, Option("--case-control", help="Rows were sampled by outcome: give no absolute risk.", check=truth_of)
    ] = False
    cluster: str | None = None  # `Options.cluster`, since the rows that lack it are left out of the models too

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.cluster is not None:
            one_column(self.cluster, "cluster")


@dataclass(frozen=True)
class Output:
    """Where `workbench run` and `workbench fit` save a run, and what they print."""

    out: Annotated[
        Path | None, Option("--out", "DIR", help="Where the run is saved. Default: reports/NAME.", is_saved=False)
    ] = None
    as_json: Annotated[bool, Option("--json", help="Print results.json in place of the tables.")] = False
    details: Annotated[bool, Option("--details", help="Print every table, and not only the answer.")] = False


class DeclaredOption(NamedTuple):
    """One option's whole declaration."""

    name: str  # of its field
    type: Any
    default: object
    option: Option

    @property
    def keyword(self) -> str:
        """Its name in a Python call, and among the saved options."""
        return self.option.keyword or self.name

    @property
    def is_switch(self) -> bool:
        """Whether its flag takes no value."""
        return self.type is bool


def declared_options(*owners: type[Options | Request | Output]) -> tuple[DeclaredOption, ...]:
    """Return the options that these classes declare, in order."""
    declared = []
    for owner in owners:
        for member in fields(owner):
            if get_origin(member.type) is Annotated:
                value_type, option = get_args(member.type)
                default = member.default if member.default_factory is MISSING else member.default_factory()
                declared.append(DeclaredOption(member.name, value_type, default, option))
    return tuple(declared)


def _check_fields(given: Options | Request) -> None:
    """Check each option of a new instance, and store its value in the standard form."""
    for declared in declared_options(type(given)):
        value = python_scalar(getattr(given, declared.name))
        is_absent = value is None and declared.default is None
        if declared.option.check and not is_absent:
            value = declared.option.check(value, declared.keyword)
        object.__setattr__(given, declared.name, value)


def _by_field(owner: type[Options | Request | Output], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the keywords that a class declares, under the names of its fields."""
    return {each.name: keywords[each.keyword] for each in declared_options(owner) if each.keyword in keywords}


def options_from(keywords: Mapping[str, Any]) -> Options:
    """Return the checked `Options` that these keywords give. Any other keyword is ignored."""
    return Options(**_by_field(Options, keywords))


def request_from(formulas: tuple[str, ...], keywords: Mapping[str, Any]) -> Request:
    """Return the checked `Request` that these formulas and keywords give. Any other keyword is ignored."""
    return Request(formulas, cluster=python_scalar(keywords.get("cluster")), **_by_field(Request, keywords))


def output_from(keywords: Mapping[str, Any]) -> Output:
    """Return the `Output` that these keywords give. Any other keyword is ignored."""
    return Output(**_by_field(Output, keywords))


def keywords_to_save(options: Options, request: Request | None) -> dict[str, object]:
    """Return the keywords that would repeat a run, but for anything that may not be passed on."""
    keywords = {}
    sources: list[Options | Request] = [options] if request is None else [request, options]
    for given in sources:
        for declared in declared_options(type(given)):
            if declared.option.is_saved:
                keywords[declared.keyword] = getattr(given, declared.name)
    if not isinstance(options.cluster, str | None):
        keywords["cluster"] = CLUSTERS_BY_LABEL
    return keywords


def check_model_count(count: int) -> None:
    """Refuse a run of more models than the limit."""
    if count > MAX_MODELS:
        raise InputError(f"There are {count:,} models, and the limit is {MAX_MODELS}. Split them into several runs.")
