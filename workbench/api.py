"""The functions that fit models from Python: `wb.fit`, `wb.compare` and `wb.regress`.

Their keywords are declared in options.py. `_takes` adds them to each function's signature and docstring.
"""

import textwrap
from collections.abc import Callable, Mapping
from inspect import Parameter, cleandoc
from os import PathLike
from typing import Any, get_args

import pandas as pd
import pymc as pm

from workbench.analysis.study import Setting, analyse
from workbench.analysis.table_reading import plan_on
from workbench.common.errors import InputError, suggestion
from workbench.common.progress import Progress
from workbench.common.signatures import show_keywords
from workbench.common.turns import in_turn
from workbench.common.value_checks import WholeNumber
from workbench.graph.declaration import declarations_of
from workbench.options import DeclaredOption, Options, Request, declared_options, options_from, request_from
from workbench.run import Run

_OF_ANY_MODEL = declared_options(Options)
_OF_FORMULAS = declared_options(Request, Options)
_DOCSTRING_WIDTH = 100


def _takes[F: Callable[..., Run]](options: tuple[DeclaredOption, ...]) -> Callable[[F], F]:
    """Return a decorator that shows these options in a function's signature, and at `{options}` in its docstring."""

    def document(function: F) -> F:
        show_keywords(
            function, [Parameter(each.keyword, Parameter.KEYWORD_ONLY, default=each.default) for each in options]
        )
        entries = "\n".join(map(_docstring_entry, options))
        function.__doc__ = cleandoc(function.__doc__ or "").replace("{options}", entries)
        return function

    return document


def _docstring_entry(declared: DeclaredOption) -> str:
    """Return an option's entry among the parameters of a NumPy-style docstring."""
    option = declared.option
    value_type = (get_args(declared.type) or [declared.type])[0]  # int, of `int | None`
    default = f"default {declared.default!r}" if isinstance(declared.default, int | float | str) else "optional"
    description = option.python_help or option.help
    if isinstance(option.check, WholeNumber):
        description += f" From {option.check.least:,} to {option.check.most:,}."
    heading = f"{declared.keyword} : {option.python_type or value_type.__name__}, {default}"
    return heading + "\n" + textwrap.indent(textwrap.fill(description, _DOCSTRING_WIDTH), "    ")


def _refuse_unknown(keywords: Mapping[str, object], options: tuple[DeclaredOption, ...]) -> None:
    known = [declared.keyword for declared in options]
    for name in keywords:
        if name not in known:
            raise InputError(
                f"There is no option called {name}.{suggestion(name, known)} The options are {', '.join(known)}."
            )


@_takes(_OF_ANY_MODEL)
def fit(model: pm.Model, *, roles: Mapping[str, str] | None = None, **options: Any) -> Run:
    """Fit a PyMC model by maximum likelihood and by Bayes.

    The maximum likelihood fit ignores the priors of the parameters, and integrates out any latent variables.

    Parameters
    ----------
    model : pymc.Model
        A model with observed data. It is left as it was.
    roles : dict, optional
        What the model's parts mean, by name, where its graph does not say. A free variable is "parameter" or
        "latent", and a Potential is "likelihood" or "prior".
    {options}

    Returns
    -------
    Run
        The results. A fit that has no regular maximum raises nothing: `run.mle.status` says what was found.

    Raises
    ------
    InputError
        If the model or an option cannot be used.

    Examples
    --------
    >>> import pymc as pm
    >>> import workbench as wb
    >>> cases = [1, 0, 2, 1, 1, 0, 0, 0, 0, 0]
    >>> with pm.Model() as free:
    ...     outcome = pm.Poisson("cases", pm.Gamma("rate", 2, 1), observed=cases)
    >>> run = wb.fit(free, sample=False)
    >>> print(round(run.mle.parameters["rate"].estimate, 3))
    0.5
    """
    return compare({getattr(model, "name", "") or "model": model}, roles=roles, **options)


@in_turn
@_takes(_OF_ANY_MODEL)
def compare(models: Mapping[str, pm.Model], *, roles: Mapping[str, str] | None = None, **options: Any) -> Run:
    """Fit several PyMC models, and then test and rank those that can be compared.

    Parameters
    ----------
    models : dict
        The models, by the names that the report is to give them. They are left as they were.
    roles : dict, optional
        What the models' parts mean, as for `fit`.
    {options}

    Returns
    -------
    Run
        The results. `run.comparison` ranks the models, and `run.lr_tests` tests each nested pair.

    Raises
    ------
    InputError
        If a model or an option cannot be used.

    Examples
    --------
    >>> with pm.Model() as fixed:
    ...     outcome = pm.Poisson("cases", 0.86, observed=cases)
    >>> run = wb.compare({"fixed": fixed, "free": free}, sample=False)
    >>> print(round(run.lr_tests["statistic"][0], 2))
    1.78
    """
    declarations = declarations_of(models, roles or {}, "The models")
    _refuse_unknown(options, _OF_ANY_MODEL)
    title = declarations[0].name if len(declarations) == 1 else "Model comparison"
    return Run(analyse(declarations, Setting(title), options_from(options)))


@in_turn
@_takes(_OF_FORMULAS)
def regress(data: pd.DataFrame | str | PathLike[str], *formulas: str, **options: Any) -> Run:
    """Fit R-style formulas to a table, as `workbench fit` does.

    Each formula is fitted with each family and each link. A row that any of the models cannot use is left out of all,
    so that they can be compared.

    Parameters
    ----------
    data : pandas.DataFrame or path
        The table, or a file or a folder of Parquet files that holds it.
    *formulas : str
        One or more formulas, such as "died ~ age + arm".
    {options}

    Returns
    -------
    Run
        The results. Each model is named by its formula, with its family or link where those differ.

    Raises
    ------
    InputError
        If the table, a formula or an option cannot be used.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"arm": ["a", "a", "b", "b"], "died": [1, 0, 1, 0], "n": [30, 70, 15, 85]})
    >>> run = wb.regress(table, "died ~ arm", weights="n", effect="arm", sample=False)
    >>> print(round(run.mle.derived["mean[arm=b]"].estimate, 3))
    0.15
    """
    if not formulas or not all(isinstance(formula, str) for formula in formulas):
        raise InputError('Give the table and then one or more formulas, as in regress(table, "y ~ x").')
    _refuse_unknown(options, _OF_FORMULAS)
    chosen = options_from(options)
    request = request_from(formulas, options)
    planned, _, partitioned = plan_on(data, None, request, chosen, Progress())
    setting = Setting.of_plan(planned, request)
    return Run(analyse(planned.declarations, setting, chosen, completion=planned.completion, partitioned=partitioned))
