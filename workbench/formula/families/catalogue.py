"""The list of families.

To add a family of an existing kind, add one entry to `FAMILIES`. Every derivative and verdict then comes from its PyMC
graph. `Family` documents the fields, and `Parameter` says how a default prior must follow the outcome's units.
"""

from math import inf, log, pi

from workbench.formula.families.family import Family, Parameter
from workbench.formula.families.kinds.known_errors import KNOWN_ERRORS
from workbench.formula.families.kinds.several_levels import ORDERED, UNORDERED
from workbench.formula.families.kinds.single_number import NUMERIC, PARAMETRIC_TIME
from workbench.formula.families.kinds.within_sets import COX_TIME, MATCHED_CASES
from workbench.formula.families.supports import BINARY, COUNT, POSITIVE, REAL, SHARE
from workbench.formula.language.typed_priors import Prior
from workbench.likelihood.rowwise.expression import Expr, ExprMath, apply

MATCHED = "conditional_logit"  # the family that is asked for by strata(), and not by name
KNOWN_SE = "gaussian_known_se"  # and the one that is asked for by --se
IMPLIED = (MATCHED, KNOWN_SE)
OF_COUNTS = "count part's rate ratio"


_BINARY_LINKS = ("logit", "probit", "cloglog")

_RISK = Parameter("p", _BINARY_LINKS, is_risk=True)
_POSITIVE_MEAN = Parameter("mu", ("log",))
_TIME_SCALE = Parameter("scale", ("log",))
_SIGMA = Parameter("sigma", ("log",), lambda sd: Prior("HalfNormal", (2.5 * sd,)), log, "the spread")
_SIGMA_OF_LOG = Parameter("sigma", ("log",), lambda sd: Prior("HalfNormal", (2.5,)), meaning="the spread")
_ALPHA = Parameter("alpha", ("log",), lambda sd: Prior("LogNormal", (1, 2)), lambda sd: 1.0, "the spread")
_KAPPA = Parameter("kappa", ("log",), lambda sd: Prior("LogNormal", (2, 2)), lambda sd: 2.0, "the spread")
_NU = Parameter("nu", ("log",), lambda sd: Prior("Gamma", (2, 0.1)), lambda sd: 2.0, "the weight of the tails")
_SHAPE = Parameter("shape", ("log",), lambda sd: Prior("LogNormal", (0, 1)), meaning="how the hazard changes with time")
_PSI = Parameter(
    "psi", ("logit",), lambda sd: Prior("Beta", (1, 1)), meaning="the share of the count part", weighs_count_part=True
)
_HURDLE = Parameter(
    "psi",
    ("logit",),
    lambda sd: Prior("Beta", (1, 1)),
    meaning="the chance of a count above zero",
    weighs_count_part=True,
)

_RATE_RATIO = {"log": "rate ratio"}
_RATIO_OF_MEANS = {"log": "ratio of means"}
_TIME_RATIO = {"log": "time ratio"}
_BINARY_RATIOS = {"logit": "odds ratio", "cloglog": "hazard ratio"}
_BINARY_TITLES = {"logit": "logistic", "probit": "probit", "cloglog": "complementary log-log"}


def _hurdle_mean(mu: Expr, psi: Expr, log_zero: Expr) -> Expr:
    """Return psi times the mean of a count that is truncated at zero. `log_zero` is its log chance of a zero."""
    return psi * mu / -ExprMath.expm1(log_zero)


def _loglogistic_mean(median: Expr, shape: Expr) -> Expr:
    """Return the mean, which is finite only for a shape above 1."""
    return apply("switch", apply("lt", 1, shape), median * (pi / shape) / apply("sin", pi / shape), inf)


def _by_name(*families: Family) -> dict[str, Family]:
    return {family.name: family for family in families}


