"""Write a regression as equations in the names of its columns, from its stochastic part to its priors."""

from workbench.common.arrays import Array
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.meaning.parameter_descriptions import NEGLIGIBLE_WEIGHT
from workbench.formula.regression import Regression
from workbench.results.records.equations import Equation, Math, call, name, number, operation

_MOST_COEFFICIENTS = 14  # that are written out in one linear predictor
_MOST_MARGINS = 2  # that are written out in a centred coefficient


def regression_equations(regression: Regression) -> list[Equation]:
    """Return the model's equations, in the order in which a report shows them."""
    return [
        regression.kind.equation(FAMILIES[regression.family], regression),
        *(_systematic(regression, linear) for linear in regression.linear),
        *_latent(regression),
        *_priors(regression),
    ]


def _symbol(regression: Regression, label: str) -> Math:
    if label == "Intercept":
        return name("beta_0")
    return name(f"beta_{label}" if label in regression.coefficients else label)


def _times_column(symbol: Math, column: str) -> Math:
    return symbol if column == "Intercept" else operation("·", symbol, Math(kind="column", text=column))


def _systematic(regression: Regression, linear: LinearPredictor) -> Equation:
    columns = linear.design.labels
    summands = [
        _times_column(_symbol(regression, regression.coefficients[position]), column)
        for position, column in zip(linear.positions, columns[:_MOST_COEFFICIENTS], strict=False)
    ]
    if len(columns) > _MOST_COEFFICIENTS:
        summands.append(name(f"… ({len(columns) - _MOST_COEFFICIENTS:,} more)"))
    summands += [Math(kind="column", text=offset.label) for offset in linear.formula.offsets]
    if linear is regression.linear[0]:
        for grouping in regression.groupings:
            for label, column in zip(grouping.labels, grouping.effects.labels, strict=True):
                summands.append(_times_column(name(f"gamma_{label}"), column))
    right = operation("+", *(summands or [number(0)]))
    return Equation(part="systematic", left=_predicted(regression, linear), relation="=", right=right)


def _predicted(regression: Regression, linear: LinearPredictor) -> Math:
    """Return what a linear predictor is equal to."""
    family = FAMILIES[regression.family]
    if linear.level is not None:
        return call("log", operation("/", name(f"p_{linear.level}"), name(f"p_{regression.response.levels[0]}")))
    if linear.parameter:
        return call(family.further[linear.parameter].links[0], name(linear.parameter))
    if not family.has_intercept:
        return name("eta")
    first = name(family.parameters[0].name)
    return first if regression.link == "identity" else call(regression.link, first)


def _latent(regression: Regression) -> list[Equation]:
    return [
        Equation(part="latent", left=name(f"gamma_{label}"), relation="~", right=call("Normal", number(0), name(sigma)))
        for grouping in regression.groupings
        for label, sigma in zip(grouping.labels, grouping.sigmas, strict=True)
    ]


def _priors(regression: Regression) -> list[Equation]:
    """Return the prior of every parameter but the coefficients that are not written out."""
    unwritten = {
        regression.coefficients[i] for linear in regression.linear for i in linear.positions[_MOST_COEFFICIENTS:]
    }
    labels = [*regression.coefficients, *regression.thresholds]
    centred_weights = dict(zip(labels, regression.to_centred, strict=True))
    equations = {}
    for label, prior in regression.priors.items():
        if label in unwritten:
            continue
        if label in centred_weights:
            left = _centred_coefficient(regression, label, centred_weights[label], labels)
        else:
            left = _symbol(regression, label)
        equations[label] = _prior(left, prior.typeset())
    for grouping in regression.groupings:
        if sigmas := regression.centred_sigmas(grouping):
            for label, sigma in sigmas.items():
                equations[label] = _prior(name(f"{label} at the means"), sigma.prior.typeset())
            for label in grouping.correlation_priors:
                equations[label] = _prior(name(f"{label} at the means"), call("LKJ", number(1)))
    return list(equations.values())


def _prior(left: Math, distribution: Math) -> Equation:
    return Equation(part="prior", left=left, relation="~", right=distribution)


def _centred_coefficient(regression: Regression, label: str, weights: Array, labels: list[str]) -> Math:
    """Return a coefficient of the centred design, as a sum of the reported ones."""
    others = [
        (other, weight)
        for other, weight in zip(labels, weights, strict=True)
        if other != label and abs(weight) > NEGLIGIBLE_WEIGHT
    ]
    total = _symbol(regression, label)
    for other, weight in others[:_MOST_MARGINS]:
        summand = operation("·", number(abs(weight)), _symbol(regression, other))
        total = operation("+" if weight > 0 else "−", total, summand)
    return operation("+", total, name("…")) if len(others) > _MOST_MARGINS else total
