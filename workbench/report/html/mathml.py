"""Equations as MathML, which browsers typeset with no script and no font to fetch.

A browser does not break a line inside a <math> element. So a long expression is cut into pieces, after its commas and
before its operators, and each piece becomes an element of its own.
"""

import re

from markupsafe import Markup

from workbench.results.records.equations import Equation, Math

_LETTER_NAMES = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu pi rho sigma tau phi psi omega"
_GREEK = dict(zip(_LETTER_NAMES.split(), "αβγδεηθκλμνπρστφψω", strict=True))
# A Greek letter, alone or with a subscript, as in beta_age; or a Latin one with digits, as in b1.
_SUBSCRIPTED = re.compile(
    rf"(?P<letter>{'|'.join(_GREEK)}|[A-Za-z](?=\d+$))(?:_(?P<words>.+)|(?P<digits>\d+))?", re.DOTALL
)
# In letters.
_LONGEST_PIECE = 24
_LONGEST_SIMPLE_PRODUCT = 36  # a coefficient stays with its column for longer
_LONGEST_SUBSCRIPT = 40

type _Pieces = list[Markup]


def equation(item: Equation) -> Markup:
    """Return an equation as <math> elements, between which it may break across lines."""
    relation = _spaced_operator("∼" if item.relation == "~" else "=")
    pieces = [*_ending_with(_pieces(item.left), relation), *_pieces(item.right)]
    return Markup("<wbr>").join(Markup('<math displaystyle="true">{}</math>').format(piece) for piece in pieces)


def _pieces(math: Math) -> _Pieces:
    """Return an expression in one piece if it is short, and otherwise in several."""
    is_simple_product = math.text == "·" and not any(argument.args for argument in math.args)
    if len(str(math)) <= (_LONGEST_SIMPLE_PRODUCT if is_simple_product else _LONGEST_PIECE):
        return [_typeset(math)]
    if math.args:
        return _pieces_of_operation(math)
    words = re.findall(rf"\S{{1,{_LONGEST_PIECE}}}\s?", math.text) if math.kind == "column" else []
    return [_tag("mtext", word.replace(" ", "\u00a0")) for word in words] or [_typeset(math)]


def _pieces_of_operation(math: Math) -> _Pieces:
    arguments = [_pieces(argument) for argument in math.args]
    if math.kind == "call":
        return _bracketed_pieces(arguments, "()", prefix=_function_name(math.text))
    operands = [
        _bracketed_pieces([argument], "()") if math.needs_brackets(i) else argument
        for i, argument in enumerate(arguments)
    ]
    first, *others = operands
    if math.text == "list":
        return _bracketed_pieces(operands, "[]")
    if math.text == "index":
        return [*first, *_bracketed_pieces(others or [[Markup()]], "[]")]
    if math.text == "neg":
        return _starting_with(_tag("mo", "−"), first)
    operator = _spaced_operator(math.text)
    return [*first, *(piece for operand in others for piece in _starting_with(operator, operand))]


def _starting_with(opening: Markup, pieces: _Pieces) -> _Pieces:
    return [opening + pieces[0], *pieces[1:]]


def _ending_with(pieces: _Pieces, ending: Markup) -> _Pieces:
    return [*pieces[:-1], pieces[-1] + ending]


def _bracketed_pieces(items: list[_Pieces], brackets: str, prefix: Markup | None = None) -> _Pieces:
    """Return the pieces of several items, with commas between the items and brackets round them all."""
    opening, closing = map(_fence, brackets)
    if prefix:
        opening = prefix + opening
    pieces = [piece for item in items[:-1] for piece in _ending_with(item, _spaced_operator(","))]
    return _ending_with(_starting_with(opening, pieces + items[-1]), closing)


def _typeset(math: Math) -> Markup:
    """Return an expression as one element."""
    if math.kind == "column":  # never a Greek letter, even if it is called sigma
        return _tag("mtext", math.text)
    if math.kind == "name":
        return _symbol(math.text)
    if math.kind == "number":
        return _tag("mn", math.text.replace("-", "−"))
    arguments = [_typeset(argument) for argument in math.args]
    if math.kind == "call":
        return _row(_function_name(math.text), _bracketed(arguments))
    return _typeset_operation(math, arguments)


def _typeset_operation(math: Math, arguments: list[Markup]) -> Markup:
    """Return an operation as one element. Above or below a line, or in square brackets, no operand needs brackets."""
    operands = [_bracketed([argument]) if math.needs_brackets(i) else argument for i, argument in enumerate(arguments)]
    match math.text:
        case "/":
            return _tag("mfrac", Markup().join(arguments))
        case "^":
            return _tag("msup", Markup().join([*operands[:1], *arguments[1:]]))
        case "neg":
            return _row(_tag("mo", "−"), *operands)
        case "list":
            return _bracketed(arguments, "[]")
        case "index":
            return _row(*operands[:1], _bracketed(arguments[1:], "[]"))
    return _row(_tag("mo", math.text).join(operands))


def _symbol(name: str) -> Markup:
    match = _SUBSCRIPTED.fullmatch(name)
    if not match:
        return _tag("mi", name)
    letter = _tag("mi", _GREEK.get(match["letter"], match["letter"]))
    subscript = match["words"] or match["digits"]
    if not subscript:
        return letter
    if len(subscript) > _LONGEST_SUBSCRIPT:
        half = _LONGEST_SUBSCRIPT // 2
        subscript = f"{subscript[:half]}…{subscript[1 - half :]}"
    return _tag("msub", letter + _tag("mtext", subscript))


def _tag(name: str, content: str) -> Markup:
    """Return an element. Its content is escaped, unless it is `Markup` already."""
    return Markup("<{0}>{1}</{0}>").format(name, content)


def _row(*parts: Markup) -> Markup:
    return _tag("mrow", Markup().join(parts))


def _bracketed(items: list[Markup], brackets: str = "()") -> Markup:
    opening, closing = map(_fence, brackets)
    return _row(opening, _tag("mo", ",").join(items), closing)


def _fence(bracket: str) -> Markup:
    return Markup('<mo stretchy="false">{}</mo>').format(bracket)


def _function_name(name: str) -> Markup:
    return Markup('<mi mathvariant="normal">{}</mi>').format(name)


def _spaced_operator(sign: str) -> Markup:
    """Return an operator that keeps the space on both its sides, even at the end of a piece."""
    return Markup('<mspace/><mo form="infix">{}</mo><mspace/>').format(sign)
