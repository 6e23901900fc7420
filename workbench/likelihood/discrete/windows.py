"""Which values of a discrete latent variable are summed over, and the check that the others do not matter.

A short range is taken whole. Of a long one, such as that of a count with no upper bound, the sum takes a *window*:

    start, start + s, start + 2s, …        each term multiplied by the stride s.

Beyond each end, the terms are taken to fall geometrically, at the ratio of the last two. That overstates the tail of a
log-concave distribution, such as the Poisson or the binomial, and must come to less than 1e-12 of the sum. A mixture
may have another peak further out. So there are *probes* too, at distances that double, and the terms must go on falling
at those.

A stride above 1 is the trapezoidal rule, whose error for a smooth peak falls faster than any power of s (Trefethen and
Weideman, 2014, The exponentially convergent trapezoidal rule). It is kept only if the odd and the even terms give the
same sum. So a count in the millions costs no more than one in the tens.

Arrays of `log_shares` have the axes (case, class, position, set). A case is as a rule one value of the parameters, and
a class is one state of the set's latents that have short ranges. A window must serve them all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.size_limits import MAX_SUMMED_COUNT

_SEARCH_LENGTH = 64  # the least, while a window is being widened
_MOST_PROBES = 14  # on each side, of which the first is half the window's width away

_LOG_NEGLIGIBLE_TAIL = np.log(1e-12)
_LOG_KEPT_SHARE = np.log(1e-18)  # far less, so that a new window also serves the points near its own
_MARGIN = 2  # strides beyond the values that are kept, whose ratio shows the tail

_ODD_EVEN_GAP = 1e-9
_ROUNDING = 1e-14  # of a share, for each unit of the count, since log n! is about as large as n log n


class _Flaws(NamedTuple):
    """What is wrong with a window, by case and set."""

    leaks_below: Array
    leaks_above: Array
    is_coarse: Array


@dataclass(frozen=True, eq=False)
class Window:
    """The values of one latent in each of several sets. All the arrays go by set.

    Its *positions* are the probes below it, its own `length` values, and the probes above it.
    """

    low: Array
    high: Array
    start: Array
    stride: Array
    length: int
    may_skip: bool = True  # whether a stride above 1 can be checked, which it cannot beside another long range

    @classmethod
    def first(cls, low: Array, high: Array, length: int) -> Self:
        """Return the window of the lowest values."""
        return cls(low, high, low, np.ones(len(low)), length)

    @property
    def _end(self) -> Array:
        return np.asarray(self.start + self.stride * (self.length - 1))

    @cached_property
    def _steps(self) -> Array:
        """The number of strides from the start to each position."""
        distances = np.ceil(self.length * 2.0 ** np.arange(-1, _MOST_PROBES - 1))
        below = distances[distances <= ((self.start - self.low) / self.stride).max()]
        above = distances[distances <= ((self.high - self._end) / self.stride).max()]
        return np.concatenate([-below[::-1], np.arange(self.length), self.length - 1 + above])

    @property
    def position_count(self) -> int:
        return len(self._steps)

    @cached_property
    def _unclipped(self) -> Array:
        return np.asarray(self.start + self.stride * self._steps[:, None])

    @property
    def values(self) -> Array:
        """The values, by position and set. Past an end of its range, a set repeats the value there."""
        return np.clip(self._unclipped, self.low, self.high)

    @property
    def log_weights(self) -> Array:
        """The log of each value's multiplier, which is 0 for one that is repeated."""
        return np.where(self._unclipped == self.values, np.log(self.stride), -np.inf)

    @property
    def is_whole(self) -> bool:
        """Whether it has every value of every set, and so needs no check."""
        return bool(((self.start == self.low) & (self.stride == 1) & (self._end >= self.high)).all())

    def serves(self, log_shares: Array) -> Array:
        """Return, for each case, whether the sum over the window is the sum over the whole range."""
        return np.asarray(~np.any(self._flaws(log_shares), axis=(0, 2)))

    def _flaws(self, log_shares: Array) -> _Flaws:
        first = int(np.count_nonzero(self._steps < 0))
        last = first + self.length - 1
        is_empty = _is_empty(log_shares)  # so the possible values, if there are any, lie elsewhere
        leaks_below = (self.start > self.low) & (is_empty | _goes_on(log_shares[:, :, first + 1 :: -1]))
        leaks_above = (self._end + self.stride <= self.high) & (is_empty | _goes_on(log_shares[:, :, last - 1 :]))

        is_coarse = np.broadcast_to(self.stride > 1, is_empty.shape)
        if self.may_skip and is_coarse.any():
            shares = np.exp(log_shares[:, :, first : last + 1])
            gap = np.abs(shares[:, :, ::2].sum(axis=2) - shares[:, :, 1::2].sum(axis=2)).sum(axis=1)
            allowed = _ODD_EVEN_GAP + _ROUNDING * np.abs(self._end)
            # Two values on either side of a narrow peak may agree by chance, and then each has half of the sum.
            is_coarse = is_coarse & (is_empty | (gap > allowed) | (shares.max(axis=(1, 2)) > 1 / 3))
        return _Flaws(leaks_below, leaks_above, is_coarse)

    def refitted(self, log_shares: Array, attempt: int) -> Self | None:
        """Return a window that is nearer to serving all the cases, or None if its values would pass their limit.

        One that leaks is widened, with a longer stride, and the more so the later the `attempt`. One that has found its
        ends is narrowed to them, with a shorter stride if it needs that.
        """
        leaks_below, leaks_above, is_coarse = (flaw.any(axis=0) for flaw in self._flaws(log_shares))
        bottom, top = self._span_that_matters(log_shares)
        widening = self.stride * self.length * 2.0**attempt
        bottom = np.maximum(bottom - widening * leaks_below, self.low)
        top = np.minimum(top + widening * leaks_above, self.high)
        if (np.abs(np.where(leaks_above, self._end, bottom)) > MAX_SUMMED_COUNT).any():
            return None

        stride_to_span = np.ceil((top - bottom + 1) / max(self.length, _SEARCH_LENGTH))
        finer = np.clip(stride_to_span, 1, np.maximum(self.stride // 2, 1))
        stride = np.select([leaks_below | leaks_above, is_coarse], [stride_to_span, finer], self.stride)
        length = max(int(np.ceil((top - bottom) / stride).max()) + 1, 2 * _MARGIN)
        return replace(self, start=bottom, stride=stride, length=length)

    def _span_that_matters(self, log_shares: Array) -> tuple[Array, Array]:
        """Return ends that hold each set's values that are not negligible, and all that lie on the way to a peak.

        A second peak is kept however low it is, since a window that stopped on its rising side would seem to leak.
        """
        is_kept = (log_shares > _LOG_KEPT_SHARE).any(axis=(0, 1)) | _is_empty(log_shares).any(axis=0)
        earlier, later = log_shares[:, :, :-1], log_shares[:, :, 1:]
        falls = np.pad((earlier > later).any(axis=(0, 1)), ((0, 1), (0, 0)))
        has_risen = np.pad((later > earlier).any(axis=(0, 1)), ((1, 0), (0, 0)))
        # The peak itself may lie anywhere before the next position.
        before = np.maximum((is_kept | falls).argmax(axis=0) - 1, 0)
        after = np.minimum(len(is_kept) - (is_kept | has_risen)[::-1].argmax(axis=0), len(is_kept) - 1)
        return (
            self.start + self.stride * (self._steps[before] - _MARGIN),
            self.start + self.stride * (self._steps[after] + _MARGIN),
        )

    def shifted(self, rng: np.random.Generator) -> Self:
        """Return the window moved up by a random part of its stride, so that it may hold any of the values."""
        return replace(self, start=self.start + rng.integers(self.stride.astype(int)))


def _is_empty(log_shares: Array) -> Array:
    return np.asarray(np.isneginf(log_shares.max(axis=(1, 2))))


def _goes_on(outward: Array) -> Array:
    """Return whether the terms beyond an end may matter, given the log shares of its last two values and its probes."""
    inside, at_end = outward[:, :, 0], outward[:, :, 1]
    log_tail = at_end - np.log(-np.expm1(at_end - inside))  # NaN or infinite unless the terms fall
    has_tail = ~np.isneginf(at_end) & ~(log_tail < _LOG_NEGLIGIBLE_TAIL)
    rises = (outward[:, :, 2:] > outward[:, :, 1:-1]).any(axis=2)
    return np.asarray((has_tail | rises).any(axis=1))
