"""The families. To add one, add its declaration: every derivative and verdict then comes from its PyMC graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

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
class Parameter:
    """Each has a linear predictor. The first's is the formula's; another's is `~ 1`, reported on its own scale."""

    name: str
    links: tuple[str, ...]  # the default first
    prior: Callable[[float], Prior] | None = None  # of a constant, given the outcome's SD


@dataclass(frozen=True)
class Family:
    """`arguments` and `mean` take the parameters in order, as graphs or as expressions."""

    distribution: str  # PyMC's
    support: Support
    parameters: tuple[Parameter, ...]
    arguments: Callable[..., dict[str, Any]]  # PyMC's
    ratios: dict[str, str] = field(default_factory=dict)  # by link: what exp(coefficient) is called
    mean: Callable[..., Any] = lambda location, *further: (
        location
    )  # E[y], or of a binomial the risk; linear in the first

    @property
    def links(self) -> tuple[str, ...]:
        return self.parameters[0].links

    @property
    def further(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.parameters[1:]}

    @property
    def is_binary(self) -> bool:
        return self.parameters == (_RISK,)


_RISK, _RATE = Parameter("p", _BINARY_LINKS), Parameter("mu", ("log",))
_SIGMA = Parameter("sigma", ("log",), lambda sd: Prior("HalfNormal", (2.5 * sd,)))
_ALPHA = Parameter("alpha", ("log",), lambda sd: Prior("LogNormal", (1, 2)))
_KAPPA = Parameter("kappa", ("log",), lambda sd: Prior("LogNormal", (2, 2)))
_PSI = Parameter("psi", ("logit",), lambda sd: Prior("Beta", (1, 1)))
_RATES, _MEANS = {"log": "rate ratio"}, {"log": "ratio of means"}
_ODDS = {"logit": "odds ratio", "cloglog": "hazard ratio"}

FAMILIES = {
    "gaussian": Family(
        "Normal", REAL, (Parameter("mu", ("identity", "log")), _SIGMA), lambda mu, sd: {"mu": mu, "sigma": sd}, _MEANS
    ),
    "bernoulli": Family("Bernoulli", BINARY, (_RISK,), lambda p: {"p": p}, _ODDS),
    "binomial": Family("Binomial", COUNT, (_RISK,), lambda p: {"p": p}, _ODDS),
    "poisson": Family("Poisson", COUNT, (_RATE,), lambda mu: {"mu": mu}, _RATES),
    "negativebinomial": Family(
        "NegativeBinomial", COUNT, (_RATE, _ALPHA), lambda mu, alpha: {"mu": mu, "alpha": alpha}, _RATES
    ),
    "zero_inflated_poisson": Family(
        "ZeroInflatedPoisson",
        COUNT,
        (_RATE, _PSI),
        lambda mu, psi: {"mu": mu, "psi": psi},
        _RATES,
        lambda mu, psi: psi * mu,
    ),
    "zero_inflated_negativebinomial": Family(
        "ZeroInflatedNegativeBinomial",
        COUNT,
        (_RATE, _PSI, _ALPHA),
        lambda mu, psi, alpha: {"mu": mu, "psi": psi, "alpha": alpha},
        _RATES,
        lambda mu, psi, alpha: psi * mu,
    ),
    "gamma": Family("Gamma", POSITIVE, (_RATE, _ALPHA), lambda mu, alpha: {"alpha": alpha, "beta": alpha / mu}, _MEANS),
    "beta": Family(
        "Beta",
        SHARE,
        (Parameter("mu", _BINARY_LINKS), _KAPPA),
        lambda mu, kappa: {"alpha": mu * kappa, "beta": (1 - mu) * kappa},
        {"logit": "odds ratio of the mean"},
    ),
}
