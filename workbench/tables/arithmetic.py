"""How surely a row's numbers were worked out from other rows.

Evidence is in bits: −log2 of the chance that an observation would agree so well. 1 + 2 = 3 is worth little, and
412 + 377 + 590 = 1379 a great deal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.arrays import Array

SAMPLE = 1000  # rows of a block that show its digits and its spread
_NOISE = 2e-7  # relative: single precision
_MOST_DECIMALS = 6
_MEANS_ARE_RARE = 5.0  # bits: an observation near the middle is common, and a row of means is not
_SUMS_ARE_EXACT = 3.0  # bits: few totals are off by rounding, and most chance agreements are
_FINER_DIGITS = 2.5  # bits, for 12.33 among whole numbers
_FINEST_LATTICE = 8  # steps in the smallest gap between two values
_TRACE = 0.01  # bits, for an agreement that proves nothing


@dataclass(frozen=True, eq=False)
class NumberBlock:
    """The rows that another may summarise. Each array is by column."""

    sample: Array  # row × column, the nearest row last
    sums: Array
    counts: Array

    @classmethod
    def of(cls, rows: Array) -> "NumberBlock":
        return cls(rows[-SAMPLE:], np.nansum(rows, axis=0), (~np.isnan(rows)).sum(axis=0))

    def values(self, column: int) -> Array:
        values = self.sample[:, column]
        return np.asarray(values[~np.isnan(values)])


class Match(NamedTuple):
    kind: str  # "sum", "mean" or "spread"; empty where nothing agrees
    bits: float


def _filled(row: Array, block: NumberBlock) -> list[int]:
    return [j for j in range(len(row)) if not np.isnan(row[j]) and len(block.values(j))]


def match(row: Array, block: NumberBlock) -> Match:
    columns = _filled(row, block)
    sums = {j: bits for j in columns if (bits := _as_sum(row[j], block, j)) is not None}
    means = {j: bits for j in columns if (bits := _as_mean(row[j], block, j)) is not None}
    found = [Match("", 0.0)]
    if sums and (row[list(sums)].any() or len(sums) == len(columns)):  # a column of zeros agrees with anything
        unexplained = len(columns) - len(sums.keys() | means.keys())
        # Large units are large in every column, so size counts once.
        size = max(_size(row[j], block, j) if bits > 1 else 0.0 for j, bits in sums.items())
        found.append(Match("sum", max(_together(means | sums, block) + size - min(unexplained, 3), _TRACE)))
    # A mean in one column among many is what imputation leaves.
    if 3 * len(means) >= 2 * len(columns) > 0:
        finer = sum(last_digit(row[[j]]) < last_digit(block.values(j)) for j in means)
        bits = _together(means, block) + _FINER_DIGITS * min(finer, 3) * (finer > 1) - _MEANS_ARE_RARE
        found.append(Match("mean", max(bits, _TRACE)))
    if len(found) == 1 and is_spread(row, block):
        found.append(Match("spread", _TRACE))
    return max(found, key=lambda match: match.bits)


def _together(bits: dict[int, float], block: NumberBlock) -> float:
    """A column that follows from the others, as a row's total does, agrees whenever they do."""
    rank = np.linalg.matrix_rank(np.nan_to_num(block.sample[:, list(bits)]))
    return sum(sorted(bits.values(), reverse=True)[:rank])


def last_digit(values: Array) -> float:
    """The unit to which these numbers are rounded."""
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10.0**decimals
        if (np.abs(scaled - np.round(scaled)) <= _NOISE * np.abs(scaled)).all():
            return 10.0**-decimals
    return 0.0


def step(values: Array) -> float:
    """Doses of 10, 20 and 30 agree as easily as 1, 2 and 3. So do thirds, and pounds that were turned into kilos."""
    unit, largest = last_digit(values), np.abs(values).max()
    if not unit or largest > 2**53 * unit:
        return _lattice(values, _NOISE * largest) or float(_NOISE * largest)
    whole = float(unit * max(np.gcd.reduce(np.round(values / unit).astype(np.int64)), 1))
    return max(whole, _lattice(values, max(unit, _NOISE * largest)))


