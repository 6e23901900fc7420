"""Read priors as a user types them, such as age=Normal(0, 0.1). Distributions and arguments have PyMC's names."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.formula.language.syntax import Node, parse
from workbench.results.records.equations import Math, call, number

REAL_LINE = (-math.inf, math.inf)
POSITIVE = (0.0, math.inf)
UNIT = (0.0, 1.0)


class _Signature(NamedTuple):
    arguments: tuple[str, ...]
    range: tuple[float, float]


_DISTRIBUTIONS = {
    "Normal": _Signature(("mu", "sigma"), REAL_LINE),
    "StudentT": _Signature(("nu", "mu", "sigma"), REAL_LINE),
    "Cauchy": _Signature(("alpha", "beta"), REAL_LINE),
    "Laplace": _Signature(("mu", "b"), REAL_LINE),
    "Logistic": _Signature(("mu", "s"), REAL_LINE),
    "Flat": _Signature((), REAL_LINE),
    "Uniform": _Signature(("lower", "upper"), REAL_LINE),
    "HalfNormal": _Signature(("sigma",), POSITIVE),
    "HalfStudentT": _Signature(("nu", "sigma"), POSITIVE),
    "HalfCauchy": _Signature(("beta",), POSITIVE),
    "HalfFlat": _Signature((), POSITIVE),
    "Exponential": _Signature(("lam",), POSITIVE),
    "Gamma": _Signature(("alpha", "beta"), POSITIVE),
    "InverseGamma": _Signature(("alpha", "beta"), POSITIVE),
    "LogNormal": _Signature(("mu", "sigma"), POSITIVE),
    "Beta": _Signature(("alpha", "beta"), UNIT),
    "LogitNormal": _Signature(("mu", "sigma"), UNIT),
}


@dataclass(frozen=True)
class Prior:
    """A distribution for one parameter, with its arguments in order."""

    distribution: str
    arguments: tuple[float, ...]

    @property
    def range(self) -> tuple[float, ...]:
        """The lowest and the highest value that it allows."""
        return self.arguments if self.distribution == "Uniform" else _DISTRIBUTIONS[self.distribution].range

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments by PyMC's names for them."""
        names = _DISTRIBUTIONS[self.distribution].arguments
        return dict(zip(names, map(np.float64, self.arguments), strict=True))

    def typeset(self) -> Math:
        """Return the prior as it stands in the model's equations."""
        return call(self.distribution, *map(number, self.arguments))


def split_setting(text: str) -> tuple[str, str]:
    """Return the name and the prior of a NAME=PRIOR. A coefficient's name may itself hold an equals sign."""
    match = re.fullmatch(r"(.+)[=~]\s*([\w.]+\s*(?:\([^()]*\))?)\s*", text[:2000], re.DOTALL)
    if not match:
        raise InputError(f'--prior {text[:200]} cannot be read. Write it as "age=Normal(0, 0.1)", in quotes.')
    return match[1].strip(), match[2]


def read_prior(text: str) -> Prior:
    """Return the prior that a text such as "Normal(0, sigma=2)" states, or raise an InputError."""
    node = parse(str(text))
    spellings = {name.casefold(): name for name in _DISTRIBUTIONS}
    distribution = spellings.get(node.text.removeprefix("pm.").replace("_", "").casefold())
    if distribution is None or node.kind not in ("call", "column"):
        raise InputError(
            f"The prior {text} is not known.{suggestion(node.text, _DISTRIBUTIONS)} Use "
            f"{listing(_DISTRIBUTIONS, 20, 'or')}."
        )
    names = _DISTRIBUTIONS[distribution].arguments
    given = dict(zip(names, (arg for arg in node.args if arg.kind != "keyword"), strict=False))
    given |= {arg.text: arg.args[0] for arg in node.args if arg.kind == "keyword"}
    values = {name: _number(arg) for name, arg in given.items()}
    if set(values) != set(names) or len(node.args) != len(names) or not all(map(math.isfinite, values.values())):
        raise InputError(
            f"The prior {text} must be written {distribution}({', '.join(names)}), with a number for each."
        )
    for name, value in values.items():
        is_location = name in ("mu", "lower", "upper") or (distribution, name) == ("Cauchy", "alpha")
        if not is_location and value <= 0:
            raise InputError(f"In the prior {text}, {name} must be above 0.")
        if name == "upper" and value <= values["lower"]:
            raise InputError(f"In the prior {text}, upper must be above lower.")
    return Prior(distribution, tuple(values[name] for name in names))


def _number(node: Node) -> float:
    """Return the number that a node states, or NaN if it is anything else."""
    if node.is_operator("-", operands=1):
        return -_number(node.args[0])
    return float(node.text) if node.kind == "number" else math.nan
