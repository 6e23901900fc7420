"""A risk as data for the page's calculator: each column of its design as a small tree of arithmetic."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array, float32_base64
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES, Family
from workbench.formula.families.links import LINKS
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.variables import Factor, Variables
from workbench.likelihood.rowwise.expression import Expr, ExprMath, predictor
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.quantities.mean_surface import MeanSurface
from workbench.results.records.report_data import Calculator, CalculatorInput

type Tree = list[Any]

_MOST_COEFFICIENTS = 40
_STEP = 1e-3  # standard errors
_BASES = ("poly", "bs", "ns", "rcs", "scale")


class _UntranslatableError(Exception):
    """The page's small interpreter has no such operation."""


def calculator(surface: MeanSurface) -> Calculator | None:
    regression, uncertainty, posterior = surface.regression, surface.uncertainty, surface.fit.posterior
    is_blind = uncertainty.null_space.any() or (uncertainty.inestimable is not None and uncertainty.inestimable.size)
    if not surface.inputs or len(uncertainty.point) > _MOST_COEFFICIENTS or is_blind:
        return None
    if regression.groupings or regression.formula.further or regression.formula.strata:
        return None
    translator = _Translator(surface)
    try:
        columns: list[Tree] = [
            ["*", ["number", 1.0], *(translator.column(node, index) for node, index in parts)]
            for piece in regression.design.pieces
            for parts in piece.parts
        ]
        offset: Tree = ["+", *map(translator.value, regression.formula.offsets)]
    except _UntranslatableError:
        return None
    inputs = [
        CalculatorInput(name=item.name, levels=tuple(item.labels), start=item.values.index(item.typical))
        if item.labels
        else CalculatorInput(
            name=item.name, start=item.typical, seen=(surface.frame[item.name].min(), surface.frame[item.name].max())
        )
        for item in surface.inputs
    ]
    linear: Callable[[Array], Array]
    targets, link, linear = surface.targets, regression.link, _as_they_are
    if targets.time is not None and targets.baseline:
        link, (intercepts, errors, means) = "cloglog", targets.baseline.at(targets.time)
        columns = [
            *(["+", tree, ["number", -mean]] for tree, mean in zip(columns, means[0], strict=True)),
            ["number", errors[0]],
        ]
        offset = ["+", offset, ["number", intercepts[0]]]
        if np.isnan(intercepts[0]):
            return None
    elif targets.time is not None:
        link, linear = (
            FAMILIES[regression.family].law,
            partial(_standardised, FAMILIES[regression.family], len(columns)),
        )
        columns, offset = [*columns, ["+", ["number", np.log(targets.time)], ["-", offset]]], ["+"]
    point, moves = (
        linear(uncertainty.point),
        _STEP * np.hstack([uncertainty.covariance_factor, *[dense(uncertainty.latent_factor)] * targets.noises]).T,
    )
    # As departures from the estimate, which single precision holds well enough.
    departures = np.empty(0)
    if surface.points is not None and posterior and posterior.record.status == "ok":
        draws = targets.with_noise_drawn(parameters_of(surface.fit.model, regression).rows(surface.points))
        departures = linear(draws) - point
    return Calculator(
        inputs=tuple(inputs),
        columns=list(columns),
        offset=offset,
        mean=_tree(LINKS[link].inverse(ExprMath, predictor(0))),
        point=point.tolist(),
        root=((linear(uncertainty.point + moves) - linear(uncertainty.point - moves)) / (2 * _STEP)).tolist(),
        z=uncertainty.critical_value(surface.level),
        draws=float32_base64(departures),
    )


def _as_they_are(parameters: Array) -> Array:
    return parameters


def _standardised(family: Family, width: int, parameters: Array) -> Array:
    """Coordinates in which (log time − η)·shape is linear."""
    shape = np.ones((*parameters.shape[:-1], 1)) * family.shape(*[parameters[..., width:]] * len(family.further))
    return np.concatenate([-shape * parameters[..., :width], shape], axis=-1)


def _tree(expr: Expr) -> Tree:
    """The mean, with its linear predictor as the one input."""
    if expr.op in ("predictor", "constant"):
        return ["input", 0] if expr.op == "predictor" else ["number", expr.value]
    return [{"neg": "-", "mul": "*"}.get(expr.op, expr.op), *map(_tree, expr.args)]


