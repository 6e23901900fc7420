"""A measles outbreak: when did it turn, and how many cases were missed?

The data are simulated. Cases grow by 10% a week for 30 weeks, but fall by 70% in week 18, when a school closes. Only
half of them are notified. The notifications alone cannot show that share, so a survey of another district supplies it:
of 80 people who had had measles there, 40 had been notified.

Each week's true number of cases is a latent count, which is summed out. The week of the change is a discrete parameter.
No chi-squared distribution holds for it, so its interval is calibrated by simulation.
"""

import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    week, notified = data["week"].to_numpy(), data["notified"].to_numpy()

    def growing(time: pt.TensorVariable) -> pt.TensorVariable:
        return pm.LogNormal("cases_at_start", 1.5, 1) * pm.LogNormal("weekly_growth", 0, 0.2) ** time

    def observe(expected: pt.TensorVariable) -> None:
        share = pm.Beta("share_notified", 1, 1)
        cases = pm.Poisson("cases", expected, dims="week", initval=notified)
        pm.Binomial("notified", cases, share, observed=notified)
        pm.Bernoulli("survey", share, observed=[1] * 40 + [0] * 40)
        pm.Deterministic("missed_cases", cases.sum() - notified.sum())

    with pm.Model(coords={"week": week}) as no_change:
        observe(growing(pm.Data("time", week)))

    with pm.Model(coords={"week": week}) as change:
        time = pm.Data("time", week)
        has_changed = time >= pm.DiscreteUniform("week_of_change", week[2], week[-2])
        observe(growing(time) * pt.switch(has_changed, pm.LogNormal("rate_ratio", 0, 1), 1))

    return {"no_change": no_change, "change": change}
