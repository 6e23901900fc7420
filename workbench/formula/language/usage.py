"""How a formula uses each column of the table."""

from dataclasses import dataclass

from workbench.formula.language.powers import powers_of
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
