"""This module measures how well a row's numbers add up from other rows.

Evidence is counted in digits, that is, as −log₁₀ of the chance of so close an agreement. A total T that is within a gap
g of the sum of its parts, in a column whose values are multiples of a step s, is worth

    log₁₀(|T| / (s + 2g))

digits. So 1 + 2 = 3 is worth half a digit, and 412 + 377 + 590 = 1379 over three. The digits of linearly independent
columns are added. This is a heuristic; tests/total_rows.py measures how often it errs.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array

SAMPLE_ROWS = 1000  # enough to show how a column is rounded
# These three are relative.
EXACT_TOLERANCE = 1e-9
ROUGH_TOLERANCE = 0.1  # what a sum may lack when small counts are withheld
_NOISE = 2e-7  # numbers may have been worked out in single precision

_MAX_DECIMALS = 6
_MAX_STEPS_IN_GAP = 8  # of a lattice, in the smallest gap between two values
_MIN_STEP_OVER_ERROR = 200  # a finer lattice would fit by chance
# Each of a series of doubling dilutions is nearly the sum of those before it, and twice the largest of them.
_DILUTION_RATIO = 2.1


@dataclass(frozen=True, eq=False)
class Parts:
    """These are the rows that a total would sum."""

    sample: Array  # some of the rows, as row × column
    sums: Array  # of each column, over all the rows
    counts: Array  # of each column's values that are not missing

    @classmethod
    def of(cls, rows: Array) -> "Parts":
        """Return the parts that these rows make, given as row × column."""
        return cls(rows[-SAMPLE_ROWS:], np.nansum(rows, axis=0), (~np.isnan(rows)).sum(axis=0))


@dataclass
class Agreement:
    """This says how well a supposed total agrees with its parts. The integers are counts of columns.

    Attributes
    ----------
    compared, rough, rounded, exact
        The columns that can be compared; of those, the ones that add up roughly; of those, the ones that add up but for
        rounding; and of those, the ones that add up exactly.
    not_summable
        The columns that do not add up even roughly, and look like a year or a rate.
    means, finer_means
        The columns in which the row is the mean of the parts; and of those, the ones in which it has more decimals.
    exact_digits, rounded_digits
        The evidence of the exact sums; and that of the exact and the rounded sums together.
    adds_up_by_column
        For each column that can be compared, whether it adds up but for rounding.
    """

    compared: int = 0
    rough: int = 0
    rounded: int = 0
    exact: int = 0
    not_summable: int = 0
    means: int = 0
    finer_means: int = 0
    exact_digits: float = 0.0
    rounded_digits: float = 0.0
    adds_up_by_column: dict[int, bool] = field(default_factory=dict)

    def adds_up(self, is_named: bool) -> bool:
        """Return whether every column adds up, or two do exactly in a row that is called a total or beside rates."""
        if self.rounded == self.compared:
            return True
        others_are_not_summable = self.rounded + self.not_summable == self.compared
        return self.exact >= 2 and (is_named or others_are_not_summable)


class _Evidence(NamedTuple):
    """This is what one column that adds up is worth."""

    column: int
    digits: float
    size_ratio: float  # of the total to the largest part


def measure_agreement(totals: Array, parts: Parts) -> Agreement:
    """Return how well the sum of `totals`, which is row × column and usually one row, agrees with that of the parts."""
    agreement = Agreement()
    exact: list[_Evidence] = []
    rounded: list[_Evidence] = []
    for column in range(totals.shape[1]):
        total_values = _without_nan(totals[:, column])
        part_values = _without_nan(parts.sample[:, column])
        if len(total_values) == 0 or len(part_values) == 0 or not (total_values.any() or part_values.any()):
            continue
        agreement.compared += 1
        agreement.adds_up_by_column[column] = False
        total = total_values.sum()
        unit = _rounding_unit(part_values)
        count = parts.counts[column]
        _count_if_mean(agreement, total_values, parts.sums[column] / count, unit, count)

        gap = abs(total - parts.sums[column])
        if gap > ROUGH_TOLERANCE * abs(total):
            if _is_year_or_rate(total_values, part_values):
                agreement.not_summable += 1
            continue
        agreement.rough += 1
        if gap > _rounding_allowance(total, unit, count):
            continue
        agreement.rounded += 1
        agreement.adds_up_by_column[column] = True
        is_exact = gap <= EXACT_TOLERANCE * abs(total)
        if is_exact:
            agreement.exact += 1

        if np.count_nonzero(part_values) < 2:  # the total merely repeats a number
            exact.append(_Evidence(column, digits=0.0, size_ratio=1.0))
            continue
        evidence = _evidence_of_column(column, total_values, part_values, gap, is_one_row=len(totals) == 1)
        if is_exact:
            exact.append(evidence)
        elif len(totals) > 1 or evidence.size_ratio > _DILUTION_RATIO:
            rounded.append(evidence)
    agreement.exact_digits = _joint_digits(exact, parts)
    agreement.rounded_digits = _joint_digits(exact + rounded, parts)
    return agreement


def _count_if_mean(agreement: Agreement, totals: Array, mean: float, unit: float, count: int) -> None:
    """Count a column in which the supposed total is the mean of its `count` parts, which are rounded to `unit`."""
    if not _is_mean(totals.sum(), mean, unit, count):
        return
    agreement.means += 1
    if _rounding_unit(totals) < unit:
        agreement.finer_means += 1


def _evidence_of_column(column: int, totals: Array, parts: Array, gap: float, is_one_row: bool) -> _Evidence:
    # The sum of several rows varies by chance as they do, so a design's equal group sizes count for nothing.
    chance_range = abs(totals.sum()) if is_one_row else totals.std() * np.sqrt(len(totals))
    step = _common_step(np.append(parts, totals[:SAMPLE_ROWS]))
    digits = np.log10(max(chance_range / (step + 2 * gap), 1.0))
    return _Evidence(column, digits, size_ratio=np.abs(totals).max() / np.abs(parts).max())


def _joint_digits(columns: list[_Evidence], parts: Parts) -> float:
    """Return the columns' digits together, and more for a row that is far larger than any other.

    A column that follows from the others agrees whenever they do, and adds nothing. A large unit is large in every
    column, so size counts once, by a tail as heavy as that of towns' populations.
    """
    independent: list[_Evidence] = []
    for evidence in sorted(columns, key=lambda evidence: evidence.digits):
        indices = [other.column for other in (*independent, evidence)]
        if np.linalg.matrix_rank(np.nan_to_num(parts.sample[:, indices])) == len(indices):
            independent.append(evidence)
    size_ratio = max([1.0, *(evidence.size_ratio for evidence in columns)])
    return float(sum(evidence.digits for evidence in independent) + 2 * np.log10(size_ratio))


def _without_nan(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])


def _is_year_or_rate(totals: Array, parts: Array) -> bool:
    """Return whether a total's numbers repeat those of its parts, or are fractions within their range."""
    is_within_range = (totals >= parts.min()) & (totals <= parts.max())
    is_fraction = totals % 1 != 0
    return bool((np.isin(totals, parts) | (is_within_range & is_fraction)).all())


