"""The peer of `workbench run` on a model of gallery.py: `pm.sample` alone. What follows it is taken off its time."""

import json
import sys
import time

import arviz as az
import pymc as pm
from gallery import build

model = build(sys.argv[1], int(sys.argv[2]))
tree = pm.sample(model=model, nuts_sampler="nutpie", chains=4, cores=2, random_seed=1, progressbar=False)

began = time.perf_counter()
summary = az.summary(tree, round_to="none")
found = {
    "means": summary["mean"].to_dict(),
    "ess": summary["ess_bulk"].min(),
    "divergences": int(tree.sample_stats["diverging"].sum()),
}
print(json.dumps(found | {"seconds_after": time.perf_counter() - began}))
