"""Read from a model what is needed to sum its discrete latent variables out, or say why that cannot be done.

That is each variable's range, and which rows each of its values enters. The rows of a term that goes row by row are in
its designs. Those of any other term are traced through its graph, and the result is then tested on its values.
"""

from collections.abc import Mapping
from itertools import compress
from math import inf
from typing import Any

import numpy as np
import pymc as pm
from scipy import sparse

from workbench.common.arrays import Array, Matrix, random_stream
from workbench.common.words import listing
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.inspector import Inspector
from workbench.graph.nodes import op_name
from workbench.graph.observed_variables import arguments, family_of, mixture_components
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.tracing import NONE, Trace
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.density import Density
from workbench.likelihood.discrete.latent_sets import DiscreteLatents, Support, coordinates_by_row
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term
from workbench.size_limits import MAX_CELLS_IN_SET, MAX_GENERAL_LATENTS, MAX_STATES, MAX_SUMMED_CELLS

_WITH_TRIALS = ("binomial", "betabinomial", "multinomial", "dirichletmultinomial")
_SMOOTH_COUNTS = ("poisson", "negbinomial", "geometric", "binomial", "betabinomial")
_LONGEST_WHOLE_RANGE = 64
_LONGEST_WHOLE_UNIFORM = 1024
_FIRST_WINDOW = 32  # values
_TOO_MANY = MAX_STATES + 1  # stands for the length of an endless range that no window can serve
_TESTED_MIXTURES = 4  # of the sets' states


class NotSummableError(Exception):
    """The discrete latents cannot be summed out. The message says why, to the user."""


def read_discrete_latents(
    ranges: Mapping[str, Support],
    own_densities: Mapping[str, Density],
    likelihood: Density,
    latent_density: Density,
    builder: TermBuilder,
    size: int,
) -> DiscreteLatents:
    """Return the ranges and the sets of a model's discrete latents.

    Parameters
    ----------
    ranges
        What `range_of` gives for each, by its name.
    own_densities
        The log density of each, likewise.
    latent_density
        That of all the latents, of which these are the last.
    size
        The number of parameters.

    Raises
    ------
    NotSummableError
    """
    names = listing(ranges)
    support = Support(*map(np.concatenate, zip(*ranges.values(), strict=True)))

    total = len(builder.x)
    first = total - len(support.low)
    _check_least_values(ranges, own_densities, first, builder.x)

    of_latent_terms = [_incidence(term, first, total) for term in latent_density.terms]
    is_summed = tuple(bool(matrix.nnz) for matrix in of_latent_terms)
    summed = likelihood + Density(tuple(compress(latent_density.terms, is_summed)))
    incidence = sparse.vstack(
        [*(_incidence(term, first, total) for term in likelihood.terms), *compress(of_latent_terms, is_summed)]
    )
    discrete = DiscreteLatents.linked_by(incidence, first, support, is_summed)

    _check_size(discrete, names)
    if first > size and (not summed.is_rowwise or first - size > MAX_GENERAL_LATENTS):
        raise NotSummableError(
            f"{names} can be summed out beside continuous latent variables only if those are at most "
            f"{MAX_GENERAL_LATENTS:,}, each row has one outcome, and it depends on them through sums such as u[group]. "
            "Write the model in that form, or use the posterior."
        )
    if not summed.is_rowwise and not _sets_are_independent(summed, discrete, builder.x):
        raise NotSummableError(
            f"{names} cannot be summed out, since some of those values make the whole likelihood impossible, and not "
            "only their own rows. Keep each distribution's arguments in range at every value, or use the posterior."
        )
    return discrete


def range_of(distribution: Tensor, inspector: Inspector) -> Support:
    """Return the least and the greatest value of each element. One that is not known is infinite."""
    family, given = family_of(distribution), arguments(distribution)

    def fixed(argument: Tensor, otherwise: float) -> Any:
        return inspector.value(argument) if inspector.is_fixed(argument) else otherwise

    low: Any = 0
    high: Any = inf
    if family == "bernoulli":
        high = 1
    elif family == "categorical":
        high = inspector.shape(given[0])[-1] - 1
    elif family == "discreteuniform":
        low, high = fixed(given[0], -inf), fixed(given[1], inf)
    elif family in _WITH_TRIALS:
        high = np.expand_dims(fixed(given[0], inf), tuple(range(-distribution.owner.op.ndim_supp, 0)))
    shape = inspector.shape(distribution)
    low, high = (np.broadcast_to(bound, shape).ravel().astype(float) for bound in (low, high))

    # A window needs terms that rise and fall smoothly. Those of a place in a series, or of a class, need not.
    longest_whole = _LONGEST_WHOLE_UNIFORM if family == "discreteuniform" else _LONGEST_WHOLE_RANGE
    is_whole = (high - low < longest_whole) | _may_have_gaps(distribution)
    return Support(low, high, np.where(is_whole, np.minimum(high - low + 1, _TOO_MANY), _FIRST_WINDOW).astype(int))


