"""Simulated visits, by dose."""

import pymc as pm


def models(data):
    with pm.Model() as by_dose:
        log_rate = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 1) * pm.Data("dose", data["dose"])
        pm.Poisson("visits", pm.math.exp(log_rate), observed=data["visits"])
    return {"by_dose": by_dose}
