"""Terms to the columns of a design, with treatment contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, product
from math import prod

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import FormulaTerm, term_label
from workbench.formula.language.variables import Factor, Variables
from workbench.size_limits import MAX_DESIGN_CELLS, MAX_DESIGN_COLUMNS, MAX_FACTOR_LEVELS

_WIDE = 25  # columns of one factor, from which only each row's level is stored


@dataclass(frozen=True, eq=False)
class Piece:
    """Some columns of one term. A row's numbers go in the cell of its factors' levels, and the rest is zero."""

    term: FormulaTerm
    labels: list[str]
    parts: list[list[tuple[Node, int]]]  # of each column: its variables, each with its level or its own column
    cells: Array | None  # −1 where a factor is at its reference level
    cell_count: int
    numeric: dict[Node, Array]  # its variables that are no factors, to be multiplied
    full: frozenset[Node]  # its factors that have a column for every level

    @property
    def holds_margins(self) -> bool:
        """Whether it stands in for a lower term that the formula lacks, as sex:x does for x in y ~ sex/x."""
        return bool(self.full) or len(self.parts[0]) < len(self.term)

    @property
    def is_wide(self) -> bool:
        return self.cell_count >= _WIDE and len(self.labels) == self.cell_count

    def numeric_columns(self) -> list[Array | float]:
        columns = product(*(list(v.T) if v.ndim == 2 else [v] for v in reversed(self.numeric.values())))
        return [factors[0] if len(factors) == 1 else prod(factors, start=1.0) for factors in columns]

    def write(self, target: Array) -> None:
        for i, (values, cell) in enumerate(product(self.numeric_columns(), range(self.cell_count))):
            target[:, i] = values if self.cells is None else values * (self.cells == cell)

    def entries(self) -> tuple[Array, Array]:
        """Of a wide piece: each row's column, and its value there."""
        assert self.cells is not None
        return np.maximum(self.cells, 0), self.numeric_columns()[0] * (self.cells >= 0)


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    pieces: list[Piece]
    length: int

    @property
    def labels(self) -> list[str]:
        return [label for piece in self.pieces for label in piece.labels]

    def columns_of(self, pieces: Sequence[Piece]) -> Array:
        return np.array(sorted(column for piece in set(pieces) for column in self._columns[piece]), int)

    @cached_property
    def _columns(self) -> dict[Piece, range]:
        ends = accumulate(len(piece.labels) for piece in self.pieces)
        return {piece: range(end - len(piece.labels), end) for piece, end in zip(self.pieces, ends, strict=True)}

    def free_of(self, variables: frozenset[Node]) -> list[tuple[int, int | None]]:
        """What it takes for the fit not to depend on these: pairs of columns to hold equal, with None for zero."""
        pairs: list[tuple[int, int | None]] = []
        for piece in self.pieces:
            firsts: dict[tuple[tuple[Node, int], ...], int] = {}
            for column, parts in zip(self.columns_of([piece]).tolist(), piece.parts, strict=True):
                if any(node in variables and node not in piece.full for node, _ in parts):
                    pairs.append((column, None))
                elif (first := firsts.setdefault(tuple(p for p in parts if p[0] not in variables), column)) != column:
                    pairs.append((column, first))
        return pairs

    @cached_property
    def narrow(self) -> Array:
        """The columns of all but the wide pieces."""
        pieces = [piece for piece in self.pieces if not piece.is_wide]
        starts = np.cumsum([0, *(len(piece.labels) for piece in pieces)])
        matrix = np.empty((self.length, starts[-1]), order="F")
        for piece, start in zip(pieces, starts, strict=False):
            piece.write(matrix[:, start : start + len(piece.labels)])
        return matrix

    @cached_property
    def whole(self) -> Matrix:
        wide = [piece for piece in self.pieces if piece.is_wide]
        if not wide:
            return self.narrow
        parts = [sparse.csr_array(self.narrow)]
        for piece in wide:
            columns, values = piece.entries()
            parts.append(sparse.csr_array((values, (np.arange(self.length), columns)), (self.length, piece.cell_count)))
        order = [self.columns_of([p for p in self.pieces if not p.is_wide]), *(self.columns_of([p]) for p in wide)]
        return sparse.hstack(parts, format="csr")[:, np.argsort(np.concatenate(order))]


