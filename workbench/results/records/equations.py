"""Equations as trees. The page typesets them, and a user's names in them are only ever text."""

from typing import Literal

from workbench.results.records.base import Record

# How tightly each operator binds. "neg" is the unary minus.
_BINDING = {"=": 0, "<": 0, "≤": 0, ">": 0, "≥": 0, "+": 1, "−": 1, "neg": 2, "·": 3, "/": 3, "^": 4}


class Math(Record):
    """A node of an expression."""

    kind: Literal["name", "column", "number", "call", "operation"]
    text: str  # the name or number, or that of the function or operator
    args: tuple["Math", ...] = ()  # the arguments or operands

    def needs_brackets(self, position: int) -> bool:
        """Return whether the operand in this position binds less tightly than the operation does."""
        operand = self.args[position]
        if operand.kind != "operation" or operand.text not in _BINDING or self.text == "list":
            return False
        if self.text == "index":
            return position == 0
        inner = _BINDING[operand.text]
        outer = _BINDING.get(self.text, 0)
        # Here an operand that binds equally needs them too, as in a − (b − c).
        if self.text in ("^", "neg") or (position > 0 and self.text in ("−", "/")):
            return inner <= outer
        return inner < outer

    def __str__(self) -> str:
        if self.kind == "call":
            return f"{self.text}({', '.join(map(str, self.args))})"
        if self.kind != "operation":
            return self.text
        operands = [f"({arg})" if self.needs_brackets(i) else str(arg) for i, arg in enumerate(self.args)]
        if self.text == "list":
            return f"[{', '.join(operands)}]"
        if self.text == "index":
            return f"{operands[0]}[{', '.join(operands[1:])}]"
        if self.text == "neg":
            return f"−{operands[0]}"
        return f" {self.text} ".join(operands)


class Equation(Record):
    """One line of a model's definition."""

    part: Literal["stochastic", "systematic", "potential", "latent", "derived", "prior"]
    left: Math
    relation: Literal["~", "="]
    right: Math


def name(text: str) -> Math:
    """Return the node for a variable's name."""
    return Math(kind="name", text=text)


def number(value: float) -> Math:
    """Return the node for a number, to four significant digits."""
    return Math(kind="number", text=f"{value:.4g}".replace("inf", "∞"))


def call(function: str, *args: Math) -> Math:
    """Return the node for a function or a distribution with its arguments."""
    return Math(kind="call", text=function, args=args)


def operation(symbol: str, *args: Math) -> Math:
    """Return the node for an operator with its operands. Sums are flattened, so that a long one is no deep tree."""
    operands: list[Math] = []
    for arg in args:
        if symbol == "+" and arg.kind == "operation" and arg.text == "+":
            operands += arg.args
        else:
            operands.append(arg)
    return Math(kind="operation", text=symbol, args=tuple(operands))
