"""Define the distributions that PyMC lacks, or has only in a form that loses digits in the tails or has no derivative.

Survival times are accelerated failure time models. z = (log t − location)·shape has a standard distribution, with
density f and survival function S. A row that enters at time e, and is followed until time c, has the likelihood

    f(z)·shape / (t·S(z_e)) for an event at t < c,        S(z_c) / S(z_e) if it is censored.

One that is only known to lie between l and r has the likelihood S(z_l) − S(z_r).

An ordered outcome follows the cumulative link model, P(y ≤ j) = F(θ_j − η) (McCullagh, 1980).

A hurdle count is zero with probability 1 − ψ, and otherwise follows a count distribution p that is truncated at zero:
P(y) = ψ·p(y) / (1 − p(0)) (Mullahy, 1986).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logcdf, _logprob
from pytensor.tensor.random.op import RandomVariable
from scipy import stats

from workbench.common.arrays import Array
from workbench.graph.pytensor_modes import Tensor

type _Function = Callable[[Tensor], Tensor]


class _Standard(NamedTuple):
    """A standard distribution: its functions for graphs, and SciPy's version of it for drawing."""

    log_cdf: _Function
    log_survival: _Function
    log_density: _Function
    scipy: Any


def _log_normal_tail(z: Tensor) -> Tensor:
    return pt.log(pt.erfc(z * np.sqrt(0.5))) - np.log(2)


# Each is named for the link that is its quantile function.
_STANDARD = {
    "logit": _Standard(
        log_cdf=lambda z: -pt.softplus(-z),
        log_survival=lambda z: -pt.softplus(z),
        log_density=lambda z: z - 2 * pt.softplus(z),
        scipy=stats.logistic,
    ),
    "probit": _Standard(
        log_cdf=lambda z: _log_normal_tail(-z),
        log_survival=_log_normal_tail,
        log_density=lambda z: -(z**2 + np.log(2 * np.pi)) / 2,
        scipy=stats.norm,
    ),
    "cloglog": _Standard(
        log_cdf=lambda z: pt.log1mexp(-pt.exp(z)),
        log_survival=lambda z: -pt.exp(z),
        log_density=lambda z: z - pt.exp(z),
        scipy=stats.gumbel_l,
    ),
}


def _log_between(link: str, lower: Tensor, upper: Tensor, gap: Tensor) -> Tensor:
    """Return log(F(upper) − F(lower)). `gap` is upper − lower, from a sum that keeps its digits."""
    standard = _STANDARD[link]
    below, above = standard.log_cdf(upper), standard.log_survival(lower)
    if link == "logit":  # The difference of two logistic functions factorises.
        return below + above + pt.log1mexp(-gap)
    # The difference is taken in the nearer tail, which has the digits.
    from_above = above + pt.log1mexp(standard.log_survival(upper) - above)
    return pt.switch(lower > 0, from_above, below + pt.log1mexp(standard.log_cdf(lower) - below))


class CustomRV(RandomVariable):  # type: ignore[misc]
    """The base of these distributions, which registers them with PyMC.

    A subclass gives `logp` and `logcdf`, which take a value and the parameters as graphs. It also gives `drawn`, which
    takes a generator, a uniform draw for each value, and the parameters as arrays.
    """

    def __init__(self, **properties: Any) -> None:
        super().__init__(**properties)
        self._print_name = (self.name, rf"\operatorname{{{self.name}}}")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        """Draw values. PyTensor passes the parameters, and then the size or None."""
        *parameters, size = arguments
        if size is None:
            batch_shapes = [
                np.shape(parameter)[: np.ndim(parameter) - core_ndim]
                for parameter, core_ndim in zip(parameters, self.ndims_params, strict=True)
            ]
            size = np.broadcast_shapes(*batch_shapes)
        return np.asarray(self.drawn(rng, rng.random(size), *parameters))


