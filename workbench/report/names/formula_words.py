"""A formula's variables and terms in a reader's words, made from its syntax tree."""

from functools import lru_cache

from workbench.common.words import listing
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.terms import FormulaTerm, read_formula, term_label
from workbench.results.records.regression_results import RegressionResult
from workbench.size_limits import MAX_MODELS

_WRAPPERS = (*FACTOR_FUNCTIONS, "relevel", "I", "as.numeric", "offset", "cbind")
_CURVES = {
    "poly": ("a polynomial", ("degree", "raw")),
    "bs": ("a B-spline", ("df", "knots", "degree")),
    "ns": ("a natural cubic spline", ("df", "knots")),
    "rcs": ("a restricted cubic spline", ("parms",)),
}
_DETAILS = {"degree": "degree {}", "df": "{} df", "parms": "{} knots"}
_PREFIXES = {"scale": "standardised ", "sqrt": "√", "log2": "log₂ ", "log10": "log₁₀ ", "log": "log "}
_SIGNS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "*": "×", "-": "−", "&": "and", "|": "or", "%in%": "is", ":": "×"}
# A comparison where it holds, and where it does not.
_SIDES = {
    ">": ("over {}", "at most {}"),
    ">=": ("at least {}", "under {}"),
    "<": ("under {}", "at least {}"),
    "<=": ("at most {}", "over {}"),
    "==": ("{}", "other than {}"),
    "%in%": ("{}", "other than {}"),
    "!=": ("other than {}", "{}"),
}


def _bare(node: Node) -> Node:
    while node.args and (node.kind == "brackets" or (node.kind == "call" and node.text in _WRAPPERS)):
        node = node.args[0]
    return node


def words_of(node: Node) -> str:
    node = _bare(node)
    parts = [words_of(arg) for arg in node.args if arg.kind != "keyword"]
    if node.kind == "sum":
        return " + ".join(parts).replace("+ −", "− ")
    tight = [_tight(arg) for arg in node.args if arg.kind != "keyword"]
    if node.kind == "operator":
        if len(parts) == 1:
            return {"-": "−", "!": "not "}[node.text] + tight[0]
        if node.text == "^":
            return tight[0] + {"2": "²", "3": "³"}.get(parts[1], f" to the power {tight[1]}")
        if node.text in "&|":
            parts = [
                own if _bare(arg).is_operator(*{"&", "|"} - {node.text}) else part
                for arg, part, own in zip(node.args, parts, tight, strict=True)
            ]
        return f" {_SIGNS.get(node.text, node.text)} ".join(tight if node.text in "*/" else parts)
    if node.kind != "call" or not parts:
        return node.text
    if node.text in _CURVES:
        return f"a curve in {parts[0]}"
    if node.text in ("c", "strata"):
        return listing(parts, 6, "or" if node.text == "c" else "and")
    if node.text == "Surv":
        return f"the time to {parts[-1]}"
    if node.text == "log" and (base := _settings(node, "base").get("base")):
        return f"log to base {words_of(base)} of {tight[0]}"
    if node.text == "scale" and (settings := _settings(node, "center", "scale")):
        return f"{'centred' if str(settings.get('scale')) == 'FALSE' else 'rescaled'} {tight[0]}"
    return _PREFIXES[node.text] + tight[0] if node.text in _PREFIXES else f"{node.text} of {listing(tight)}"


def _settings(call: Node, *names: str) -> dict[str, Node]:
    """Its arguments after the first, by name."""
    placed = dict(zip(names, (arg for arg in call.args[1:] if arg.kind != "keyword"), strict=False))
    return placed | {arg.text: arg.args[0] for arg in call.args if arg.kind == "keyword"}


def full_words(term: FormulaTerm) -> str:
    """With what sets it apart from another term of the same column."""
    if len(term) == 1 and term[0].kind == "call" and term[0].text in FACTOR_FUNCTIONS:
        return f"{words_of(term[0])} as categories"
    return " × ".join(_curve_words(_bare(node)) if is_curve(node) else words_of(node) for node in term)


