"""Calls from several threads, and from forked children. Each test is a process, which can be ended if it hangs."""

import os
import subprocess
import sys

import pytest

from workbench.common.threads import in_parallel

PRELUDE = """
import logging, multiprocessing, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd, pymc as pm
import workbench as wb

def check_regression(events, rows, **options):
    table = pd.DataFrame({"y": (np.arange(2 * rows) % rows < events).astype(int), "x": np.repeat([0, 1], rows)})
    run = wb.regress(table, "y ~ x", sample=False, profile=False, **options)
    assert np.allclose(run.predict(table.head(1))["mean"], events / rows)
    return run

def check_in_child(work):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(work).get(60)
"""

THREADS = """
import matplotlib, pytensor, threadpoolctl

def settings():
    return {
        "pytensor": {name: repr(getattr(pytensor.config, name)) for name in pytensor.config._config_var_dict},
        "logger": logging.getLogger("pymc").level,
        "warnings": list(warnings.filters),
        "blas": sorted((library["filepath"], library["num_threads"]) for library in threadpoolctl.threadpool_info()),
        "matplotlib": {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"},
    }

def model_of(counts):
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("b")), observed=counts)
    return model

def work(k):
    run = wb.fit(models[k], sample=False, profile=False, simulate=10, jobs=1)
    assert np.allclose(run.predict(pd.DataFrame({"x": [0]}))["mean"], k + 2)
    return check_regression(5 + k, 20, validate=10).html

models = [model_of([k + 1, k + 3]) for k in range(3)]
alone = work(0)  # imports add warnings filters and BLAS libraries of their own
threadpoolctl.threadpool_limits(2)
before = settings()
with ThreadPoolExecutor(3) as pool:
    assert list(pool.map(work, range(3)))[0] == alone
assert [name for name, value in settings().items() if value != before[name]] == []
"""

AFTER_A_FIT = """
def work():
    check_regression(5_000, 20_000)
    check_regression(5, 20, validate=10, jobs=1)

def work_as_a_daemon():
    work()
    check_regression(5, 20, validate=10, jobs=2)

work()
check_in_child(work_as_a_daemon)
"""

DURING_A_FIT = """
from workbench.common.threads import in_parallel
from workbench.resampling.simulation import SimulationJob

def work():
    check_regression(5, 20, simulate=10, jobs=1)

def paused(job, replicates):
    if multiprocessing.parent_process() is None:
        refitting.set()
        resume.wait()
    return refit(job, replicates)

refitting, resume, refit = threading.Event(), threading.Event(), SimulationJob.__call__
SimulationJob.__call__, SimulationJob.is_all_numpy = paused, False
with ThreadPoolExecutor(1) as pool:
    in_parent = pool.submit(work)
    assert refitting.wait(60)
    try:
        check_in_child(work)
    finally:
        resume.set()
    in_parent.result()
"""

FIRST_USED_IN_A_CHILD = """
import multiprocessing
import jax, numpy as np, pandas as pd
{imported}

def work():
    import workbench as wb
    table = pd.DataFrame({{"y": [1.0, 2.0, 4.0, 5.0]}})
    run = wb.regress(table, "y ~ 1", profile=False, sampler="nuts", draws=100)
    return run.mle.parameters["Intercept"].estimate, run.posterior.draws

jax.jit(lambda x: x @ x)(np.ones((300, 300))).block_until_ready()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert np.allclose(pool.apply_async(work).get(200), (3, 400))
"""

USERS_JAX = """
import os
os.environ["JAX_PLATFORMS"] = "cuda"
y = np.array([1.0, 2.0, 4.0, 5.0])
with pm.Model() as model:
    mu = pm.Normal("mu", 0, 100)
    pm.MvNormal("y", mu * np.ones(4), np.eye(4) * pm.HalfNormal("variance", 5), observed=y)
run = wb.fit(model, profile=False, sampler="nuts", draws=100)
import jax
assert (run.posterior.method, run.posterior.draws) == ("NUTS", 400)
assert (jax.config.jax_enable_x64, jax.config.jax_platforms) == (False, "cuda")
assert np.isclose(run.mle.parameters["variance"].estimate, y.var(), rtol=1e-9)
assert "</html>" in run.html and not any(model.faults for model in run.results.models)
assert wb.fit(model, sample=False, profile=False).mle.status == "ok"
assert jax.numpy.ones(1).dtype == np.float32

import pytensor
x = pytensor.tensor.dvector()
assert pytensor.function([x], 2 * x, mode="JAX")(np.ones(2)).dtype == np.float64
"""


def check(script, prelude=PRELUDE):
    done = subprocess.run([sys.executable, "-c", prelude + script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_threads_get_their_own_numbers_and_leave_the_settings_as_they_were():
    check(THREADS)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.parametrize("script", [AFTER_A_FIT, DURING_A_FIT], ids=["after a fit", "during a fit"])
def test_a_forked_child_can_fit(script):
    check(script)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.parametrize("imported", ["import workbench", ""], ids=["imported before", "imported in the child"])
def test_a_forked_child_that_is_the_first_to_fit_keeps_off_its_parents_jax(imported):
    check(FIRST_USED_IN_A_CHILD.format(imported=imported), prelude="")


@pytest.mark.slow
def test_nuts_runs_whatever_platform_jax_is_set_to_and_leaves_its_settings():
    check(USERS_JAX)


def test_work_in_parallel_may_itself_be_shared():
    def total(count):
        return sum(in_parallel(abs, range(count)))

    assert list(in_parallel(total, range(2, 200))) == [count * (count - 1) // 2 for count in range(2, 200)]
