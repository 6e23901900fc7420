"""The algebra of a formula: from its tree to its outcome, terms, offsets and random effects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from workbench.errors import InputError
from workbench.formula.syntax import Node, parse

MOST_TERMS = 1000

type FormulaTerm = tuple[Node, ...]  # the variables that it multiplies; none for the intercept


def term_label(term: FormulaTerm) -> str:
    return ":".join(variable.label for variable in term) or "Intercept"


@dataclass(frozen=True)
class RandomTerm:
    effects: tuple[FormulaTerm, ...]
    group: FormulaTerm
    correlated: bool


@dataclass(frozen=True)
class Formula:
    text: str
    outcome: Node
    terms: tuple[FormulaTerm, ...]
    offsets: tuple[Node, ...]
    random: tuple[RandomTerm, ...]
    dot: tuple[str, ...]  # the columns for which a dot stands, if there is one

    @property
    def predictors(self) -> list[Node]:
        terms = [*self.terms, *(term for r in self.random for term in r.effects)]
        return list(dict.fromkeys([*(variable for term in terms for variable in term), *self.offsets]))

    @property
    def groups(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.random for variable in term.group))


def read_formula(text: str, columns: Sequence[str]) -> Formula:
    """`columns` are those that a dot may stand for."""
    tree = parse(text)
    if not tree.is_operator("~") or sum(node.is_operator("~") for node in tree.walk()) > 1:
        raise InputError(
            f'“{text[:200]}” needs one ~, between the outcome and its predictors, as in "y ~ x". Put it in quotes.'
        )
    outcome, right = tree.args
    grouping = {name for node in right.walk() if node.is_operator("|", "||") for name in node.args[1].columns}
    expansion = _Expansion([Node("column", name) for name in columns if name not in {*outcome.columns, *grouping}])
    terms = expansion.with_intercept(right)
    if any(outcome in term for term in terms):
        raise InputError(f"{outcome} is on both sides of “{text}”. Take it off the right.")
    dot = tuple(column.text for column in expansion.dot) if Node("dot", ".") in right.walk() else ()
    return Formula(
        " ".join(text.split()), outcome, terms, tuple(expansion.offsets), tuple(dict.fromkeys(expansion.random)), dot
    )


@dataclass
class _Expansion:
    dot: list[Node]
    offsets: list[Node] = field(default_factory=list)
    random: list[RandomTerm] = field(default_factory=list)
    order: dict[Node, int] = field(default_factory=dict)  # variables go by their first mention

    def with_intercept(self, node: Node) -> tuple[FormulaTerm, ...]:
        return tuple(sorted(self._sum(node, [()], top=True), key=len))

    def _sum(self, node: Node, terms: list[FormulaTerm], top: bool = False) -> list[FormulaTerm]:
        for part in node.args if node.kind == "sum" else [node]:
            removed = part.is_operator("-", operands=1)
            part = part.args[0] if removed else part
            if (part.kind, part.text) == ("number", "0"):
                part, removed = Node("number", "1"), not removed
            if top and not removed and self._set_aside(part):
                continue
            found = self.terms(part)
            terms = [term for term in terms if term not in found] if removed else self._distinct([*terms, *found])
        return terms

    def _set_aside(self, node: Node) -> bool:
        if (node.kind, node.text, len(node.args)) == ("call", "offset", 1):
            self.offsets.append(node.args[0])
            return True
        if node.kind == "brackets" and node.args[0].is_operator("|", "||"):
            effects, groups = node.args[0].args
            inner = _Expansion([])
            terms = inner.with_intercept(effects)
            if (
                not terms
                or inner.offsets
                or inner.random
                or () in (levels := _Expansion([]).terms(groups))
                or not levels
            ):
                raise InputError(
                    f"{node} is not a random effect that can be read. Write it as (1 | group) or (x | group)."
                )
            self.random += [RandomTerm(terms, group, node.args[0].text == "|") for group in levels]
            return True
        return False

    def _distinct(self, terms: Iterable[Iterable[Node]]) -> list[FormulaTerm]:
        found: dict[FormulaTerm, None] = {}
        for term in terms:
            variables = {variable: self.order.setdefault(variable, len(self.order)) for variable in term}
            found[tuple(sorted(variables, key=variables.__getitem__))] = None
            if len(found) > MOST_TERMS:
                raise InputError(
                    f"The formula expands to more than {MOST_TERMS:,} terms, which is the limit. Use fewer."
                )
        return list(found)

    def _crossed(self, left: list[FormulaTerm], right: list[FormulaTerm]) -> list[FormulaTerm]:
        return self._distinct((*a, *b) for a in left for b in right)

    def terms(self, node: Node) -> list[FormulaTerm]:
        if node.kind == "brackets":
            return self.terms(node.args[0])
        if node.kind == "sum" or node.is_operator("-", operands=1):
            return self._sum(node, [])
        if node.kind == "dot":
            return self._distinct((column,) for column in self.dot)
        if (node.kind, node.text) == ("number", "1"):
            return [()]
        if node.kind == "column" or (node.kind == "call" and node.text != "offset"):
            return self._distinct([(node,)])
        if node.is_operator("^"):
            return self._power(node)
        if node.is_operator(":", "*", "/", "%in%"):
            left, right = map(self.terms, node.args)
            if node.text == "/":
                return self._distinct([*left, *self._crossed([tuple(v for term in left for v in term)], right)])
            return self._distinct([*(left + right if node.text == "*" else []), *self._crossed(left, right)])
        if node.is_operator("|", "||") or node.kind == "call":
            raise InputError(
                f"{node} must be a term of its own, added as in y ~ x + {node if node.kind == 'call' else f'({node})'}."
            )
        if node.kind == "operator" and node.text != "~":
            return self._distinct([(Node("call", "I", (node,)),)])
        fix = f"`{node.text}`, in backticks" if node.kind == "text" else "I(...), as in I(2 * x)"
        raise InputError(
            f"{node} is not a term. For a {'column' if node.kind == 'text' else 'computation'}, write {fix}."
        )

    def _power(self, node: Node) -> list[FormulaTerm]:
        base, exponent = self.terms(node.args[0]), node.args[1].text
        if (
            node.args[1].kind != "number"
            or not exponent.isdigit()
            or not int(exponent[:9])
            or (len(base) == 1 and node.args[0].kind != "dot")
        ):
            raise InputError(f"In a formula, ^ crosses terms, as in (a + b)^2. For a power, write I({node}).")
        terms = base
        for _ in range(min(int(exponent[:9]), len(base)) - 1):
            terms = self._distinct([*terms, *self._crossed(terms, base)])
        return terms
