"""A formula's variable as a product of powers: what it turns into when a column's origin moves."""

from collections import Counter

from workbench.formula.language.syntax import Node

type Powers = Counter[object]  # of each base, such as age or log(dose)

_SAME_POWER = ("I", "scale", "as.numeric")
_BASES = ("bs", "ns", "rcs")


def powers_of(node: Node, column: int = 0) -> Powers:
    """The highest power of each base. `column` chooses one of a basis's several."""
    is_call = node.kind == "call" and bool(node.args)
    if node.kind == "number":
        return Counter()
    if node.kind == "brackets" or node.is_operator("-", operands=1) or (is_call and node.text in _SAME_POWER):
        return powers_of(node.args[0])
    if is_call and node.text == "poly":
        return _raised(powers_of(node.args[0]), column + 1)
    if is_call and node.text in _BASES:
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
