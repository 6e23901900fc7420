"""A regression as equations, in the names of its columns."""

from collections.abc import Callable

from workbench.common.arrays import Array
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.regression import Regression
from workbench.results.records.equations import Equation, Math, call, name, number, operation

_MOST_SHOWN = 14
_MOST_SUMMED = 2


def regression_equations(regression: Regression) -> list[Equation]:
    coefficients = regression.coefficients

    def symbol(label: str) -> Math:
        return name("beta_0" if label == "Intercept" else f"beta_{label}" if label in coefficients else label)

    def summands_of(own: LinearPredictor) -> list[Math]:
        pairs = list(zip((coefficients[i] for i in own.positions), own.design.labels, strict=True))
        shown.update(label for label, _ in pairs[:_MOST_SHOWN])
        found = [
            symbol(label) if text == "Intercept" else operation("·", symbol(label), Math(kind="column", text=text))
            for label, text in pairs[:_MOST_SHOWN]
        ]
        found += [name(f"… ({len(pairs) - _MOST_SHOWN:,} more)")] * (len(pairs) > _MOST_SHOWN)
        return found + [Math(kind="column", text=offset.label) for offset in own.formula.offsets]

    shown = set[str]()
    sums = list(map(summands_of, regression.linear))
    summands = sums[0]
    latent = []
    for grouping in regression.groupings:
        for effect, label, sigma in zip(grouping.effects.labels, grouping.labels, grouping.sigmas, strict=True):
            varying = name(f"gamma_{label}")
            summands.append(
                varying if effect == "Intercept" else operation("·", varying, Math(kind="column", text=effect))
            )
            latent.append(
                Equation(part="latent", left=varying, relation="~", right=call("Normal", number(0), name(sigma)))
            )
    priors = {label: (symbol(label), prior) for label, prior in regression.priors.items()}
    for label, weights in zip(labels := [*coefficients, *regression.thresholds], regression.to_centred, strict=True):
        priors[label] = _weighted_sum(label, weights, labels, symbol), priors[label][1]
    laws = {label: (left, prior.typeset()) for label, (left, prior) in priors.items()}
    for grouping in regression.groupings:
        centred = regression.centred_sigmas(grouping)
        laws |= {label: (name(f"{label} at the means"), prior.typeset()) for label, (_, prior) in centred.items()}
        for label in grouping.correlation_priors if centred else ():
            laws[label] = name(f"{label} at the means"), call("LKJ", number(1))
    return [
        _stochastic(regression),
        *(
            Equation(
                part="systematic",
                left=_linked(regression, own),
                relation="=",
                right=operation("+", *terms or [number(0)]),
            )
            for own, terms in zip(regression.linear, sums, strict=True)
        ),
        *latent,
        *(
            Equation(part="prior", left=left, relation="~", right=right)
            for label, (left, right) in laws.items()
            if label in shown or label not in coefficients
        ),
    ]


def _stochastic(regression: Regression) -> Equation:
    family, response, eta = FAMILIES[regression.family], regression.response, name("eta")
    left = Math(kind="column", text=response.label)
    if family.kind is Kind.ORDERED:
        left = call(regression.link, call("P", operation("≤", left, name("j"))))
        right = operation("−", name("threshold_j"), eta)
    elif family.kind is Kind.COX:
        baseline = call("baseline", name("t"), *[name("stratum")] * bool(regression.strata))
        left, right = call("hazard", name("t")), operation("·", baseline, call("exp", eta))
    elif family.kind is Kind.MATCHED:
        left, right = call("logit", call("P", left)), operation("+", name("alpha_set"), eta)
    else:
        parameters = [name("p")] if family.kind is Kind.LABELS else [name(own.name) for own in family.parameters]
        law = call(family.distribution, *[name("n")] * (response.trials is not None), *parameters)
        return Equation(
            part="stochastic", left=left, relation="~", right=call("Censored", law) if regression.follow_up else law
        )
    return Equation(part="stochastic", left=left, relation="=", right=right)


def _linked(regression: Regression, own: LinearPredictor) -> Math:
    family = FAMILIES[regression.family]
    if own.level is not None:
        return call("log", operation("/", name(f"p_{own.level}"), name(f"p_{regression.response.levels[0]}")))
    if own.parameter:
        return call(family.further[own.parameter].links[0], name(own.parameter))
    mean = name(family.parameters[0].name)
    return (
        name("eta")
        if not family.has_intercept
        else mean
        if regression.link == "identity"
        else call(regression.link, mean)
    )


def _weighted_sum(own: str, weights: Array, labels: list[str], symbol: Callable[[str], Math]) -> Math:
    """A coefficient of the centred design, in the reported ones."""
    others = [
        (label, weight) for label, weight in zip(labels, weights, strict=True) if label != own and abs(weight) > 1e-9
    ]
    total = symbol(own)
    for label, weight in others[:_MOST_SUMMED]:
        total = operation("+" if weight > 0 else "−", total, operation("·", number(abs(weight)), symbol(label)))
    return operation("+", total, name("…")) if len(others) > _MOST_SUMMED else total