_logprob.register(CustomRV, lambda op, values, rng, size, *parameters, **_: op.logp(*values, *parameters))
_logcdf.register(CustomRV, lambda op, value, rng, size, *parameters, **_: op.logcdf(value, *parameters))
_support_point.register(CustomRV, lambda op, rv, *_: pt.ones_like(rv))


class TimeRV(CustomRV):
    """A survival time, for a row that enters at `entry` and is censored at `limit`."""

    signature = "(),(),(),()->()"
    dtype = "floatX"
    link: str

    def _log_survival_to_entry(self, entry: Tensor, location: Tensor, shape: Tensor) -> Tensor:
        is_late = entry > 0
        # An entry at 0 is moved to 1, so that the branch that is not taken has a finite gradient.
        z = (pt.log(entry + ~is_late) - location) * shape
        return pt.switch(is_late, _STANDARD[self.link].log_survival(z), 0.0)

    def logp(self, time: Tensor, entry: Tensor, limit: Tensor, location: Tensor, shape: Tensor) -> Tensor:
        """Return the log density of an event before the limit, or the log probability of reaching the limit."""
        standard = _STANDARD[self.link]
        z = (pt.log(time) - location) * shape
        is_event = time < limit
        log_density = standard.log_density(z) + pt.log(shape) - pt.log(time)
        from_zero = pt.switch(is_event, log_density, standard.log_survival(z))
        return from_zero - self._log_survival_to_entry(entry, location, shape)

    def logcdf(self, time: Tensor, entry: Tensor, limit: Tensor, location: Tensor, shape: Tensor) -> Tensor:
        """Return the log distribution function, which jumps to log 1 at the limit."""
        from_zero = _STANDARD[self.link].log_survival((pt.log(time) - location) * shape)
        is_event = time < limit
        return pt.switch(is_event, pt.log1mexp(from_zero - self._log_survival_to_entry(entry, location, shape)), 0.0)

    def drawn(
        self, rng: np.random.Generator, uniform: Array, entry: Array, limit: Array, location: Array, shape: Array
    ) -> Array:
        """Return the times at these quantiles, given survival to entry, and censor them at the limit."""
        standard = _STANDARD[self.link].scipy
        with np.errstate(divide="ignore", over="ignore"):
            z = standard.isf((1 - uniform) * standard.sf((np.log(entry) - location) * shape))
            return np.asarray(np.minimum(np.exp(location + z / shape), limit))


class ExponentialRV(TimeRV):
    """A Weibull time whose shape is given as 1."""

    name = "Exponential"
    link = "cloglog"


class WeibullRV(TimeRV):
    """A time whose logarithm has the smallest extreme value distribution."""

    name = "Weibull"
    link = "cloglog"


class LogLogisticRV(TimeRV):
    """A time whose logarithm is logistic."""

    name = "LogLogistic"
    link = "logit"


class LogNormalRV(TimeRV):
    """A time whose logarithm is normal."""

    name = "LogNormal"
    link = "probit"


