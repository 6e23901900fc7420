"""The maxima of a whole table's likelihood under restrictions, for likelihood ratio tests.

Each is first found on the anchored sample. They are then finished by Newton's method, with the table's own gradient and
the sample's Hessian, and share each pass for that. Of very many, as a large factor's levels have, those that lie as
near to the maximum as the sample was checked are left as they are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from workbench.common.arrays import Array
from workbench.fitting.partitioned.passes import Passes
from workbench.inference.hypothesis.restricted_fit import RestrictedMaximum, restricted_maximum
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature

_MOST_PASSES = 12
_ALWAYS_FINISHED = 50  # so many of the furthest
_HESSIAN_ERROR = 0.05  # relative, of a sample's. The gain that it promises is out by as much
_PRECISION = 1e-8  # of a statistic, as a share of it or of `_LARGE_STATISTIC`
_LARGE_STATISTIC = 100.0
_ASTRAY = 1e-3  # above the maximum


@dataclass
class _Search:
    axes: Array  # columns, which span the points that meet the restrictions
    found: RestrictedMaximum | None
    is_finished: bool


class RestrictedFits:
    """The restricted maxima of one fit.

    Parameters
    ----------
    maximum, guide
        The whole table's, and its sample's.
    is_trusted
        Whether the anchored sample passed its check.
    """

    def __init__(self, maximum: Maximum, guide: Maximum, passes: Passes, is_trusted: bool) -> None:
        self._is_trusted = is_trusted
        self._maximum = maximum
        self._guide = guide
        self._passes = passes
        self._searches: dict[bytes, _Search] = {}
        self._is_gathering = False

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Within this, `maximum_under` is only approximate. All that were asked for are finished together after it."""
        self._is_gathering = True
        try:
            yield
        finally:
            self._is_gathering = False
        self._finish()

    def maximum_under(self, gradients: Array) -> RestrictedMaximum | None:
        """Return what `restricted_maximum` would, for the whole table."""
        key = gradients.tobytes()
        if key not in self._searches:
            self._searches[key] = self._begin(gradients)
        if not self._is_gathering:
            self._finish()
        return self._searches[key].found

    def _begin(self, gradients: Array) -> _Search:
        if not gradients.any():
            return _Search(gradients, RestrictedMaximum(self._maximum.value, 0, self._maximum.x), is_finished=True)
        axes = null_space(gradients)
        # Far from its anchor, the corrected sample may rise without end. The plain sample cannot.
        found = restricted_maximum(self._maximum, gradients)
        if found is None or found.loglik > self._maximum.value + _ASTRAY:
            found = restricted_maximum(self._guide, gradients)
        limit = self._maximum.limit
        if found and limit and not self._maximum.moves_along(gradients, limit.step[:, None]).any():
            # The same rows are separated under the restrictions. Newton's method would need a pass for each unit step.
            found = found._replace(x=found.x + limit.step)
        return _Search(axes, found, is_finished=found is None)

    def _finish(self) -> None:
        waiting = [(each, each.found) for each in self._searches.values() if each.found and not each.is_finished]
        furthest_first = sorted(waiting, key=lambda pair: pair[1].loglik)
        for search, found in furthest_first[_ALWAYS_FINISHED:]:
            search.is_finished = self._is_trusted and self._maximum.value - found.loglik < len(found.x) / 2
        for _ in range(_MOST_PASSES):
            searches = [search for search in self._searches.values() if not search.is_finished]
            starts = [search.found.x for search in searches if search.found]
            if not starts:
                return
            for search, point in zip(searches, self._passes.at(starts, 1, "tests of terms"), strict=True):
                self._step(search, point)
        for search in self._searches.values():
            if not search.is_finished:
                search.found, search.is_finished = None, True

    def _step(self, search: _Search, point: Point) -> None:
        """Take Newton's step from a point that has the whole table's value and gradient."""
        assert search.found
        axes, hessian = search.axes, self._guide.objective.evaluate(point.x, 2).hessian
        if not point.finite or not np.isfinite(hessian).all():
            search.found, search.is_finished = None, True
            return
        step = axes @ Curvature(axes.T @ -hessian @ axes).step(point.gradient @ axes)
        gain = float(point.gradient @ step) / 2
        search.found = search.found._replace(loglik=point.value + gain, x=point.x + step)
        statistic = 2 * (self._maximum.value - search.found.loglik)
        search.is_finished = 2 * gain * _HESSIAN_ERROR <= _PRECISION * max(statistic, _LARGE_STATISTIC)
