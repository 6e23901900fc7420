"""A spline or a polynomial as a ratio, or a difference, against a reference value."""

import numpy as np

from workbench.common.words import capitalised, listing
from workbench.report.figures.canvas import INK, LIKELIHOOD, PRIOR, WALD, Panel, finished, new_axes, use_log_scale
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import measure_of
from workbench.report.names.numbers import phrase_of_test
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import RatioCurve

_LARGEST_LOG = 50
_MOST_STRETCH = 1.5  # a band is cut where it lies further beyond the curve than so many times the curve's own range


def ratio_curve(regression: RegressionResult, curve: RatioCurve, title_suffix: str) -> Panel:
    """Return the curve with its band, a point at the reference, and a tick at each percentile of the predictor."""
    name = formula_words(regression).variable(curve.predictor)
    measure = capitalised(measure_of(regression))
    is_ratio = bool(regression.ratio_name)

    def drawn(values: object) -> np.ndarray:
        return np.exp(np.clip(np.array(values), -_LARGEST_LOG, _LARGEST_LOG)) if is_ratio else np.array(values)

    axes = new_axes(_title(regression, curve) + title_suffix, height=2.4, left=0.66, x_label=name, y_label=measure)
    axes.axhline(float(drawn(0.0)), color=PRIOR, linewidth=0.7, linestyle=":")
    axes.fill_between(curve.x, drawn(curve.low), drawn(curve.high), color=WALD, alpha=0.35, linewidth=0)
    axes.plot(curve.x, drawn(curve.estimate), color=LIKELIHOOD)
    axes.plot([curve.reference], drawn([0.0]), "o", color=INK)
    axes.vlines(curve.rug, 0, 0.035, transform=axes.get_xaxis_transform(), color=INK, linewidth=0.4)
    axes.set_ylim(*drawn(_limits(curve)).tolist())
    if is_ratio:
        use_log_scale(axes, "y")
    return finished(axes, f"{measure} by {name}, against {curve.reference:g}")


def _title(regression: RegressionResult, curve: RatioCurve) -> str:
    words = formula_words(regression)
    title = f"{words.variable(curve.predictor)}, against {curve.reference:g}"
    if curve.within:
        title += f", where {listing(f'{words.variable(name)} is {level}' for name, level in curve.within.items())}"
    if curve.outcome is not None:
        title += f", for the outcome {curve.outcome}"
    predictor = regression.predictors.get(curve.predictor)
    if predictor and predictor.nonlinearity and predictor.nonlinearity.reported_p is not None:
        line = "" if predictor.straight_in == curve.predictor else f" in {words.variable(predictor.straight_in or '')}"
        title += f" (non-linearity{line}: {phrase_of_test(predictor.nonlinearity)})"
    return title


def _limits(curve: RatioCurve) -> tuple[float, float]:
    """Return the ends of the y axis on the link's scale, with room for the rug."""
    lowest, highest = min(curve.estimate), max(curve.estimate)
    reach = _MOST_STRETCH * max(highest - lowest, float(np.median(np.subtract(curve.high, curve.low))))
    low, high = max(min(curve.low), lowest - reach), min(max(curve.high), highest + reach)
    return low - 0.1 * (high - low), high + 0.04 * (high - low)