class IntervalRV(CustomRV):
    """A survival time that is recorded as `middle` whenever it lies from `left` to `right`.

    A left end of 0, and a right end that is infinite, are open. `family` names the time's own distribution.
    """

    name = "IntervalCensored"
    signature = "(),(),(),(),()->()"
    dtype = "floatX"
    __props__ = (*RandomVariable.__props__, "link", "family")

    def __init__(self, link: str, family: str, **properties: Any) -> None:
        self.link = link
        self.family = family
        super().__init__(**properties)

    def logp(
        self, time: Tensor, left: Tensor, right: Tensor, middle: Tensor, location: Tensor, shape: Tensor
    ) -> Tensor:
        """Return the log probability of the interval, or the log density of a time that is known exactly."""
        standard = _STANDARD[self.link]
        has_start, has_end, is_exact = left > 0, right < np.inf, left >= right
        # An end that is not used is moved to a finite place, so that a branch that is not taken has a finite gradient.
        log_left = pt.log(pt.switch(has_start & ~is_exact, left, middle / 2))
        log_right = pt.log(pt.switch(has_end, right, middle * 2))
        z, lower, upper = ((log_time - location) * shape for log_time in (pt.log(time), log_left, log_right))
        between = _log_between(self.link, lower, upper, (log_right - log_left) * shape)
        after_start = pt.switch(has_end, between, standard.log_survival(lower))
        log_chance = pt.switch(has_start, after_start, pt.switch(has_end, standard.log_cdf(upper), 0.0))
        log_density = standard.log_density(z) + pt.log(shape) - pt.log(time)
        return pt.switch(is_exact | (time < left) | (time > right), log_density, log_chance)

    def logcdf(
        self, time: Tensor, left: Tensor, right: Tensor, middle: Tensor, location: Tensor, shape: Tensor
    ) -> Tensor:
        """Return the log distribution function, which is flat over the interval but for its jump at the middle."""
        reached = pt.switch(time < middle, pt.minimum(time, left), pt.maximum(time, right))
        return _STANDARD[self.link].log_cdf((pt.log(reached) - location) * shape)

    def drawn(self, rng: np.random.Generator, uniform: Array, *parameters: Array) -> Array:
        """Return the times at these quantiles, as they would be recorded."""
        left, right, middle, location, shape = parameters
        with np.errstate(over="ignore"):
            times = np.exp(location + _STANDARD[self.link].scipy.ppf(uniform) / shape)
        return np.where((left <= times) & (times <= right), middle, times)


class CumulativeRV(CustomRV):
    """An ordered outcome, with levels from 0 to `count`. Thresholds that are out of order have no probability."""

    name = "Cumulative"
    signature = "(),(k)->()"
    dtype = "int64"
    __props__ = (*RandomVariable.__props__, "link", "count")

    def __init__(self, link: str, count: int, **properties: Any) -> None:
        self.link = link
        self.count = count  # of the thresholds
        super().__init__(**properties)

    def cuts(self, eta: Tensor, thresholds: Tensor) -> list[Tensor]:
        """Return θ_j − η for each threshold."""
        return [thresholds[..., j] - eta for j in range(self.count)]

    def _threshold_above(self, level: Tensor, thresholds: Tensor, fallback: int = 0) -> Tensor:
        """Return each level's upper threshold. A level that has none gets the fallback, which is then not used."""
        threshold = thresholds[..., fallback]
        for j in set(range(self.count)) - {fallback}:
            threshold = pt.switch(pt.eq(level, j), thresholds[..., j], threshold)
        return threshold

    def logp(self, y: Tensor, eta: Tensor, thresholds: Tensor) -> Tensor:
        """Return log(F(upper) − F(lower)), where those are the level's two thresholds less η."""
        standard = _STANDARD[self.link]
        top = self._threshold_above(y, thresholds, self.count - 1)
        bottom = self._threshold_above(y - 1, thresholds)
        upper, lower = top - eta, bottom - eta
        is_first, is_last = pt.eq(y, 0), pt.eq(y, self.count)
        below, above = standard.log_cdf(upper), standard.log_survival(lower)
        between = _log_between(self.link, lower, upper, top - bottom)
        return pt.switch(is_first, below, pt.switch(is_last, above, pt.switch(top > bottom, between, -np.inf)))

    def logcdf(self, y: Tensor, eta: Tensor, thresholds: Tensor) -> Tensor:
        """Return the log probability of this level or a lower one."""
        inside = _STANDARD[self.link].log_cdf(self._threshold_above(y, thresholds) - eta)
        return pt.switch(y < 0, -np.inf, pt.switch(y < self.count, inside, 0.0))

    def drawn(self, rng: np.random.Generator, uniform: Array, eta: Array, thresholds: Array) -> Array:
        """Return how many thresholds lie below η plus a standard variate at these quantiles."""
        underlying = eta + _STANDARD[self.link].scipy.ppf(uniform)
        return np.asarray((underlying[..., None] > thresholds).sum(axis=-1))


