"""Equations as MathML, which browsers typeset with no script and no font to fetch."""

import re

from markupsafe import Markup

from workbench.results.records.equations import Equation, Math

_LETTER_NAMES = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu pi rho sigma tau phi psi omega"
_GREEK = dict(zip(_LETTER_NAMES.split(), "αβγδεηθκλμνπρστφψω", strict=True))
_SUBSCRIPTED = re.compile(rf"({'|'.join(_GREEK)}|[A-Za-z](?=\d+$))(?:_(.+)|(\d+))?", re.DOTALL)


_SHORT = 24  # letters, up to which a part is never broken


def equation(item: Equation) -> Markup:
    """As many boxes, between which a long equation breaks across lines."""
    relation = _operator("∼" if item.relation == "~" else "=")
    pieces = [*_closed(_pieces(item.left), relation), *_pieces(item.right)]
    return Markup("<wbr>").join(Markup('<math displaystyle="true">{}</math>').format(piece) for piece in pieces)


def _operator(sign: str) -> Markup:
    return Markup('<mspace/><mo form="infix">{}</mo><mspace/>').format(sign)


def _fence(bracket: str) -> Markup:
    return Markup('<mo stretchy="false">{}</mo>').format(bracket)


def _closed(pieces: list[Markup], ending: Markup) -> list[Markup]:
    return [*pieces[:-1], pieces[-1] + ending]


def _enclosed(opening: Markup, parts: list[list[Markup]], brackets: str) -> list[Markup]:
    first, *rest = [piece for part in parts[:-1] for piece in _closed(part, _operator(","))] + parts[-1]
    return _closed([opening + _fence(brackets[0]) + first, *rest], _fence(brackets[1]))


def _pieces(math: Math) -> list[Markup]:
    is_one_term = math.text == "·" and not any(arg.args for arg in math.args)
    if len(str(math)) <= _SHORT * (1.5 if is_one_term else 1):
        return [typeset(math)]
    if not math.args:
        words = re.findall(r"\S{1,24}\s?", math.text) if math.kind == "column" else []
        return [_tag("mtext", word.replace(" ", "\u00a0")) for word in words] or [typeset(math)]
    bare = list(map(_pieces, math.args))
    if math.kind == "call":
        return _enclosed(Markup('<mi mathvariant="normal">{}</mi>').format(math.text), bare, "()")
    parts = [_enclosed(Markup(), [part], "()") if math.needs_brackets(i) else part for i, part in enumerate(bare)]
    if math.text in ("list", "index"):
        subject = parts.pop(0) if math.text == "index" else []
        return [*subject, *_enclosed(Markup(), parts or [[Markup()]], "[]")]
    if math.text == "neg":
        return [_tag("mo", "−") + parts[0][0], *parts[0][1:]]
    return [*parts[0], *(piece for first, *rest in parts[1:] for piece in (_operator(math.text) + first, *rest))]


def _tag(name: str, content: str) -> Markup:
    return Markup("<{0}>{1}</{0}>").format(name, content)


def _row(*parts: Markup) -> Markup:
    return _tag("mrow", Markup().join(parts))


def _bracketed(parts: list[Markup], brackets: str = "()") -> Markup:
    opening, closing = map(_fence, brackets)
    return _row(opening, _tag("mo", ",").join(parts), closing)


def _name(text: str) -> Markup:
    match = _SUBSCRIPTED.fullmatch(text)
    if not match:
        return _tag("mi", text)
    letter, subscript = _tag("mi", _GREEK.get(match[1], match[1])), match[2] or match[3]
    return (
        _tag(
            "msub", letter + _tag("mtext", subscript if len(subscript) <= 40 else f"{subscript[:20]}…{subscript[-19:]}")
        )
        if subscript
        else letter
    )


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
