"""ArviZ's statistics, without the time that they would spend on loading JAX.

ArviZ names JAX and NumPyro for a converter, and loads JAX as soon as SciPy looks for it among the modules. Without
NumPyro that converter is of no use, so it is given empty stand-ins.
"""

import sys
from importlib.util import find_spec
from types import ModuleType

_stand_ins = [] if find_spec("numpyro") else [name for name in ("jax", "numpyro") if name not in sys.modules]
sys.modules |= {name: ModuleType(name) for name in _stand_ins}
try:
    from arviz_stats.base import array_stats
finally:
    for _name in _stand_ins:
        del sys.modules[_name]

__all__ = ["array_stats"]
