"""Parse the text of a formula into a tree of nodes, with R's precedence of operators.

The parser climbs precedences: it reads an operand, and then takes every operator that binds more tightly than the one
to its left. Priors and --derive expressions are parsed here too.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NoReturn

from workbench.common.errors import InputError
from workbench.common.words import backticked
from workbench.size_limits import MAX_FORMULA_CHARACTERS, MAX_FORMULA_DEPTH

FACTOR_FUNCTIONS = ("factor", "C", "as.factor", "ordered")
SPLINE_FUNCTIONS = ("bs", "ns", "rcs")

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
_OTHER_SPELLINGS = {"**": "^", "−": "-"}
_TRUTH_VALUES = {"TRUE": "TRUE", "True": "TRUE", "FALSE": "FALSE", "False": "FALSE"}

# An operator with a higher precedence binds more tightly.
_PRECEDENCE = {"~": 1, "|": 2, "||": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9, "^": 11}
_PRECEDENCE |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 5)
_PREFIX_PRECEDENCE = {"!": 4, "-": 10, "+": 10}


@dataclass(frozen=True)
class Node:
    """A part of a formula, with the parts that it is made of in `args`.

    A whole sum is one node, whose subtracted parts are negations, so that a long formula is not a deep one.
    """

    kind: Literal["column", "number", "text", "truth", "dot", "call", "keyword", "operator", "brackets", "sum"]
    text: str = ""
    args: tuple["Node", ...] = ()

    def __str__(self) -> str:
        parts = [str(arg) for arg in self.args]
        match self.kind:
            case "column":
                return backticked(self.text)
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
                separator = self.text if self.text in ("^", ":") else f" {self.text} "
                return separator.join(parts)
        return self.text

    @property
    def label(self) -> str:
        """The text that stands for this node in a coefficient's name. A column has no backticks there."""
        return self.text if self.kind == "column" else str(self)

    @property
    def columns(self) -> list[str]:
        """The names of the columns within this node, in the order of their first mention."""
        return list(dict.fromkeys(node.text for node in self.walk() if node.kind == "column"))

    def is_operator(self, *symbols: str, operands: int = 2) -> bool:
        """Return whether this is one of these operators, with so many operands."""
        return self.kind == "operator" and self.text in symbols and len(self.args) == operands

    def is_call(self, *functions: str) -> bool:
        """Return whether this is a call of one of these functions."""
        return self.kind == "call" and self.text in functions

    def walk(self) -> Iterator["Node"]:
        """Yield this node, and then every node within it."""
        yield self
        for arg in self.args:
            yield from arg.walk()


_ORDERED_IS_TRUE = Node("keyword", "ordered", (Node("truth", "TRUE"),))


def unwrapped(node: Node, wrappers: tuple[str, ...] = ("I", "as.numeric")) -> Node:
    """Return the node without any brackets or calls of `wrappers` around it. The default ones change no value."""
    while node.args and (node.kind == "brackets" or node.is_call(*wrappers)):
        node = node.args[0]
    return node


def parse(source: str) -> Node:
    """Return the tree of one expression, or raise an InputError that says where it cannot be read."""
    first, *others = parse_parts(source)
    if others:
        raise InputError(f"“{source[:200]}” cannot be read at its semicolon. Give one thing at a time.")
    return first


def parse_parts(source: str) -> list[Node]:
    """Return a tree for each of the expressions that semicolons separate."""
    if len(source) > MAX_FORMULA_CHARACTERS:
        raise InputError(
            f"The formula has {len(source):,} characters, and the limit is {MAX_FORMULA_CHARACTERS:,}. "
            "`y ~ .` takes every column."
        )
    parser = _Parser(unicodedata.normalize("NFC", source).strip())
    trees = [parser.expression(0, 0)]
    while parser.takes(";") and parser.kind != "end":
        trees.append(parser.expression(0, 0))
    if parser.kind != "end":
        parser.fail("an operator such as +. A name with spaces or signs goes in backticks, as in `body weight`")
    return trees


