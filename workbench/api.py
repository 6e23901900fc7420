"""`wb.fit`, `wb.compare` and `wb.regress`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from typing import Any

import pandas as pd
import pymc as pm

from workbench.analysis.study import Setting, analyse
from workbench.common.errors import InputError, suggestion
from workbench.common.turns import in_turn
from workbench.data import as_table
from workbench.formula.plan import Request, plan
from workbench.graph.declaration import declarations_of
from workbench.options import Options, python_scalar, texts_of, truth_of
from workbench.run import Run


def fit(model: pm.Model, *, roles: Mapping[str, str] | None = None, **options: Any) -> Run:
    """Fit a model by maximum likelihood and by Bayes. The model is left as it was.

    The options are `sample`, `profile`, `seed`, `level`, `optimizer`, `sampler`, `draws`, `target_accept`,
    `integration`, `validate`, `simulate`, `jobs`, `scheduler`, `derive`, `robust`, `cluster` and `name_groups`.
    """
    return compare({getattr(model, "name", "") or "model": model}, roles=roles, **options)


@in_turn
def compare(models: Mapping[str, pm.Model], *, roles: Mapping[str, str] | None = None, **options: Any) -> Run:
    """Fit several models, given by name, then test and rank those that can be compared. Options as for `fit`."""
    declarations = declarations_of(models, roles or {}, "The models")
    title = declarations[0].name if len(declarations) == 1 else "Model comparison"
    return Run(analyse(declarations, Setting(title), _options(options)))


@in_turn
def regress(
    data: pd.DataFrame | str | PathLike[str],
    *formulas: str,
    family: str | Sequence[str] = (),
    link: str | Sequence[str] = (),
    weights: str | None = None,
    priors: Mapping[str, str] | None = None,
    effect: str | Sequence[str] | Mapping[str, Sequence[Any] | None] | None = None,
    by: str | None = None,
    case_control: bool = False,
    time: float | None = None,
    **options: Any,
) -> Run:
    """Fit R-style formulas to a DataFrame or a file, as `workbench fit` does. Options as for `fit`."""
    if not formulas or not all(isinstance(formula, str) for formula in formulas):
        raise InputError('Give the table and then one or more formulas, as in regress(table, "y ~ x").')
    families, links = ([choice] if isinstance(choice, str) else choice for choice in (family, link))
    chosen, effects = _options(options), texts_of(effect, "effect", '"arm" or "age=50,70"')
    if not all(isinstance(column, str | None) for column in (by, chosen.cluster)):
        raise InputError("With formulas, by and cluster each take the name of one column of the table.")
    case_control, time = truth_of(case_control, "case_control"), python_scalar(time)
    request = Request(formulas, families, links, weights, priors or {}, effects, by, case_control, chosen.cluster, time)
    planned = plan(as_table(data), request)
    setting = Setting(planned.title, "", planned.data, planned.frame, left_out=planned.left_out)
    return Run(analyse(planned.declarations, setting, chosen))


def _options(keywords: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    for name in keywords.keys() - known:
        raise InputError(
            f"There is no option called {name}.{suggestion(name, known)} The options are {', '.join(known)}."
        )
    return Options(**keywords)
