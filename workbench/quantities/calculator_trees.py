"""Translate a formula's variables into small trees of arithmetic, which the report's calculator can evaluate.

A tree is a list that begins with its operation:

    ["number", value]
    ["input", position]                     the value of one of the user's inputs
    ["pick", position, values]              the value for the level that is chosen in that input
    ["piecewise", tree, breaks, pieces]     each piece is [centre, half-width, a polynomial's coefficients]
    [operator or function, *trees]
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, SPLINE_FUNCTIONS, Node
from workbench.formula.language.variables import Factor, Memory, Variables, learnt_levels
from workbench.formula.meaning.inputs import Input
from workbench.likelihood.rowwise.expression import Expr

type Tree = list[Any]

_ALWAYS_CUBIC = ("ns", "rcs")
_BASES = (*SPLINE_FUNCTIONS, "poly", "scale")
_MAKING_FACTORS = (*FACTOR_FUNCTIONS, "relevel")
_OPERATORS = {"neg": "-", "mul": "*"}  # where the page's name differs from an expression's
_NEGLIGIBLE = 1e-11  # of a polynomial's coefficient beside its largest, where it is only rounding


class UntranslatableError(Exception):
    """The page's small interpreter has no such operation."""


class _Choice(NamedTuple):
    """An input that is chosen from a list."""

    position: int
    variables: Variables  # with a row for each of its levels


def tree_of_expression(expr: Expr) -> Tree:
    """Return the tree of an inverse link, whose one input is the linear predictor."""
    if expr.op == "predictor":
        return ["input", 0]
    if expr.op == "constant":
        return ["number", expr.value]
    return [_OPERATORS.get(expr.op, expr.op), *map(tree_of_expression, expr.args)]


class Translator:
    """Makes the trees of one model, given its inputs and what its design learnt. It may raise `UntranslatableError`."""

    def __init__(self, inputs: list[Input], memory: Memory) -> None:
        self._memory = memory
        self._inputs = inputs
        self._positions = {item.name: position for position, item in enumerate(inputs)}

    def column(self, node: Node, index: int) -> Tree:
        """Return the tree of a variable's column: a factor's indicator of that level, or that column of a basis."""
        if choice := self._choice_for(node):
            value = choice.variables[node]
            values = value.codes == index if isinstance(value, Factor) else value.reshape(len(value), -1)[:, index]
            return ["pick", choice.position, (values * 1.0).tolist()]
        if levels := learnt_levels(self._memory, node):
            return self._indicator(node, levels[index])
        if node.is_call(*_BASES):
            return self._basis(node, index)
        return self.value(node)

    def value(self, node: Node) -> Tree:
        """Return the tree of a part of a formula whose value is one number."""
        if choice := self._choice_for(node):
            value = choice.variables.evaluate(node)
            if isinstance(value, Factor):
                raise UntranslatableError
            return ["pick", choice.position, (value * 1.0).ravel().tolist()]
        if node.kind == "column":
            return ["input", self._positions[node.text]]
        if node.kind == "number":
            return ["number", float(node.text)]
        if node.kind == "truth":
            return ["number", float(node.text == "TRUE")]
        if node.is_call(*_BASES):
            return self._basis(node, 0)
        return self._operation(node)

    def _choice_for(self, node: Node) -> _Choice | None:
        """Return the input of a variable that has just one, if that has levels. It is then worked out for each."""
        if len(node.columns) != 1:
            return None
        position = self._positions[node.columns[0]]
        item = self._inputs[position]
        if not item.labels:
            return None
        return _Choice(position, _variables(item.name, item.values, self._memory))

    def _indicator(self, node: Node, level: Any) -> Tree:
        """Return the tree that tests for one level of a factor that is made from numbers."""
        argument = node.args[0] if node.text in _MAKING_FACTORS else node
        number = {"True": 1.0, "False": 0.0}.get(str(level), level)
        try:
            return ["==", self.value(argument), ["number", float(number)]]
        except ValueError:
            raise UntranslatableError from None

    def _operation(self, node: Node) -> Tree:
        if node.is_operator("%in%") and node.args[1].text == "c":
            subject, listed = node.args
            return ["|", *(["==", self.value(subject), self.value(item)] for item in listed.args)]
        if node.kind in ("text", "keyword") or node.text in (*_MAKING_FACTORS, "c", "%in%"):
            raise UntranslatableError
        # The base of a logarithm becomes its second operand.
        operands = [arg.args[0] if arg.kind == "keyword" and arg.text == "base" else arg for arg in node.args]
        is_sum = node.kind in ("sum", "brackets") or node.text in ("I", "as.numeric")  # perhaps of just one operand
        return ["+" if is_sum else node.text, *map(self.value, operands)]

    def _basis(self, node: Node, index: int) -> Tree:
        """Return a column of a basis as a piecewise polynomial.

        Each basis is a polynomial between its knots, so interpolation at Chebyshev points recovers it exactly.
        """
        if not node.args or node.args[0].kind == "keyword":
            raise UntranslatableError
        breaks = _breaks(node.text, np.array(self._memory.get(str(node), [0.0]), float))
        degree = 3 if node.text in _ALWAYS_CUBIC else max(3, self._basis_at(node, breaks).shape[1])
        chebyshev = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
        pieces = []
        for centre, half_width in zip((breaks[1:] + breaks[:-1]) / 2, np.diff(breaks) / 2, strict=True):
            values = self._basis_at(node, centre + half_width * chebyshev)[:, index]
            coefficients = np.polyfit(chebyshev, values, degree)
            is_negligible = np.abs(coefficients) < _NEGLIGIBLE * np.abs(coefficients).max()
            pieces.append([centre, half_width, np.where(is_negligible, 0, coefficients).tolist()])
        return ["piecewise", self.value(node.args[0]), breaks[1:-1].tolist(), pieces]

    def _basis_at(self, node: Node, x: Array) -> Array:
        """Return the columns of a basis where its argument, whatever that is made from, has these values."""
        of_x = Node("call", node.text, (Node("column", "x"), *node.args[1:]))
        memory = {str(of_x): self._memory[str(node)]} if str(node) in self._memory else {}
        return np.asarray(_variables("x", x, memory).evaluate(of_x)).reshape(len(x), -1)


def _variables(name: str, values: list[Any] | Array, memory: Memory) -> Variables:
    return Variables(pd.DataFrame({name: values}), memory, str, learning=False)


def _breaks(basis: str, learnt: Array) -> Array:
    """Return the ends of the intervals on which to interpolate, given what the basis learnt from the table.

    A spline has one between each pair of knots, and one beyond each end. Any other basis is a single polynomial, so
    any interval would do, and one that covers the data keeps the most digits.
    """
    if basis in SPLINE_FUNCTIONS:
        knots = np.unique(learnt)
        return np.concatenate([[2 * knots[0] - knots[-1]], knots, [2 * knots[-1] - knots[0]]])
    # An orthogonal polynomial learns a centre and a sum of squares for each degree, and scale() a centre and an SD.
    is_orthogonal = len(learnt) > 2
    spread = np.sqrt(learnt[3] / learnt[1]) if is_orthogonal else (abs(learnt[-1]) or 1.0)
    return np.asarray(learnt[0] + 2 * spread * np.array([-1, 1]))
