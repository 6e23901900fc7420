"""Priors as a user types them: NAME=Normal(0, 0.1)."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.formula.language.syntax import Node, parse
from workbench.results.records.equations import Math, call, number

REAL_LINE, POSITIVE, UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)

# Each distribution's arguments, in order, and its range.
_DISTRIBUTIONS: dict[str, tuple[tuple[str, ...], tuple[float, float]]] = {
    "Normal": (("mu", "sigma"), REAL_LINE),
    "StudentT": (("nu", "mu", "sigma"), REAL_LINE),
    "Cauchy": (("alpha", "beta"), REAL_LINE),
    "Laplace": (("mu", "b"), REAL_LINE),
    "Logistic": (("mu", "s"), REAL_LINE),
    "Flat": ((), REAL_LINE),
    "Uniform": (("lower", "upper"), REAL_LINE),
    "HalfNormal": (("sigma",), POSITIVE),
    "HalfStudentT": (("nu", "sigma"), POSITIVE),
    "HalfCauchy": (("beta",), POSITIVE),
    "HalfFlat": ((), POSITIVE),
    "Exponential": (("lam",), POSITIVE),
    "Gamma": (("alpha", "beta"), POSITIVE),
    "InverseGamma": (("alpha", "beta"), POSITIVE),
    "LogNormal": (("mu", "sigma"), POSITIVE),
    "Beta": (("alpha", "beta"), UNIT),
}


@dataclass(frozen=True)
class Prior:
    distribution: str
    arguments: tuple[float, ...]

    @property
    def range(self) -> tuple[float, ...]:
        return self.arguments if self.distribution == "Uniform" else _DISTRIBUTIONS[self.distribution][1]

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(zip(_DISTRIBUTIONS[self.distribution][0], map(np.float64, self.arguments), strict=True))

    def typeset(self) -> Math:
        return call(self.distribution, *map(number, self.arguments))


def split_setting(text: str) -> tuple[str, str]:
    """A coefficient's name may itself hold an equals sign."""
    match = re.fullmatch(r"(.+)[=~]\s*([\w.]+\s*(?:\([^()]*\))?)\s*", text[:2000], re.DOTALL)
    if not match:
        raise InputError(f'--prior {text[:200]} cannot be read. Write it as "age=Normal(0, 0.1)", in quotes.')
    return match[1].strip(), match[2]


def read_prior(text: str) -> Prior:
    node = parse(str(text))
    known = {name.casefold(): name for name in _DISTRIBUTIONS}
    name = known.get(node.text.removeprefix("pm.").replace("_", "").casefold())
    if name is None or node.kind not in ("call", "column"):
        raise InputError(
            f"The prior {text} is not known.{suggestion(node.text, _DISTRIBUTIONS)} Use "
            f"{listing(_DISTRIBUTIONS, 20, 'or')}."
        )
    names = _DISTRIBUTIONS[name][0]
    given = dict(zip(names, (arg for arg in node.args if arg.kind != "keyword"), strict=False))
    given |= {arg.text: arg.args[0] for arg in node.args if arg.kind == "keyword"}
    values = {key: _number(arg) for key, arg in given.items()}
    if set(values) != set(names) or len(node.args) != len(names) or not all(map(math.isfinite, values.values())):
        raise InputError(f"The prior {text} must be written {name}({', '.join(names)}), with a number for each.")
    for key, value in values.items():
        is_location = key in ("mu", "lower", "upper") or (name, key) == ("Cauchy", "alpha")
        if (not is_location and value <= 0) or (key == "upper" and value <= values["lower"]):
            raise InputError(f"In the prior {text}, {key} must be above {'lower' if key == 'upper' else 0}.")
    return Prior(name, tuple(values[key] for key in names))


def _number(node: Node) -> float:
    if node.is_operator("-", operands=1):
        return -_number(node.args[0])
    return float(node.text) if node.kind == "number" else math.nan
