"""The text of a formula to a tree, with R's precedence."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NoReturn

from workbench.common.errors import InputError
from workbench.common.words import written
from workbench.size_limits import MAX_FORMULA_CHARACTERS, MAX_FORMULA_DEPTH

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))
      | `(?P<quoted>[^`]+)`
      | (?P<name>(?:[^\W\d]|\.)[\w.\u0300-\u036f\u0900-\u0dff]*)
      | (?P<text>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)
      | (?P<symbol>%in%|\*\*|\|\||[=!<>]=|[-−+*/^:|&!<>~(),=;])
    )""",
    re.VERBOSE,
)
_POWER = {"~": 1, "|": 2, "||": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9, "^": 11}
_POWER |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 5)
_CONSTANTS = {"TRUE": "TRUE", "True": "TRUE", "FALSE": "FALSE", "False": "FALSE"}
FACTOR_FUNCTIONS = ("factor", "C", "as.factor", "ordered")


@dataclass(frozen=True)
class Node:
    """A sum is one node, whose subtracted parts are negations, so that a long formula is not a deep one."""

    kind: Literal["column", "number", "text", "truth", "dot", "call", "keyword", "operator", "brackets", "sum"]
    text: str = ""
    args: tuple["Node", ...] = ()

    def __str__(self) -> str:
        parts = list(map(str, self.args))
        match self.kind:
            case "column":
                return written(self.text)
            case "text":
                return f"'{self.text}'" if '"' in self.text else f'"{self.text}"'
            case "call" | "brackets":
                return f"{self.text}({', '.join(parts)})"
            case "keyword":
                return f"{self.text}={parts[0]}"
            case "sum":
                return parts[0] + "".join(f" - {part[1:]}" if part[0] == "-" else f" + {part}" for part in parts[1:])
            case "operator" if len(parts) == 1:
                return self.text + parts[0]
            case "operator":
                return (self.text if self.text in ("^", ":") else f" {self.text} ").join(parts)
        return self.text

    @property
    def label(self) -> str:
        """As it stands in a coefficient's name."""
        return self.text if self.kind == "column" else str(self)

    def is_operator(self, *symbols: str, operands: int = 2) -> bool:
        return self.kind == "operator" and self.text in symbols and len(self.args) == operands

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.text for node in self.walk() if node.kind == "column"))


def unwrapped(node: Node) -> Node:
    """Without brackets, I() or as.numeric(), which change no value."""
    while node.args and (node.kind == "brackets" or (node.kind == "call" and node.text in ("I", "as.numeric"))):
        node = node.args[0]
    return node


_AS_ORDERED = Node("keyword", "ordered", (Node("truth", "TRUE"),))


def parse(source: str) -> Node:
    first, *others = parse_parts(source)
    if others:
        raise InputError(f"“{source[:200]}” cannot be read at its semicolon. Give one thing at a time.")
    return first


def parse_parts(source: str) -> list[Node]:
    """Those that semicolons part."""
    if len(source) > MAX_FORMULA_CHARACTERS:
        raise InputError(
            f"The formula has {len(source):,} characters, and the limit is {MAX_FORMULA_CHARACTERS:,}. "
            "`y ~ .` takes every column."
        )
    parser = _Parser(unicodedata.normalize("NFC", source).strip())
    nodes = [parser.expression(0, 0)]
    while parser.takes(";") and parser.kind != "end":
        nodes.append(parser.expression(0, 0))
    if parser.kind != "end":
        parser.fail("an operator such as +. A name with spaces or signs goes in backticks, as in `body weight`")
    return nodes


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.start, self.end = source, 0, 0
        self.kind = self.text = ""
        self.advance()

    def advance(self) -> None:
        self.start = self.end
        if match := _TOKEN.match(self.source, self.end):
            self.kind, self.end = match.lastgroup or "", match.end()
            self.text = match[self.kind]
            if self.kind == "symbol":
                self.text = {"**": "^", "−": "-"}.get(self.text, self.text)
        elif self.end < len(self.source):
            self.fail("a name or an operator. A name with other signs goes in backticks, as in `weight (kg)`")
        else:
            self.kind, self.text = "end", ""

    def fail(self, expected: str) -> NoReturn:
        rest = self.source[self.start :].strip()
        place = f"at “{rest[:30]}”" if rest else "at its end"
        raise InputError(f"“{self.source[:200]}” cannot be read {place}: expected {expected}.")

    def takes(self, symbol: str) -> bool:
        found = (self.kind, self.text) == ("symbol", symbol)
        if found:
            self.advance()
        return found

    def expression(self, least: int, depth: int) -> Node:
        if depth > MAX_FORMULA_DEPTH:
            raise InputError(
                f"The formula is nested more than {MAX_FORMULA_DEPTH} deep. Compute that part as a column of the table."
            )
        left = self.operand(depth)
        while self.kind == "symbol" and (power := _POWER.get(symbol := self.text, 0)) > least:
            self.advance()
            depth += symbol not in ("+", "-")
            right = self.expression(power - (symbol == "^"), depth + 1)
            if symbol in ("+", "-"):
                right = Node("operator", "-", (right,)) if symbol == "-" else right
                left = Node("sum", args=(*(left.args if left.kind == "sum" else [left]), right))
            else:
                left = Node("operator", symbol, (left, right))
        return left

    def operand(self, depth: int) -> Node:
        kind, text = self.kind, self.text
        if kind == "symbol" and text in ("-", "+", "!"):
            self.advance()
            inner = self.expression(4 if text == "!" else 10, depth + 1)
            return inner if text == "+" else Node("operator", text, (inner,))
        if self.takes("("):
            inner = self.expression(0, depth + 1)
            return (
                Node("brackets", args=(inner,)) if self.takes(")") else self.fail("a closing bracket, or an operator")
            )
        if kind in ("symbol", "end"):
            self.fail("a column's name, as in y ~ x")
        self.advance()
        if kind in ("number", "text"):
            return Node("number", text) if kind == "number" else Node("text", text[1:-1])
        if kind == "name" and self.takes("("):
            arguments = self.arguments(depth)
            if text == "factor" and _AS_ORDERED in arguments:
                return Node("call", "ordered", tuple(own for own in arguments if own != _AS_ORDERED))
            return Node("call", text.removeprefix("np."), arguments)
        if kind == "name" and (text == "." or text in _CONSTANTS):
            return Node("dot", text) if text == "." else Node("truth", _CONSTANTS[text])
        return Node("column", " ".join(text.split()))

    def arguments(self, depth: int) -> tuple[Node, ...]:
        found: list[Node] = []
        while not self.takes(")"):
            if found and not self.takes(","):
                self.fail("a comma or a closing bracket")
            argument = self.expression(0, depth + 1)
            if argument.kind == "column" and self.takes("="):
                argument = Node("keyword", argument.text, (self.expression(0, depth + 1),))
            found.append(argument)
        return tuple(found)
