"""A regression as equations, in the names of its columns."""

from workbench.formula.families import FAMILIES
from workbench.formula.regression import Regression
from workbench.results.math import Equation, Math, call, name, number, operation

_MOST_SHOWN = 14


def regression_equations(regression: Regression) -> list[Equation]:
    family, coefficients = FAMILIES[regression.family], regression.coefficients
    mean = name("p" if regression.family in ("bernoulli", "binomial") else "mu")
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
    priors = {label: prior for label, prior in regression.priors.items() if label in shown or label not in coefficients}
    return [
        Equation(part="stochastic", left=Math(kind="column", text=regression.response.label), relation="~", right=law),
        Equation(part="systematic", left=linked, relation="=", right=operation("+", *summands or [number(0)])),
        *latent,
        *(
            Equation(part="prior", left=symbol(label), relation="~", right=prior.typeset())
            for label, prior in priors.items()
        ),
    ]
