"""Add to a model the quantities of --derive: functions of its parameters and of whatever else it names.

Several models share one set of options, so each model gets the quantities whose names it has. It is a mistake only if
no model has them, which `check_all_derived` finds.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from workbench.common.errors import InputError
from workbench.common.value_checks import texts_of
from workbench.common.words import listing
from workbench.fitting.derived.average_effects import effect_variables, has_effects_when_read, why_no_averages
from workbench.fitting.derived.derive_expressions import expression_of, has_steps, is_logical
from workbench.fitting.derived.exposures import exposures_of
from workbench.fitting.parameters import averaged
from workbench.formula.builder import regression_of
from workbench.formula.language.syntax import Node, parse
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import Expr, apply, predictor
from workbench.results.numbering import hint_for_unknown
from workbench.size_limits import MAX_DERIVED, MAX_DERIVED_NAMES, MAX_FORMULA_CHARACTERS

type Source = tuple[Variable, int]  # a variable, and which of its values
type Sources = dict[str, Source]  # by label

_EXAMPLE = '"odds_ratio = exp(smoke)"'
_DEFINITION = r"\s*(?P<name>\w[\w .%-]*|`[^`]+`)\s*=(?!=)(?P<expression>.*\S.*)"
_QUOTED = r"`[^`]*`"
_INDEXED = r"[\w.]+\[[^\[\]]*\]"  # such as arm[treated]


class _Parsed(NamedTuple):
    tree: Node
    labels: list[str]  # the model's label for each of `tree.columns`


@dataclass(frozen=True)
class Derivation:
    """One quantity of --derive: its name, and the text of its expression."""

    name: str
    text: str

    def is_in(self, model: CompiledModel) -> bool:
        """Return whether it has been added to this model."""
        return any(variable.name == self.name and variable.is_asked for variable in model.derived)

    def is_truth(self, model: CompiledModel) -> bool:
        """Return whether it is a comparison, and so 0 or 1."""
        return is_logical(self.parsed(model.sources).tree)

    def parsed(self, labels: Collection[str]) -> _Parsed:
        """Return its expression, in which these labels are read as names even if they have signs in them.

        Such a label, as `arm[treated]` or `x:z`, is put in backticks for the parser. One that has a backtick of its own
        is replaced by a stand-in.
        """
        with_signs = [label for label in labels if label in self.text and not label.isidentifier()]
        longest_first = sorted(with_signs, key=len, reverse=True)
        any_label = "|".join([*map(re.escape, longest_first), _INDEXED])
        stand_ins: dict[str, str] = {}

        def quoted(match: re.Match[str]) -> str:
            label = match[0] if match[0] in labels else match[0].strip("`")
            if "`" in label:
                label = stand_ins.setdefault(label, f"{len(stand_ins)} of these")
            return f"`{label}`"

        text = re.sub(rf"(?<![\w.])(?:{any_label})(?![\w.])|{_QUOTED}", quoted, self.text)
        try:
            tree = parse(text)
        except InputError as error:
            raise InputError(f"--derive {self.name}: {error}") from None
        label_of = {stand_in: label for label, stand_in in stand_ins.items()}
        return _Parsed(tree, [label_of.get(name, name) for name in tree.columns])


def read_derivations(given: object) -> list[Derivation]:
    """Return the definitions in the option `derive`, each of which is written "name = expression".

    Raises
    ------
    InputError
        If there are too many, one has another form, or two have one name.
    """
    texts = texts_of(given, "derive", _EXAMPLE)
    if len(texts) > MAX_DERIVED or any(len(text) > MAX_FORMULA_CHARACTERS for text in texts):
        raise InputError(
            f"--derive takes up to {MAX_DERIVED} expressions of {MAX_FORMULA_CHARACTERS:,} characters. Ask for less."
        )
    derivations: dict[str, Derivation] = {}
    for text in texts:
        definition = re.fullmatch(_DEFINITION, " ".join(text.split()))
        if not definition:
            raise InputError(f"--derive {text[:200]} cannot be read. Write a name, = and an expression: {_EXAMPLE}.")
        name = definition["name"].strip("` ")
        if name in derivations:
            raise InputError(f"--derive defines {name} twice. Give each its own name.")
        derivations[name] = Derivation(name, definition["expression"].strip())
    return list(derivations.values())


def with_derived(graph: ModelGraph, derivations: list[Derivation]) -> CompiledModel:
    """Return the graph's model with each of these quantities whose names it has."""
    model = graph.compiled
    return replace(model, derived=(*model.derived, *derived_from(model.sources, derivations, graph)))


