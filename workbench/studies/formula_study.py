"""A study that lists formulas, in place of declaring PyMC models.

Its `FORMULAS` and its `OPTIONS` are what `wb.regress` would be given, so its run is that of `workbench fit`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.common.errors import InputError, suggestion
from workbench.options import Request, declared_options, request_from


def request_of_study(namespace: Mapping[str, Any], path: Path, cluster: str | None) -> Request:
    """Return the models that a study's file asks for, given its variables and any --cluster."""
    formulas, keywords = namespace["FORMULAS"], namespace.get("OPTIONS", {})
    if not isinstance(formulas, list | tuple) or not formulas or not all(isinstance(each, str) for each in formulas):
        raise InputError(f'FORMULAS in {path} must be a list of formulas, such as ["y ~ x"].')
    if not isinstance(keywords, Mapping):
        raise InputError(f'OPTIONS in {path} must be a dictionary, such as {{"family": "poisson"}}.')
    known = [declared.keyword for declared in declared_options(Request)]
    for name in keywords:
        if name not in known:
            raise InputError(
                f"OPTIONS in {path} cannot have {name}.{suggestion(str(name), known)} It takes {', '.join(known)}. "
                "Give any other option on the command line."
            )
    return request_from(tuple(formulas), {**keywords, "cluster": cluster})
