"""A hand-written model's mean or another target, moved from the fitted rows to others.

Only what has a value for each row moves. Whatever sums the rows up, as `age.mean()`, `age[0]` and `age.shape[0]` do,
stays a function of the fitted rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, toposort

from workbench.common.arrays import Array, random_stream
from workbench.common.errors import InputError
from workbench.graph.nodes import SHAPES, op_name
from workbench.graph.pytensor_modes import LazyFunction, Tensor
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.term import Term

EXAMPLE = 'as in pm.Data("age", data["age"])'
_MOST_TRIAL_ROWS = 2000
_TIES = {
    "CumOp": "a running sum or product over the rows",
    "SortOp": "a sort of the rows",
    "ArgSortOp": "a sort of the rows",
    "Softmax": "a softmax over the rows",
    "LogSoftmax": "a softmax over the rows",
    "ARange": "each row's position in the table",
    "Join": "a lag, or another shift of the rows",
    "IncSubtensor": "a lag, or another shift of the rows",
    "Subtensor": "a lag, or another shift of the rows",
}


def as_columns(name: str, values: Array, row_axis: int) -> dict[str, Array]:
    """A matrix X as the columns X[0], X[1] and so on."""
    by_row = np.moveaxis(values, row_axis, 0)
    return {
        f"{name}[{', '.join(map(str, index))}]" if index else name: by_row[:, *index]
        for index in np.ndindex(by_row.shape[1:])
    }


class MovableTarget:
    """`inputs` holds the fitted values of each pm.Data that new rows must supply; of a matrix, of each column.

    `settings` has new values for other pm.Data, which are the same for all rows. Where the target is a log density,
    `outcome` has its placeholder and the fitted values.
    """

    def __init__(
        self, graph: ModelGraph, mean: Tensor, settings: Mapping[str, Array], outcome: Mapping[Tensor, Array]
    ) -> None:
        self.name, self.count = graph.compiled.name, graph.compiled.outcomes[0].is_mass.size
        self._start = graph.builder.start
        fitted = {
            data: pt.constant(settings.get(data.name, values), name=data.name)
            for data, values in {**graph.declaration.data, **outcome}.items()
        }
        self.mean = clone_replace(mean, fitted, rebuild_strict=False)
        self._shapes = _shapes_in(self.mean, self._start)
        self.by_row = self._with_a_value_for_each_row()
        self.data = {v.name: v for v in fitted.values() if v in self.by_row}
        self._columns = {name: as_columns(name, v.data, self._row_axis(v)) for name, v in self.data.items()}
        self.inputs = {label: values for own in self._columns.values() for label, values in own.items()}

    def _row_axis(self, data: Tensor) -> int:
        return int(data.data.shape.index(self.count))

    def _reassembled(self, name: str, columns: Mapping[str, Array]) -> Array:
        axis, stacked = self._row_axis(self.data[name]), np.column_stack([columns[c] for c in self._columns[name]])
        return np.moveaxis(stacked.reshape(-1, *np.delete(self.data[name].data.shape, axis)), 0, axis)

    def _with_a_value_for_each_row(self) -> list[Tensor]:
        """From the mean upward, as far as the first summary on each path."""
        summaries = {v for v, shape in self._shapes.items() if self.count not in shape or op_name(v) in SHAPES}
        return [v for v in ancestors([self.mean], blockers=summaries) if v in self._shapes and v not in summaries]

    def fitted_rows(self, rows: Array) -> dict[str, Array]:
        return {name: values[rows] for name, values in self.inputs.items()}

    def on(self, columns: Mapping[str, Array], count: int) -> Term:
        moved = {data: pt.constant(self._reassembled(name, columns)) for name, data in self.data.items()}
        by_row = set(self.by_row)
        for node in toposort([self.mean]):
            if not by_row.isdisjoint(node.outputs):
                moved.update(zip(node.outputs, self._rebuilt(node, moved, count), strict=True))
        return self._term(moved.get(self.mean, self.mean), count)

    def _rebuilt(self, node: Any, moved: dict[Tensor, Tensor], count: int) -> list[Tensor]:
        inputs, output = [moved.get(v, v) for v in node.inputs], node.outputs[0]
        # As a size, the number of rows is that of the new rows. As a number, it stays as it was fitted.
        shape = [count if size == self.count else size for size in self._shapes.get(output, ())]
        match op_name(output):
            case "Alloc":
                return [pt.alloc(inputs[0], *shape)]
            case "AllocEmpty":
                return [pt.empty(shape, dtype=output.dtype)]
            case "Reshape":
                return [inputs[0].reshape(shape)]
            case "Softmax" | "LogSoftmax" | "LogSumExp":  # each is a graph itself, built for the fitted shape
                return [type(node.op)(axis=node.op.axis)(*inputs)]
            case "SpecifyShape":
                return [inputs[0]]
        return list(node.op.make_node(*inputs).outputs)

    def _term(self, mean: Tensor, count: int) -> Term:
        return TermBuilder(self._start).values(pt.second(pt.zeros(count), mean), count)

    def check_rows_stand_alone(self, points: Array) -> None:
        """Some of the fitted rows, alone and in another order, must have their fitted means at each of these points."""
        fitted = self._term(self.mean, self.count).rows(points)
        some = random_stream(0, "trial rows").permutation(self.count)[: np.clip(self.count - 1, 1, _MOST_TRIAL_ROWS)]
        for rows in (some, some[::-1]):  # at least one of the two is out of order
            try:
                alone = self.on(self.fitted_rows(rows), len(rows)).rows(points)
            except (ValueError, TypeError, IndexError, AssertionError):  # shapes that fit only all the rows together
                raise self._refusal() from None
            # Against each point's own spread, since a tie may move the means little beside their common level.
            finite = np.where(np.isfinite(fitted), fitted, 0.0)
            rounding = 1e-7 * finite.std(axis=1, keepdims=True)
            is_close = np.isclose(alone, fitted[:, rows], rtol=self._precision(), atol=rounding, equal_nan=True)
            if not is_close.all():
                raise self._refusal()

    def _precision(self) -> float:
        return 1e-5 if any(v.dtype == "float32" for v in self.by_row) else 1e-11

    def _refusal(self) -> InputError:
        operations = {op_name(v) for v in self.by_row}
        tie = next((words for name, words in _TIES.items() if name in operations), None)
        if any(isinstance(v, Constant) and v not in self.data.values() for v in self.by_row):
            return InputError(
                f"{self.name} has an input that is a plain array, so new rows cannot take its place. In the study, "
                f"wrap each column in a pm.Data of that column's name, {EXAMPLE}, and run it again."
            )
        if any(v in self._start for v in self.by_row):
            return InputError(
                f"{self.name} has an effect of its own for each fitted row, and a new row has none. Pick the effects "
                'by a column of codes, as in z[pm.Data("row", data["row"])], and run it again.'
            )
        return InputError(
            f"In {self.name}, a row's mean depends on the other rows{f', through {tie}' if tie else ''}, so a new row "
            "has no prediction of its own. Work that quantity out as a column of the table, pass the column in a "
            "pm.Data of its name, and run it again."
        )


def _shapes_in(mean: Tensor, start: dict[Tensor, Array]) -> dict[Tensor, tuple[int, ...]]:
    tensors = [v for v in ancestors([mean]) if isinstance(v.type, pt.TensorType)]
    shapes = {v: start[v].shape if v in start else v.type.shape for v in tensors}
    if unknown := [v for v, shape in shapes.items() if None in shape]:
        found = LazyFunction(list(start), [v.shape for v in unknown])(*start.values())
        shapes |= {v: tuple(map(int, shape)) for v, shape in zip(unknown, found, strict=True)}
    return shapes