def derived_from(sources: Sources, derivations: list[Derivation], graph: ModelGraph) -> list[Variable]:
    """Return a variable for each derivation whose names are among the sources. Each may use the ones before it."""
    sources = dict(sources)
    variables = []
    for derivation in derivations:
        tree, labels = derivation.parsed(sources)
        # This comes before the test of the names, so that a wrong function is refused whatever the model.
        expr = expression_of(tree, {name: predictor(i) for i, name in enumerate(tree.columns)}, derivation.name)
        if not 0 < len(labels) <= MAX_DERIVED_NAMES:
            raise InputError(
                f"--derive {derivation.name} must use from 1 to {MAX_DERIVED_NAMES} of the model's parameters."
            )
        if not all(label in sources for label in labels):
            continue
        if derivation.name in {*sources, *graph.model.named_vars, *graph.model.coords, "chain", "draw"}:
            raise InputError(
                f"--derive defines {derivation.name}, a name that {graph.compiled.name} has already. Choose another."
            )
        variable = _variable(derivation.name, tree, expr, [sources[label] for label in labels])
        variables.append(variable)
        sources[variable.name] = (variable, 0)
    return variables


def _variable(name: str, tree: Node, expr: Expr, arguments: list[Source]) -> Variable:
    return Variable.scalar(
        name,
        function_of(expr, [(source.values, index) for source, index in arguments]),
        expr.lower_bounded or _limits_from_arguments(name, tree, arguments),
        uses_latents=any(source.uses_latents for source, _ in arguments),
        has_steps=has_steps(tree) or any(source.has_steps for source, _ in arguments),
        is_asked=True,
    )


def _limits_from_arguments(name: str, tree: Node, arguments: list[Source]) -> tuple[float, float] | None:
    """Return the limits that follow from some arguments being positive, as a ratio of two risks is because they are."""
    values = {}
    for position, (column, (source, index)) in enumerate(zip(tree.columns, arguments, strict=True)):
        is_positive = bool(source.ranges) and source.ranges[index][0] >= 0
        # Writing it as an exponential lets the expression see that it is positive.
        values[column] = apply("exp", predictor(position)) if is_positive else predictor(position)
    return expression_of(tree, values, name).lower_bounded


def with_pending_names(graph: ModelGraph, derivations: list[Derivation]) -> CompiledModel:
    """Return the model with the effects that it lacked when it was read, if some derivation waits for them.

    Those are a Cox model's effects, and effects that are withheld. What is derived from them is added too. The result
    is for looking up names, and not for fitting: only the names of the added quantities have a meaning.
    """
    model = graph.compiled
    regression = regression_of(graph.declaration)
    waiting = [derivation for derivation in derivations if not derivation.is_in(model)]
    if not waiting or regression is None or has_effects_when_read(regression):
        return model
    average = partial(averaged, model, regression)
    effects = effect_variables(regression, exposures_of(regression), regression.targets, average)
    sources = model.sources | {effect.name: (effect, 0) for effect in effects}
    derived = list(derived_from(sources, waiting, graph))
    if derived and regression.lacks_time:
        raise InputError(f"--derive {derived[0].name} uses the risks of --effect. {why_no_averages(regression)}")
    return replace(model, derived=(*model.derived, *effects, *derived))


def check_all_derived(derivations: list[Derivation], models: list[CompiledModel]) -> None:
    """Raise an InputError that says why, if some derivation is in none of the models."""
    if not models:
        return
    for derivation in derivations:
        if not any(derivation.is_in(model) for model in models):
            raise InputError(_why_in_no_model(derivation, models))


def _why_in_no_model(derivation: Derivation, models: list[CompiledModel]) -> str:
    known = dict.fromkeys(label for model in models for label in reversed(model.sources))  # the parameters first
    labels = derivation.parsed(known).labels
    unknown = next((label for label in labels if label not in known), None)
    if unknown is None:
        return f"--derive {derivation.name} uses {listing(labels)}, and no one model has them all."
    variables = [variable for model in models for variable in (*model.parameters, *model.derived)]
    offered = dict.fromkeys(label for variable in variables for label in variable.labels)
    return (
        f"--derive {derivation.name} uses {unknown}, which no model has.{hint_for_unknown(unknown, known)} "
        f"The names are {listing(offered, 30)}."
    )
