"""One PyMC model, fitted by maximum likelihood and by Bayes, compared in one report.

`fit` fits one PyMC model, `compare` fits several, `regress` fits R-style formulas, and `load` opens a saved run. Each
returns a `Run`, and raises `InputError` if its input cannot be used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import workbench.common.xla  # noqa: F401  # it must see every fork, also one before the first fit
from workbench.common.errors import InputError

if TYPE_CHECKING:
    from workbench.api import compare, fit, regress
    from workbench.run import Run, load

__all__ = ["InputError", "Run", "compare", "fit", "load", "regress"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `workbench --help` and `report` never import PyMC.
    if name in ("Run", "load"):
        return getattr(import_module("workbench.run"), name)
    if name in __all__:
        return getattr(import_module("workbench.api"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
