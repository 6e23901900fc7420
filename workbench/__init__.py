"""One PyMC model, fitted by maximum likelihood and by Bayes, compared in one report."""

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
    if name in __all__:
        return getattr(import_module("workbench.run" if name in ("Run", "load") else "workbench.api"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
