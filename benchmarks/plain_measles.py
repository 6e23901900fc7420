"""The peer of `workbench run measles`: a plain PyMC script with find_MAP, the Hessian, nutpie and LOO."""

import json
import runpy
from pathlib import Path

import arviz as az
import pandas as pd
import pymc as pm

folder = Path(__file__).parents[1] / "models" / "measles"
found = {}
for name, model in runpy.run_path(str(folder / "study.py"))["models"](pd.read_csv(folder / "data.csv")).items():
    if model.free_RVs:
        with model:
            mode = pm.find_MAP(progressbar=False)
            pm.find_hessian({value.name: mode[value.name] for value in model.value_vars})
            draws = pm.sample(nuts_sampler="nutpie", chains=4, random_seed=1, progressbar=False)
            pm.compute_log_likelihood(draws, progressbar=False)
        found[name] = {"beta0": float(draws.posterior["beta0"].mean()), "elpd_loo": float(az.loo(draws).elpd)}
print(json.dumps(found))
