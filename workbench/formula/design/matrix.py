"""Turn a formula's terms into the columns of a design matrix, with treatment contrasts.

A factor loses its reference level in a term only where the terms before it already span what that level would add, so
any set of terms has full rank. A term therefore becomes one or more pieces, each with its own coding of the factors.
A piece with many levels is wide: it keeps only each row's level, and becomes sparse columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import FormulaTerm, term_label
from workbench.formula.language.variables import Factor, Variables, learnt_levels
from workbench.size_limits import MAX_DESIGN_CELLS, MAX_DESIGN_COLUMNS, MAX_FACTOR_LEVELS

_WIDE = 25  # the number of columns from which a piece is stored by each row's level
# A column is taken for an ID if it has more labels than this, and nearly as many as it has rows.
_FEWEST_IDS = 20
_SHARE_OF_IDS = 0.9
_FACTORS_WITH_FEW_SUBSETS = 8  # each further factor in a term doubles the subsets that coding it must visit

type _Coding = dict[Node, bool]  # for each factor of a piece, whether it has a column for every level


class Part(NamedTuple):
    """One variable's share in a column of the design."""

    variable: Node
    position: int  # of a factor's level, or of the column among a basis's


class _Space(NamedTuple):
    """What a product of some numbers and of some factors' contrasts spans."""

    numeric: frozenset[Node]
    factors: frozenset[Node]


@dataclass(frozen=True, eq=False)
class Piece:
    """Some columns of one term. A row's numbers go in the cell of its factors' levels, and the rest is zero."""

    term: FormulaTerm
    labels: list[str]
    parts: list[list[Part]]  # of each column
    cells: Array | None  # each row's cell, or −1 where a factor is at its reference level. None if it has no factor
    cell_count: int
    numeric: dict[Node, Array]  # its variables that are no factors, to be multiplied
    full: frozenset[Node]  # its factors that have a column for every level

    @property
    def holds_margins(self) -> bool:
        """Whether it stands in for a lower term that the formula lacks, as sex:x does for x in y ~ sex/x."""
        return bool(self.full) or len(self.parts[0]) < len(self.term)

    @property
    def sums_to_one(self) -> bool:
        """Whether its columns add up to one in every row, as those of the intercept or of `0 + f` do."""
        return all(part.variable in self.full for part in self.parts[0])

    @property
    def is_wide(self) -> bool:
        """Whether it has many columns, and at most one that is not zero in each row."""
        return self.cell_count >= _WIDE and len(self.labels) == self.cell_count

    def on(self, rows: Variables) -> "Piece":
        """Return the same columns on other rows, whose variables follow the same memory."""
        coding = {node: node in self.full for node, _ in self.parts[0] if node not in self.numeric}
        return _piece(self.term, {node: rows[node] for node in self.term}, coding, 0)

    def numeric_columns(self) -> list[Array | float]:
        """Return every product of one column of each numeric variable. The first variable varies fastest."""
        choices = [list(values.T) if values.ndim == 2 else [values] for values in reversed(self.numeric.values())]
        return [chosen[0] if len(chosen) == 1 else prod(chosen, start=1.0) for chosen in product(*choices)]

    def write(self, target: Array) -> None:
        """Write its columns into a dense array of their shape."""
        for i, (values, cell) in enumerate(product(self.numeric_columns(), range(self.cell_count))):
            target[:, i] = values if self.cells is None else values * (self.cells == cell)

    def entries(self) -> tuple[Array, Array]:
        """Return, for a wide piece, each row's column and its value there."""
        assert self.cells is not None
        return np.maximum(self.cells, 0), self.numeric_columns()[0] * (self.cells >= 0)


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """A design of `length` rows, as pieces. The matrix itself is built when it is first asked for."""

    pieces: list[Piece]
    length: int

    @property
    def labels(self) -> list[str]:
        """The name of each column."""
        return [label for piece in self.pieces for label in piece.labels]

    @property
    def narrow_pieces(self) -> list[Piece]:
        """The pieces that are stored as dense columns."""
        return [piece for piece in self.pieces if not piece.is_wide]

    @property
    def wide_pieces(self) -> list[Piece]:
        """The pieces that are stored by each row's level."""
        return [piece for piece in self.pieces if piece.is_wide]

    @property
    def constant(self) -> Array:
        """The columns that add up to one: the intercept or, without it, a factor that has all its levels."""
        return self.columns_of([piece for piece in self.pieces if piece.sums_to_one][:1])

    def columns_of(self, pieces: Sequence[Piece]) -> Array:
        """Return the positions of these pieces' columns, in ascending order."""
        return np.array(sorted(column for piece in set(pieces) for column in self._columns[piece]), int)

    @cached_property
    def _columns(self) -> dict[Piece, range]:
        columns, start = {}, 0
        for piece in self.pieces:
            columns[piece] = range(start, start + len(piece.labels))
            start += len(piece.labels)
        return columns

    def free_of(self, variables: frozenset[Node]) -> list[tuple[int, int | None]]:
        """Return the restrictions under which the fit does not depend on these variables.

        Each is a pair of columns whose coefficients are to be equal, where None stands for zero.
        """
        pairs: list[tuple[int, int | None]] = []
        for piece in self.pieces:
            first_with: dict[tuple[Part, ...], int] = {}
            for column, parts in zip(self._columns[piece], piece.parts, strict=True):
                if any(part.variable in variables and part.variable not in piece.full for part in parts):
                    pairs.append((column, None))
                    continue
                other_parts = tuple(part for part in parts if part.variable not in variables)
                first = first_with.setdefault(other_parts, column)
                if first != column:
                    pairs.append((column, first))
        return pairs

    @cached_property
    def narrow(self) -> Array:
        """The columns of all but the wide pieces, as a dense array."""
        pieces = self.narrow_pieces
        matrix = np.empty((self.length, sum(len(piece.labels) for piece in pieces)), order="F")
        start = 0
        for piece in pieces:
            piece.write(matrix[:, start : start + len(piece.labels)])
            start += len(piece.labels)
        return matrix

    def share_memory_with(self, frame: pd.DataFrame) -> None:
        """Make each column of its rows' frame that `narrow` holds as it is a view of that, so that it is held once."""
        position = 0
        for piece in self.narrow_pieces:
            if len(piece.term) == 1 and (node := piece.term[0]).kind == "column" and frame[node.text].dtype == float:
                view = piece.numeric[node] = self.narrow[:, position]
                view.flags.writeable = False
                frame[node.text] = pd.Series(view, frame.index, copy=False)
            position += len(piece.labels)

    @cached_property
    def whole(self) -> Matrix:
        """All the columns, as a sparse matrix if any piece is wide."""
        if not self.wide_pieces:
            return self.narrow
        blocks = [sparse.csr_array(self.narrow)]
        positions = [self.columns_of(self.narrow_pieces)]
        for piece in self.wide_pieces:
            columns, values = piece.entries()
            shape = (self.length, piece.cell_count)
            blocks.append(sparse.csr_array((values, (np.arange(self.length), columns)), shape))
            positions.append(self.columns_of([piece]))
        return sparse.hstack(blocks, format="csr")[:, np.argsort(np.concatenate(positions))]