def _is_mean(value: float, mean: float, unit: float, count: int) -> bool:
    """Return whether a printed value is, but for rounding, the mean of `count` numbers that are rounded to `unit`."""
    allowance = _rounding_unit(np.array([value])) / 2 + unit / 2 / np.sqrt(count) + _NOISE * abs(value)
    return bool(abs(value - mean) <= allowance)


def _rounding_allowance(total: float, unit: float, count: int) -> float:
    """Return how far a printed sum may lie from the sum of `count` printed numbers that are rounded to `unit`."""
    error_of_total = _rounding_unit(np.array([total])) / 2
    error_of_parts = unit * min(count / 2, np.sqrt(count))
    return float(error_of_total + error_of_parts + _NOISE * abs(total))


def _rounding_unit(values: Array) -> float:
    """Return the power of ten, at most 1, to which these numbers are rounded, or 0 if they are not."""
    for decimals in range(_MAX_DECIMALS + 1):
        scaled = values * 10.0**decimals
        if (np.abs(scaled - np.round(scaled)) <= _NOISE * np.abs(scaled)).all():
            return 10.0**-decimals
    return 0.0


def _common_step(values: Array) -> float:
    """Return the values' greatest common divisor. Doses of 10, 20 and 30 agree as easily as 1, 2 and 3."""
    unit = _rounding_unit(values)
    largest = np.abs(values).max()
    noise = float(_NOISE * largest)
    if unit == 0 or largest > 2**53 * unit:  # they cannot be held as whole numbers of units
        return max(noise, _lattice_step(values, noise))
    divisor = unit * max(np.gcd.reduce(np.round(values / unit).astype(np.int64)), 1)
    return max(float(divisor), _lattice_step(values, max(unit, noise)))


def _lattice_step(values: Array, error: float) -> float:
    """Return a step of which all the values are multiples but for `error`, as thirds or pounds in kilos are; or 0."""
    magnitudes = np.unique(np.abs(np.append(values, 0.0)))
    gaps = np.diff(magnitudes)
    gaps = gaps[gaps > 2 * error]
    if gaps.size == 0:
        return 0.0
    # The trial steps are fractions of the smallest gap, each adjusted so that it divides the largest value.
    largest = magnitudes[-1]
    steps = largest / np.round(largest / gaps.min() * np.arange(1, _MAX_STEPS_IN_GAP + 1))
    nearest_multiples = steps[:, None] * np.round(magnitudes / steps[:, None])
    fits = (np.abs(magnitudes - nearest_multiples) <= error).all(axis=1) & (steps > _MIN_STEP_OVER_ERROR * error)
    return float(steps[fits].max(initial=0.0))