class _Parser:
    """A cursor in the source. The current token is `text`, from `start` to `end`, and `kind` is its group in _TOKEN."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.start = self.end = 0
        self.kind = self.text = ""
        self.advance()

    def advance(self) -> None:
        """Move to the next token."""
        self.start = self.end
        if match := _TOKEN.match(self.source, self.end):
            self.kind = match.lastgroup or ""
            self.end = match.end()
            self.text = match[self.kind]
            if self.kind == "symbol":
                self.text = _OTHER_SPELLINGS.get(self.text, self.text)
        elif self.end < len(self.source):
            self.fail("a name or an operator. A name with other signs goes in backticks, as in `weight (kg)`")
        else:
            self.kind, self.text = "end", ""

    def fail(self, expected: str) -> NoReturn:
        rest = self.source[self.start :].strip()
        place = f"at “{rest[:30]}”" if rest else "at its end"
        raise InputError(f"“{self.source[:200]}” cannot be read {place}: expected {expected}.")

    def takes(self, symbol: str) -> bool:
        """Move past the current token if it is this symbol, and return whether it was."""
        if (self.kind, self.text) != ("symbol", symbol):
            return False
        self.advance()
        return True

    def expression(self, outer_precedence: int, depth: int) -> Node:
        """Read as far as the operators bind more tightly than `outer_precedence`."""
        if depth > MAX_FORMULA_DEPTH:
            raise InputError(
                f"The formula is nested more than {MAX_FORMULA_DEPTH} deep. Compute that part as a column of the table."
            )
        left = self.operand(depth)
        while self.kind == "symbol" and _PRECEDENCE.get(self.text, 0) > outer_precedence:
            symbol = self.text
            precedence = _PRECEDENCE[symbol]
            self.advance()
            if symbol in ("+", "-"):
                left = _added(left, symbol, self.expression(precedence, depth + 1))
                continue
            depth += 1  # unlike a sum, a chain of these deepens the tree
            if symbol == "^":
                precedence -= 1  # so that a^b^c is a^(b^c)
            left = Node("operator", symbol, (left, self.expression(precedence, depth + 1)))
        return left

    def operand(self, depth: int) -> Node:
        kind, text = self.kind, self.text
        if kind == "symbol" and text in _PREFIX_PRECEDENCE:
            self.advance()
            inner = self.expression(_PREFIX_PRECEDENCE[text], depth + 1)
            return inner if text == "+" else Node("operator", text, (inner,))
        if self.takes("("):
            inner = self.expression(0, depth + 1)
            if not self.takes(")"):
                self.fail("a closing bracket, or an operator")
            return Node("brackets", args=(inner,))
        if kind in ("symbol", "end"):
            self.fail("a column's name, as in y ~ x")
        self.advance()
        if kind == "name" and self.takes("("):
            return _call(text, self.arguments(depth))
        return _leaf(kind, text)

    def arguments(self, depth: int) -> tuple[Node, ...]:
        """Read a call's arguments, and its closing bracket."""
        arguments: list[Node] = []
        while not self.takes(")"):
            if arguments and not self.takes(","):
                self.fail("a comma or a closing bracket")
            argument = self.expression(0, depth + 1)
            if argument.kind == "column" and self.takes("="):
                argument = Node("keyword", argument.text, (self.expression(0, depth + 1),))
            arguments.append(argument)
        return tuple(arguments)


def _added(left: Node, sign: str, right: Node) -> Node:
    if sign == "-":
        right = Node("operator", "-", (right,))
    earlier = left.args if left.kind == "sum" else (left,)
    return Node("sum", args=(*earlier, right))


def _call(function: str, arguments: tuple[Node, ...]) -> Node:
    if function == "factor" and _ORDERED_IS_TRUE in arguments:
        return Node("call", "ordered", tuple(argument for argument in arguments if argument != _ORDERED_IS_TRUE))
    return Node("call", function.removeprefix("np."), arguments)


def _leaf(token_kind: str, text: str) -> Node:
    if token_kind == "number":
        return Node("number", text)
    if token_kind == "text":
        return Node("text", text[1:-1])
    if token_kind == "name" and text == ".":
        return Node("dot", text)
    if token_kind == "name" and text in _TRUTH_VALUES:
        return Node("truth", _TRUTH_VALUES[text])
    return Node("column", " ".join(text.split()))
