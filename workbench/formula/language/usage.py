"""How a formula uses each column of the table."""

from collections import Counter
from dataclasses import dataclass

from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.terms import Formula, FormulaTerm, term_label

_BASES = ("poly", "bs", "ns", "rcs")
_WRAPPERS = (*FACTOR_FUNCTIONS, "relevel", "I")


@dataclass(frozen=True)
class Usage:
    column: str
    variables: tuple[Node, ...]  # those of the fixed part that hold it
    terms: tuple[FormulaTerm, ...]  # likewise
    varies_by: tuple[str, ...]

    @property
    def is_curve(self) -> bool:
        """Whether it enters in several ways, as a power, or through a basis."""
        first = self.variables[0]
        has_basis = any(node.kind == "call" and node.text in _BASES for node in first.walk())
        is_power = any(power > 1 for power in powers_of(first).values())
        return len(self.variables) > 1 or has_basis or is_power

    @property
    def modifiers(self) -> tuple[Node, ...]:
        """The variables that it is multiplied by."""
        return tuple(dict.fromkeys(node for term in self.terms for node in term if node not in self.variables))


def usages_of(formula: Formula) -> dict[str, Usage]:
    terms: dict[str, list[FormulaTerm]] = {}
    for term in formula.terms:
        for name in columns_of(term):
            terms.setdefault(name, []).append(term)
    return {
        name: Usage(
            name,
            tuple(dict.fromkeys(node for term in own for node in term if name in node.columns)),
            tuple(own),
            tuple(term_label(r.group) for r in formula.random if any(name in columns_of(term) for term in r.effects)),
        )
        for name, own in terms.items()
    }


def columns_of(variables: tuple[Node, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in variables for name in node.columns))


def plain_name(node: Node) -> str:
    """Without the wrapping that only tells a formula how to read it."""
    while node.args and (node.kind == "brackets" or (node.kind == "call" and node.text in _WRAPPERS)):
        node = node.args[0]
    return node.label


type Powers = Counter[object]  # of each base, such as age or log(dose)

_SAME_POWER = ("I", "scale", "as.numeric")
_SPLINES = ("bs", "ns", "rcs")


def powers_of(node: Node, column: int = 0) -> Powers:
    """The highest power of each base. `column` chooses one of a basis's several."""
    is_call = node.kind == "call" and bool(node.args)
    if node.kind == "number":
        return Counter()
    if node.kind == "brackets" or node.is_operator("-", operands=1) or (is_call and node.text in _SAME_POWER):
        return powers_of(node.args[0])
    if is_call and node.text == "poly":
        return _raised(powers_of(node.args[0]), column + 1)
    if is_call and node.text in _SPLINES:
        return Counter({(node, column): 1})
    if node.is_operator("*") or (node.is_operator("/") and not node.args[1].columns):
        return powers_of(node.args[0]) + powers_of(node.args[1])
    if node.is_operator("^") and node.args[1].kind == "number" and float(node.args[1].text).is_integer():
        return _raised(powers_of(node.args[0]), int(float(node.args[1].text)))
    if node.kind == "sum" and len(varying := [arg for arg in node.args if arg.columns]) == 1:
        return powers_of(varying[0])
    return Counter({node: 1}) if node.columns else Counter()


def _raised(powers: Powers, exponent: int) -> Powers:
    return Counter({base: power * exponent for base, power in powers.items() if exponent})