class HurdleRV(CustomRV):
    """A count that is zero with probability 1 − psi, and is otherwise drawn from a count part that is not zero.

    A subclass gives the `count_part`, its `log_zero`, and the `mean_after_first_event` that drawing needs.
    """

    dtype = "int64"

    def logp(self, y: Tensor, psi: Tensor, *count_arguments: Tensor) -> Tensor:
        """Return the log probability of a count."""
        count = self.count_part(*count_arguments)
        positive = pt.log(psi) + pm.logp(count, y) - pt.log1mexp(self.log_zero(*count_arguments))
        return pt.switch(psi <= 1, pt.switch(pt.eq(y, 0), pt.log1p(-psi), positive), -np.inf)

    def logcdf(self, y: Tensor, psi: Tensor, *count_arguments: Tensor) -> Tensor:
        """Return the log probability of this count or a lower one."""
        count = self.count_part(*count_arguments)
        beyond = pt.expm1(pm.logcdf(count, y)) / pt.expm1(self.log_zero(*count_arguments))
        # At 0 that ratio is 1, but it has no digits left where the count part is nearly always 0.
        return pt.switch(y < 0, -np.inf, pt.log1p(-psi * pt.switch(y < 1, 1.0, beyond)))

    def drawn(self, rng: np.random.Generator, uniform: Array, psi: Array, *count_arguments: Array) -> Array:
        """Draw counts as a process over a unit of time: a first event somewhere within it, and as many as follow."""
        mean = self.mean_after_first_event(rng, rng.random(uniform.shape), *count_arguments)
        return np.where(uniform < 1 - psi, 0, 1 + rng.poisson(mean))

    def scale(self, psi: Tensor, *count_arguments: Tensor) -> Tensor:
        """Return the ratio of this distribution's moments about zero to those of its count part."""
        return psi / -pt.expm1(self.log_zero(*count_arguments))


class HurdlePoissonRV(HurdleRV):
    """A hurdle with the parameters psi and mu."""

    name = "HurdlePoisson"
    signature = "(),()->()"
    count_part = staticmethod(pm.Poisson.dist)

    def mean_after_first_event(self, rng: np.random.Generator, uniform: Array, mu: Array) -> Array:
        """Return how many more events to expect, where `uniform` is the quantile of the first one's time."""
        return np.asarray(np.maximum(mu + np.log1p(uniform * np.expm1(-mu)), 0.0))

    def log_zero(self, mu: Tensor) -> Tensor:
        """Return the log probability that the count part is zero."""
        return -mu


class HurdleNegativeBinomialRV(HurdleRV):
    """A hurdle with the parameters psi, mu and alpha."""

    name = "HurdleNegativeBinomial"
    signature = "(),(),()->()"
    count_part = staticmethod(pm.NegativeBinomial.dist)

    def mean_after_first_event(self, rng: np.random.Generator, uniform: Array, mu: Array, alpha: Array) -> Array:
        """Draw how many more events to expect. The rate has a gamma distribution, which the first event updates."""
        elapsed = np.expm1(-np.log1p(uniform * np.expm1(-alpha * np.log1p(mu / alpha))) / alpha)  # time × mu / alpha
        return np.asarray(rng.gamma(alpha + 1, np.maximum(mu / alpha - elapsed, 0.0) / (1 + elapsed)))

    def log_zero(self, mu: Tensor, alpha: Tensor) -> Tensor:
        """Return the log probability that the count part is zero."""
        return -alpha * pt.log1p(mu / alpha)


# Those that a formula's family asks for by name.
CUSTOM_DISTRIBUTIONS: dict[str, type[CustomRV]] = {
    rv_class.name: rv_class
    for rv_class in (ExponentialRV, WeibullRV, LogLogisticRV, LogNormalRV, HurdlePoissonRV, HurdleNegativeBinomialRV)
}
