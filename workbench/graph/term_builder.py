"""Turn graphs in a model's value variables into terms in the vector x.

This is where the two paths part. A graph is lowered to a term that goes row by row if it can be, and is otherwise
handed to JAX or PyTensor as a general term.
"""

from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.graph.affine_array import Affine
from workbench.graph.backends.by_jax import Layout
from workbench.graph.backends.by_pytensor import in_terms_of
from workbench.graph.backends.general_term import Functions, GraphTerm
from workbench.graph.backends.remembered import Memory
from workbench.graph.distributions.partial_likelihood import PartialLikelihood
from workbench.graph.inspector import SHORT_AXIS, Inspector, NotRowwiseError
from workbench.graph.long_sums import as_rows
from workbench.graph.lowering.cutting import cut
from workbench.graph.lowering.reference import LoweredTerm, on_rows
from workbench.graph.lowering.to_row_term import row_term
from workbench.graph.pytensor_modes import Tensor, interpreting
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.composed import Gathered
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term

_NO_OUTCOME = np.empty(0)
_TOTAL_TOLERANCE = 1e-8  # as a share of the sizes of the rows that make up a total


class TermBuilder:
    """Builds the terms of one model. They share an inspector, so each design matrix is worked out once.

    Parameters
    ----------
    start
        Each value variable's starting value, in the order in which the variables lie in x.
    row_by_row
        If false, nothing is translated, neither to NumPy nor to JAX, and PyTensor runs every graph.

    Attributes
    ----------
    x
        The starting point, as one vector.
    coordinates
        Each value variable's positions in x.
    """

    def __init__(self, start: dict[Tensor, Array], row_by_row: bool = True) -> None:
        self.start = start
        self.row_by_row = row_by_row
        self.x = np.concatenate([np.empty(0), *(values.ravel() for values in start.values())])
        ends = np.cumsum([0, *(values.size for values in start.values())]).tolist()
        self.coordinates = {variable: range(ends[i], ends[i + 1]) for i, variable in enumerate(start)}
        leaves = {v: Affine.of_coordinates(self.coordinates[v], values.shape) for v, values in start.items()}
        self.inspector = Inspector(leaves, start)
        self._lowered_terms: list[LoweredTerm] = []
        self._totals: list[tuple[Term, Tensor]] = []  # each term that `latent_density` rewrote, with PyMC's total
        self._memory = Memory()

    def outcome(self, values: Array) -> Tensor:
        """Return a placeholder for an outcome with these values, which a term can later exchange for others."""
        variable = pt.tensor("outcome", dtype=values.dtype, shape=values.shape)
        self.inspector.add_outcome(variable, values)
        return variable

    def log_density(self, graph: Tensor, outcome: Tensor | None = None, length: int | None = None) -> Term:
        """Return the term for a log density, after PyMC's rewrites for numerical stability.

        Parameters
        ----------
        graph
            The log density of each row, in the value variables and the outcome.
        outcome
            The placeholder that the method `outcome` gave, if the graph uses one.
        length
            The number of rows, if it is known. This may spare evaluating the graph for its shape.
        """
        if graph.owner and isinstance(graph.owner.op, PartialLikelihood):
            ranking = graph.owner.op.ranking
            (coefficients,) = graph.owner.inputs
            has_coefficients = ranking.matrix.shape[1] > 0
            return PartialTerm(ranking, self.values(coefficients) if has_coefficients else Gathered.of([]))
        return self._term(graph, outcome, length, is_density=True)

    def latent_density(self, graph: Tensor, value: Tensor) -> Term:
        """Return a term whose rows add up to the log density of a latent variable, which has the graph `value`.

        If it can go row by row only with its long sums written out, it has a row for each summand.
        """
        term = self.log_density(graph)
        if not self.row_by_row or not isinstance(term, GraphTerm):
            return term
        rows = as_rows(graph, value, self.inspector)
        if rows is None:
            return term
        by_summand = self.log_density(rows)
        if not isinstance(by_summand, RowTerm):
            return term
        for index, design in enumerate(by_summand.designs):
            if design.shared and len(design.columns) > SHORT_AXIS:  # The sum of the field would tie it all together.
                by_summand = by_summand.confined(index)
        self._totals.append((by_summand, graph.sum()))
        return replace(by_summand, is_field=True)

    def values(self, graph: Tensor, length: int | None = None) -> Term:
        """Return the term whose rows are the elements of any other graph, such as a mean or a Deterministic."""
        return self._term(graph, None, length, is_density=False)

    def _term(self, graph: Tensor, outcome: Tensor | None, length: int | None, is_density: bool) -> Term:
        observed = _NO_OUTCOME if outcome is None else self.inspector.value(outcome)
        if length is None:
            length = prod(self.inspector.shape(graph))
        if self.row_by_row:
            with suppress(NotRowwiseError, RecursionError):
                rows, leaves = cut(graph, self.inspector)
                if is_density:
                    rows = rewrite_pregrad(rows)
                term = row_term(rows, leaves, outcome, observed, length)
                self._lowered_terms.append(LoweredTerm(term, graph))
                return term
        return self._general_term(graph, outcome, observed, length, is_density)

    def _general_term(
        self, graph: Tensor, outcome: Tensor | None, observed: Array, length: int, is_density: bool
    ) -> GraphTerm:
        (rows,), layout = self.detached([graph])
        functions = Functions(
            graph=rows.astype("float64").ravel(),
            layout=layout,
            outcome=pt.dvector() if outcome is None else outcome,
            length=length,
            start=self.x,
            observed=observed,
            may_use_jax=self.row_by_row,
            is_density=is_density,
            memory=self._memory,
        )
        used = np.array([j for coordinates in layout.values() for j in coordinates], dtype=int)
        return GraphTerm(functions, observed, length, used)

    def agrees_with_graphs(self, x: Array) -> bool:
        """Return whether every term that goes row by row has, at x, the values of the graph that it came from."""
        with interpreting():
            if not all(lowered.agrees(self.inspector, self._by_variable(x), x) for lowered in self._lowered_terms):
                return False
        return all(self._has_total(term, total, x) for term, total in self._totals)

    def _has_total(self, term: Term, total: Tensor, x: Array) -> bool:
        (expected,) = self.on_rows(total, x, np.zeros(1, int))
        rows = term.rows(x)
        allowed = _TOTAL_TOLERANCE * (1 + np.abs(rows).sum())
        return bool(not np.isfinite(expected) or abs(rows.sum() - expected) <= allowed)

    def on_rows(self, graph: Tensor, x: Array, rows: Array) -> Array:
        """Return some rows of a graph at x. This suits a single use, since it builds and compiles nothing."""
        with interpreting():
            return on_rows(graph, self.inspector, self._by_variable(x), rows)

    def _by_variable(self, x: Array) -> dict[Tensor, Array]:
        return {
            variable: x[coordinates].reshape(self.start[variable].shape).astype(variable.dtype)
            for variable, coordinates in self.coordinates.items()
        }

    def detached(self, graphs: list[Tensor]) -> tuple[list[Tensor], Layout]:
        """Return copies of the graphs that share nothing with the model, and where their inputs lie in x.

        The copies have inputs of fixed shape, the data as they are now, and random streams of their own.
        """
        replacements = {}
        layout = {}
        for variable in ancestors(graphs):
            if variable in self.coordinates:
                new_input = pt.tensor(dtype=variable.dtype, shape=self.start[variable].shape)
                replacements[variable] = new_input
                layout[new_input] = self.coordinates[variable]
            elif isinstance(variable, SharedVariable):
                if isinstance(variable.type, pt.TensorType):
                    replacements[variable] = pt.constant(variable.get_value(), dtype=variable.dtype)
                else:
                    replacements[variable] = pt.random.shared_rng(variable.get_value())
        return list(clone_replace(graphs, replacements, rebuild_strict=False)), layout

    def in_terms_of(self, x: Tensor, graphs: list[Tensor]) -> list[Tensor]:
        """Return detached copies of the graphs, with the symbolic vector x in place of the value variables."""
        return in_terms_of(x, *self.detached(graphs))