class _Translator:
    def __init__(self, surface: MeanSurface) -> None:
        self.memory = surface.regression.variables.memory
        self.inputs = {item.name: (position, item) for position, item in enumerate(surface.inputs)}

    def _variables(self, name: str, values: Any) -> Variables:
        return Variables(pd.DataFrame({name: values}), self.memory, str, learning=False)

    def _chosen_from_list(self, node: Node) -> tuple[int, Variables] | None:
        """A variable of one input that has levels is simply worked out for each level."""
        if len(node.columns) != 1 or not (found := self.inputs[node.columns[0]])[1].labels:
            return None
        return found[0], self._variables(found[1].name, found[1].values)

    def column(self, node: Node, index: int) -> Tree:
        """A factor's indicator of that level, or that column of a basis."""
        if listed := self._chosen_from_list(node):
            value = listed[1][node]
            values = value.codes == index if isinstance(value, Factor) else value.reshape(len(value), -1)[:, index]
            return ["pick", listed[0], (values * 1.0).tolist()]
        if levels := self.memory.get(f"levels of {node}"):
            inner = node.args[0] if node.text in (*FACTOR_FUNCTIONS, "relevel") else node
            level = {"True": 1.0, "False": 0.0}.get(str(levels[index]), levels[index])
            try:
                return ["==", self.value(inner), ["number", float(level)]]
            except ValueError:
                raise _UntranslatableError from None
        return self._basis(node, index) if node.kind == "call" and node.text in _BASES else self.value(node)

    def value(self, node: Node) -> Tree:
        if listed := self._chosen_from_list(node):
            value = listed[1].evaluate(node)
            if isinstance(value, Factor):
                raise _UntranslatableError
            return ["pick", listed[0], (value * 1.0).ravel().tolist()]
        if node.kind == "column":
            return ["input", self.inputs[node.text][0]]
        if node.kind in ("number", "truth"):
            return ["number", float(node.text) if node.kind == "number" else float(node.text == "TRUE")]
        if node.kind == "call" and node.text in _BASES:
            return self._basis(node, 0)
        if node.is_operator("%in%") and node.args[1].text == "c":
            return ["|", *(["==", self.value(node.args[0]), self.value(item)] for item in node.args[1].args)]
        operands = [arg.args[0] if arg.kind == "keyword" and arg.text == "base" else arg for arg in node.args]
        if node.kind in ("text", "keyword") or node.text in (*FACTOR_FUNCTIONS, "relevel", "c", "%in%"):
            raise _UntranslatableError
        return [
            "+" if node.kind in ("sum", "brackets") or node.text in ("I", "as.numeric") else node.text,
            *map(self.value, operands),
        ]

    def _basis(self, node: Node, index: int) -> Tree:
        """Each is a polynomial between its knots, so interpolation at Chebyshev points recovers it exactly."""
        if not node.args or node.args[0].kind == "keyword":
            raise _UntranslatableError
        learnt, argument = np.array(self.memory.get(str(node), [0.0]), float), node.args[0]
        alone = Node("call", node.text, (Node("column", "x"), *node.args[1:]))
        memory = {str(alone): self.memory[str(node)]} if str(node) in self.memory else {}

        def at(x: Array) -> Array:
            return np.asarray(Variables(pd.DataFrame({"x": x}), memory, str, learning=False).evaluate(alone)).reshape(
                len(x), -1
            )

        if node.text in ("bs", "ns", "rcs"):
            knots = np.unique(learnt)
            edges = np.concatenate([[2 * knots[0] - knots[-1]], knots, [2 * knots[-1] - knots[0]]])
        else:
            spread = np.sqrt(learnt[3] / learnt[1]) if len(learnt) > 2 else abs(learnt[-1]) or 1.0
            edges = learnt[0] + 2 * spread * np.array([-1, 1])
        degree = max(3, at(edges).shape[1]) if node.text not in ("ns", "rcs") else 3
        nodes = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
        pieces = []
        for centre, half in zip((edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, strict=True):
            coefficients = np.polyfit(nodes, at(centre + half * nodes)[:, index], degree)
            pieces.append(
                [
                    centre,
                    half,
                    np.where(np.abs(coefficients) < 1e-11 * np.abs(coefficients).max(), 0, coefficients).tolist(),
                ]
            )
        return ["piecewise", self.value(argument), edges[1:-1].tolist(), pieces]