def _curve_words(call: Node) -> str:
    kind, names = _CURVES[call.text]
    details = []
    for name, value in _settings(call, *names).items():
        is_places = name == "knots" or value.kind == "call"
        text = listing(map(words_of, value.args), 8) if value.kind == "call" else words_of(value)
        details += [f"knots at {text}" if is_places else _DETAILS.get(name, "").format(text)]
    return f"{kind} in {words_of(call.args[0])}" + f" ({'; '.join(filter(None, details))})" * any(details)


def _tight(node: Node) -> str:
    return f"({words_of(node)})" if _bare(node).kind in ("sum", "operator") else words_of(node)


def term_words(term: FormulaTerm) -> str:
    return " × ".join(map(words_of, term)) or "the intercept"


def level_words(node: Node, level: str) -> tuple[str, str]:
    """The variable and its level. Those of a comparison are its subject and a side, as in week over 2."""
    bare = _bare(node)
    if level not in ("True", "False") or bare.kind != "operator":
        return words_of(node), level
    if not bare.is_operator(*_SIDES):
        return _tight(node), "yes" if level == "True" else "no"
    return words_of(bare.args[0]), _SIDES[bare.text][level == "False"].format(words_of(bare.args[1]))


def is_curve(node: Node) -> bool:
    bare = _bare(node)
    return bare.kind == "call" and bare.text in _CURVES


def basis_words(node: Node, column: int) -> str:
    """One of the columns that a variable has, counted from 1."""
    if is_curve(node):
        return f"term {column} of the curve in {words_of(_bare(node).args[0])}"
    return f"{words_of(node)} {column}"


class FormulaWords:
    """Looks up the variables and the terms that a model's records refer to by their labels."""

    def __init__(self, text: str, dot: tuple[str, ...], further: tuple[str, ...]) -> None:
        self.formula = formula = read_formula(text, dot)
        strata = Node("call", "strata", formula.strata)
        roots = (formula.outcome, *formula.predictors, *formula.groups, strata)
        nodes = [node for root in roots for node in root.walk() if node.args or node.kind == "column"]
        self._nodes = {node.label: node for node in (*nodes, *roots)}
        self._terms = {term_label(term): term_words(term) for term in formula.terms}
        self._terms |= {term_label(term.group): term_words(term.group) for term in formula.random}
        for part in further:
            terms = formula.parts[part].terms if part in formula.parts else [(strata,)]
            self._terms |= {f"{part} ~ {term_label(term)}": f"{term_words(term)} (for {part})" for term in terms}

    def node(self, label: str) -> Node:
        return self._nodes.get(label) or Node("column", label)

    def variable(self, label: str) -> str:
        return words_of(self.node(label))

    def level(self, variable: str, level: str) -> tuple[str, str]:
        return level_words(self.node(variable), level)

    def term(self, label: str) -> str:
        return self._terms.get(label, label)

    @property
    def outcome(self) -> str:
        node = self.formula.outcome
        if (node.kind, node.text) == ("call", "cbind"):
            return f"{words_of(node)} against {words_of(node.args[1])}"
        return words_of(node)

    @property
    def exposure(self) -> str:
        """That of which the offset is the log."""
        first, *others = map(_bare, self.formula.offsets)
        is_log = (first.kind, first.text, len(first.args)) == ("call", "log", 1)
        return _tight(first.args[0]) if is_log and not others else "exposure (the exponential of the offset)"

    @property
    def groupings(self) -> list[str]:
        return list(dict.fromkeys(term_words(term.group) for term in self.formula.random))


_cached = lru_cache(maxsize=MAX_MODELS)(FormulaWords)


def formula_words(regression: RegressionResult) -> FormulaWords:
    return _cached(regression.formula, regression.dot, tuple(regression.meanings))
