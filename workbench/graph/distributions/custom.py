"""Distributions that PyMC lacks, or has only in a form that loses digits in the tails or has no derivative."""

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


class _Law(NamedTuple):
    """A standard distribution, named by the link that is its quantile function."""

    log_cdf: _Function
    log_survival: _Function
    log_density: _Function
    scipy: Any


def _log_normal_tail(z: Tensor) -> Tensor:
    return pt.log(pt.erfc(z * np.sqrt(0.5))) - np.log(2)


_LAWS = {
    "logit": _Law(
        lambda z: -pt.softplus(-z), lambda z: -pt.softplus(z), lambda z: z - 2 * pt.softplus(z), stats.logistic
    ),
    "probit": _Law(
        lambda z: _log_normal_tail(-z), _log_normal_tail, lambda z: -(z**2 + np.log(2 * np.pi)) / 2, stats.norm
    ),
    "cloglog": _Law(lambda z: pt.log1mexp(-pt.exp(z)), lambda z: -pt.exp(z), lambda z: z - pt.exp(z), stats.gumbel_l),
}


class OwnRV(RandomVariable):  # type: ignore[misc]
    """A subclass gives `logp`, `logcdf` and `drawn`, which is handed a uniform share for each value."""

    def __init__(self, **properties: Any) -> None:
        super().__init__(**properties)
        self._print_name = (self.name, rf"\operatorname{{{self.name}}}")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        *parameters, size = arguments
        cores = (np.shape(p)[: np.ndim(p) - depth] for p, depth in zip(parameters, self.ndims_params, strict=True))
        shares = rng.random(np.broadcast_shapes(*cores) if size is None else size)
        return np.asarray(self.drawn(rng, shares, *parameters))


_logprob.register(OwnRV, lambda op, values, rng, size, *parameters, **_: op.logp(*values, *parameters))
_logcdf.register(OwnRV, lambda op, value, rng, size, *parameters, **_: op.logcdf(value, *parameters))
_support_point.register(OwnRV, lambda op, rv, *_: pt.ones_like(rv))


class TimeRV(OwnRV):
    """(log time − location)·shape has a standard law. A row enters at `entry`, and is censored at `limit`."""

    signature, dtype = "(),(),(),()->()", "floatX"
    link: str

    def _log_entering(self, entry: Tensor, location: Tensor, shape: Tensor) -> Tensor:
        is_late = entry > 0
        return pt.switch(is_late, _LAWS[self.link].log_survival((pt.log(entry + ~is_late) - location) * shape), 0.0)

    def logp(self, time: Tensor, entry: Tensor, limit: Tensor, location: Tensor, shape: Tensor) -> Tensor:
        law, z = _LAWS[self.link], (pt.log(time) - location) * shape
        from_zero = pt.switch(time < limit, law.log_density(z) + pt.log(shape) - pt.log(time), law.log_survival(z))
        return from_zero - self._log_entering(entry, location, shape)

    def logcdf(self, time: Tensor, entry: Tensor, limit: Tensor, location: Tensor, shape: Tensor) -> Tensor:
        from_zero = _LAWS[self.link].log_survival((pt.log(time) - location) * shape)
        return pt.switch(time < limit, pt.log1mexp(from_zero - self._log_entering(entry, location, shape)), 0.0)

    def drawn(
        self, rng: np.random.Generator, share: Array, entry: Array, limit: Array, location: Array, shape: Array
    ) -> Array:
        law = _LAWS[self.link].scipy
        with np.errstate(divide="ignore", over="ignore"):
            z = law.isf((1 - share) * law.sf((np.log(entry) - location) * shape))
            return np.asarray(np.minimum(np.exp(location + z / shape), limit))


class ExponentialRV(TimeRV):
    name, link = "Exponential", "cloglog"


class WeibullRV(TimeRV):
    name, link = "Weibull", "cloglog"


class LogLogisticRV(TimeRV):
    name, link = "LogLogistic", "logit"


class LogNormalRV(TimeRV):
    name, link = "LogNormal", "probit"


