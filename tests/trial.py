"""A simulated trial in thirty clinics, which the tests of effects, of the sandwich and of validation share."""

import numpy as np
import pandas as pd
from scipy.special import expit


def trial(seed=0, rows=360):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "arm": rng.choice(["control", "drug"], rows),
            "age": rng.normal(60, 10, rows).round(),
            "site": rng.choice(["north", "south", "west"], rows),
            "clinic": np.arange(rows) % 30,
            "years": rng.uniform(0.5, 2, rows),
        }
    )
    eta = -0.7 * (table.arm == "drug") + 0.04 * (table.age - 60) + rng.normal(0, 0.6, 30)[table.clinic]
    return table.assign(
        died=1 * (rng.random(rows) < expit(eta)),
        score=10 + 3 * eta + rng.normal(size=rows),
        visits=rng.poisson(table.years * np.exp(1 + eta)) * (rng.random(rows) < 0.8),
        cost=rng.gamma(3, np.exp(eta)),
        share=rng.beta(8 * expit(eta), 8 * expit(-eta)),
    )


TRIAL = trial()
