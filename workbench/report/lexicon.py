"""A formula's variables, terms and coefficients in a reader's words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.formula.families import FAMILIES, Kind
from workbench.formula.syntax import FACTOR_FUNCTIONS, Node, parse_parts
from workbench.formula.terms import FormulaTerm
from workbench.results.records import Results
from workbench.results.regression import RegressionResult
from workbench.words import listing, quoted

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
_SPREAD = re.compile(r"(.+)\|(.+)_(sigma|corr)( given .+)?", re.DOTALL)
_THRESHOLD = re.compile(r"threshold\[(.*)\|(.*)\]", re.DOTALL)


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
    is_curve = [_bare(node).kind == "call" and _bare(node).text in _CURVES for node in term]
    return " × ".join(_curve_words(_bare(n)) if own else words_of(n) for n, own in zip(term, is_curve, strict=True))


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


class Part(NamedTuple):
    """Of a coefficient's name."""

    variable: Node
    level: str | None = None  # or the number of a basis's column
    has_reference: bool = False


class Lexicon:
    """Names are read back against the formula, since a column's name or a level may hold any sign."""

    def __init__(self, regression: RegressionResult) -> None:
        self.regression = regression
        nodes = [node for tree in parse_parts(regression.formula) for node in tree.walk()]
        self._nodes = {node.label: node for node in nodes if node.kind in ("call", "brackets", "operator", "column")}
        self._variables = {text: node for text, node in self._nodes.items() if node.kind != "operator"}
        self._variables |= {name: Node("column", name) for name in regression.predictors}
        self._owners = [*regression.meanings, *regression.levels * (regression.family == "categorical")]

    def node(self, text: str) -> Node:
        return self._variables.get(text) or self._nodes.get(text) or Node("column", text)

    def variable(self, text: str) -> str:
        return words_of(self.node(text))

    def term(self, text: str) -> str:
        owner = next((name for name in self._owners if text.startswith(f"{name} ~ ")), None)
        parts = next(self._parts(text.removeprefix(f"{owner} ~ ")), None)
        return text if parts is None else term_words(tuple(p.variable for p in parts)) + f" (for {owner})" * bool(owner)

    def event(self, text: str) -> str:
        event, by, time = text.partition(" by time ")
        subject, equals, value = event.rpartition(" = ")
        return (self.variable(subject) + equals + value if equals else self.variable(event)) + by + time

    def _parts(self, text: str) -> Iterator[tuple[Part, ...]]:
        """Every way to read it."""
        if text in self._variables:
            yield (Part(self._variables[text]),)
        for cut in (found.start() for found in re.finditer(r"[\[:]", text)):
            if (variable := self._variables.get(text[:cut])) is None:
                continue
            if text[cut] == ":":
                yield from ((Part(variable), *rest) for rest in self._parts(text[cut + 1 :]))
                continue
            for end in (cut + found.start() for found in re.finditer(r"\](?=:|$)", text[cut:])):
                level = text[cut + 1 : end]
                part = Part(variable, level.removeprefix("T."), level.startswith("T."))
                yield from ((part, *rest) for rest in (self._parts(text[end + 2 :]) if text[end + 1 :] else [()]))

    def coefficient(self, label: str) -> tuple[str, tuple[Part, ...]] | None:
        """The further parameter or the level of the outcome that it belongs to, if any, and its parts."""
        for owner in ("", *self._owners):
            if label.strip("`").startswith(prefix := f"{owner}_" * bool(owner)):
                text = label.strip("`").removeprefix(prefix)
                is_own = label in FAMILIES[self.regression.family].further
                if (parts := () if text == "Intercept" else next(self._parts(text), None)) is not None and not is_own:
                    return owner, parts
        return None

    def _part_words(self, part: Part, is_alone: bool) -> str:
        if part.level is None:
            return words_of(part.variable)
        if (bare := _bare(part.variable)).kind == "call" and bare.text in _CURVES:
            return f"term {part.level} of the curve in {words_of(bare.args[0])}"
        words, reference = (
            " ".join(level_words(part.variable, part.level)),
            self.regression.references.get(part.variable.label),
        )
        is_against = is_alone and part.has_reference and reference is not None
        return f"{words} against {level_words(part.variable, reference or '')[1]}" if is_against else words

    def scale(self, owner: str = "") -> str:
        """Of the coefficients."""
        family, link = FAMILIES[self.regression.family], self.regression.link
        if owner in self.regression.meanings:
            return "log-odds" if owner == "psi" else "log"
        if link != "log":
            return {"logit": "log-odds", "identity": ""}.get(link, link)
        by_kind = {Kind.COX: "log-hazard", Kind.TIME: "log-time"}
        return by_kind.get(family.kind, "log-rate" if "rate" in (self.regression.ratio_name or "") else "log-mean")

    def parameter(self, label: str, in_prose: bool) -> str:
        """In prose it says its scale, since the findings around it quote ratios."""
        if found := self.coefficient(label):
            owner, parts = found
            words = " × ".join(self._part_words(part, len(parts) == 1) for part in parts)
            if not in_prose:
                return f"{owner}: " * bool(owner) + (words or "Intercept")
            subject = f"coefficient of {words}" if words else "intercept"
            return " ".join(filter(None, ["the", self.scale(owner), subject, f"for {owner}" * bool(owner)]))
        other = self._other(label)
        return label if other is None else "the " * in_prose + other

    def _other(self, label: str) -> str | None:
        if found := _THRESHOLD.fullmatch(label):
            return f"threshold between {found[1]} and {found[2]}"
        if label.startswith("icc[") and self.regression.has_groups:
            return f"intraclass correlation of {self.term(label[4:-1])}"
        if not (found := _SPREAD.fullmatch(label)):
            return None
        effects, by = found[1], f"by {self.term(found[2])}"
        if found[3] == "sigma":
            return f"SD of {self.effect(effects)} {by}"
        return f"{'partial ' * bool(found[4])}correlation of {listing(map(self.effect, effects.split(',', 1)))} {by}"

    def effect(self, text: str) -> str:
        """One that varies by group."""
        return "intercepts" if text == "1" else f"slopes of {self.parameter(text, False)}"


def scale_notes(results: Results) -> list[str]:
    """For a table of coefficients."""
    scales = {model.name: Lexicon(model.regression).scale() for model in results.models if model.regression}
    by_scale = {scale: [quoted(name) for name in scales if scales[name] == scale] for scale in scales.values()}
    return [
        f"The coefficients{f' of {listing(names)}' * (len(by_scale) > 1)} and their intervals are on the "
        f"{f'{scale} scale' if scale else 'scale of the outcome'}."
        for scale, names in by_scale.items()
    ]
