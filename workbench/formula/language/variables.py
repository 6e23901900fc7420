"""Evaluate a formula's variables on a table's rows. The columns and the functions here are all that it can reach.

Whatever depends on the table, such as a factor's levels or a spline's knots, is learnt from the first table and kept in
a `Memory`. Every other table is evaluated with that memory, whether it is to be fitted or predicted for.
"""

import inspect
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data.cells.column import level_name
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.transforms import Transforms, setting

# What each transform learnt, under its text, and each factor's levels, which `learnt_levels` finds. A run saves it.
type Memory = dict[str, list[float] | list[str]]

_LEVELS_OF = "levels of "  # begins the key of a factor's levels. Saved runs hold such keys, so it must not change.

_ELEMENTWISE: dict[str, Any] = {
    name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "floor")
}
_ELEMENTWISE |= {"pmin": np.minimum, "pmax": np.maximum, "as.numeric": np.positive}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"*": operator.mul, "/": operator.truediv, "^": operator.pow}
_OPERATORS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS |= {"&": np.logical_and, "|": np.logical_or}
_ADVICE_ON_OTHER_TOOLS = {
    **dict.fromkeys(("pspline", "s"), "For a curve, use rcs(x, 4) or ns(x, df=3)."),
    **dict.fromkeys(("surv", "Surv"), "Write Surv(time, event), with a capital, to the left of the ~."),
    "frailty": "Use (1 | group) with a parametric family such as weibull, or --cluster.",
    "tt": "Split the follow-up into periods, and write Surv(start, stop, event) ~ x:factor(period).",
}


def learnt_levels(memory: Memory, node: Node) -> Sequence[float | str] | None:
    """Return the levels that were learnt for a variable, the reference first, or None if it is not a factor."""
    return memory.get(_levels_key(node))


def without_levels(memory: Memory) -> Memory:
    """Return a copy of the memory in which every factor's levels are yet to be learnt."""
    return {key: learnt for key, learnt in memory.items() if not key.startswith(_LEVELS_OF)}


def _levels_key(node: Node) -> str:
    return f"{_LEVELS_OF}{node}"


@dataclass(frozen=True, eq=False)
class Factor:
    """A variable of labels. Each row's code is the position of its level, and the first level is the reference."""

    codes: Array
    levels: list[str]


class _TypedNumber(np.float64):
    """A number in the formula. Its text tells the code 1.10 from 1.1, and keeps every digit of a long one."""

    def __init__(self, text: str) -> None:
        self.text = text


def as_factor(values: Any) -> Factor:
    """Return the values as a factor with sorted levels: numbers by size, and labels by the alphabet in any case."""
    if isinstance(values, Factor):
        return values
    codes, distinct = pd.factorize(values)
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        order = np.argsort(distinct.codes)
    elif pd.api.types.is_numeric_dtype(distinct.dtype):
        order = np.argsort(np.asarray(distinct))
    else:
        order = np.array(sorted(range(len(distinct)), key=lambda i: _alphabetical(distinct[i])), int)
    ordered = np.asarray(distinct)[order].tolist()
    names = [level_name(value) for value in ordered]
    uses = Counter(names)  # numbers that agree to 15 digits are named with all of them
    names = [name if uses[name] == 1 else str(value) for name, value in zip(names, ordered, strict=True)]
    return Factor(np.argsort(order)[codes], names)


def _alphabetical(label: str) -> tuple[str, str]:
    """Return a key that sorts by the alphabet whatever the case, and then lower case first."""
    return label.casefold(), label.swapcase()


def crossed(factors: list[Factor]) -> Factor:
    """Return one factor, whose levels are those combinations of these factors' levels that occur."""
    combined = factors[0]
    for factor in factors[1:]:
        count = len(factor.levels)
        pairs, codes = np.unique(combined.codes * count + factor.codes, return_inverse=True)
        combined = Factor(codes, [f"{combined.levels[pair // count]}:{factor.levels[pair % count]}" for pair in pairs])
    return combined


def _positions_among(names: list[str], levels: list[str]) -> list[int]:
    """Return each name's position among the learnt levels, or −1. A word matches in any case, but a code does not."""
    exact = {level: i for i, level in enumerate(levels)}
    words = {
        level.casefold(): i
        for i, level in enumerate(levels)
        if sum(map(str.isalpha, level)) > 2 or level.casefold() == "no"
    }
    # A run of format 1 names a long code by its first 15 digits.
    rounded = {level: exact[level] for level, uses in Counter(levels).items() if "e+" in level and uses == 1}
    positions = []
    for name in names:
        position = exact.get(name, words.get(name.casefold(), -1))
        if position < 0 and rounded and name.isdecimal():
            position = rounded.get(f"{int(name):.15g}", -1)
        positions.append(position)
    return positions


