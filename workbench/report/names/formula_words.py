"""This module puts a formula's variables and terms into a reader's words, from the formula's syntax tree."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from workbench.common.words import listing
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node, unwrapped
from workbench.formula.language.terms import FormulaTerm, read_formula, term_label
from workbench.formula.language.variables import labels_argument
from workbench.formula.meaning.time_unit import time_unit
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.size_limits import MAX_MODELS


class _Curve(NamedTuple):
    words: str
    arguments: tuple[str, ...]  # after the first, in their order


class _Sides(NamedTuple):
    when_true: str
    when_false: str


# Calls that a reader need not be told of: each is called by the name of its first argument.
_WRAPPERS = (*FACTOR_FUNCTIONS, "relevel", "I", "as.numeric", "offset", "cbind")
_CURVES = {
    "poly": _Curve("a polynomial", ("degree", "raw")),
    "bs": _Curve("a B-spline", ("df", "knots", "degree")),
    "ns": _Curve("a natural cubic spline", ("df", "knots")),
    "rcs": _Curve("a restricted cubic spline", ("parms",)),
}
_UNARY_SIGNS = {"-": "−", "!": "not "}
_POWERS = {"2": "²", "3": "³"}
_DETAILS = {"degree": "degree {}", "df": "{} df", "parms": "{} knots"}
_PREFIXES = {"scale": "standardised ", "sqrt": "√", "log2": "log₂ ", "log10": "log₁₀ ", "log": "log "}
_SIGNS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "*": "×", "-": "−", "&": "and", "|": "or", "%in%": "is", ":": "×"}
_SIDES = {
    ">": _Sides("over {}", "at most {}"),
    ">=": _Sides("at least {}", "under {}"),
    "<": _Sides("under {}", "at least {}"),
    "<=": _Sides("at most {}", "over {}"),
    "==": _Sides("{}", "other than {}"),
    "%in%": _Sides("{}", "other than {}"),
    "!=": _Sides("other than {}", "{}"),
}


def _bare(node: Node) -> Node:
    return unwrapped(node, _WRAPPERS)


def _words_of(node: Node) -> str:
    """Return a part of a formula in words, such as "log dose" for log(dose)."""
    node = _bare(node)
    operands = [arg for arg in node.args if arg.kind != "keyword"]
    if node.kind == "sum":
        return " + ".join(map(_words_of, operands)).replace("+ −", "− ")
    if node.kind == "operator":
        return _operator_words(node.text, operands)
    if node.kind == "call" and operands:
        return _call_words(node, operands)
    return node.text


def _operator_words(operator: str, operands: list[Node]) -> str:
    if operator == "!" and _bare(operands[0]).is_call("is.na"):
        return f"{_words_of(_bare(operands[0]).args[0])} is known"
    if len(operands) == 1:
        return _UNARY_SIGNS[operator] + _bracketed(operands[0])
    if operator == "^":
        base, exponent = operands
        return _bracketed(base) + _POWERS.get(_words_of(exponent), f" to the power {_bracketed(exponent)}")
    if operator in ("*", "/"):
        parts = [_bracketed(operand) for operand in operands]
    elif operator in ("&", "|"):
        other = "|" if operator == "&" else "&"  # "a and b or c" could be read in two ways
        parts = [_bracketed(arg) if _bare(arg).is_operator(other) else _words_of(arg) for arg in operands]
    else:
        parts = [_words_of(operand) for operand in operands]
    return f" {_SIGNS.get(operator, operator)} ".join(parts)


def _call_words(call: Node, operands: list[Node]) -> str:
    function = call.text
    if function in _CURVES:
        return f"a curve in {_words_of(operands[0])}"
    if function in ("c", "strata"):
        return listing(map(_words_of, operands), 6, last="or" if function == "c" else "and")
    if function == "Surv" and surv_arguments(call).censoring != "right":
        return "the time to the event"
    if function == "Surv":
        return f"the time to {_words_of(operands[-1])}"
    if function == "is.na":
        return f"{_words_of(operands[0])} is missing"
    subject = _bracketed(operands[0])
    if function == "log" and "base" in _settings(call, "base"):
        return f"log to base {_words_of(_settings(call, 'base')['base'])} of {subject}"
    if function == "scale" and _settings(call, "center", "scale"):
        is_only_centred = str(_settings(call, "center", "scale").get("scale")) == "FALSE"
        return f"centred {subject}" if is_only_centred else f"rescaled {subject}"
    if function in _PREFIXES:
        return _PREFIXES[function] + subject
    return f"{function} of {listing(map(_bracketed, operands))}"


def _settings(call: Node, *names: str) -> dict[str, Node]:
    """Return a call's arguments after the first, by name. `names` are those of the positional ones."""
    positional = dict(zip(names, (arg for arg in call.args[1:] if arg.kind != "keyword"), strict=False))
    return positional | {arg.text: arg.args[0] for arg in call.args if arg.kind == "keyword"}


