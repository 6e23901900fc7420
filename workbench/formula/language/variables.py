"""The value of each variable of a formula. These functions and the table's columns are all that it can reach."""

import inspect
import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.cells.column import level_name
from workbench.formula.language import bases
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.size_limits import MAX_BASIS_COLUMNS

type Memory = dict[str, list[float] | list[str]]  # what each transform learnt, and each factor's levels


@dataclass(frozen=True, eq=False)
class Factor:
    codes: Array
    levels: list[str]


class Literal(np.float64):
    """A number of the formula. Its text tells the code 1.10 from 1.1, and keeps every digit of a long one."""

    def __init__(self, text: str) -> None:
        self.text = text


_PLAIN: dict[str, Any] = {
    name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "floor")
}
_PLAIN |= {"pmin": np.minimum, "pmax": np.maximum, "as.numeric": np.positive}
_ARITHMETIC = {"*": operator.mul, "/": operator.truediv, "^": operator.pow}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OF_OTHER_TOOLS = {
    **dict.fromkeys(("pspline", "s"), "For a curve, use rcs(x, 4) or ns(x, df=3)."),
    **dict.fromkeys(("surv", "Surv"), "Write Surv(time, event), with a capital, to the left of the ~."),
    "frailty": "Use (1 | group) with a parametric family such as weibull, or --cluster.",
    "tt": "Split the follow-up into periods, and write Surv(start, stop, event) ~ x:factor(period).",
}


def as_factor(values: Any) -> Factor:
    """Levels in sorted order: numbers by size, labels by the alphabet whatever their case."""
    if isinstance(values, Factor):
        return values
    codes, distinct = pd.factorize(values)
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        order = np.argsort(distinct.codes)
    elif pd.api.types.is_numeric_dtype(distinct.dtype):
        order = np.argsort(np.asarray(distinct))
    else:
        order = np.array(
            sorted(range(len(distinct)), key=lambda i: (distinct[i].casefold(), distinct[i].swapcase())), int
        )
    values = np.asarray(distinct)[order].tolist()
    names = [level_name(value) for value in values]
    uses = Counter(names)  # numbers that agree to 15 digits are named with all of them
    names = [name if uses[name] == 1 else str(value) for name, value in zip(names, values, strict=True)]
    return Factor(np.argsort(order)[codes], names)


def crossed(factors: list[Factor]) -> Factor:
    """The combinations that occur."""
    found = factors[0]
    for own in factors[1:]:
        pairs, codes = np.unique(found.codes * len(own.levels) + own.codes, return_inverse=True)
        found = Factor(
            codes, [f"{found.levels[p // len(own.levels)]}:{own.levels[p % len(own.levels)]}" for p in pairs]
        )
    return found


def _name_among(levels: list[str], wanted: Any) -> str:
    return wanted.text if isinstance(wanted, Literal) and wanted.text in levels else level_name(wanted)


