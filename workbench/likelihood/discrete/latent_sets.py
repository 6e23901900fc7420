"""The ranges of a model's discrete latent variables, and the independent sets into which they fall.

Two latents are in one set if some row of the joint density depends on both. None of this depends on the outcomes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.rowwise.row_term import RowTerm


class Support(NamedTuple):
    """The ranges of some discrete latents, as `DiscreteLatents` describes them."""

    low: Array
    high: Array
    lengths: Array


@dataclass(frozen=True, eq=False)
class DiscreteLatents:
    """The discrete latent variables of one model, which are the last coordinates of x.

    Attributes
    ----------
    first
        The coordinate of the first of them. The parameters and the continuous latents come before it.
    low, high
        The least and the greatest value that each may have. The greatest may be infinite.
    lengths
        How many of its values are summed at first: all of them, or those of a window.
    is_summed
        For each term of the latent density, whether it involves them. The *summed rows* are all the rows of the
        likelihood, and then those of these terms.
    set_of_latent, set_of_row
        The set of each latent and of each summed row, from 0. The sets are in the order of their first rows, so those
        with data come first. A row that depends on no discrete latent is a set of its own.
    """

    first: int
    low: Array
    high: Array
    lengths: Array
    is_summed: tuple[bool, ...]
    set_of_latent: Array
    set_of_row: Array

    @classmethod
    def linked_by(cls, incidence: Matrix, first: int, support: Support, is_summed: tuple[bool, ...]) -> Self:
        """Return the latents with their sets, given a matrix that marks which of them each summed row depends on."""
        row_count = incidence.shape[0]
        _, components = connected_components(sparse.block_array([[None, incidence], [incidence.T, None]]))
        _, first_members = np.unique(components, return_index=True)
        sets = np.argsort(np.argsort(first_members))[components]
        return cls(first, *support, is_summed, set_of_latent=sets[row_count:], set_of_row=sets[:row_count])

    def with_lone_rows(self, count: int) -> Self:
        """Return the latents with so many more summed rows, which none of them enters."""
        return replace(self, set_of_row=np.append(self.set_of_row, self.set_count + np.arange(count)))

    @property
    def count(self) -> int:
        """The number of latents."""
        return len(self.low)

    @cached_property
    def set_count(self) -> int:
        return int(self.set_of_row.max()) + 1

    @cached_property
    def rows_in_set(self) -> Array:
        return np.bincount(self.set_of_row)

    @cached_property
    def states_in_set(self) -> Array:
        """The number of states with which each set's sum begins, as a float that may overflow to infinity."""
        log_lengths = np.log2(np.maximum(self.lengths, 2))
        return np.round(2.0 ** np.bincount(self.set_of_latent, log_lengths, self.set_count))

    @property
    def are_ranges_short(self) -> bool:
        """Whether every latent's values are all summed over, with no window."""
        return bool((self.lengths > self.high - self.low).all())

    @property
    def cells(self) -> float:
        """The work of one evaluation, in rows × states."""
        return float(self.rows_in_set @ self.states_in_set)


def coordinates_by_row(term: RowTerm, total: int) -> Matrix:
    """Return the sparse matrix that marks which of all the `total` coordinates enter each of a term's rows."""
    entries = (abs(term.designs[index].as_sparse(term.length, total)) for index in term.expr.predictors)
    return sum(entries, sparse.csr_array((term.length, total))) > 0
