"""How well a row's numbers add up from other rows.

An agreement is counted in digits, since each is about one chance in ten: 1 + 2 = 3 is worth half a digit, and
412 + 377 + 590 = 1379 over three.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array

SAMPLE = 1000  # rows that show how a column is rounded
EXACT = 1e-9  # relative
ROUGH = 0.1  # relative: what is left of a sum when small counts are withheld
_NOISE = 2e-7  # relative: numbers may have been worked out in single precision
_MOST_DECIMALS = 6
_FINEST_LATTICE = 8  # steps in the smallest gap between two values


@dataclass(frozen=True, eq=False)
class Parts:
    """The rows that a total would sum. Each array is by column."""

    sample: Array  # row × column
    sums: Array
    counts: Array

    @classmethod
    def of(cls, rows: Array) -> "Parts":
        return cls(rows[-SAMPLE:], np.nansum(rows, axis=0), (~np.isnan(rows)).sum(axis=0))


@dataclass
class Agreement:
    """The counts are of columns, and each includes the next."""

    numbers: int = 0  # that can be compared
    rough: int = 0
    rounded: int = 0  # that add up, but for rounding
    exact: int = 0
    digits: float = 0.0  # of the exact sums
    loose_digits: float = 0.0  # of the rounded sums too
    not_summable: int = 0  # of the other numbers, those that look like a year or a rate
    means: int = 0  # that are the parts' mean
    finer_means: int = 0  # and have more decimals than the parts

    def adds_up(self, is_named: bool) -> bool:
        """Whether every number does, or two do exactly beside years and rates, or in a row that is called a total."""
        if self.rounded == self.numbers:
            return True
        return self.exact >= 2 and (is_named or self.rounded + self.not_summable == self.numbers)


class _Sum(NamedTuple):
    column: int
    digits: float
    size: float  # as a multiple of the largest part


def compare(totals: Array, parts: Parts) -> Agreement:
    """How the sum of `totals`, which is usually one row, agrees with that of the parts."""
    agreement = Agreement()
    exact, rounded = list[_Sum](), list[_Sum]()
    for column in range(totals.shape[1]):
        own, values = _present(totals[:, column]), _present(parts.sample[:, column])
        if not len(own) or not len(values) or not (own.any() or values.any()):
            continue
        total, unit = own.sum(), last_digit(values)
        gap = abs(total - parts.sums[column])
        is_exact = gap <= EXACT * abs(total)
        agreement.numbers += 1
        if _is_mean(total, parts.sums[column] / parts.counts[column], unit, parts.counts[column]):
            agreement.means += 1
            agreement.finer_means += last_digit(own) < unit
        if gap > ROUGH * abs(total):
            agreement.not_summable += _is_year_or_rate(own, values)
            continue
        agreement.rough += 1
        if gap > _rounding(total, unit, parts.counts[column]):
            continue
        agreement.rounded += 1
        agreement.exact += is_exact
        if np.count_nonzero(values) < 2:  # a number that merely repeats
            exact.append(_Sum(column, digits=0.0, size=1.0))
            continue
        # Several rows' sum varies by chance as they do, so a design's equal sizes count for nothing.
        spread = abs(total) if len(totals) == 1 else own.std() * np.sqrt(len(own))
        digits = np.log10(max(spread / (_step(np.append(values, own[:SAMPLE])) + 2 * gap), 1.0))
        size = np.abs(own).max() / np.abs(values).max()
        if is_exact:
            exact.append(_Sum(column, digits, size))
        elif len(totals) > 1 or size > 2.1:  # each of a series of dilutions is nearly the sum of those before
            rounded.append(_Sum(column, digits, size))
    agreement.digits = _joint_digits(exact, parts)
    agreement.loose_digits = _joint_digits(exact + rounded, parts)
    return agreement


def _is_year_or_rate(own: Array, parts: Array) -> bool:
    """Whether a total's numbers repeat those of its parts, or are fractions within their range."""
    is_within = (own >= parts.min()) & (own <= parts.max())
    return bool((np.isin(own, parts) | (is_within & (own % 1 != 0))).all())


def _present(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])


def _joint_digits(sums: list[_Sum], parts: Parts) -> float:
    """The columns' digits together, and more for a row that is far larger than any other.

    A column that follows from the others agrees whenever they do, and adds nothing. A large unit is large in every
    column, so size counts once, by a tail as heavy as that of towns' populations.
    """
    independent: list[_Sum] = []
    for each in sorted(sums, key=lambda each: each.digits):
        columns = [other.column for other in (*independent, each)]
        if np.linalg.matrix_rank(np.nan_to_num(parts.sample[:, columns])) == len(columns):
            independent.append(each)
    size = max([1.0, *(each.size for each in sums)])
    return float(sum(each.digits for each in independent) + 2 * np.log10(size))


def _is_mean(value: float, mean: float, unit: float, count: int) -> bool:
    allowed = last_digit(np.array([value])) / 2 + unit / 2 / np.sqrt(count) + _NOISE * abs(value)
    return bool(abs(value - mean) <= allowed)


def _rounding(total: float, unit: float, count: int) -> float:
    """How far a printed sum may lie from the sum of `count` printed numbers that are rounded to `unit`."""
    return float(last_digit(np.array([total])) / 2 + unit * min(count / 2, np.sqrt(count)) + _NOISE * abs(total))


def last_digit(values: Array) -> float:
    """The unit to which these numbers are rounded, or 0."""
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10.0**decimals
        if (np.abs(scaled - np.round(scaled)) <= _NOISE * np.abs(scaled)).all():
            return 10.0**-decimals
    return 0.0


def _step(values: Array) -> float:
    """The values' greatest common divisor. Doses of 10, 20 and 30 agree as easily as 1, 2 and 3."""
    unit, largest = last_digit(values), np.abs(values).max()
    noise = float(_NOISE * largest)
    if not unit or largest > 2**53 * unit:
        return max(noise, _lattice(values, noise))
    divisor = unit * max(np.gcd.reduce(np.round(values / unit).astype(np.int64)), 1)
    return max(float(divisor), _lattice(values, max(unit, noise)))


def _lattice(values: Array, error: float) -> float:
    """A step of which all the values are multiples but for `error`, as with thirds or pounds in kilos; or 0."""
    sizes = np.unique(np.abs(np.append(values, 0.0)))
    gaps = np.diff(sizes)
    if not (gaps := gaps[gaps > 2 * error]).size:
        return 0.0
    steps = sizes[-1] / np.round(sizes[-1] / gaps.min() * np.arange(1, _FINEST_LATTICE + 1))[:, None]
    fits = (np.abs(sizes - steps * np.round(sizes / steps)) <= error).all(axis=1) & (steps[:, 0] > 200 * error)
    return float(steps[fits].max(initial=0.0))
