"""Expand a formula's tree into its outcome, terms, offsets, strata and random effects.

The algebra is that of Wilkinson and Rogers (1973), as R has it: `a*b` is `a + b + a:b`, `a/b` is `a + a:b`, and
`(a + b + c)^2` is every product of up to two. Nothing here looks at a table's values.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from workbench.common.errors import InputError
from workbench.formula.language.syntax import Node, parse_parts
from workbench.size_limits import MAX_TERMS

type FormulaTerm = tuple[Node, ...]  # the variables that it multiplies; none for the intercept

_INTERCEPT: FormulaTerm = ()
_EXPONENT_DIGITS = 9  # no more are converted, since an exponent beyond the number of terms adds nothing


def term_label(term: FormulaTerm) -> str:
    """Return a term's name, such as `age:sex`."""
    return ":".join(variable.label for variable in term) or "Intercept"


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | group)`, or `(effects || group)` where they are not correlated."""

    effects: tuple[FormulaTerm, ...]
    group: FormulaTerm
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """An expanded formula. Its terms are ordered by how many variables they multiply, the intercept first."""

    text: str
    outcome: Node
    terms: tuple[FormulaTerm, ...]
    offsets: tuple[Node, ...]
    random: tuple[RandomTerm, ...]
    dot: tuple[str, ...]  # the columns for which a dot stands, if there is one
    strata: tuple[Node, ...] = ()
    further: tuple["Formula", ...] = ()  # such as `sigma ~ z`, whose outcome names another parameter of the family
    standard_errors: Node | None = None  # the column that --se gives for the outcome, which is no part of the text

    @property
    def parts(self) -> dict[str, "Formula"]:
        """This formula and the further ones, by their parameters' names. This one's name is empty."""
        return {"": self} | {part.outcome.text: part for part in self.further}

    @property
    def is_timed(self) -> bool:
        """Whether the outcome is written Surv(...)."""
        return self.outcome.is_call("Surv")

    @property
    def observed(self) -> list[Node]:
        """The outcome, with its standard errors if they are known."""
        return [self.outcome, self.standard_errors] if self.standard_errors else [self.outcome]

    @property
    def observed_columns(self) -> list[str]:
        """The columns that those are made from."""
        return [name for node in self.observed for name in node.columns]

    @property
    def predictors(self) -> list[Node]:
        """Every variable of the fixed terms, the random effects, the offsets and the further formulas."""
        terms = [*self.terms, *(effect for term in self.random for effect in term.effects)]
        variables = [variable for term in terms for variable in term]
        further = [variable for part in self.further for variable in part.predictors]
        return list(dict.fromkeys([*variables, *self.offsets, *further]))

    @property
    def groups(self) -> list[Node]:
        """The variables that label the groups of random effects, and the strata."""
        variables = [variable for term in self.random for variable in term.group]
        return list(dict.fromkeys([*variables, *self.strata]))


def columns_named(text: str) -> list[str]:
    """Return the columns that a formula's text names. To the left of a further ~ stands a parameter, and no column."""
    first, *further = parse_parts(text)
    names = first.columns
    for tree in further:
        right = tree.args[-1] if tree.args else tree
        names += right.columns
    return names


def read_formula(text: str, columns: Sequence[str]) -> Formula:
    """Parse and expand a formula, with any further ones after semicolons.

    Parameters
    ----------
    text
        Such as "y ~ x * z + (1 | site); sigma ~ z".
    columns
        The columns that a dot may stand for. The outcome's, the groups' and the strata's are left out here.

    Raises
    ------
    InputError
        If the text is no formula.
    """
    trees = parse_parts(text)
    if not all(map(_has_one_tilde, trees)):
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
    dot_columns = _columns_for_dot(columns, outcome, right)
    first, *further = (_expanded(tree, outcome, dot_columns) for tree in trees)
    _check_further(further)
    dot = next((part.dot for part in (first, *further) if part.dot), ())
    return replace(first, text=" ".join(text.split()), dot=dot, further=tuple(further))


def _has_one_tilde(tree: Node) -> bool:
    return tree.is_operator("~") and sum(node.is_operator("~") for node in tree.walk()) == 1


def _columns_for_dot(columns: Sequence[str], outcome: Node, right: Node) -> list[str]:
    groups = [node.args[1] for node in right.walk() if node.is_operator("|", "||")]
    strata = [node for node in right.walk() if node.is_call("strata")]
    taken = {name for node in (outcome, *groups, *strata) for name in node.columns}
    return [name for name in columns if name not in taken]


def _check_further(further: list[Formula]) -> None:
    parameters = [part.outcome for part in further]
    for part in further:
        if part.outcome.kind != "column" or parameters.count(part.outcome) > 1:
            raise InputError('After a semicolon, name one further parameter, once, as in "y ~ x; sigma ~ z".')
        if part.random or part.strata:
            raise InputError(f"The formula of {part.outcome} takes no random effect and no strata(). Use fixed terms.")


def _expanded(tree: Node, outcome: Node, dot_columns: list[str]) -> Formula:
    """Return one part of a formula. `outcome` is the first part's."""
    left, right = tree.args
    expansion = _Expansion([Node("column", name) for name in dot_columns])
    terms = expansion.right_side(right)
    if any(outcome in term for term in terms):
        raise InputError(f"{outcome} is on both sides of “{tree}”. Take it off the right.")
    has_dot = Node("dot", ".") in right.walk()
    return Formula(
        text=str(tree),
        outcome=left,
        terms=terms,
        offsets=tuple(expansion.offsets),
        random=tuple(dict.fromkeys(expansion.random)),
        dot=tuple(dot_columns) if has_dot else (),
        strata=tuple(dict.fromkeys(expansion.strata)),
    )


@dataclass
class _Expansion:
    """Expands one right side into fixed terms, and collects on the way whatever is no fixed term."""

    dot: list[Node]
    offsets: list[Node] = field(default_factory=list)
    random: list[RandomTerm] = field(default_factory=list)
    strata: list[Node] = field(default_factory=list)
    first_mentions: dict[Node, int] = field(default_factory=dict)  # which order the variables within a term

    def right_side(self, node: Node) -> tuple[FormulaTerm, ...]:
        """Return the fixed terms, with an intercept unless it is taken out."""
        return tuple(sorted(self._sum(node, [_INTERCEPT], is_top_level=True), key=len))

    def terms(self, node: Node) -> list[FormulaTerm]:
        """Return the terms that a node stands for."""
        if node.kind == "brackets":
            return self.terms(node.args[0])
        if node.kind == "sum" or node.is_operator("-", operands=1):
            return self._sum(node, [])
        if node.kind == "dot":
            return self._distinct((column,) for column in self.dot)
        if (node.kind, node.text) == ("number", "1"):
            return [_INTERCEPT]
        if node.is_operator("^"):
            return self._power(node)
        if node.is_operator(":", "*", "/", "%in%"):
            return self._product(node)
        return self._distinct([(_as_variable(node),)])

    def _sum(self, node: Node, terms: list[FormulaTerm], is_top_level: bool = False) -> list[FormulaTerm]:
        for part in node.args if node.kind == "sum" else [node]:
            is_removed = part.is_operator("-", operands=1)
            if is_removed:
                part = part.args[0]
            if (part.kind, part.text) == ("number", "0"):  # + 0 is − 1
                part = Node("number", "1")
                is_removed = not is_removed
            if is_top_level and not is_removed and self._set_aside(part):
                continue
            part_terms = self.terms(part)
            if is_removed:
                terms = [term for term in terms if term not in part_terms]
            else:
                terms = self._distinct([*terms, *part_terms])
        return terms

    def _set_aside(self, node: Node) -> bool:
        """Collect the node if it is an offset, strata or a random effect, and return whether it was."""
        if node.is_call("cluster"):
            raise InputError(f"Take {node} out of the formula, and add --cluster {', '.join(node.columns)}.")
        if node.is_call("offset") and len(node.args) == 1:
            self.offsets.append(node.args[0])
        elif node.is_call("strata") and node.args:
            self.strata += node.args
        elif node.kind == "brackets" and node.args[0].is_operator("|", "||"):
            self.random += _random_terms(node)
        else:
            return False
        return True

    def _distinct(self, terms: Iterable[Iterable[Node]]) -> list[FormulaTerm]:
        """Return each term once, with each of its variables once."""
        distinct: dict[FormulaTerm, None] = {}
        for term in terms:
            ranks = {variable: self.first_mentions.setdefault(variable, len(self.first_mentions)) for variable in term}
            distinct[tuple(sorted(ranks, key=ranks.__getitem__))] = None
            if len(distinct) > MAX_TERMS:
                raise InputError(
                    f"The formula expands to more than {MAX_TERMS:,} terms, which is the limit. Use fewer."
                )
        return list(distinct)

    def _crossed(self, left: list[FormulaTerm], right: list[FormulaTerm]) -> list[FormulaTerm]:
        return self._distinct((*a, *b) for a in left for b in right)

    def _product(self, node: Node) -> list[FormulaTerm]:
        left, right = map(self.terms, node.args)
        if node.text == "/":
            all_of_left = tuple(variable for term in left for variable in term)
            return self._distinct([*left, *self._crossed([all_of_left], right)])
        if node.text == "*":
            return self._distinct([*left, *right, *self._crossed(left, right)])
        return self._crossed(left, right)

    def _power(self, node: Node) -> list[FormulaTerm]:
        base, exponent = node.args
        base_terms = self.terms(base)
        is_whole = exponent.kind == "number" and exponent.text.isdigit()
        order = int(exponent.text[:_EXPONENT_DIGITS]) if is_whole else 0
        is_one_term = len(base_terms) == 1 and base.kind != "dot"  # R would take x^2 for x, in silence
        if order == 0 or is_one_term:
            raise InputError(f"In a formula, ^ crosses terms, as in (a + b)^2. For a power, write I({node}).")
        terms = base_terms
        for _ in range(min(order, len(base_terms)) - 1):
            terms = self._distinct([*terms, *self._crossed(terms, base_terms)])
        return terms


def _as_variable(node: Node) -> Node:
    """Return the variable for a node that the algebra does not expand. A bare comparison is wrapped in I()."""
    if node.is_call("offset", "strata"):
        raise InputError(f"{node} must be a term of its own, added as in y ~ x + {node}.")
    if node.is_operator("|", "||"):
        raise InputError(f"{node} must be a term of its own, added as in y ~ x + ({node}).")
    if node.kind in ("column", "call"):
        return node
    if node.kind == "operator" and node.text != "~":
        return Node("call", "I", (node,))
    if node.kind == "text":
        raise InputError(f"{node} is not a term. For a column, write `{node.text}`, in backticks.")
    raise InputError(f"{node} is not a term. For a computation, write I(...), as in I(2 * x).")


def _random_terms(brackets: Node) -> list[RandomTerm]:
    """Return a term for each grouping of `(effects | groups)`. There are two in `(1 | school/class)`."""
    bar = brackets.args[0]
    left, right = bar.args
    inner = _Expansion([])
    effects = inner.right_side(left)
    if effects and not (inner.offsets or inner.random or inner.strata):
        groups = _Expansion([]).terms(right)
        if groups and _INTERCEPT not in groups:
            return [RandomTerm(effects, group, correlated=bar.text == "|") for group in groups]
    raise InputError(f"{brackets} is not a random effect that can be read. Write it as (1 | group) or (x | group).")
