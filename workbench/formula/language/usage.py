"""How a formula uses each column of the table: in which terms, with which other variables, and to what power."""

from collections import Counter
from dataclasses import dataclass

from workbench.formula.language.syntax import FACTOR_FUNCTIONS, SPLINE_FUNCTIONS, Node, unwrapped
from workbench.formula.language.terms import Formula, FormulaTerm, term_label

type Powers = Counter[object]  # the exponent of each base, such as age or log(dose)

_WRAPPERS = (*FACTOR_FUNCTIONS, "relevel", "I")
_KEEP_THE_POWER = ("I", "scale", "as.numeric")


@dataclass(frozen=True)
class Usage:
    """One column's part in a formula's fixed terms."""

    column: str
    variables: tuple[Node, ...]  # those that are made from the column, such as age and I(age^2)
    terms: tuple[FormulaTerm, ...]  # those that hold any of these variables
    varies_by: tuple[str, ...]  # the groupings in which the column has a random slope

    @property
    def is_curve(self) -> bool:
        """Whether the column enters in several ways, as a power, or through a basis."""
        first = self.variables[0]
        has_basis = any(node.is_call("poly", *SPLINE_FUNCTIONS) for node in first.walk())
        is_power = any(power > 1 for power in powers_of(first).values())
        return len(self.variables) > 1 or has_basis or is_power

    @property
    def modifiers(self) -> tuple[Node, ...]:
        """The other variables that the column is multiplied by."""
        return tuple(dict.fromkeys(node for term in self.terms for node in term if node not in self.variables))


def usages_of(formula: Formula) -> dict[str, Usage]:
    """Return the usage of each column of the fixed terms, by its name. Further formulas are not looked at."""
    terms_by_column: dict[str, list[FormulaTerm]] = {}
    for term in formula.terms:
        for column in columns_of(term):
            terms_by_column.setdefault(column, []).append(term)
    return {column: _usage(column, terms, formula) for column, terms in terms_by_column.items()}


def _usage(column: str, terms: list[FormulaTerm], formula: Formula) -> Usage:
    variables = dict.fromkeys(node for term in terms for node in term if column in node.columns)
    varies_by = [
        term_label(random.group)
        for random in formula.random
        if any(column in columns_of(effect) for effect in random.effects)
    ]
    return Usage(column, tuple(variables), tuple(terms), tuple(varies_by))


def columns_of(variables: tuple[Node, ...]) -> tuple[str, ...]:
    """Return the names of the columns that these variables are made from, each once."""
    return tuple(dict.fromkeys(name for node in variables for name in node.columns))


def plain_name(node: Node) -> str:
    """Return a variable's label without the wrapping, such as factor(), that only tells a formula how to read it."""
    return unwrapped(node, _WRAPPERS).label


def powers_of(node: Node, column: int = 0) -> Powers:
    """Return a variable as a product of powers, keeping only the highest power of each base.

    That tells which lower terms it mixes with when a column's origin moves: (x + c)² holds x and a constant. Where the
    variable is a basis, `column` chooses one of its columns, from 0.
    """
    if node.kind == "brackets" or node.is_operator("-", operands=1):
        return powers_of(node.args[0])
    if node.args and node.is_call(*_KEEP_THE_POWER):
        return powers_of(node.args[0])
    if node.args and node.is_call("poly"):
        return _raised(powers_of(node.args[0]), column + 1)
    if node.args and node.is_call(*SPLINE_FUNCTIONS):
        return Counter({(node, column): 1})
    if node.is_operator("*") or (node.is_operator("/") and not node.args[1].columns):
        return powers_of(node.args[0]) + powers_of(node.args[1])
    if node.is_operator("^") and node.args[1].kind == "number" and float(node.args[1].text).is_integer():
        return _raised(powers_of(node.args[0]), int(float(node.args[1].text)))
    if node.kind == "sum":
        varying = [arg for arg in node.args if arg.columns]
        if len(varying) == 1:
            return powers_of(varying[0])
    return Counter({node: 1}) if node.columns else Counter()


def _raised(powers: Powers, exponent: int) -> Powers:
    if exponent == 0:
        return Counter()
    return Counter({base: power * exponent for base, power in powers.items()})
