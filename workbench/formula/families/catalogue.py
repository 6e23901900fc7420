"""The families. To add one, add its declaration: every derivative and verdict then comes from its PyMC graph."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from math import inf, log, pi
from typing import Any

from workbench.formula.language.typed_priors import Prior
from workbench.likelihood.rowwise.expression import Expr, ExprMath, apply, predictor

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


class Kind(Enum):
    """Of outcome."""

    NUMBER = auto()
    ORDERED = auto()  # levels, with thresholds in place of an intercept
    LABELS = auto()  # levels, each but the first with coefficients of its own
    TIME = auto()
    COX = auto()  # a time, of which only the order counts
    MATCHED = auto()  # which rows of a set are its cases


@dataclass(frozen=True)
class Parameter:
    """Each has a linear predictor. The first's is the formula's; another's is `~ 1`, reported on its own scale."""

    name: str
    links: tuple[str, ...]  # the default first
    prior: Callable[[float], Prior] | None = None  # of a constant, given the outcome's SD
    centre: Callable[[float], float] = lambda sd: 0.0  # likewise, of the intercept of a formula of its own
    meaning: str = ""


@dataclass(frozen=True)
class Family:
    """`arguments` takes the parameters in order as graphs, and `mean` as expressions."""

    distribution: str  # PyMC's, or our own
    support: Support
    parameters: tuple[Parameter, ...]
    arguments: Callable[..., dict[str, Any]] = lambda *parameters: {}
    ratios: dict[str, str] = field(default_factory=dict)  # by link: what exp(coefficient) is called
    mean: Callable[..., Any] = lambda location, *further: location  # E[y] or, out of some trials, the risk
    is_proportional: bool = True  # that mean, to the first parameter
    kind: Kind = Kind.NUMBER
    law: str = ""  # of a time: the link on whose scale its risk is (log time − η)·shape
    shape: Callable[..., Any] = lambda *further: 1.0  # that shape

    @property
    def links(self) -> tuple[str, ...]:
        return self.parameters[0].links

    @property
    def further(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.parameters[1:]}

    @property
    def further_in_mean(self) -> list[str]:
        """The further parameters on which the mean, or the risk by a time, depends."""
        used = self.mean(*map(predictor, range(len(self.parameters)))).predictors
        return [name for i, name in enumerate(self.further, 1) if i in used or self.is_timed]

    @property
    def is_binary(self) -> bool:
        return self.parameters == (_RISK,)

    @property
    def has_intercept(self) -> bool:
        return self.kind not in (Kind.ORDERED, Kind.COX, Kind.MATCHED)

    @property
    def is_timed(self) -> bool:
        return self.kind in (Kind.TIME, Kind.COX)


def _hurdle_mean(mu: Expr, psi: Expr, log_zero: Expr) -> Expr:
    return psi * mu / -ExprMath.expm1(log_zero)


def _loglogistic_mean(median: Expr, shape: Expr) -> Expr:
    return apply("switch", apply("lt", 1, shape), median * (pi / shape) / apply("sin", pi / shape), inf)


def _time(distribution: str, law: str, further: tuple[Parameter, ...], **details: Any) -> Family:
    parameters = (Parameter("scale", ("log",)), *further)
    return Family(distribution, POSITIVE, parameters, ratios={"log": "time ratio"}, kind=Kind.TIME, law=law, **details)


_RISK, _RATE = Parameter("p", _BINARY_LINKS), Parameter("mu", ("log",))
_SIGMA = Parameter("sigma", ("log",), lambda sd: Prior("HalfNormal", (2.5 * sd,)), log, "the spread")
_LOG_SIGMA = Parameter("sigma", ("log",), lambda sd: Prior("HalfNormal", (2.5,)), meaning="the spread")
_ALPHA = Parameter("alpha", ("log",), lambda sd: Prior("LogNormal", (1, 2)), lambda sd: 1.0, "the spread")
_KAPPA = Parameter("kappa", ("log",), lambda sd: Prior("LogNormal", (2, 2)), lambda sd: 2.0, "the spread")
_NU = Parameter("nu", ("log",), lambda sd: Prior("Gamma", (2, 0.1)), lambda sd: 2.0, "the weight of the tails")
_SHAPE = Parameter("shape", ("log",), lambda sd: Prior("LogNormal", (0, 1)), meaning="how the hazard changes with time")
_PSI = Parameter("psi", ("logit",), lambda sd: Prior("Beta", (1, 1)), meaning="the share of the count part")
_HURDLE = replace(_PSI, meaning="the chance of a count above zero")
_RATES, _MEANS = {"log": "rate ratio"}, {"log": "ratio of means"}
OF_COUNTS = "count part's rate ratio"
_ODDS = {"logit": "odds ratio", "cloglog": "hazard ratio"}

MATCHED = "conditional_logit"  # which is asked for by strata(), and not by name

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
    "betabinomial": Family(
        "BetaBinomial",
        COUNT,
        (_RISK, _KAPPA),
        lambda p, kappa: {"alpha": p * kappa, "beta": (1 - p) * kappa},
        _ODDS,
    ),
    "studentt": Family(
        "StudentT",
        REAL,
        (Parameter("mu", ("identity",)), _SIGMA, _NU),
        lambda mu, sigma, nu: {"mu": mu, "sigma": sigma, "nu": nu},
    ),
    "hurdle_poisson": Family(
        "HurdlePoisson",
        COUNT,
        (_RATE, _HURDLE),
        lambda mu, psi: {"psi": psi, "mu": mu},
        {"log": OF_COUNTS},
        lambda mu, psi: _hurdle_mean(mu, psi, -mu),
        is_proportional=False,
    ),
    "hurdle_negativebinomial": Family(
        "HurdleNegativeBinomial",
        COUNT,
        (_RATE, _HURDLE, _ALPHA),
        lambda mu, psi, alpha: {"psi": psi, "mu": mu, "alpha": alpha},
        {"log": OF_COUNTS},
        lambda mu, psi, alpha: _hurdle_mean(mu, psi, -alpha * apply("log1p", mu / alpha)),
        is_proportional=False,
    ),
    "cumulative": Family(
        "Cumulative",
        COUNT,
        (Parameter("eta", _BINARY_LINKS),),
        ratios={"logit": "odds ratio of a higher level"},
        kind=Kind.ORDERED,
    ),
    "categorical": Family(
        "Categorical", COUNT, (Parameter("eta", ("logit",)),), ratios={"logit": "odds ratio"}, kind=Kind.LABELS
    ),
    "cox": Family(
        "Cox", REAL, (Parameter("hazard", ("log",)),), ratios={"log": "hazard ratio"}, kind=Kind.COX, law="cloglog"
    ),
    "exponential": _time("Exponential", "cloglog", ()),
    "weibull": _time(
        "Weibull",
        "cloglog",
        (_SHAPE,),
        shape=lambda shape: shape,
        mean=lambda scale, shape: scale * ExprMath.exp(apply("log_gamma", 0, 1 + 1 / shape)),
    ),
    "loglogistic": _time("LogLogistic", "logit", (_SHAPE,), shape=lambda shape: shape, mean=_loglogistic_mean),
    "lognormal": _time(
        "LogNormal",
        "probit",
        (_LOG_SIGMA,),
        shape=lambda sigma: 1 / sigma,
        mean=lambda median, sigma: median * ExprMath.exp(sigma * sigma * 0.5),
    ),
    MATCHED: Family("ConditionalLogit", BINARY, (Parameter("odds", ("logit",)),), ratios=_ODDS, kind=Kind.MATCHED),
}