def _may_have_gaps(distribution: Tensor) -> bool:
    """Return whether a distribution may have a stretch of values that no probe from a window would come upon."""
    components = mixture_components(distribution)
    if family_of(distribution).startswith("zero_inflated") or op_name(distribution) == "_HurdleRV":
        return False
    return family_of(distribution) == "categorical" or any(family_of(part) not in _SMOOTH_COUNTS for part in components)


def _incidence(term: Term, first: int, total: int) -> Matrix:
    """Return a sparse matrix, by row and discrete latent, that links each row to all the latents that enter it."""
    if isinstance(term, RowTerm):
        return coordinates_by_row(term, total)[:, first:]
    assert isinstance(term, GraphTerm)
    functions = term.functions
    values = {v: functions.start[at].reshape(v.type.shape).astype(v.dtype) for v, at in functions.layout.items()}
    inspector = Inspector({}, {**values, functions.outcome: functions.observed})

    incidence = sparse.csr_array((term.length, total - first))
    for variable, at in functions.layout.items():
        if at.start >= first:
            trace = Trace(pm.Model(model=None), inspector, variable)
            tags = np.broadcast_to(trace.into(functions.graph), term.length)
            by_row, by_value = trace.groups_of(tags), trace.groups_of(np.arange(len(at)))
            rows = np.flatnonzero(by_row != NONE)
            incidence += _linked(rows, by_row[rows], by_value, at.start - first, incidence.shape)
    return incidence


def _linked(rows: Array, group_of_row: Array, group_of_value: Array, offset: int, shape: tuple[int, int]) -> Matrix:
    """Return a matrix that links each row to one value of its group, and one row of each group to all its values."""
    # The pairs of a row and a value would be far too many in a large group, and these links make the same sets.
    value_of_group = np.empty(len(group_of_value), int)
    value_of_group[group_of_value] = np.arange(len(group_of_value))
    row_of_group = np.full(len(group_of_value), NONE)
    row_of_group[group_of_row] = rows
    values = np.flatnonzero(row_of_group[group_of_value] != NONE)
    at = np.append(rows, row_of_group[group_of_value[values]]), offset + np.append(value_of_group[group_of_row], values)
    return sparse.csr_array((np.ones(len(at[0])), at), shape)


def _check_size(discrete: DiscreteLatents, names: str) -> None:
    if (discrete.lengths == _TOO_MANY).any():
        raise NotSummableError(
            f"{names} cannot be summed out, since it has over {MAX_STATES:,} possible values, and may have gaps "
            "between them. Write a mixture of counts with a label of its own, or use the posterior."
        )
    widest = int(discrete.states_in_set.argmax())
    if discrete.states_in_set[widest] > MAX_STATES:
        tied = np.count_nonzero(discrete.set_of_latent == widest)
        raise NotSummableError(
            f"{tied:,} values of {names} are tied together, as they are where each depends on the one before or many "
            f"enter one row. They have more than {MAX_STATES:,} combinations, which is the limit for summing them out. "
            "Use the posterior, or write the sum yourself, as the forward algorithm does for a Markov chain."
        )
    if discrete.cells > MAX_SUMMED_CELLS or (discrete.states_in_set * discrete.rows_in_set).max() > MAX_CELLS_IN_SET:
        raise NotSummableError(
            f"Summing {names} out would take {discrete.cells:,.0f} terms, one for each row under each combination of "
            f"its discrete values. The limit is {MAX_SUMMED_CELLS:,}, and {MAX_CELLS_IN_SET:,} for values that are "
            "tied together. Use fewer rows, or the posterior."
        )


def _check_least_values(ranges: Mapping[str, Support], densities: Mapping[str, Density], first: int, x: Array) -> None:
    """Refuse a latent that may be lower than its range says, as a distribution of the user's own may be negative."""
    start = first
    for name, (low, _, _) in ranges.items():
        below = x.copy()
        below[start : start + len(low)] = low - 1
        start += len(low)
        if np.isinf(low).any() or np.isfinite(densities[name].rows(below)).any():
            raise NotSummableError(
                f"{name} cannot be summed out, since it has no fixed least value. Write it as a count from 0 with "
                "something added or subtracted, or use the posterior."
            )


def _sets_are_independent(summed: Density, discrete: DiscreteLatents, x: Array) -> bool:
    """Return whether, with the sets in either of two random states, each row has its own set's value.

    PyMC's checks of a distribution's arguments could break that: one that fails in a row makes every row impossible.
    """
    rng = random_stream(0, "independent sets")

    def rows_at(values: Array) -> Array:
        return summed.rows(np.append(x[: discrete.first], values))

    one = x[discrete.first :]
    for other in (discrete.low, *(discrete.low + rng.integers(discrete.lengths) for _ in range(_TESTED_MIXTURES))):
        takes_other = rng.random(discrete.set_count) < 0.5
        mixed = rows_at(np.where(takes_other[discrete.set_of_latent], other, one))
        expected = np.where(takes_other[discrete.set_of_row], rows_at(other), rows_at(one))
        if not np.allclose(mixed, expected, equal_nan=True):
            return False
    return True
