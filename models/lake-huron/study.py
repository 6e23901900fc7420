"""Lake Huron: a trend in a time series.

The lake's level in feet, each year from 1875 to 1972 (Brockwell and Davis, Time Series: Theory and Methods, 1991).
Is it falling? A line through independent years is sure of that. But a high year follows a high year, so there are far
fewer independent years than it seems. The other two models allow for that: in one, a year keeps a share of the last
year's departure from the line; in the other, a share of the last year's surprise too. That one is a recursion, written
with scan. All three take the first year as given, so that they describe the same 97 observations.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt


def next_surprise(miss, last_surprise, echo):
    """Return the part of a year's miss that is no echo of the last year's surprise."""
    return miss - echo * last_surprise


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    level = data["level"].to_numpy()
    decades = (data["year"].to_numpy() - 1920) / 10

    def line() -> pt.TensorVariable:
        return pm.Normal("level_in_1920", 580, 10) + pm.Normal("change_per_decade", 0, 1) * decades

    with pm.Model() as independent:
        pm.Normal("level", line()[1:], pm.HalfNormal("sigma", 2), observed=level[1:])

    with pm.Model() as autoregressive:
        trend = line()
        expected = trend[1:] + pm.Uniform("persistence", -1, 1) * (level - trend)[:-1]
        pm.Normal("level", expected, pm.HalfNormal("sigma", 2), observed=level[1:])

    with pm.Model() as arma:
        trend = line()
        expected = trend[1:] + pm.Uniform("persistence", -1, 1) * (level - trend)[:-1]
        surprises = pytensor.scan(
            next_surprise,
            sequences=[level[1:] - expected],
            outputs_info=[np.float64(0)],
            non_sequences=[pm.Uniform("echo", -1, 1)],
            return_updates=False,
        )
        # A year's mean, given the years before it, is its level less its surprise.
        pm.Normal("level", level[1:] - surprises, pm.HalfNormal("sigma", 2), observed=level[1:])

    return {"independent": independent, "autoregressive": autoregressive, "arma": arma}
