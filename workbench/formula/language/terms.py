"""The algebra of a formula: from its tree to its outcome, terms, offsets and random effects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from workbench.common.errors import InputError
from workbench.formula.language.syntax import Node, parse_parts
from workbench.size_limits import MAX_TERMS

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
    strata: tuple[Node, ...] = ()
    further: tuple["Formula", ...] = ()  # of the family's other parameters, each of which is its outcome

    @property
    def parts(self) -> dict[str, "Formula"]:
        """By parameter. The first has no name."""
        return {"": self} | {part.outcome.text: part for part in self.further}

    @property
    def is_timed(self) -> bool:
        return (self.outcome.kind, self.outcome.text) == ("call", "Surv")

    @property
    def predictors(self) -> list[Node]:
        terms = [*self.terms, *(term for r in self.random for term in r.effects)]
        further = (variable for part in self.further for variable in part.predictors)
        return list(dict.fromkeys([*(variable for term in terms for variable in term), *self.offsets, *further]))

    @property
    def groups(self) -> list[Node]:
        return list(dict.fromkeys([*(variable for term in self.random for variable in term.group), *self.strata]))


def columns_named(text: str) -> list[str]:
    first, *further = parse_parts(text)
    return [*first.columns, *(name for part in further for name in (part.args or [part])[-1].columns)]


def read_formula(text: str, columns: Sequence[str]) -> Formula:
    """`columns` are those that a dot may stand for."""
    trees = parse_parts(text)
    if any(not tree.is_operator("~") or sum(node.is_operator("~") for node in tree.walk()) > 1 for tree in trees):
        raise InputError(
            f'“{text[:200]}” needs one ~, between the outcome and its predictors, as in "y ~ x". Put it in quotes.'
        )
    outcome, right = trees[0].args
    if right.is_operator("|"):
        counts, zeros = right.args
        raise InputError(
            f'For a second part as in pscl, write "{outcome} ~ {counts}; psi ~ {zeros}". psi is the share of the count '
            "part, so its coefficients are those of zeroinfl with the sign changed, and those of hurdle as they stand. "
            "A random effect goes in brackets, as in y ~ x + (1 | group)."
        )
    apart = [node.args[1] for node in right.walk() if node.is_operator("|", "||")]
    apart += [node for node in right.walk() if (node.kind, node.text) == ("call", "strata")]
    taken = {name for node in (outcome, *apart) for name in node.columns}
    first, *further = (_part(tree, outcome, [name for name in columns if name not in taken]) for tree in trees)
    for part in further:
        if part.outcome.kind != "column" or sum(other.outcome == part.outcome for other in further) > 1:
            raise InputError('After a semicolon, name one further parameter, once, as in "y ~ x; sigma ~ z".')
        if part.random or part.strata:
            raise InputError(f"The formula of {part.outcome} takes no random effect and no strata(). Use fixed terms.")
    dot = next((part.dot for part in (first, *further) if part.dot), ())
    return replace(first, text=" ".join(text.split()), dot=dot, further=tuple(further))


def _part(tree: Node, outcome: Node, columns: list[str]) -> Formula:
    (left, right), expansion = tree.args, _Expansion([Node("column", name) for name in columns])
    terms = expansion.with_intercept(right)
    if any(outcome in term for term in terms):
        raise InputError(f"{outcome} is on both sides of “{tree}”. Take it off the right.")
    dot, random = tuple(columns) * (Node("dot", ".") in right.walk()), tuple(dict.fromkeys(expansion.random))
    return Formula(
        str(tree), left, terms, tuple(expansion.offsets), random, dot, tuple(dict.fromkeys(expansion.strata))
    )


@dataclass
class _Expansion:
    dot: list[Node]
    offsets: list[Node] = field(default_factory=list)
    random: list[RandomTerm] = field(default_factory=list)
    strata: list[Node] = field(default_factory=list)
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
        if (node.kind, node.text) == ("call", "strata") and node.args:
            self.strata += node.args
            return True
        if (node.kind, node.text) == ("call", "cluster"):
            raise InputError(f"Take {node} out of the formula, and add --cluster {', '.join(node.columns)}.")
        if node.kind == "brackets" and node.args[0].is_operator("|", "||"):
            effects, groups = node.args[0].args
            inner = _Expansion([])
            terms = inner.with_intercept(effects)
            if (
                not terms
                or inner.offsets
                or inner.random
                or inner.strata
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
            if len(found) > MAX_TERMS:
                raise InputError(
                    f"The formula expands to more than {MAX_TERMS:,} terms, which is the limit. Use fewer."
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
        if node.kind == "column" or (node.kind == "call" and node.text not in ("offset", "strata")):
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
