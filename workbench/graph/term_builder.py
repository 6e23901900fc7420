"""Graphs in a model's value variables, to terms in the vector x: row by row where the graph allows."""

from contextlib import suppress
from math import prod

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.graph.affine import Affine, Inspector, NotRowwiseError
from workbench.graph.backends.by_jax import Layout
from workbench.graph.backends.by_pytensor import in_terms_of
from workbench.graph.backends.general_term import Functions, GraphTerm
from workbench.graph.distributions.partial_likelihood import PartialLikelihood
from workbench.graph.lowering.cutting import cut
from workbench.graph.lowering.reference import LoweredTerm, on_rows
from workbench.graph.lowering.to_row_term import row_term
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.composed import Gathered
from workbench.likelihood.term import Term

_NO_OUTCOME = np.empty(0)


class TermBuilder:
    def __init__(self, start: dict[Tensor, Array], row_by_row: bool = True) -> None:
        """`start` holds each value variable's starting value, in the order of the coordinates."""
        self.start, self.row_by_row = start, row_by_row
        self.x = np.concatenate([np.empty(0), *(values.ravel() for values in start.values())])
        self._lowerings: list[LoweredTerm] = []
        ends = np.cumsum([0, *(values.size for values in start.values())]).tolist()
        self.coordinates = {variable: range(ends[i], ends[i + 1]) for i, variable in enumerate(start)}
        leaves = {v: Affine.of_coordinates(self.coordinates[v], values.shape) for v, values in start.items()}
        self.inspector = Inspector(leaves, start)

    def outcome(self, values: Array) -> Tensor:
        variable = pt.tensor("outcome", dtype=values.dtype, shape=values.shape)
        self.inspector.add_outcome(variable, values)
        return variable

    def log_density(self, graph: Tensor, outcome: Tensor | None = None, length: int | None = None) -> Term:
        if graph.owner and isinstance(graph.owner.op, PartialLikelihood):
            ranking, (coefficients,) = graph.owner.op.ranking, graph.owner.inputs
            return PartialTerm(ranking, self.values(coefficients) if ranking.matrix.shape[1] else Gathered.of([]))
        return self._term(graph, outcome, length, stabilise=True)

    def values(self, graph: Tensor, length: int | None = None) -> Term:
        return self._term(graph, None, length, stabilise=False)

    def _term(self, graph: Tensor, outcome: Tensor | None, length: int | None, stabilise: bool) -> Term:
        values = _NO_OUTCOME if outcome is None else self.inspector.value(outcome)
        length = prod(self.inspector.shape(graph)) if length is None else length
        if self.row_by_row:
            with suppress(NotRowwiseError, RecursionError):
                rows, leaves = cut(graph, self.inspector)
                term = row_term(rewrite_pregrad(rows) if stabilise else rows, leaves, outcome, values, length)
                self._lowerings.append(LoweredTerm(term, graph))
                return term
        (rows,), layout = self.detached([graph])
        rows, outcome = rows.astype("float64").ravel(), pt.dvector() if outcome is None else outcome
        functions = Functions(rows, layout, outcome, length, (self.x, values), self.row_by_row, stabilise)
        return GraphTerm(functions, values, length, np.array([j for own in layout.values() for j in own], dtype=int))

    def agrees_with_graphs(self, x: Array) -> bool:
        """Whether every term that goes row by row has its own graph's values at x."""
        with interpreting():
            return all(lowering.agrees(self.inspector, self._free(x), x) for lowering in self._lowerings)

    def on_rows(self, graph: Tensor, x: Array, rows: Array) -> Array:
        """Once, with nothing compiled."""
        with interpreting():
            return on_rows(graph, self.inspector, self._free(x), rows)

    def _free(self, x: Array) -> dict[Tensor, Array]:
        return {v: x[own].reshape(self.start[v].shape).astype(v.dtype) for v, own in self.coordinates.items()}

    def detached(self, graphs: list[Tensor]) -> tuple[list[Tensor], Layout]:
        """The graphs on inputs of fixed shape, with their data as it is now and random streams of their own."""
        replacements, layout = {}, {}
        for variable in ancestors(graphs):
            if variable in self.coordinates:
                replacements[variable] = pt.tensor(dtype=variable.dtype, shape=self.start[variable].shape)
                layout[replacements[variable]] = self.coordinates[variable]
            elif isinstance(variable, SharedVariable):
                value = variable.get_value()
                is_data = isinstance(variable.type, pt.TensorType)
                replacements[variable] = (
                    pt.constant(value, dtype=variable.dtype) if is_data else pt.random.shared_rng(value)
                )
        return list(clone_replace(graphs, replacements, rebuild_strict=False)), layout

    def in_terms_of(self, x: Tensor, graphs: list[Tensor]) -> list[Tensor]:
        return in_terms_of(x, *self.detached(graphs))
