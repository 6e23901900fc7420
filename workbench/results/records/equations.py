"""Equations as trees. The page typesets them, and a user's names in them are only ever text."""

from typing import Literal

from workbench.results.records.base import Record

_BINDING = {"=": 0, "<": 0, "≤": 0, ">": 0, "≥": 0, "+": 1, "−": 1, "neg": 2, "·": 3, "/": 3, "^": 4}


class Math(Record):
    kind: Literal["name", "column", "number", "call", "operation"]
    text: str
    args: tuple["Math", ...] = ()

    def needs_brackets(self, position: int) -> bool:
        """Whether the operand in this position binds less tightly than the operation does."""
        operand = self.args[position]
        if operand.kind != "operation" or operand.text not in _BINDING or self.text == "list":
            return False
        if self.text == "index":
            return position == 0
        strict = (position > 0 and self.text in ("−", "/")) or self.text in ("^", "neg")
        return _BINDING[operand.text] < _BINDING.get(self.text, 0) + strict

    def __str__(self) -> str:
        if self.kind != "operation":
            return f"{self.text}({', '.join(map(str, self.args))})" if self.kind == "call" else self.text
        parts = [f"({arg})" if self.needs_brackets(i) else str(arg) for i, arg in enumerate(self.args)]
        if self.text in ("list", "index"):
            return f"{parts.pop(0) if self.text == 'index' else ''}[{', '.join(parts)}]"
        return f"−{parts[0]}" if self.text == "neg" else f" {self.text} ".join(parts)


class Equation(Record):
    part: Literal["stochastic", "systematic", "potential", "latent", "derived", "prior"]
    left: Math
    relation: Literal["~", "="]
    right: Math


def name(text: str) -> Math:
    return Math(kind="name", text=text)


def number(value: float) -> Math:
    return Math(kind="number", text=f"{value:.4g}".replace("inf", "∞"))


def call(function: str, *args: Math) -> Math:
    return Math(kind="call", text=function, args=args)


def operation(symbol: str, *args: Math) -> Math:
    if symbol == "+":  # a long sum stays one level deep
        args = tuple(
            part for arg in args for part in (arg.args if (arg.kind, arg.text) == ("operation", "+") else [arg])
        )
    return Math(kind="operation", text=symbol, args=args)
