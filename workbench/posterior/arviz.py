"""This module imports ArviZ's statistics without loading JAX, which most runs do not need.

The statistics themselves use only NumPy and SciPy. But to import any part of `arviz_stats` imports `arviz_base`, whose
converter for NumPyro asks `lazy_loader` for JAX and NumPyro. That puts a lazy `jax` in `sys.modules`, which loads as
soon as anything reads an attribute of it. If NumPyro is not installed, `lazy_loader` itself does so at once, through
`inspect.stack`; and SciPy would later, in asking whether an array is JAX's. No public import avoids this, and it costs
about 0.5 s of processor time and 100 MB, in runs that often take 4 s (arviz-base 1.3).

`lazy_loader` accepts whatever is already in `sys.modules`. So empty stand-ins are put there for the length of the
import. Only that converter keeps them, and it is of no use without NumPyro. With NumPyro installed there are none.
The stand-ins can go once `arviz_base` imports JAX inside its functions.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType

__all__ = ["array_stats"]


@contextmanager
def _stand_ins_for_jax_and_numpyro() -> Iterator[None]:
    names = []
    if find_spec("numpyro") is None:
        names = [name for name in ("jax", "numpyro") if name not in sys.modules]
    for name in names:
        sys.modules[name] = ModuleType(name)
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


with _stand_ins_for_jax_and_numpyro():
    from arviz_stats.base import array_stats