class Variables:
    """Of complete rows. While `learning`, transforms and factors fill the memory; otherwise they follow it."""

    def __init__(
        self,
        frame: pd.DataFrame,
        memory: Memory,
        where: Callable[[int], str],
        learning: bool,
        weights: Array | None = None,
    ) -> None:
        self.frame, self.memory, self.where, self.learning, self.weights = frame, memory, where, learning, weights
        self._functions: dict[str, Callable[..., Any]] = {
            "I": lambda node, x: x,
            "log": lambda node, x, base=np.e: np.log(self.numbers(x, node)) / np.log(self._constant(base, node)),
            **dict.fromkeys(FACTOR_FUNCTIONS, self._factor),
            "relevel": self._relevel,
            "scale": self._scale,
            "poly": self._poly,
            "bs": self._bs,
            "ns": self._ns,
            "rcs": self._rcs,
            "strata": lambda node, *values: crossed([as_factor(self._full(value)) for value in values]),
            "ifelse": lambda node, test, yes, no: np.where(*(self.numbers(v, node) for v in (test, yes, no))),
            "c": lambda node, *values: list(values),
        }

    def __getitem__(self, node: Node) -> Factor | Array:
        """A factor, or numbers with a row for each row of the table."""
        with np.errstate(all="ignore"):
            value = self._full(self.evaluate(node))
        if not isinstance(value, Factor) and value.dtype != bool:
            return self._finite(value, node)
        return self.factor(node, as_factor(value))

    def labels(self, node: Node) -> Factor:
        """A column does not pass through floating point on its way, which would merge long codes."""
        if node.kind == "brackets":
            return self.labels(node.args[0])
        return as_factor(self.frame[node.text].array if node.kind == "column" else self._full(self.evaluate(node)))

    def factor(self, node: Node, found: Factor, allow_new: bool = False) -> Factor:
        """On the fitted levels. With `allow_new`, a level that the fit never saw has the code −1."""
        levels = list(map(str, self._learnt(f"levels of {node}", lambda: found.levels)))
        if levels == found.levels:
            return found
        spellings = {
            name.casefold(): i
            for i, name in enumerate(levels)
            if sum(map(str.isalpha, name)) > 2 or name.casefold() == "no"
        }
        exact = {name: i for i, name in enumerate(levels)}
        # A run of format 1 names a long code by its first 15 digits.
        rounded = {name: exact[name] for name, uses in Counter(levels).items() if "e+" in name and uses == 1}
        fitted = [exact.get(name, spellings.get(name.casefold(), -1)) for name in found.levels]
        if rounded:
            fitted = [
                rounded.get(f"{int(name):.15g}", i) if i < 0 and name.isdecimal() else i
                for name, i in zip(found.levels, fitted, strict=True)
            ]
        codes = np.array(fitted, int)[found.codes]
        if not allow_new and (codes < 0).any():
            position = int(np.argmax(codes < 0))
            raise InputError(
                f"{node} is {found.levels[found.codes[position]]} in {self.where(position)}, "
                f"a level that the fit never "
                f"saw. Use one of {listing(levels, 20, 'or')}, or fit again with such rows."
            )
        return Factor(codes, levels)

    def _finite(self, values: Array, node: Node) -> Array:
        if not np.isfinite(values).all():
            position = int(np.argwhere(~np.isfinite(values))[0, 0])
            cells = listing(f"{name} is {self.frame[name].iloc[position]}" for name in node.columns)
            advice = "The log of zero is infinite, and that of a negative number does not exist. " * (
                "log" in str(node)
            )
            raise InputError(
                f"{node} is not a finite number in {self.where(position)}{f', where {cells}' if cells else ''}. "
                f"{advice}Mend that value, leave its row out, or use another transform."
            )
        return values

    def _full(self, value: Any) -> Any:
        if isinstance(value, str | list):
            raise InputError(f"{value!r} is not a column. A column's name goes in backticks, not in quotes.")
        return value if isinstance(value, Factor) or np.ndim(value) else np.full(len(self.frame), value)

    def _learnt(self, key: object, learn: Callable[[], Any]) -> Any:
        if str(key) not in self.memory:
            if not self.learning:
                raise InputError(
                    f"The fit has no {key}: that column held numbers then, and holds text now. Mend its cells."
                )
            self.memory[str(key)] = learn()
        return self.memory[str(key)]

    def numbers(self, value: Any, node: Node) -> Array:
        if isinstance(value, Factor | str | list):
            example = f", such as {value.levels[0]}" if isinstance(value, Factor) and value.levels else ""
            raise InputError(f"{node} needs numbers, and was given labels{example}. Use a column of numbers there.")
        return np.asarray(value, dtype=float)

    def vector(self, value: Any, node: Node) -> Array:
        values = self.numbers(self._full(value), node)
        if values.ndim != 1:
            raise InputError(f"{node} takes one column of numbers, and was given several.")
        return values

    def _constant(self, value: Any, node: Node, whole_from: int | None = None) -> float:
        if not isinstance(value, float):
            raise InputError(f"A setting of {node} must be a plain number.")
        if whole_from is not None and not (value % 1 == 0 and whole_from <= value <= MAX_BASIS_COLUMNS):
            raise InputError(f"In {node}, {value:g} must be a whole number from {whole_from} to {MAX_BASIS_COLUMNS}.")
        return value

    def evaluate(self, node: Node) -> Any:
        match node.kind:
            case "column":
                return self._column(node.text)
            case "number":
                return Literal(node.text)
            case "text":
                return node.text
            case "truth":
                return np.bool_(node.text == "TRUE")
            case "brackets":
                return self.evaluate(node.args[0])
            case "call":
                return self._call(node)
            case "sum":
                return sum(self._vector_or_constant(self.evaluate(arg), node) for arg in node.args)
            case "operator" if node.text not in ("~", ":", "||"):
                return self._operation(node, *map(self.evaluate, node.args))
        raise InputError(f"{node} has no meaning inside a function. Use columns, numbers, arithmetic and comparisons.")

    def _vector_or_constant(self, value: Any, node: Node) -> Any:
        return np.float64(value) if isinstance(value, float | np.bool_) else self.vector(value, node)

    def _column(self, name: str) -> Factor | Array:
        column = self.frame[name]
        if not pd.api.types.is_numeric_dtype(column):
            return as_factor(column.array)
        return np.asarray(column.to_numpy(bool if pd.api.types.is_bool_dtype(column) else float))

    def _operation(self, node: Node, *values: Any) -> Any:
        if node.text in ("==", "!=", "%in%"):
            subject, wanted = values[::-1] if isinstance(values[0], str) else values
            matches = [self._equals(subject, item, node) for item in (wanted if isinstance(wanted, list) else [wanted])]
            return np.any(np.broadcast_arrays(False, *matches), axis=0) ^ (node.text == "!=")
        numbers = [self._vector_or_constant(value, node) for value in values]
        if len(numbers) == 1:
            return -numbers[0] if node.text == "-" else numbers[0] == 0
        return (_ARITHMETIC | _ORDER | {"&": np.logical_and, "|": np.logical_or})[node.text](*numbers)

    def _equals(self, subject: Any, wanted: Any, node: Node) -> Any:
        if isinstance(subject, Factor) and isinstance(wanted, Factor):
            return np.array(subject.levels)[subject.codes] == np.array(wanted.levels)[wanted.codes]
        if not isinstance(subject, Factor) and not isinstance(wanted, str):
            return self._vector_or_constant(subject, node) == self._vector_or_constant(wanted, node)
        factor = as_factor(self._full(subject))
        return factor.codes == self._level(factor, wanted, node)

    def _level(self, factor: Factor, wanted: Any, node: Node, must_occur: bool = True) -> int:
        """A slip in a label would otherwise be a column of zeros."""
        name = _name_among(factor.levels, wanted)
        alike = [
            i
            for i, level in enumerate(factor.levels)
            if level.casefold() == name.casefold() and (len(name) > 2 or name.casefold() == "no")
        ]
        found = [factor.levels.index(name)] if name in factor.levels else alike
        if not found and self.learning and must_occur:
            raise InputError(
                f"In {node}, no row has {name}.{suggestion(name, factor.levels)} The values are "
                f"{listing(factor.levels, 20)}."
            )
        return found[0] if found else -1

    def _call(self, node: Node) -> Any:
        if node.text in _OF_OTHER_TOOLS:
            raise InputError(f"A formula has no function {node.text} here. {_OF_OTHER_TOOLS[node.text]}")
        if node.text not in self._functions and node.text not in _PLAIN:
            known = sorted([*self._functions, *_PLAIN], key=str.casefold)
            hint = (
                f" If {node.text} (...) is a column's name, put it in backticks."
                if not suggestion(node.text, known)
                else ""
            )
            raise InputError(
                f"A formula has no function {node.text}.{suggestion(node.text, known)}{hint} It has "
                f"{listing(known, 40)}."
            )
        takes_labels = node.text in (*FACTOR_FUNCTIONS, "relevel")
        positional = [
            self.labels(arg) if takes_labels and not i else self.evaluate(arg)
            for i, arg in enumerate(node.args)
            if arg.kind != "keyword"
        ]
        keywords = {arg.text: self.evaluate(arg.args[0]) for arg in node.args if arg.kind == "keyword"}
        if plain := _PLAIN.get(node.text):
            if keywords or len(positional) != plain.nin:
                raise InputError(f"In {node}, {node.text} takes {('one argument', 'two arguments')[plain.nin - 1]}.")
            return plain(*(self._vector_or_constant(value, node) for value in positional))
        function = self._functions[node.text]
        try:
            inspect.signature(function).bind(node, *positional, **keywords)
        except TypeError:
            names = ", ".join(list(inspect.signature(function).parameters)[1:])
            raise InputError(f"The arguments of {node} do not fit {node.text}({names}).") from None
        return function(node, *positional, **keywords)

    def _factor(self, node: Node, x: Any, levels: Any = None) -> Factor:
        """`levels` gives the order, the reference first. One that no row has is left out, as R's lm does."""
        factor = as_factor(self._full(x))
        if levels is None:
            return factor
        listed = levels if isinstance(levels, list) else [levels]
        if not listed or not all(isinstance(level, str | float | np.bool_) for level in listed):
            raise InputError(f'In {node}, list the levels, as in levels = c("low", "high").')
        order = [self._level(factor, level, node, must_occur=False) for level in listed]
        present = [index for index in order if index >= 0]
        if len(set(present)) < len(present):
            raise InputError(f"{node} lists a level twice. Give each once.")
        if (unlisted := ~np.isin(factor.codes, present)).any():
            position = int(np.argmax(unlisted))
            raise InputError(
                f"{listing(node.columns)} is {factor.levels[factor.codes[position]]} in {self.where(position)}, which "
                f"{node} does not list. Add it to the levels, or mend that cell."
            )
        self._level(factor, listed[0], node)  # without its reference, every comparison would be another
        return Factor(np.argsort(present)[factor.codes], [factor.levels[index] for index in present])

    def _relevel(self, node: Node, x: Any, ref: Any) -> Factor:
        factor = as_factor(self._full(x))
        first = self._level(factor, ref, node)
        order = np.argsort(np.arange(len(factor.levels)) != first, kind="stable")
        return Factor(np.argsort(order)[factor.codes], [factor.levels[i] for i in order])

    def _scale(self, node: Node, x: Any, center: Any = np.True_, scale: Any = np.True_) -> Array:
        values = self._finite(self.vector(x, node), node)

        def learn() -> list[float]:
            mean, sd = bases.mean_and_sd(values, self.weights)
            shift = mean * center if isinstance(center, np.bool_) else self._constant(center, node)
            count = len(values) if self.weights is None else self.weights.sum()
            spread = np.hypot(sd, (mean - shift) * np.sqrt(count / max(count - 1, 1)))
            return [
                float(shift),
                float((spread if scale else 1.0) if isinstance(scale, np.bool_) else self._constant(scale, node)),
            ]

        shift, spread = self._learnt(node, learn)
        return np.asarray((values - shift) / spread)

    def _varied(self, x: Any, node: Node, least: int) -> Array:
        values = self._finite(self.vector(x, node), node)
        if self.learning and (distinct := len(pd.unique(values))) < least:
            raise InputError(
                f"{node} needs {least} distinct values, and there are {distinct}. Ask for fewer degrees of "
                "freedom, or for no curve."
            )
        return values

    def _poly(self, node: Node, x: Any, degree: Any = 1.0, raw: Any = np.False_) -> Array:
        order = int(self._constant(degree, node, 1))
        values = self._varied(x, node, order + 1)
        if raw is np.True_:
            return values[:, None] ** np.arange(1, order + 1)
        return bases.polynomial(values, self._learnt(node, lambda: bases.learn_polynomial(values, self.weights, order)))

    def _knots(self, node: Node, x: Any, df: Any, knots: Any, least_df: int) -> tuple[Array, list[float]]:
        inner = 0 if df is None else int(self._constant(df, node, least_df)) - least_df
        values = self._varied(x, node, inner + least_df + 1)

        def learn() -> list[float]:
            found = bases.weighted_quantiles(values, self.weights, np.linspace(0, 1, inner + 2)).tolist()
            if knots is not None:
                found[1:-1] = sorted(
                    float(self._constant(k, node)) for k in (knots if isinstance(knots, list) else [knots])
                )
            if not found[0] < found[1] or not found[-2] < found[-1] or len(found) > MAX_BASIS_COLUMNS:
                raise InputError(
                    f"The knots of {node} must lie strictly inside {found[0]:g} to {found[-1]:g}. Ask for fewer, "
                    f"or give knots=c(...)."
                )
            return list(found)

        return values, self._learnt(node, learn)

    def _bs(self, node: Node, x: Any, df: Any = None, knots: Any = None, degree: Any = 3.0) -> Array:
        order = int(self._constant(degree, node, 1))
        return bases.b_spline(*self._knots(node, x, df, knots, order), order)

    def _rcs(self, node: Node, x: Any, parms: Any = 5.0) -> Array:
        """`parms` is the number of knots, or their places."""
        values = self._varied(x, node, 3)

        def learn() -> list[float]:
            if isinstance(parms, list):
                found = sorted({float(self._constant(knot, node)) for knot in parms})
            else:
                found = bases.harrell_knots(values, self.weights, int(self._constant(parms, node, 3)))
            if not 3 <= len(found) <= MAX_BASIS_COLUMNS:
                raise InputError(f"{node} needs three or more knots that differ. Place them, as in rcs(x, c(1, 3, 8)).")
            return found

        return bases.restricted_cubic(values, self._learnt(node, learn))

    def _ns(self, node: Node, x: Any, df: Any = None, knots: Any = None) -> Array:
        return bases.natural_spline(*self._knots(node, x, df, knots, 1))