def _lattice(values: Array, error: float) -> float:
    """A step, far larger than their rounding error, of which all the values are multiples; or 0."""
    sizes = np.unique(np.abs(np.append(values, 0.0)))
    gaps = np.diff(sizes)
    if not (gaps := gaps[gaps > 2 * error]).size:
        return 0.0
    steps = sizes[-1] / np.round(sizes[-1] / gaps.min() * np.arange(1, _FINEST_LATTICE + 1))[:, None]
    fits = (np.abs(sizes - steps * np.round(sizes / steps)) <= error).all(axis=1) & (steps[:, 0] > 200 * error)
    return float(steps[fits].max(initial=0.0))


def rounding(total: float, unit: float, count: int) -> float:
    """How far a printed sum may lie from the sum of `count` printed numbers that are rounded to `unit`."""
    return float(last_digit(np.array([total])) / 2 + unit * min(count / 2, np.sqrt(count)) + _NOISE * abs(total))


def _as_sum(value: float, block: NumberBlock, column: int) -> float | None:
    """None where it is not the sum."""
    values, gap = block.values(column), abs(value - block.sums[column])
    if gap > rounding(value, last_digit(values), block.counts[column]):
        return None
    is_exact = gap <= _NOISE * abs(value)
    if not is_exact and 10 * gap > abs(value):
        return None
    is_whole_block = len(values) == block.counts[column]
    if (is_whole_block and np.count_nonzero(values) < 2) or _doubles(value, values):
        return 0.0
    resolution = step(np.append(values, value)) + 2 * gap
    bits = float(np.log2(max(abs(value) / resolution, 1.0))) if resolution else 0.0
    return bits if is_exact else max(bits - _SUMS_ARE_EXACT, 0.0)


def _doubles(value: float, values: Array) -> bool:
    """In a series of dilutions, each is about the sum of those before."""
    series = np.append(np.sort(values)[-3:], value)
    return len(series) == 4 and np.allclose(series[1:], 2 * series[:-1], rtol=0.02, atol=0)


def _size(value: float, block: NumberBlock, column: int) -> float:
    """The surprise of a value beyond all the others: by a tail as heavy as that of towns' sizes or, where the others
    lie close together, by Student's t."""
    values = block.values(column)
    count, largest = len(values), np.abs(values).max()
    if not 0 < largest < abs(value):
        return 0.0
    by_ratio = np.log2(count + 1) + 2 * np.log2(abs(value) / largest)
    if count < 3:
        return float(by_ratio)
    distance = (value - values.mean()) / max(values.std(ddof=1), step(values))
    by_spread = count / 2 * np.log2(1 + distance**2 / (count + 1))
    return float(np.clip(by_spread, by_ratio, 2 * by_ratio))


def _as_mean(value: float, block: NumberBlock, column: int) -> float | None:
    values = block.values(column)
    own_unit = last_digit(np.array([value]))
    gap = abs(value - block.sums[column] / block.counts[column])
    allowed = own_unit / 2 + last_digit(values) / 2 / np.sqrt(block.counts[column]) + _NOISE * abs(value)
    if gap > allowed or not values.min() <= value <= values.max():
        return None
    if value in values:
        return 0.0
    resolution = max(own_unit, step(np.append(values, value)), 2 * gap)
    return float(np.log2(max(2 * values.std() / resolution, 1.0)))


def is_spread(row: Array, block: NumberBlock) -> bool:
    """Whether the row is one other statistic throughout, which says little unless a sum or a mean is beside it."""
    agreeing = []
    for j in _filled(row, block):
        values = block.values(j)
        sd = values.std(ddof=1) if len(values) > 1 else np.nan
        statistics = np.array(
            [np.median(values), values.min(), values.max(), len(values), sd, sd / np.sqrt(len(values)), values.std()]
        )
        agreeing.append(np.abs(statistics - row[j]) <= last_digit(row[[j]]) / 2 + _NOISE * abs(row[j]))
    return bool(agreeing and np.all(agreeing, axis=0).any())
