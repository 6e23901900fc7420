"""The default priors, which are weakly informative and are scaled to one table.

A coefficient's prior is about its counterpart on the centred design (see `design.centring`), so it depends on no
column's origin. It is normal with a standard deviation of 2.5·s/d, where d is the spread of its column, and s is the
outcome's SD under the identity link and 1 under any other. So a change of one SD in a predictor, or of one level, may
move the outcome by a great deal. The intercept's prior is centred on a typical outcome, and the standard deviation of
a random effect is half-normal on the same scale.

In a meta-analysis, two or three estimates may agree by chance, so s also counts their median standard error. The
coefficients' priors are wider still, since so few rows would not outweigh a prior that is centred on their own mean.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.design.centring import Centring, centring_of
from workbench.formula.design.groupings import Grouping
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.links import LINKS
from workbench.formula.language.bases import mean_and_sd
from workbench.formula.language.typed_priors import Prior
from workbench.formula.learning.model_frame import ModelFrame

_WIDTH = 2.5  # of a default prior, in standard deviations of the outcome on the link's scale
_WIDER_FOR_ESTIMATES = 4  # the factor on the coefficients' widths in a meta-analysis


class CentredSigma(NamedTuple):
    """The prior of the SD of a random effect at the means of the other effects' columns."""

    weights: Array  # the centred effect, as a combination of the grouping's effects
    prior: Prior


@dataclass(frozen=True, eq=False)
class DefaultPriors:
    """The default prior of every parameter, and what each is about."""

    by_label: dict[str, Prior]  # in the order in which the parameters are reported
    to_centred: Array  # from the coefficients and the thresholds to what their priors are about
    centred_sigmas: list[dict[str, CentredSigma]]  # for each grouping, by the label of a sigma that centring changes


class _Scale(NamedTuple):
    """Where a linear predictor is likely to lie, and what a large change in it is."""

    centre: float
    unit: float


def learn_default_priors(frame: ModelFrame, centrings: dict[str, Centring]) -> DefaultPriors:
    """Return the default priors for these rows, given the centring of each parameter's design."""
    outcome_scale = _outcome_scale(frame)
    _, outcome_sd = mean_and_sd(frame.response.values, frame.weights)
    outcome_sd = outcome_sd or 1.0

    of_coefficients = []
    for linear in frame.linear:
        scale = _further_scale(frame, linear, outcome_sd) if linear.parameter else outcome_scale
        if frame.kind.has_known_errors:
            scale = _Scale(scale.centre, _WIDER_FOR_ESTIMATES * scale.unit)
        of_coefficients += _coefficient_priors(linear, centrings[linear.parameter], scale)
    priors = dict(zip(frame.coefficients, of_coefficients, strict=True))
    priors |= _threshold_priors(frame)
    for name, parameter in frame.constants.items():
        if parameter.prior:
            priors[name] = parameter.prior(_rounded(outcome_sd, outcome_sd))

    centred_sigmas = []
    for grouping in frame.groupings:
        centring = centring_of(grouping.effects, frame.weights)
        widths = _WIDTH * outcome_scale.unit / centring.spreads
        priors |= _sigma_priors(grouping, centring, widths)
        priors |= grouping.correlation_priors
        centred_sigmas.append(_centred_sigmas(grouping, centring, widths))
    return DefaultPriors(priors, _to_centred(frame, centrings), centred_sigmas)


def _outcome_scale(frame: ModelFrame) -> _Scale:
    """Return the scale of the first linear predictor, less its offset."""
    if frame.link == "identity":
        y = frame.response.values
        mean, sd = mean_and_sd(y if frame.offset is None else y - frame.offset, frame.weights)
        if frame.response.standard_errors is not None:
            sd = float(np.hypot(sd, np.median(frame.response.standard_errors)))
        return _Scale(mean, sd or abs(mean) or 1.0)
    typical = frame.kind.typical_value(frame)
    if typical is None:
        return _Scale(0.0, 1.0)
    half_an_event = 0.5 / frame.units.sample_size  # which keeps the link finite
    if frame.link != "log":
        typical = np.clip(typical, half_an_event, 1 - half_an_event)
    elif not typical > 0:
        typical = half_an_event
    return _Scale(float(LINKS[frame.link].forward(typical) - _mean_offset(frame.linear[0], frame.weights)), 1.0)


