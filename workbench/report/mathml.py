"""Equations as MathML, which browsers typeset with no script and no font to fetch."""

import re

from markupsafe import Markup

from workbench.results.math import Equation, Math

_LETTER_NAMES = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu pi rho sigma tau phi psi omega"
_GREEK = dict(zip(_LETTER_NAMES.split(), "αβγδεηθκλμνπρστφψω", strict=True))
_SUBSCRIPTED = re.compile(rf"({'|'.join(_GREEK)}|[A-Za-z](?=\d+$))(?:_(.+)|(\d+))?", re.DOTALL)


def equation(item: Equation) -> Markup:
    # Summands are separate boxes, so that a long equation breaks across lines on a phone.
    right = item.right
    is_sum = (right.kind, right.text) == ("operation", "+")
    pieces = [typeset(item.left) + _tag("mo", "∼" if item.relation == "~" else "=") + Markup("<mspace/>")]
    pieces += [
        (Markup('<mspace/><mo form="infix">+</mo>') if i else Markup()) + typeset(arg)
        for i, arg in enumerate(right.args if is_sum else [right])
    ]
    return Markup("<wbr>").join(Markup('<math displaystyle="true">{}</math>').format(piece) for piece in pieces)


def _tag(name: str, content: str) -> Markup:
    return Markup("<{0}>{1}</{0}>").format(name, content)


def _row(*parts: Markup) -> Markup:
    return _tag("mrow", Markup().join(parts))


def _bracketed(parts: list[Markup], brackets: str = "()") -> Markup:
    opening, closing = (Markup('<mo stretchy="false">{}</mo>').format(bracket) for bracket in brackets)
    return _row(opening, _tag("mo", ",").join(parts), closing)


def _name(text: str) -> Markup:
    match = _SUBSCRIPTED.fullmatch(text)
    if not match:
        return _tag("mi", text)
    letter, subscript = _tag("mi", _GREEK.get(match[1], match[1])), match[2] or match[3]
    return _tag("msub", letter + _tag("mtext", subscript)) if subscript else letter


def typeset(math: Math) -> Markup:
    if math.kind == "column":  # never a Greek letter, even if it is called sigma
        return _tag("mtext", math.text)
    if math.kind in ("name", "number"):
        return _name(math.text) if math.kind == "name" else _tag("mn", math.text.replace("-", "−"))
    bare = [typeset(arg) for arg in math.args]
    if math.kind == "call":
        return _row(Markup('<mi mathvariant="normal">{}</mi>').format(math.text), _bracketed(bare))
    parts = [_bracketed([part]) if math.needs_brackets(i) else part for i, part in enumerate(bare)]
    match math.text:
        case "/":
            return _tag("mfrac", Markup().join(bare))
        case "^":
            return _tag("msup", Markup().join([*parts[:1], *bare[1:]]))
        case "neg":
            return _row(_tag("mo", "−"), *parts)
        case "list":
            return _bracketed(bare, "[]")
        case "index":
            return _row(*parts[:1], _bracketed(bare[1:], "[]"))
    return _row(_tag("mo", math.text).join(parts))