class CumulativeRV(OwnRV):
    """P(y ≤ j) = F(thresholds[j] − eta), for y from 0. Thresholds out of order have no probability."""

    name, signature, dtype = "Cumulative", "(),(k)->()", "int64"
    __props__ = (*RandomVariable.__props__, "link", "count")

    def __init__(self, link: str, count: int, **properties: Any) -> None:
        self.link, self.count = link, count
        super().__init__(**properties)

    def cuts(self, eta: Tensor, thresholds: Tensor) -> list[Tensor]:
        return [thresholds[..., j] - eta for j in range(self.count)]

    def _threshold(self, level: Tensor, thresholds: Tensor, first: int = 0) -> Tensor:
        """A level that has none gets another, which is then not used."""
        found = thresholds[..., first]
        for j in set(range(self.count)) - {first}:
            found = pt.switch(pt.eq(level, j), thresholds[..., j], found)
        return found

    def logp(self, y: Tensor, eta: Tensor, thresholds: Tensor) -> Tensor:
        law, top, bottom = (
            _LAWS[self.link],
            self._threshold(y, thresholds, self.count - 1),
            self._threshold(y - 1, thresholds),
        )
        upper, lower, is_first, is_last = top - eta, bottom - eta, pt.eq(y, 0), pt.eq(y, self.count)
        below, above = law.log_cdf(upper), law.log_survival(lower)
        if self.link == "logit":
            between = below + above + pt.log1mexp(bottom - top)
        else:  # from the nearer tail, which has the digits
            from_above = above + pt.log1mexp(law.log_survival(upper) - above)
            between = pt.switch(lower > 0, from_above, below + pt.log1mexp(law.log_cdf(lower) - below))
        return pt.switch(is_first, below, pt.switch(is_last, above, pt.switch(top > bottom, between, -np.inf)))

    def logcdf(self, y: Tensor, eta: Tensor, thresholds: Tensor) -> Tensor:
        inside = _LAWS[self.link].log_cdf(self._threshold(y, thresholds) - eta)
        return pt.switch(y < 0, -np.inf, pt.switch(y < self.count, inside, 0.0))

    def drawn(self, rng: np.random.Generator, share: Array, eta: Array, thresholds: Array) -> Array:
        return np.asarray(((eta + _LAWS[self.link].scipy.ppf(share))[..., None] > thresholds).sum(axis=-1))


class HurdleRV(OwnRV):
    """Zero with the chance 1 − psi, and otherwise a count that is not zero."""

    dtype = "int64"

    def logp(self, y: Tensor, psi: Tensor, *of_count: Tensor) -> Tensor:
        count = self.count_part(*of_count)
        positive = pt.log(psi) + pm.logp(count, y) - pt.log1mexp(self.log_zero(*of_count))
        return pt.switch(psi <= 1, pt.switch(pt.eq(y, 0), pt.log1p(-psi), positive), -np.inf)

    def logcdf(self, y: Tensor, psi: Tensor, *of_count: Tensor) -> Tensor:
        beyond = pt.expm1(pm.logcdf(self.count_part(*of_count), y)) / pt.expm1(self.log_zero(*of_count))
        # At 0 that ratio is 1, but it has no digits left where the count part is nearly always 0.
        return pt.switch(y < 0, -np.inf, pt.log1p(-psi * pt.switch(y < 1, 1.0, beyond)))

    def drawn(self, rng: np.random.Generator, share: Array, psi: Array, *of_count: Array) -> Array:
        """As a process over a unit of time: a first event somewhere within it, and then as many as follow."""
        return np.where(share < 1 - psi, 0, 1 + rng.poisson(self.rest(rng, rng.random(share.shape), *of_count)))

    def scale(self, psi: Tensor, *of_count: Tensor) -> Tensor:
        """Its moments about zero, as a multiple of the count part's."""
        return psi / -pt.expm1(self.log_zero(*of_count))


class HurdlePoissonRV(HurdleRV):
    name, signature = "HurdlePoisson", "(),()->()"
    count_part = staticmethod(pm.Poisson.dist)

    def rest(self, rng: np.random.Generator, share: Array, mu: Array) -> Array:
        """How many events to expect after the first."""
        return np.asarray(np.maximum(mu + np.log1p(share * np.expm1(-mu)), 0.0))

    def log_zero(self, mu: Tensor) -> Tensor:
        return -mu


class HurdleNegativeBinomialRV(HurdleRV):
    name, signature = "HurdleNegativeBinomial", "(),(),()->()"
    count_part = staticmethod(pm.NegativeBinomial.dist)

    def rest(self, rng: np.random.Generator, share: Array, mu: Array, alpha: Array) -> Array:
        """The rate is a gamma, which the first event updates."""
        spent = np.expm1(-np.log1p(share * np.expm1(-alpha * np.log1p(mu / alpha))) / alpha)
        return np.asarray(rng.gamma(alpha + 1, np.maximum(mu / alpha - spent, 0.0) / (1 + spent)))

    def log_zero(self, mu: Tensor, alpha: Tensor) -> Tensor:
        return -alpha * pt.log1p(mu / alpha)


OWN: dict[str, type[OwnRV]] = {
    kind.name: kind
    for kind in (ExponentialRV, WeibullRV, LogLogisticRV, LogNormalRV, HurdlePoissonRV, HurdleNegativeBinomialRV)
}
