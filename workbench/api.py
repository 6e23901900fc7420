"""`wb.fit` and `wb.compare`."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import pymc as pm

from workbench.analysis.study import Analysis, Setting
from workbench.errors import InputError, suggestion
from workbench.graph.declaration import declarations_of
from workbench.options import Options
from workbench.progress import Progress
from workbench.run import Run


def fit(model: pm.Model, *, roles: Mapping[str, str] | None = None, **options: Any) -> Run:
    """Fit a model by maximum likelihood and by Bayes. The model is left as it was.

    The options are `sample`, `profile`, `seed`, `level`, `optimizer` and `sampler`.
    """
    return compare({getattr(model, "name", "") or "model": model}, roles=roles, **options)


def compare(models: Mapping[str, pm.Model], *, roles: Mapping[str, str] | None = None, **options: Any) -> Run:
    """Fit several models, given by name, then test and rank those that can be compared. Options as for `fit`."""
    declarations = declarations_of(models, roles or {}, "The models")
    title = declarations[0].name if len(declarations) == 1 else "Model comparison"
    return Run(Analysis(declarations, Setting(title), _options(options), Progress()))


def _options(keywords: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    for name in keywords.keys() - known:
        raise InputError(
            f"There is no option called {name}.{suggestion(name, known)} The options are {', '.join(known)}."
        )
    return Options(**keywords)
