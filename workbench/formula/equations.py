"""A regression as equations, in the names of its columns."""

from collections.abc import Callable

from workbench.arrays import Array
from workbench.formula.families import FAMILIES
from workbench.formula.regression import Regression
from workbench.results.math import Equation, Math, call, name, number, operation

_MOST_SHOWN = 14
_MOST_SUMMED = 2


def regression_equations(regression: Regression) -> list[Equation]:
    family, coefficients = FAMILIES[regression.family], regression.coefficients
    mean = name(family.parameters[0].name)
    trials = [name("n")] * (regression.response.trials is not None)
    law = call(family.distribution, *trials, mean, *map(name, family.further))

    def symbol(label: str) -> Math:
        return name("beta_0" if label == "Intercept" else f"beta_{label}" if label in coefficients else label)

    shown = coefficients[:_MOST_SHOWN]
    summands = [
        symbol(c) if c == "Intercept" else operation("·", symbol(c), Math(kind="column", text=c)) for c in shown
    ]
    summands += [name(f"… ({len(coefficients) - len(shown):,} more)")] * (len(shown) < len(coefficients))
    summands += [Math(kind="column", text=offset.label) for offset in regression.formula.offsets]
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
    linked = mean if regression.link == "identity" else call(regression.link, mean)
    priors = {label: (symbol(label), prior) for label, prior in regression.priors.items()}
    for label, weights in zip(coefficients, regression.to_centred, strict=True):
        priors[label] = _weighted_sum(label, weights, coefficients, symbol), priors[label][1]
    laws = {label: (left, prior.typeset()) for label, (left, prior) in priors.items()}
    for grouping in regression.groupings:
        centred = regression.centred_sigmas(grouping)
        laws |= {label: (name(f"{label} at the means"), prior.typeset()) for label, (_, prior) in centred.items()}
        for label in grouping.correlation_priors if centred else ():
            laws[label] = name(f"{label} at the means"), call("LKJ", number(1))
    return [
        Equation(part="stochastic", left=Math(kind="column", text=regression.response.label), relation="~", right=law),
        Equation(part="systematic", left=linked, relation="=", right=operation("+", *summands or [number(0)])),
        *latent,
        *(
            Equation(part="prior", left=left, relation="~", right=right)
            for label, (left, right) in laws.items()
            if label in shown or label not in coefficients
        ),
    ]


def _weighted_sum(own: str, weights: Array, labels: list[str], symbol: Callable[[str], Math]) -> Math:
    """A coefficient of the centred design, in the reported ones."""
    others = [
        (label, weight) for label, weight in zip(labels, weights, strict=True) if label != own and abs(weight) > 1e-9
    ]
    total = symbol(own)
    for label, weight in others[:_MOST_SUMMED]:
        total = operation("+" if weight > 0 else "−", total, operation("·", number(abs(weight)), symbol(label)))
    return operation("+", total, name("…")) if len(others) > _MOST_SUMMED else total