def _checked_labels(node: Node, labels: Any, levels: list[Any]) -> list[str]:
    """Return the labels of factor(labels =) as texts, and refuse any but a different one for each level."""
    listed = labels if isinstance(labels, list) else [labels]
    if len(listed) != len(levels) or not all(isinstance(label, str | float) for label in listed):
        values = listing(map(level_name, levels), 20)
        raise InputError(f"{node} needs a label in quotes for each of its {len(levels):,} levels, which are {values}.")
    names = [" ".join(level_name(label).split()) for label in listed]
    if len(set(names)) < len(names) or not all(names):
        raise InputError(
            f"In {node}, each level needs a label of its own. To merge levels, compare, as in I(x %in% c(1, 2))."
        )
    return names


def labels_argument(node: Node) -> Node | None:
    """Return the labels that a call of factor() gives its levels, by name or in the third place, if it gives any."""
    if not node.is_call(*FACTOR_FUNCTIONS):
        return None
    named = [arg for arg in node.args if arg.kind == "keyword" and arg.text == "labels"]
    unnamed = [arg for arg in node.args if arg.kind != "keyword"]
    return next(iter([*named, *unnamed[2:]]), None)


class Variables:
    """The variables of any formula, on some complete rows of a table.

    Parameters
    ----------
    frame
        The rows, with no value missing.
    memory
        What has been learnt.
    where
        Names a row for a message, given its position in the frame.
    learning
        Whether transforms and factors may add to the memory. If not, they only follow it.
    weights
        How often each row occurs.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        memory: Memory,
        where: Callable[[int], str],
        learning: bool,
        weights: Array | None = None,
    ) -> None:
        self.frame = frame
        self.memory = memory
        self.where = where
        self.learning = learning
        self.weights = weights
        transforms = Transforms(self._finite_column, self._remembered, learning, weights)
        # Each takes the call's node, and then the arguments under the names that a user may write.
        self._functions: dict[str, Callable[..., Any]] = {
            "I": lambda node, x: x,
            "log": lambda node, x, base=np.e: np.log(self.numbers(x, node)) / np.log(setting(base, node)),
            **dict.fromkeys(FACTOR_FUNCTIONS, self._factor),
            "relevel": self._relevel,
            "scale": transforms.scale,
            "poly": transforms.poly,
            "bs": transforms.bs,
            "ns": transforms.ns,
            "rcs": transforms.rcs,
            "strata": lambda node, *values: crossed([as_factor(self._in_every_row(value)) for value in values]),
            "ifelse": lambda node, test, yes, no: np.where(*(self.numbers(value, node) for value in (test, yes, no))),
            "c": lambda node, *values: list(values),
        }

    def __getitem__(self, node: Node) -> Factor | Array:
        """Return a variable as a factor on its learnt levels, or as finite numbers with a row for each row."""
        with np.errstate(all="ignore"):
            value = self._in_every_row(self.evaluate(node))
        if isinstance(value, Factor) or value.dtype == bool:
            return self.factor(node, as_factor(value))
        return self.finite(value, node)

    def labels(self, node: Node) -> Factor:
        """Return a variable as a factor with the levels that these rows have."""
        if node.kind == "brackets":
            return self.labels(node.args[0])
        if node.kind == "column":  # not by way of floating point, which would merge long codes
            return as_factor(self.frame[node.text].array)
        return as_factor(self._in_every_row(self.evaluate(node)))

    def factor(self, node: Node, observed: Factor, allow_new: bool = False) -> Factor:
        """Return the factor on the levels that were learnt for this variable, as `on_levels` does."""
        levels = self._remembered(_levels_key(node), lambda: observed.levels)
        return self.on_levels(node, observed, [str(level) for level in levels], allow_new)

    def on_levels(self, node: Node, observed: Factor, levels: Sequence[str], allow_new: bool = False) -> Factor:
        """Return the factor coded by these levels. Any other is refused or, with `allow_new`, has the code −1."""
        levels = list(levels)
        if levels == observed.levels:
            return observed
        codes = np.array(_positions_among(observed.levels, levels), int)[observed.codes]
        if not allow_new and (codes < 0).any():
            position = int(np.argmax(codes < 0))
            raise InputError(
                f"{node} is {observed.levels[observed.codes[position]]} in {self.where(position)}, a level that the "
                f"fit never saw. Use one of {listing(levels, 20, 'or')}, or fit again with such rows."
            )
        return Factor(codes, levels)

    def numbers(self, value: Any, node: Node) -> Array:
        """Return a value that `node` needs as numbers, and refuse labels."""
        if isinstance(value, Factor | str | list):
            example = f", such as {value.levels[0]}" if isinstance(value, Factor) and value.levels else ""
            raise InputError(f"{node} needs numbers, and was given labels{example}. Use a column of numbers there.")
        return np.asarray(value, dtype=float)

    def vector(self, value: Any, node: Node) -> Array:
        """Return a value that `node` needs as one number for each row."""
        values = self.numbers(self._in_every_row(value), node)
        if values.ndim != 1:
            raise InputError(f"{node} takes one column of numbers, and was given several.")
        return values

    def evaluate(self, node: Node) -> Any:
        """Return a node's unchecked value: an array, a factor, a number, a truth value, a text or a list."""
        match node.kind:
            case "column":
                return self._column(node.text)
            case "number":
                return _TypedNumber(node.text)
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

    def _remembered(self, key: object, learn: Callable[[], Any]) -> Any:
        """Return what the memory holds under this key, after learning it if that is needed and allowed."""
        if str(key) not in self.memory:
            if not self.learning:
                raise InputError(
                    f"The fit has no {key}: that column held numbers then, and holds text now. Mend its cells."
                )
            self.memory[str(key)] = learn()
        return self.memory[str(key)]

    def finite(self, values: Array, node: Node) -> Array:
        """Return a variable's numbers, and refuse any that is not finite."""
        if np.isfinite(values).all():
            return values
        position = int(np.argwhere(~np.isfinite(values))[0, 0])
        place = self.where(position)
        if cells := listing(f"{name} is {self.frame[name].iloc[position]}" for name in node.columns):
            place += f", where {cells}"
        advice = "Mend that value, leave its row out, or use another transform."
        if "log" in str(node):
            advice = f"The log of zero is infinite, and that of a negative number does not exist. {advice}"
        raise InputError(f"{node} is not a finite number in {place}. {advice}")

    def _finite_column(self, value: Any, node: Node) -> Array:
        return self.finite(self.vector(value, node), node)

    def _in_every_row(self, value: Any) -> Any:
        """Return the value, repeated for each row if it is a constant."""
        if isinstance(value, str | list):
            raise InputError(f"{value!r} is not a column. A column's name goes in backticks, not in quotes.")
        return value if isinstance(value, Factor) or np.ndim(value) else np.full(len(self.frame), value)

    def _vector_or_constant(self, value: Any, node: Node) -> Any:
        return np.float64(value) if isinstance(value, float | np.bool_) else self.vector(value, node)

    def _column(self, name: str) -> Factor | Array:
        column = self.frame[name]
        if not pd.api.types.is_numeric_dtype(column):
            return as_factor(column.array)
        return np.asarray(column.to_numpy(bool if pd.api.types.is_bool_dtype(column) else float))

    def _operation(self, node: Node, *values: Any) -> Any:
        if node.text in ("==", "!=", "%in%"):
            return self._comparison(node, *values)
        numbers = [self._vector_or_constant(value, node) for value in values]
        if len(numbers) == 2:
            return _OPERATORS[node.text](*numbers)
        return -numbers[0] if node.text == "-" else numbers[0] == 0

    def _comparison(self, node: Node, subject: Any, wanted: Any) -> Any:
        if isinstance(subject, str):  # "a" == x
            subject, wanted = wanted, subject
        candidates = wanted if isinstance(wanted, list) else [wanted]
        matches = [self._equals(subject, candidate, node) for candidate in candidates]
        matches_any = np.any(np.broadcast_arrays(False, *matches), axis=0)
        return ~matches_any if node.text == "!=" else matches_any

    def _equals(self, subject: Any, wanted: Any, node: Node) -> Any:
        if isinstance(subject, Factor) and isinstance(wanted, Factor):
            return np.array(subject.levels)[subject.codes] == np.array(wanted.levels)[wanted.codes]
        if not isinstance(subject, Factor) and not isinstance(wanted, str):
            return self._vector_or_constant(subject, node) == self._vector_or_constant(wanted, node)
        factor = as_factor(self._in_every_row(subject))
        return factor.codes == self._code_of(wanted, factor, node)

    def _code_of(self, wanted: Any, factor: Factor, node: Node, must_occur: bool = True) -> int:
        """Return the code of a level that the formula names, or −1 if no row has it.

        The first table must have it, since a mistyped label would otherwise be a column of zeros.
        """
        is_as_typed = isinstance(wanted, _TypedNumber) and wanted.text in factor.levels
        name = wanted.text if is_as_typed else level_name(wanted)
        if name in factor.levels:
            return factor.levels.index(name)
        folded = [level.casefold() for level in factor.levels]
        is_word = len(name) > 2 or name.casefold() == "no"  # in a short code, such as Aa, the case matters
        if is_word and name.casefold() in folded:
            return folded.index(name.casefold())
        if self.learning and must_occur:
            raise InputError(
                f"In {node}, no row has {name}.{suggestion(name, factor.levels)} The values are "
                f"{listing(factor.levels, 20)}."
            )
        return -1

    def _call(self, node: Node) -> Any:
        self._check_function(node.text)
        takes_labels = node.text in (*FACTOR_FUNCTIONS, "relevel")
        positional = [
            self.labels(arg) if takes_labels and i == 0 else self.evaluate(arg)
            for i, arg in enumerate(node.args)
            if arg.kind != "keyword"
        ]
        keywords = {arg.text: self.evaluate(arg.args[0]) for arg in node.args if arg.kind == "keyword"}
        if ufunc := _ELEMENTWISE.get(node.text):
            if keywords or len(positional) != ufunc.nin:
                expected = "one argument" if ufunc.nin == 1 else "two arguments"
                raise InputError(f"In {node}, {node.text} takes {expected}.")
            return ufunc(*(self._vector_or_constant(value, node) for value in positional))
        function = self._functions[node.text]
        signature = inspect.signature(function)
        try:
            signature.bind(node, *positional, **keywords)
        except TypeError:
            names = ", ".join(list(signature.parameters)[1:])
            raise InputError(f"The arguments of {node} do not fit {node.text}({names}).") from None
        return function(node, *positional, **keywords)

    def _check_function(self, name: str) -> None:
        if name in _ADVICE_ON_OTHER_TOOLS:
            raise InputError(f"A formula has no function {name} here. {_ADVICE_ON_OTHER_TOOLS[name]}")
        if name not in self._functions and name not in _ELEMENTWISE:
            known = sorted([*self._functions, *_ELEMENTWISE], key=str.casefold)
            hint = suggestion(name, known) or f" If {name} (...) is a column's name, put it in backticks."
            raise InputError(f"A formula has no function {name}.{hint} It has {listing(known, 40)}.")

    def _factor(self, node: Node, x: Any, levels: Any = None, labels: Any = None) -> Factor:
        """Return x as a factor in the order of `levels`. A level that no row has is left out, as R's lm does."""
        factor = as_factor(self._in_every_row(x))
        if levels is None and labels is None:
            return factor
        if levels is None:  # other rows may lack a level, and the labels must not then move up
            levels = self._remembered(f"codes of {node}", lambda: factor.levels)
        listed = levels if isinstance(levels, list) else [levels]
        if not listed or not all(isinstance(level, str | float | np.bool_) for level in listed):
            raise InputError(f'In {node}, list the levels, as in levels = c("low", "high").')
        codes = [self._code_of(level, factor, node, must_occur=False) for level in listed]
        present = [code for code in codes if code >= 0]
        if len(set(present)) < len(present):
            raise InputError(f"{node} lists a level twice. Give each once.")
        is_unlisted = ~np.isin(factor.codes, present)
        if is_unlisted.any():
            position = int(np.argmax(is_unlisted))
            raise InputError(
                f"{listing(node.columns)} is {factor.levels[factor.codes[position]]} in {self.where(position)}, which "
                f"{node} does not list. Add it to the levels, or mend that cell."
            )
        self._code_of(listed[0], factor, node)  # without its reference, every comparison would be another
        names = [factor.levels[code] for code in present]
        if labels is not None:
            names = [name for name, code in zip(_checked_labels(node, labels, listed), codes, strict=True) if code >= 0]
        return Factor(np.argsort(present)[factor.codes], names)

    def _relevel(self, node: Node, x: Any, ref: Any) -> Factor:
        """Return x as a factor whose first level is `ref`."""
        factor = as_factor(self._in_every_row(x))
        reference = self._code_of(ref, factor, node)
        order = np.argsort(np.arange(len(factor.levels)) != reference, kind="stable")
        return Factor(np.argsort(order)[factor.codes], [factor.levels[code] for code in order])
