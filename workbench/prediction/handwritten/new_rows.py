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
# The operations that most often make one row's mean depend on others, in a message's words.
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
    """Return an array as named columns: a vector as it is, and a matrix X as X[0], X[1] and so on."""
    by_row = np.moveaxis(values, row_axis, 0)
    return {
        f"{name}[{', '.join(map(str, index))}]" if index else name: by_row[:, *index]
        for index in np.ndindex(by_row.shape[1:])
    }


class MovableTarget:
    """A tensor with a value for each row, such as the mean, that can be evaluated on other rows.

    Parameters
    ----------
    settings
        New values for the pm.Data that are the same for all rows.
    outcome
        Where the target is a log density, the outcome's placeholder and its fitted values. Otherwise it is empty.

    Attributes
    ----------
    count
        The number of fitted rows. An axis of that length is taken to run over the rows.
    by_row
        The tensors that move with the rows.
    data
        The pm.Data among those, by name.
    inputs
        The fitted values of each column that new rows must supply.
    """

    def __init__(
        self, graph: ModelGraph, target: Tensor, settings: Mapping[str, Array], outcome: Mapping[Tensor, Array]
    ) -> None:
        self.name = graph.compiled.name
        self.count = graph.compiled.outcomes[0].is_mass.size
        self._start = graph.builder.start
        constants = {
            data: pt.constant(settings.get(data.name, values), name=data.name)
            for data, values in {**graph.declaration.data, **outcome}.items()
        }
        self._target = clone_replace(target, constants, rebuild_strict=False)
        self._shapes = _shapes_in(self._target, self._start)
        self.by_row = self._with_a_value_for_each_row()
        self.data = {data.name: data for data in constants.values() if data in self.by_row}
        self._columns = {name: as_columns(name, data.data, self._row_axis(data)) for name, data in self.data.items()}
        self.inputs = {label: values for columns in self._columns.values() for label, values in columns.items()}

    def _row_axis(self, data: Tensor) -> int:
        return int(data.data.shape.index(self.count))

    def _reassembled(self, name: str, columns: Mapping[str, Array]) -> Array:
        """Return a pm.Data's array from its columns, which undoes `as_columns`."""
        data = self.data[name]
        axis = self._row_axis(data)
        stacked = np.column_stack([columns[label] for label in self._columns[name]])
        return np.moveaxis(stacked.reshape(-1, *np.delete(data.data.shape, axis)), 0, axis)

    def _with_a_value_for_each_row(self) -> list[Tensor]:
        """Return the target's ancestors, as far as the first summary of the rows on each path."""
        summaries = {
            tensor for tensor, shape in self._shapes.items() if self.count not in shape or op_name(tensor) in SHAPES
        }
        reached = ancestors([self._target], blockers=summaries)
        return [tensor for tensor in reached if tensor in self._shapes and tensor not in summaries]

    def fitted_rows(self, rows: Array) -> dict[str, Array]:
        """Return the inputs of these fitted rows."""
        return {name: values[rows] for name, values in self.inputs.items()}

    def on(self, columns: Mapping[str, Array], count: int) -> Term:
        """Return the target, as a function of the coordinates, on so many rows with these inputs."""
        moved = {data: pt.constant(self._reassembled(name, columns)) for name, data in self.data.items()}
        by_row = set(self.by_row)
        for node in toposort([self._target]):
            if not by_row.isdisjoint(node.outputs):
                moved.update(zip(node.outputs, self._rebuilt(node, moved, count), strict=True))
        return self._term(moved.get(self._target, self._target), count)

    def _rebuilt(self, node: Any, moved: dict[Tensor, Tensor], count: int) -> list[Tensor]:
        """Return a node's outputs on its moved inputs, without any shape that was fixed for the fitted rows."""
        inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
        output = node.outputs[0]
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

    def _term(self, target: Tensor, count: int) -> Term:
        return TermBuilder(self._start).values(pt.second(pt.zeros(count), target), count)

    def check_rows_stand_alone(self, points: Array) -> None:
        """Raise InputError unless some fitted rows, alone and in another order, keep their values at these points."""
        fitted = self._term(self._target, self.count).rows(points)
        # Rounding is judged against each point's own spread: a tie may move the values little beside their mean.
        rounding = 1e-7 * np.where(np.isfinite(fitted), fitted, 0.0).std(axis=1, keepdims=True)
        precision = 1e-5 if any(tensor.dtype == "float32" for tensor in self.by_row) else 1e-11
        some = random_stream(0, "trial rows").permutation(self.count)[: np.clip(self.count - 1, 1, _MOST_TRIAL_ROWS)]
        for rows in (some, some[::-1]):  # at least one of the two is out of order
            try:
                alone = self.on(self.fitted_rows(rows), len(rows)).rows(points)
            except (ValueError, TypeError, IndexError, AssertionError):  # shapes that fit only all the rows together
                raise self._refusal() from None
            if not np.allclose(alone, fitted[:, rows], rtol=precision, atol=rounding, equal_nan=True):
                raise self._refusal()

    def _refusal(self) -> InputError:
        """Return the error that names the likeliest reason why the rows do not stand alone."""
        if any(isinstance(tensor, Constant) and tensor not in self.data.values() for tensor in self.by_row):
            return InputError(
                f"{self.name} has an input that is a plain array, so new rows cannot take its place. In the study, "
                f"wrap each column in a pm.Data of that column's name, {EXAMPLE}, and run it again."
            )
        if any(tensor in self._start for tensor in self.by_row):
            return InputError(
                f"{self.name} has an effect of its own for each fitted row, and a new row has none. Pick the effects "
                'by a column of codes, as in z[pm.Data("row", data["row"])], and run it again.'
            )
        operations = {op_name(tensor) for tensor in self.by_row}
        through = next((f", through {words}" for name, words in _TIES.items() if name in operations), "")
        return InputError(
            f"In {self.name}, a row's mean depends on the other rows{through}, so a new row has no prediction of its "
            "own. Work that quantity out as a column of the table, pass the column in a pm.Data of its name, and run "
            "it again."
        )


def _shapes_in(target: Tensor, start: dict[Tensor, Array]) -> dict[Tensor, tuple[int, ...]]:
    """Return the shape of every tensor behind the target. Those that its type leaves open are evaluated."""
    tensors = [tensor for tensor in ancestors([target]) if isinstance(tensor.type, pt.TensorType)]
    shapes = {tensor: start[tensor].shape if tensor in start else tensor.type.shape for tensor in tensors}
    if unknown := [tensor for tensor, shape in shapes.items() if None in shape]:
        evaluated = LazyFunction(list(start), [tensor.shape for tensor in unknown])(*start.values())
        shapes |= {tensor: tuple(map(int, shape)) for tensor, shape in zip(unknown, evaluated, strict=True)}
    return shapes
