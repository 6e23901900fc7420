"""--derive: a function of what a model names, through the functions that a formula has. It is never run as Python."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.fitting.declarations import regression_of
from workbench.fitting.derived.average_effects import effect_variables, why_no_averages
from workbench.fitting.parameters import averaged
from workbench.formula.families.catalogue import Kind
from workbench.formula.language.syntax import Node, parse
from workbench.graph.lowering.operations import ARITHMETIC, LOGIC
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import ZERO, Expr, apply, constant, predictor
from workbench.options import texts_of
from workbench.size_limits import MAX_DERIVED, MAX_DERIVED_NAMES, MAX_FORMULA_CHARACTERS

type Sources = dict[str, tuple[Variable, int]]  # by label: a variable, and which of its values


_EXAMPLE = '"odds_ratio = exp(smoke)"'
_QUOTED = r"`[^`]*`"
_INDEXED = r"[\w.]+\[[^\[\]]*\]"


def _truth(name: str) -> Callable[..., Expr]:
    return lambda *args: apply("float", LOGIC[name](*args))


def _is_true(value: Expr) -> Expr:
    return LOGIC["NEQ"](value, ZERO)


# By name and number of arguments.
_SMOOTH: dict[tuple[str, int], Callable[..., Expr]] = {
    **{(name, 1): ARITHMETIC[name.title()] for name in ("log2", "log10")},
    **{(name, 1): partial(apply, name) for name in ("log", "log1p", "exp", "sqrt", "abs", "sin", "cos")},
    **{(name, 1): lambda value: value for name in ("I", "as.numeric")},
    **{(symbol, 2): ARITHMETIC[name] for symbol, name in (("*", "Mul"), ("/", "TrueDiv"), ("^", "Pow"))},
    ("-", 1): ARITHMETIC["Neg"],
    ("log", 2): lambda value, base: apply("log", value) / apply("log", base),
    ("pmin", 2): ARITHMETIC["Minimum"],
    ("pmax", 2): ARITHMETIC["Maximum"],
}
_STEPPED: dict[tuple[str, int], Callable[..., Expr]] = {
    **{
        (s, 2): _truth(n)
        for s, n in zip(["<", "<=", ">", ">=", "==", "!="], ["LT", "LE", "GT", "GE", "EQ", "NEQ"], strict=True)
    },
    ("&", 2): lambda a, b: _truth("AND")(_is_true(a), _is_true(b)),
    ("|", 2): lambda a, b: _truth("OR")(_is_true(a), _is_true(b)),
    ("!", 1): lambda value: _truth("EQ")(value, ZERO),
    ("floor", 1): partial(apply, "floor"),
    ("ifelse", 3): lambda test, yes, no: apply("switch", _is_true(test), yes, no),
}


@dataclass(frozen=True)
class Derivation:
    name: str
    text: str

    def is_in(self, model: CompiledModel) -> bool:
        return any(variable.name == self.name and variable.is_asked for variable in model.derived)

    def is_truth(self, model: CompiledModel) -> bool:
        """Whether it is a comparison, and so 0 or 1."""
        node = self.tree(model.sources)[0]
        while node.kind == "brackets" or (node.kind, node.text) == ("call", "I"):
            node = node.args[0]
        return node.kind == "operator" and (node.text, len(node.args)) in _STEPPED

    def tree(self, labels: Collection[str]) -> tuple[Node, dict[str, str]]:
        """With a plain stand-in for each name that has signs in it, and what each stands for."""
        signed = [label for label in labels if label in self.text and not label.isidentifier()]
        spelt = "|".join([*map(re.escape, sorted(signed, key=len, reverse=True)), _INDEXED])
        names: dict[str, str] = {}

        def stand_in(found: re.Match[str]) -> str:
            name = found[0] if found[0] in labels else found[0].strip("`")
            return f"`{name}`" if "`" not in name else names.setdefault(name, f"`{len(names)} of these`")

        text = re.sub(rf"(?<![\w.])(?:{spelt})(?![\w.])|{_QUOTED}", stand_in, self.text)
        try:
            return parse(text), {stand.strip("`"): name for name, stand in names.items()}
        except InputError as error:
            raise InputError(f"--derive {self.name}: {error}") from None


def read_derivations(given: object) -> list[Derivation]:
    texts, found = texts_of(given, "derive", _EXAMPLE), dict[str, Derivation]()
    if len(texts) > MAX_DERIVED or any(len(text) > MAX_FORMULA_CHARACTERS for text in texts):
        raise InputError(
            f"--derive takes up to {MAX_DERIVED} expressions of {MAX_FORMULA_CHARACTERS:,} characters. Ask for less."
        )
    for text in texts:
        parts = re.fullmatch(r"\s*(\w[\w .%-]*|`[^`]+`)\s*=(?!=)(.*\S.*)", " ".join(text.split()))
        if not parts:
            raise InputError(f"--derive {text[:200]} cannot be read. Write a name, = and an expression: {_EXAMPLE}.")
        if (name := parts[1].strip("` ")) in found:
            raise InputError(f"--derive defines {name} twice. Give each its own name.")
        found[name] = Derivation(name, parts[2].strip())
    return list(found.values())


def with_derived(graph: ModelGraph, derivations: list[Derivation]) -> CompiledModel:
    model = graph.compiled
    return replace(model, derived=(*model.derived, *derived_from(model.sources, derivations, graph)))


def derived_from(sources: Sources, derivations: list[Derivation], graph: ModelGraph) -> list[Variable]:
    """A variable for each derivation whose names are among the sources. Each may use the ones before it."""
    sources, variables = dict(sources), []
    for derivation in derivations:
        tree, stand_ins = derivation.tree(sources)
        names = [stand_ins.get(name, name) for name in tree.columns]
        expr = _expression(tree, {name: predictor(i) for i, name in enumerate(tree.columns)}, derivation)
        if not 0 < len(names) <= MAX_DERIVED_NAMES:
            raise InputError(
                f"--derive {derivation.name} must use from 1 to {MAX_DERIVED_NAMES} of the model's parameters."
            )
        if not sources.keys() >= set(names):
            continue
        if derivation.name in {*sources, *graph.model.named_vars, *graph.model.coords, "chain", "draw"}:
            raise InputError(
                f"--derive defines {derivation.name}, a name that {graph.compiled.name} has already. Choose another."
            )
        used = [sources[name] for name in names]
        steps = any((node.text, len(node.args)) in _STEPPED for node in tree.walk() if node.args)
        variable = Variable.scalar(
            derivation.name,
            function_of(expr, [(source.values, i) for source, i in used]),
            _limits(tree, expr, dict(zip(tree.columns, used, strict=True)), derivation),
            uses_latents=any(source.uses_latents for source, _ in used),
            has_steps=steps or any(source.has_steps for source, _ in used),
            is_asked=True,
        )
        variables.append(variable)
        sources[variable.name] = (variable, 0)
    return variables


def _limits(
    tree: Node, expr: Expr, used: dict[str, tuple[Variable, int]], derivation: Derivation
) -> tuple[float, float] | None:
    """A ratio of two risks is positive because they are, which the expression alone does not show."""
    stand_ins = {
        name: apply("exp", predictor(j)) if variable.ranges and variable.ranges[i][0] >= 0 else predictor(j)
        for j, (name, (variable, i)) in enumerate(used.items())
    }
    return expr.lower_bounded or _expression(tree, stand_ins, derivation).lower_bounded


def _expression(node: Node, names: dict[str, Expr], derivation: Derivation) -> Expr:
    if node.kind == "column":
        return names[node.text]
    if node.kind in ("number", "truth"):
        return constant(float(node.text) if node.kind == "number" else node.text == "TRUE")
    is_base = [arg.kind == "keyword" and (node.text, arg.text) == ("log", "base") for arg in node.args]
    args = [
        _expression(a.args[0] if base else a, names, derivation) for a, base in zip(node.args, is_base, strict=True)
    ]
    if node.kind in ("sum", "brackets"):
        return sum(args, ZERO)
    function = (_SMOOTH | _STEPPED).get((node.text, len(args))) if node.kind in ("call", "operator") else None
    if function is None:
        known = dict.fromkeys(name for name, _ in _SMOOTH | _STEPPED if name[0].isalpha())
        hint = suggestion(node.text, known) if node.kind == "call" and node.text not in known else ""
        raise InputError(
            f"--derive {derivation.name} cannot work out {node}.{hint} It takes numbers, the model's names, + - * / ^, "
            f"comparisons, {listing(known, 20)}. A name with signs in it goes in backticks."
        )
    return function(*args)


def check_all_derived(derivations: list[Derivation], models: list[CompiledModel]) -> None:
    for derivation in derivations if models else ():
        if any(derivation.is_in(model) for model in models):
            continue
        known = dict.fromkeys(label for model in models for label in reversed(model.sources))
        tree, stand_ins = derivation.tree(known)
        names = [stand_ins.get(name, name) for name in tree.columns]
        unknown = next((name for name in names if name not in known), None)
        if unknown is None:
            raise InputError(f"--derive {derivation.name} uses {listing(names)}, and no one model has them all.")
        shown = dict.fromkeys(label for m in models for v in (*m.parameters, *m.derived) for label in v.labels)
        raise InputError(
            f"--derive {derivation.name} uses {unknown}, which no model has.{suggestion(unknown, known)} The names are "
            f"{listing(shown, 30)}."
        )


def with_pending_names(graph: ModelGraph, derivations: list[Derivation]) -> CompiledModel:
    """Return the model with those effects too, and what is derived from them, where some derivation waits for them.

    It is for looking up names, and not for fitting: only the names of the added quantities have a meaning.
    """
    model = graph.compiled
    regression = regression_of(graph.declaration)
    waiting = [derivation for derivation in derivations if not derivation.is_in(model)]
    if not waiting or regression is None:
        return model
    if regression.kind is not Kind.COX and not why_no_averages(regression):
        return model
    effects = effect_variables(regression, regression.targets, partial(averaged, model, regression))
    sources = model.sources | {effect.name: (effect, 0) for effect in effects}
    return replace(model, derived=(*model.derived, *effects, *derived_from(sources, waiting, graph)))