def design_matrix(terms: Sequence[FormulaTerm], variables: Variables) -> DesignMatrix:
    """Return the design of these terms on the variables' rows, or refuse one that is too large or has an ID in it."""
    values = {node: variables[node] for node in dict.fromkeys(node for term in terms for node in term)}
    for node, value in values.items():
        _check_variable(node, value, variables)
    spanned: set[_Space] = set()
    pieces: list[Piece] = []
    for term in terms:
        factors = {node: value for node in term if isinstance(value := values[node], Factor)}
        _check_term_can_be_coded(term, list(factors.values()))
        for coding in _codings(list(factors), frozenset(term) - set(factors), spanned):
            pieces.append(_piece(term, values, coding, sum(len(piece.labels) for piece in pieces)))
    design = DesignMatrix(pieces, len(variables.frame))
    cells = design.length * sum(len(piece.labels) for piece in design.narrow_pieces)
    if cells > MAX_DESIGN_CELLS:
        raise InputError(
            f"The design would have {cells:,} cells, and the limit is {MAX_DESIGN_CELLS:,}. Use fewer terms or rows."
        )
    return design


def offset_of(offsets: Sequence[Node], variables: Variables) -> Array | None:
    """Return the sum of the offsets in each row, or None if there are none."""
    if not offsets:
        return None
    return np.asarray(np.sum([variables.vector(variables[node], node) for node in offsets], axis=0))