FAMILIES = _by_name(
    Family(
        name="gaussian",
        title="normal",
        kind=NUMERIC,
        distribution="Normal",
        support=REAL,
        parameters=(Parameter("mu", ("identity", "log")), _SIGMA),
        arguments=lambda mu, sigma: {"mu": mu, "sigma": sigma},
        ratios=_RATIO_OF_MEANS,
        titles_by_link={"identity": "linear"},
        has_normal_errors=True,
        is_working_model_of_risks=True,
    ),
    Family(
        name=KNOWN_SE,
        title="meta-analytic",
        kind=KNOWN_ERRORS,
        distribution="Normal",
        support=REAL,
        parameters=(Parameter("mu", ("identity",)),),
        arguments=lambda mu, standard_errors: {"mu": mu, "sigma": standard_errors},
    ),
    Family(
        name="bernoulli",
        title="Bernoulli",
        kind=NUMERIC,
        distribution="Bernoulli",
        support=BINARY,
        parameters=(_RISK,),
        arguments=lambda p: {"p": p},
        ratios=_BINARY_RATIOS,
        titles_by_link=_BINARY_TITLES,
        counts_independent_events=True,
    ),
    Family(
        name="binomial",
        title="binomial",
        kind=NUMERIC,
        distribution="Binomial",
        support=COUNT,
        parameters=(_RISK,),
        arguments=lambda p: {"p": p},
        ratios=_BINARY_RATIOS,
        titles_by_link=_BINARY_TITLES,
        counts_independent_events=True,
        with_dispersion="betabinomial",
    ),
    Family(
        name="poisson",
        title="Poisson",
        kind=NUMERIC,
        distribution="Poisson",
        support=COUNT,
        parameters=(_POSITIVE_MEAN,),
        arguments=lambda mu: {"mu": mu},
        ratios=_RATE_RATIO,
        counts_independent_events=True,
        is_working_model_of_risks=True,
        with_dispersion="negativebinomial",
    ),
    Family(
        name="negativebinomial",
        title="negative binomial",
        kind=NUMERIC,
        distribution="NegativeBinomial",
        support=COUNT,
        parameters=(_POSITIVE_MEAN, _ALPHA),
        arguments=lambda mu, alpha: {"mu": mu, "alpha": alpha},
        ratios=_RATE_RATIO,
        poisson_at_infinite="alpha",
    ),
    Family(
        name="zero_inflated_poisson",
        title="zero-inflated Poisson",
        kind=NUMERIC,
        distribution="ZeroInflatedPoisson",
        support=COUNT,
        parameters=(_POSITIVE_MEAN, _PSI),
        arguments=lambda mu, psi: {"mu": mu, "psi": psi},
        ratios=_RATE_RATIO,
        mean=lambda mu, psi: psi * mu,
        with_dispersion="zero_inflated_negativebinomial",
    ),
    Family(
        name="zero_inflated_negativebinomial",
        title="zero-inflated negative binomial",
        kind=NUMERIC,
        distribution="ZeroInflatedNegativeBinomial",
        support=COUNT,
        parameters=(_POSITIVE_MEAN, _PSI, _ALPHA),
        arguments=lambda mu, psi, alpha: {"mu": mu, "psi": psi, "alpha": alpha},
        ratios=_RATE_RATIO,
        mean=lambda mu, psi, alpha: psi * mu,
    ),
    Family(
        name="gamma",
        title="gamma",
        kind=NUMERIC,
        distribution="Gamma",
        support=POSITIVE,
        parameters=(_POSITIVE_MEAN, _ALPHA),
        arguments=lambda mu, alpha: {"alpha": alpha, "beta": alpha / mu},
        ratios=_RATIO_OF_MEANS,
    ),
    Family(
        name="beta",
        title="beta",
        kind=NUMERIC,
        distribution="Beta",
        support=SHARE,
        parameters=(Parameter("mu", _BINARY_LINKS), _KAPPA),
        arguments=lambda mu, kappa: {"alpha": mu * kappa, "beta": (1 - mu) * kappa},
        ratios={"logit": "odds ratio of the mean"},
    ),
    Family(
        name="betabinomial",
        title="beta-binomial",
        kind=NUMERIC,
        distribution="BetaBinomial",
        support=COUNT,
        parameters=(_RISK, _KAPPA),
        arguments=lambda p, kappa: {"alpha": p * kappa, "beta": (1 - p) * kappa},
        ratios=_BINARY_RATIOS,
    ),
    Family(
        name="studentt",
        title="Student t",
        kind=NUMERIC,
        distribution="StudentT",
        support=REAL,
        parameters=(Parameter("mu", ("identity",)), _SIGMA, _NU),
        arguments=lambda mu, sigma, nu: {"mu": mu, "sigma": sigma, "nu": nu},
    ),
    Family(
        name="hurdle_poisson",
        title="Poisson hurdle",
        kind=NUMERIC,
        distribution="HurdlePoisson",
        support=COUNT,
        parameters=(_POSITIVE_MEAN, _HURDLE),
        arguments=lambda mu, psi: {"psi": psi, "mu": mu},
        ratios={"log": OF_COUNTS},
        mean=lambda mu, psi: _hurdle_mean(mu, psi, -mu),
        is_proportional=False,
        with_dispersion="hurdle_negativebinomial",
    ),
    Family(
        name="hurdle_negativebinomial",
        title="negative binomial hurdle",
        kind=NUMERIC,
        distribution="HurdleNegativeBinomial",
        support=COUNT,
        parameters=(_POSITIVE_MEAN, _HURDLE, _ALPHA),
        arguments=lambda mu, psi, alpha: {"psi": psi, "mu": mu, "alpha": alpha},
        ratios={"log": OF_COUNTS},
        mean=lambda mu, psi, alpha: _hurdle_mean(mu, psi, -alpha * apply("log1p", mu / alpha)),
        is_proportional=False,
    ),
    Family(
        name="cumulative",
        title="ordinal",
        kind=ORDERED,
        distribution="Cumulative",
        support=COUNT,
        parameters=(Parameter("eta", _BINARY_LINKS),),
        ratios={"logit": "odds ratio of a higher level"},
        titles_by_link={link: f"ordinal {title}" for link, title in _BINARY_TITLES.items()},
    ),
    Family(
        name="categorical",
        title="multinomial logistic",
        kind=UNORDERED,
        distribution="Categorical",
        support=COUNT,
        parameters=(Parameter("eta", ("logit",)),),
        ratios={"logit": "odds ratio"},
    ),
    Family(
        name="cox",
        title="Cox",
        kind=COX_TIME,
        distribution="Cox",
        support=REAL,
        parameters=(Parameter("hazard", ("log",)),),
        ratios={"log": "hazard ratio"},
        law="cloglog",
    ),
    Family(
        name="exponential",
        title="exponential",
        kind=PARAMETRIC_TIME,
        distribution="Exponential",
        support=POSITIVE,
        parameters=(_TIME_SCALE,),
        ratios=_TIME_RATIO,
        law="cloglog",
    ),
    Family(
        name="weibull",
        title="Weibull",
        kind=PARAMETRIC_TIME,
        distribution="Weibull",
        support=POSITIVE,
        parameters=(_TIME_SCALE, _SHAPE),
        ratios=_TIME_RATIO,
        mean=lambda scale, shape: scale * ExprMath.exp(apply("log_gamma", 0, 1 + 1 / shape)),
        law="cloglog",
        shape=lambda shape: shape,
    ),
    Family(
        name="loglogistic",
        title="log-logistic",
        kind=PARAMETRIC_TIME,
        distribution="LogLogistic",
        support=POSITIVE,
        parameters=(_TIME_SCALE, _SHAPE),
        ratios=_TIME_RATIO,
        mean=_loglogistic_mean,
        law="logit",
        shape=lambda shape: shape,
    ),
    Family(
        name="lognormal",
        title="log-normal",
        kind=PARAMETRIC_TIME,
        distribution="LogNormal",
        support=POSITIVE,
        parameters=(_TIME_SCALE, _SIGMA_OF_LOG),
        ratios=_TIME_RATIO,
        mean=lambda median, sigma: median * ExprMath.exp(sigma * sigma * 0.5),
        law="probit",
        shape=lambda sigma: 1 / sigma,
    ),
    Family(
        name=MATCHED,
        title="conditional logistic",
        kind=MATCHED_CASES,
        distribution="ConditionalLogit",
        support=BINARY,
        parameters=(Parameter("odds", ("logit",)),),
        ratios=_BINARY_RATIOS,
    ),
)