def design_matrix(terms: Sequence[FormulaTerm], variables: Variables) -> DesignMatrix:
    values = {node: variables[node] for node in dict.fromkeys(node for term in terms for node in term)}
    for node, value in values.items():
        if isinstance(value, Factor) and variables.learning:
            _check_levels(node, value)
        elif not isinstance(value, Factor) and f"levels of {node}" in variables.memory:
            raise InputError(f"{node} held labels in the fit, and holds numbers now. Use the same labels.")
    spanned: set[tuple[frozenset[Node], frozenset[Node]]] = set()
    pieces: list[Piece] = []
    for term in terms:
        factors = {node: value for node in term if isinstance(value := values[node], Factor)}
        _check_width(prod(len(f.levels) - 1 for f in factors.values()) * 2 ** max(len(factors) - 8, 0), term)
        for coding in _codings(list(factors), frozenset(term) - set(factors), spanned):
            pieces.append(_piece(term, values, coding, sum(len(piece.labels) for piece in pieces)))
    cells = len(variables.frame) * sum(len(piece.labels) for piece in pieces if not piece.is_wide)
    if cells > MAX_DESIGN_CELLS:
        raise InputError(
            f"The design would have {cells:,} cells, and the limit is {MAX_DESIGN_CELLS:,}. Use fewer terms or rows."
        )
    return DesignMatrix(pieces, len(variables.frame))


def offset_of(offsets: Sequence[Node], variables: Variables) -> Array | None:
    return np.sum([variables.vector(variables[node], node) for node in offsets], axis=0) if offsets else None


def _check_levels(node: Node, factor: Factor) -> None:
    levels, rows = len(factor.levels), len(factor.codes)
    if levels == 1:
        raise InputError(
            f"{node} is {factor.levels[0]} in every row used, so it explains nothing. Take it out of the formula."
        )
    if levels > MAX_FACTOR_LEVELS or (node.kind == "column" and levels > 20 and levels > 0.9 * rows):
        raise InputError(
            f"{node} has {levels:,} different labels in {rows:,} rows, "
            f"as an ID does (the limit is {MAX_FACTOR_LEVELS:,} levels, "
            f"and fewer than the rows). Leave it out, as in y ~ . - {node}, or make it a random effect, (1 | {node})."
        )


def _check_width(columns: int, term: FormulaTerm) -> None:
    if columns > MAX_DESIGN_COLUMNS:
        raise InputError(
            f"With {term_label(term)}, the design has over {MAX_DESIGN_COLUMNS:,} columns, which is the limit. "
            "Drop that term, or merge some levels."
        )


def _codings(
    factors: list[Node], numeric: frozenset[Node], spanned: set[tuple[frozenset[Node], frozenset[Node]]]
) -> list[dict[Node, bool]]:
    """For each piece of a term, its factors and whether each has a column for every level.

    A term spans one space for each subset of its factors. It adds those that no earlier term has; where it adds a
    subset both with and without some factor, the two are one piece in which that factor keeps its reference level.
    """
    codings = []
    for subset in (s for size in range(len(factors) + 1) for s in combinations(factors, size)):
        if (numeric, frozenset(subset)) not in spanned:
            spanned.add((numeric, frozenset(subset)))
            codings.append(dict.fromkeys(subset, False))
    for factor in factors:
        for coding in [c for c in codings if c.get(factor) is False]:
            if (without := {node: full for node, full in coding.items() if node != factor}) in codings:
                codings.remove(without)
                coding[factor] = True
    return codings


def _piece(term: FormulaTerm, values: dict[Node, Factor | Array], coding: dict[Node, bool], so_far: int) -> Piece:
    names: dict[Node, list[str]] = {}
    cells, count = None, 1
    for node in coding:
        factor, skipped = values[node], int(not coding[node])
        assert isinstance(factor, Factor)
        names[node] = [f"{node.label}[{'T.' * skipped}{level}]" for level in factor.levels[skipped:]]
        codes = factor.codes - skipped
        cells = codes if cells is None else np.where((cells < 0) | (codes < 0), -1, cells + count * codes)
        count *= len(names[node])
    numeric = {node: value for node in term if not isinstance(value := values[node], Factor)}
    for node, value in numeric.items():
        names[node] = [node.label] if value.ndim == 1 else [f"{node.label}[{i + 1}]" for i in range(value.shape[1])]
    _check_width(so_far + prod(map(len, names.values())), term)
    # The first variable varies fastest, as in R; within a name, the variables keep the formula's order.
    order = [node for node in term if node in names]
    chosen = [
        dict(zip(reversed(names), picks, strict=True))
        for picks in product(*map(range, map(len, reversed(names.values()))))
    ]
    labels = [":".join(names[node][picks[node]] for node in order) or "Intercept" for picks in chosen]
    parts = [[(node, picks[node] + (coding.get(node) is False)) for node in order] for picks in chosen]
    return Piece(term, labels, parts, cells, count, numeric, frozenset(filter(coding.get, coding)))