def _check_variable(node: Node, value: Factor | Array, variables: Variables) -> None:
    if not isinstance(value, Factor):
        if learnt_levels(variables.memory, node) is not None:
            raise InputError(f"{node} held labels in the fit, and holds numbers now. Use the same labels.")
        return
    if not variables.learning:
        return
    levels, rows = len(value.levels), len(value.codes)
    if levels == 1:
        raise InputError(
            f"{node} is {value.levels[0]} in every row used, so it explains nothing. Take it out of the formula."
        )
    is_an_id = node.kind == "column" and levels > _FEWEST_IDS and levels > _SHARE_OF_IDS * rows
    if levels > MAX_FACTOR_LEVELS or is_an_id:
        raise InputError(
            f"{node} has {levels:,} different labels in {rows:,} rows, "
            f"as an ID does (the limit is {MAX_FACTOR_LEVELS:,} levels, "
            f"and fewer than the rows). Leave it out, as in y ~ . - {node}, or make it a random effect, (1 | {node})."
        )


def _check_term_can_be_coded(term: FormulaTerm, factors: list[Factor]) -> None:
    """Refuse a term that is bound to be too wide, before the subsets of its factors are listed."""
    contrasts = prod(len(factor.levels) - 1 for factor in factors)
    _check_width(contrasts * 2 ** max(len(factors) - _FACTORS_WITH_FEW_SUBSETS, 0), term)


def _check_width(columns: int, term: FormulaTerm) -> None:
    if columns > MAX_DESIGN_COLUMNS:
        raise InputError(
            f"With {term_label(term)}, the design has over {MAX_DESIGN_COLUMNS:,} columns, which is the limit. "
            "Drop that term, or merge some levels."
        )


def _codings(factors: list[Node], numeric: frozenset[Node], spanned: set[_Space]) -> list[_Coding]:
    """Return the coding of each piece of a term, and add what they span to `spanned`.

    A term spans one space for each subset of its factors. It adds those that no earlier term has; where it adds a
    subset both with and without some factor, the two are one piece in which that factor keeps its reference level.
    """
    codings = []
    for size in range(len(factors) + 1):
        for subset in combinations(factors, size):
            space = _Space(numeric, frozenset(subset))
            if space not in spanned:
                spanned.add(space)
                codings.append(dict.fromkeys(subset, False))
    for factor in factors:
        with_contrasts = [coding for coding in codings if factor in coding and not coding[factor]]
        for coding in with_contrasts:
            without = {node: is_full for node, is_full in coding.items() if node != factor}
            if without in codings:
                codings.remove(without)
                coding[factor] = True
    return codings


def _piece(term: FormulaTerm, values: dict[Node, Factor | Array], coding: _Coding, columns_so_far: int) -> Piece:
    names: dict[Node, dict[int, str]] = {}  # of each variable's columns, by the position that a Part holds
    cells: Array | None = None
    cell_count = 1
    for node, is_full in coding.items():
        factor = values[node]
        assert isinstance(factor, Factor)
        names[node] = _level_names(node, factor, is_full)
        codes = factor.codes if is_full else factor.codes - 1
        cells = codes if cells is None else np.where((cells < 0) | (codes < 0), -1, cells + cell_count * codes)
        cell_count *= len(names[node])
    numeric = {node: value for node in term if not isinstance(value := values[node], Factor)}
    for node, value in numeric.items():
        names[node] = _column_names(node, value)
    _check_width(columns_so_far + prod(map(len, names.values())), term)

    # The first variable varies fastest, as in R. Within a label, the variables keep the formula's order.
    labels, parts = [], []
    in_formula_order = [node for node in term if node in names]
    for positions in product(*reversed(names.values())):
        position_of = dict(zip(reversed(names), positions, strict=True))
        labels.append(":".join(names[node][position_of[node]] for node in in_formula_order) or "Intercept")
        parts.append([Part(node, position_of[node]) for node in in_formula_order])
    full = frozenset(node for node, is_full in coding.items() if is_full)
    return Piece(term, labels, parts, cells, cell_count, numeric, full)


def _level_names(node: Node, factor: Factor, is_full: bool) -> dict[int, str]:
    if is_full:
        return {i: f"{node.label}[{level}]" for i, level in enumerate(factor.levels)}
    return {i: f"{node.label}[T.{level}]" for i, level in enumerate(factor.levels[1:], 1)}


def _column_names(node: Node, values: Array) -> dict[int, str]:
    if values.ndim == 1:
        return {0: node.label}
    return {i: f"{node.label}[{i + 1}]" for i in range(values.shape[1])}