def _full_words(term: FormulaTerm) -> str:
    """Return a term in words, with what sets it apart from another term of the same column."""
    if len(term) == 1 and term[0].kind == "call" and term[0].text in FACTOR_FUNCTIONS and not labels_argument(term[0]):
        return f"{_words_of(term[0])} as categories"
    return " × ".join(_curve_words(_bare(node)) if is_curve(node) else _words_of(node) for node in term)


def _curve_words(call: Node) -> str:
    curve = _CURVES[call.text]
    details = []
    for name, value in _settings(call, *curve.arguments).items():
        if value.kind == "call":  # such as c(40, 60)
            details.append(f"knots at {listing(map(_words_of, value.args), 8)}")
        elif name == "knots":
            details.append(f"knots at {_words_of(value)}")
        elif name in _DETAILS:
            details.append(_DETAILS[name].format(_words_of(value)))
    words = f"{curve.words} in {_words_of(call.args[0])}"
    return f"{words} ({'; '.join(details)})" if details else words


def _bracketed(node: Node) -> str:
    """Return a node in words, in brackets if it has an operator."""
    return f"({_words_of(node)})" if _bare(node).kind in ("sum", "operator") else _words_of(node)


def _level_words(node: Node, level: str) -> tuple[str, str]:
    """Return a variable and its level in words. Those of a comparison are its subject and a side: "week", "over 2"."""
    bare = _bare(node)
    if level not in ("True", "False") or bare.kind != "operator":
        return _words_of(node), level
    if not bare.is_operator(*_SIDES):
        return _bracketed(node), "yes" if level == "True" else "no"
    subject, bound = bare.args
    sides = _SIDES[bare.text]
    side = sides.when_true if level == "True" else sides.when_false
    return _words_of(subject), side.format(_words_of(bound))


def is_curve(node: Node) -> bool:
    """Return whether a variable is a polynomial or a spline."""
    bare = _bare(node)
    return bare.kind == "call" and bare.text in _CURVES


def _basis_words(node: Node, column: int) -> str:
    """Return the name of one of the columns that a variable has, counted from 1."""
    if is_curve(node):
        return f"term {column} of the curve in {_words_of(_bare(node).args[0])}"
    return f"{_words_of(node)} {column}"


