"""The families. To add one, add its declaration: every derivative and verdict then comes from its PyMC graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pymc as pm

from workbench.formula.priors import Prior

_BINARY_LINKS = ("logit", "probit", "cloglog")


@dataclass(frozen=True)
class Support:
    words: str
    holds: Callable[[Any], Any]
    advice: str = "choose another --family"


REAL = Support("finite numbers", lambda y: y == y)
BINARY = Support("0 or 1", lambda y: (y == 0) | (y == 1), "write counts out of a total as cbind(events, non_events)")
COUNT = Support(
    "whole numbers from 0 up",
    lambda y: (y >= 0) & (y % 1 == 0) & (y < 2**53),
    "choose another --family. A rate is a count with offset(log(exposure))",
)
POSITIVE = Support("numbers above 0", lambda y: y > 0)
SHARE = Support("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1), "write percentages as I(y / 100)")


@dataclass(frozen=True)
class Family:
    distribution: str  # PyMC's
    links: tuple[str, ...]
    support: Support
    arguments: Callable[..., dict[str, Any]]  # PyMC's, from the mean and the further parameters
    further: dict[str, Callable[[float], Prior]] = field(default_factory=dict)  # default priors, given the outcome's SD
    ratios: dict[str, str] = field(default_factory=dict)  # by link: what exp(coefficient) is called

    def observe(self, name: str, mean: Any, further: dict[str, Any], observed: Any, trials: Any) -> Any:
        arguments = self.arguments(mean, **further) | ({} if trials is None else {"n": trials})
        return getattr(pm, self.distribution)(name, **arguments, observed=observed)


def _by_mean(mu: Any, **further: Any) -> dict[str, Any]:
    return {"mu": mu, **further}


_ALPHA: dict[str, Callable[[float], Prior]] = {"alpha": lambda sd: Prior("LogNormal", (1, 2))}
_PSI: dict[str, Callable[[float], Prior]] = {"psi": lambda sd: Prior("Beta", (1, 1))}
_RATES, _ODDS = {"log": "rate ratio"}, {"logit": "odds ratio", "cloglog": "hazard ratio"}

FAMILIES = {
    "gaussian": Family(
        "Normal",
        ("identity", "log"),
        REAL,
        _by_mean,
        {"sigma": lambda sd: Prior("HalfNormal", (2.5 * sd,))},
        {"log": "ratio of means"},
    ),
    "bernoulli": Family("Bernoulli", _BINARY_LINKS, BINARY, lambda p: {"p": p}, ratios=_ODDS),
    "binomial": Family("Binomial", _BINARY_LINKS, COUNT, lambda p: {"p": p}, ratios=_ODDS),
    "poisson": Family("Poisson", ("log",), COUNT, _by_mean, ratios=_RATES),
    "negativebinomial": Family("NegativeBinomial", ("log",), COUNT, _by_mean, _ALPHA, _RATES),
    "zero_inflated_poisson": Family("ZeroInflatedPoisson", ("log",), COUNT, _by_mean, _PSI, _RATES),
    "zero_inflated_negativebinomial": Family(
        "ZeroInflatedNegativeBinomial", ("log",), COUNT, _by_mean, _PSI | _ALPHA, _RATES
    ),
    "gamma": Family(
        "Gamma",
        ("log",),
        POSITIVE,
        lambda mu, alpha: {"alpha": alpha, "beta": alpha / mu},
        _ALPHA,
        {"log": "ratio of means"},
    ),
    "beta": Family(
        "Beta",
        _BINARY_LINKS,
        SHARE,
        lambda mu, kappa: {"alpha": mu * kappa, "beta": (1 - mu) * kappa},
        {"kappa": lambda sd: Prior("LogNormal", (2, 2))},
        {"logit": "odds ratio of the mean"},
    ),
}