def _further_scale(frame: ModelFrame, linear: LinearPredictor, outcome_sd: float) -> _Scale:
    parameter = FAMILIES[frame.family].further[linear.parameter]
    return _Scale(parameter.centre(outcome_sd) - _mean_offset(linear, frame.weights), 1.0)


def _mean_offset(linear: LinearPredictor, weights: Array | None) -> float:
    return 0.0 if linear.offset is None else float(np.average(linear.offset, weights=weights))


def _fitted_columns(linear: LinearPredictor) -> slice:
    """Return the columns of the centred design that have coefficients: all but an intercept that the family lacks."""
    return slice(0 if linear.design_to_centre is linear.design else 1, None)


def _coefficient_priors(linear: LinearPredictor, centring: Centring, scale: _Scale) -> list[Prior]:
    columns = _fitted_columns(linear)
    spreads = centring.spreads[columns]
    widths = _WIDTH * scale.unit / spreads
    constant = linear.constant
    if not constant.size and scale.centre:  # the slopes must reach that centre by themselves
        widths = np.hypot(widths, _WIDTH * scale.centre / np.maximum(spreads, np.abs(centring.means[columns])))
    return [_normal(scale.centre if i in constant else 0.0, width) for i, width in enumerate(widths)]


def _threshold_priors(frame: ModelFrame) -> dict[str, Prior]:
    """Return priors that are centred where all the levels would be equally likely."""
    levels = len(frame.thresholds) + 1
    return {
        label: _normal(LINKS[frame.link].forward(j / levels), _WIDTH) for j, label in enumerate(frame.thresholds, 1)
    }


def _sigma_priors(grouping: Grouping, centring: Centring, centred_widths: Array) -> dict[str, Prior]:
    widths = centred_widths
    if grouping.correlated:  # the effects at the origin are as far apart as the slopes carry them
        widths = np.linalg.norm(centring.from_centred * centred_widths, axis=1)
    return dict(zip(grouping.sigmas, map(_half_normal, widths), strict=True))


def _centred_sigmas(grouping: Grouping, centring: Centring, centred_widths: Array) -> dict[str, CentredSigma]:
    if not grouping.correlated:  # independence holds only at the origin, so the model itself depends on that
        return {}
    return {
        label: CentredSigma(weights, _half_normal(width))
        for label, weights, width in zip(grouping.sigmas, centring.to_centred, centred_widths, strict=True)
        if np.count_nonzero(weights) > 1
    }


def _to_centred(frame: ModelFrame, centrings: dict[str, Centring]) -> Array:
    count = len(frame.coefficients)
    matrix = np.eye(count + len(frame.thresholds))
    for linear in frame.linear:
        columns = _fitted_columns(linear)
        matrix[np.ix_(linear.positions, linear.positions)] = centrings[linear.parameter].to_centred[columns, columns]
    if frame.thresholds:  # each is measured from the linear predictor at the means
        matrix[count:, :count] = -centrings[""].to_centred[0, 1:]
    return matrix


def _normal(centre: float, width: float) -> Prior:
    return Prior("Normal", (_rounded(centre, width), _rounded(width, width)))


def _half_normal(width: float) -> Prior:
    return Prior("HalfNormal", (_rounded(width, width),))


def _rounded(value: float, width: float) -> float:
    """Round to two digits of the width, so that the prior that is printed is the prior that was used."""
    return float(round(value, 1 - int(np.floor(np.log10(width))))) + 0.0  # and never -0