class FormulaWords:
    """The words for the variables and terms of one formula, which its model's records refer to by their labels.

    Every name of a column that a reader sees comes through here, so that --label reaches it.
    """

    def __init__(
        self, text: str, dot: tuple[str, ...], further: tuple[str, ...], names: tuple[tuple[str, str], ...]
    ) -> None:
        formula = read_formula(text, dot)
        self.formula = formula
        self._names = dict(names)
        strata = Node("call", "strata", formula.strata)
        roots = (formula.outcome, *formula.predictors, *formula.groups, strata)
        nodes = [node for root in roots for node in root.walk() if node.args or node.kind == "column"]
        self._nodes = {node.label: node for node in (*nodes, *roots)}
        self._terms = {term_label(term): self.product(term) for term in formula.terms}
        self._terms |= {term_label(term.group): self.product(term.group) for term in formula.random}
        for part in further:
            terms = formula.parts[part].terms if part in formula.parts else [(strata,)]
            self._terms |= {f"{part} ~ {term_label(term)}": f"{self.product(term)} (for {part})" for term in terms}

    def node(self, label: str) -> Node:
        """Return the node with this label. One that the formula lacks is taken for a column."""
        return self._nodes.get(label) or Node("column", label)

    def _named(self, node: Node) -> Node:
        """Return the node with a column called by the user's words in place of each part that has some."""
        if (node.args or node.kind == "column") and node.label in self._names:
            return Node("column", self._names[node.label])
        return replace(node, args=tuple(map(self._named, node.args)))

    def is_named(self, label: str) -> bool:
        """Return whether a variable has been given words of its own."""
        return _bare(self.node(label)).label in self._names

    def of(self, node: Node) -> str:
        """Return a part of a formula, or of a condition, in words."""
        return _words_of(self._named(node))

    def variable(self, label: str) -> str:
        """Return a variable or a column in words."""
        return self.of(self.node(label))

    def variables(self, labels: Iterable[str], most: int = 8, last: str = "and") -> str:
        """Return several variables or columns as a sentence lists them."""
        return listing(map(self.variable, labels), most, last)

    def level(self, variable: str, level: str) -> tuple[str, str]:
        """Return a variable and one of its levels in words."""
        node = self._named(self.node(variable))
        if self.is_named(variable) and level in ("True", "False"):
            level = "yes" if level == "True" else "no"
        return _level_words(node, level)

    def before_level(self, variable: str) -> str:
        """Return what parts a variable from its level in a table. A label may have several words, and needs a colon."""
        return ": " if self.is_named(variable) else " "

    def basis(self, variable: str, column: int) -> str:
        """Return the name of one of the columns that a variable has, counted from 1."""
        return _basis_words(self._named(self.node(variable)), column)

    def term(self, label: str) -> str:
        """Return a term or a grouping in words."""
        return self._terms.get(label) or self.variable(label)

    def product(self, term: FormulaTerm) -> str:
        """Return a term in words, such as "age × sex"."""
        return " × ".join(map(self.of, term)) or "the intercept"

    def in_full(self, term: FormulaTerm) -> str:
        """Return a term in words, with what sets it apart from another term of the same column."""
        return _full_words(tuple(map(self._named, term)))

    @property
    def outcome(self) -> str:
        """The outcome in words."""
        node = self.formula.outcome
        if node.kind == "call" and node.text == "cbind":
            return f"{self.of(node)} against {self.of(node.args[1])}"
        return self.of(node)

    @property
    def exposure(self) -> str:
        """The exposure in words, which is that of which the offset is the log."""
        first, *others = map(_bare, self.formula.offsets)
        is_natural_log = first.kind == "call" and first.text == "log" and len(first.args) == 1
        if is_natural_log and not others:
            return _bracketed(self._named(first.args[0]))
        return "exposure (the exponential of the offset)"

    @property
    def groupings(self) -> list[str]:
        """What the random effects are grouped by, in words."""
        return list(dict.fromkeys(self.product(term.group) for term in self.formula.random))

    @property
    def time_unit(self) -> str | None:
        """The unit of a time to an event, such as "days", if it is known."""
        return time_unit(self.formula, self._names)

    def time(self, time: float) -> str:
        """Return a time as it follows "by" or "at": "365 days" or, with no known unit, "time 365"."""
        unit = self.time_unit
        if unit is None:
            return f"time {time:g}"
        return f"{time:g} {unit.removesuffix('s') if time == 1 else unit}"


_cached = lru_cache(maxsize=MAX_MODELS)(FormulaWords)


def needs_its_variable(level: str) -> bool:
    """Return whether a level, such as "yes" or "2", says nothing without the name of its variable."""
    return level.casefold() in ("true", "false", "yes", "no") or not any(map(str.isalpha, level))


def formula_words(regression: RegressionResult) -> FormulaWords:
    """Return the words for a regression's formula, which is parsed only once."""
    return _cached(regression.formula, regression.dot, tuple(regression.meanings), tuple(regression.labels.items()))


def column_words(model: ModelResult, column: str) -> str:
    """Return a column in words, for a model that may be written by hand."""
    return formula_words(model.regression).variable(column) if model.regression else column
