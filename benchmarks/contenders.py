"""One tool on one job, on simulated data. Each runs in a process of its own, so that its peak memory is its own.

python benchmarks/contenders.py NAME ARGUMENT...   prints its seconds and its answers as JSON
"""

import json
import sys
import time
from contextlib import contextmanager

import numpy as np


def simulated(family, rows, columns=20, seed=1):
    """The first column is the intercept's, and the others correlate at a half. A logit has one event in six."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    for part in np.array_split(x, 1 + rows // 100_000):
        part[:] = np.sqrt(0.5) * (part + part[:, :1])
    x[:, 0] = 1
    eta = x @ (np.linspace(0.1, 0.3, columns) * (-1) ** np.arange(columns))
    if family == "logit":
        return x, (rng.random(rows) < 1 / (1 + np.exp(1.85 - eta))).astype(int)
    return x, rng.poisson(np.exp(eta) * (rng.gamma(2, 0.5, rows) if family == "negativebinomial" else 1))


def pymc_model(family, x, y):
    import pymc as pm

    with pm.Model() as model:
        eta = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        if family == "logit":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        else:
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.LogNormal("alpha", 1, 2), observed=y)
    return model


def timed(work, family, rows, columns=20):
    """After a small job of the same kind, which loads the libraries and warms any cache."""
    work(*simulated(family, 2000, columns))
    x, y = simulated(family, rows, columns)
    began = time.perf_counter()
    answers = work(x, y)
    return {"seconds": time.perf_counter() - began} | answers


def workbench_mle(family, rows, profile=0):
    import workbench as wb

    def work(x, y):
        found = list(wb.fit(pymc_model(family, x, y), sample=False, profile=bool(profile)).mle.parameters.values())[:20]
        return {key: [getattr(entry, key) for entry in found] for key in ("estimate", "se", "profile")}

    return timed(work, family, rows)


def statsmodels_mle(family, rows):
    import statsmodels.api as sm

    def work(x, y):
        model = {"logit": sm.Logit, "poisson": sm.Poisson, "negativebinomial": sm.NegativeBinomial}[family](y, x)
        fit = model.fit(method="newton", disp=False)
        return {"estimate": list(fit.params[:20]), "se": list(fit.bse[:20])}

    return timed(work, family, rows)


def glum_mle(family, rows):
    """glum cannot estimate a negative binomial's dispersion, so it is told the true one: a smaller job."""
    from glum import GeneralizedLinearRegressor

    name = {"logit": "binomial", "poisson": "poisson", "negativebinomial": "negative.binomial(0.5)"}[family]
    tolerance = 1e-9 if family == "logit" else 1e-6  # on these counts it never gets further, and would try for a minute

    def work(x, y):
        fit = GeneralizedLinearRegressor(family=name, alpha=0, fit_intercept=False, gradient_tol=tolerance).fit(x, y)
        return {"estimate": list(fit.coef_), "se": list(fit.std_errors(x, y, robust=False, dispersion=1))}

    return timed(work, family, rows)


def workbench_folder(folder):
    """The time is up to the maximum and its standard errors, without the tests of terms that follow."""
    from pathlib import Path

    from workbench.analysis.table_reading import plan_on
    from workbench.common.progress import Progress
    from workbench.fitting.fit import read_model
    from workbench.fitting.partitioned.partitioned_fit import fit_partitions
    from workbench.options import Options, Request
    from workbench.resampling.tasks import workers

    began, options = time.perf_counter(), Options(sample=False, profile=False)
    planned, _, table = plan_on(Path(folder), None, Request(("y ~ .",)), options, Progress())
    with workers(None, None) as team:
        fit = fit_partitions(read_model(planned.declarations[0], options), table, options, team, Progress())
    return {
        "seconds": time.perf_counter() - began,
        "estimate": [entry.estimate for entry in fit.mle.record.parameters.values()],
    }


def dask_glm_folder(folder):
    """By its Newton's method, with a block for each file. It gives no standard errors."""
    from pathlib import Path

    import dask
    import dask.array as da
    import pyarrow.parquet
    from dask_glm.algorithms import newton

    def block(file):
        table = pyarrow.parquet.read_table(file, use_threads=False)
        return np.array([np.ones(len(table)), *(column.to_numpy() for column in table.columns)], float).T

    began, blocks = time.perf_counter(), []
    for file in sorted(Path(folder).iterdir()):
        footer = pyarrow.parquet.read_metadata(file)
        blocks.append(da.from_delayed(dask.delayed(block)(file), (footer.num_rows, footer.num_columns + 1), float))
    table = da.concatenate(blocks)
    estimates = newton(table[:, :-1], table[:, -1])
    return {"seconds": time.perf_counter() - began, "estimate": list(np.asarray(estimates))}


def workbench_posterior(rows):
    import workbench as wb

    def work(x, y):
        found = wb.fit(pymc_model("logit", x, y)).posterior.parameters.values()
        return {key: [getattr(entry, key) for entry in found] for key in ("mean", "sd", "ess")}

    return timed(work, "logit", rows)


def nutpie_posterior(rows):
    import arviz as az
    import pymc as pm

    def work(x, y):
        draws = pm.sample(
            model=pymc_model("logit", x, y), nuts_sampler="nutpie", chains=4, random_seed=1, progressbar=False
        )
        summary = az.summary(draws, round_to="none")
        return {"mean": list(summary["mean"]), "sd": list(summary["sd"]), "ess": list(summary["ess_bulk"])}

    return timed(work, "logit", rows)


def workbench_refits(rows, count):
    """The stage that does the refits, with each one's AUC, Brier score and calibration slope."""
    from workbench.analysis.study import Setting, analyse
    from workbench.common.progress import Progress
    from workbench.graph.declaration import Declaration
    from workbench.options import Options

    seconds = {}

    class Stopwatch(Progress):
        @contextmanager
        def stage(self, description, total=None):
            began = time.perf_counter()
            yield lambda done: None
            seconds["bootstrap" in description] = time.perf_counter() - began

    declaration = Declaration("logit", pymc_model("logit", *simulated("logit", rows, 9)))
    for resamples in (200, count):  # the first loads the libraries
        options = Options(sample=False, profile=False, validate=resamples, seed=1)
        validation = analyse([declaration], Setting("refits"), options, Stopwatch()).results.models[0].validation
    return {"seconds": seconds[True], "optimism": validation.apparent["log_score"] - validation.log_score}


def statsmodels_refits(rows, count):
    """The refits alone, on the workbench's own resamples. They are scored after the clock has stopped."""
    import statsmodels.api as sm

    from workbench.common.arrays import random_stream

    x, y = simulated("logit", rows, 9)
    resamples, whole = (
        [random_stream(1, "bootstrap", i).integers(rows, size=rows) for i in range(count)],
        sm.Logit(y, x),
    )
    whole.fit(disp=False)
    began = time.perf_counter()
    fits = [sm.Logit(y[chosen], x[chosen]).fit(disp=False) for chosen in resamples]
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "optimism": np.mean([fit.llf - whole.loglike(fit.params) for fit in fits]) / rows}


def grouped_counts(rows, groups):
    rng = np.random.default_rng(1)
    x, group = rng.standard_normal(rows), np.arange(rows) % groups
    return {"y": rng.poisson(np.exp(0.5 + 0.3 * x + rng.normal(0, 0.6, groups)[group])), "x": x, "g": group}


def nested_events(rows):
    """Ten animals to a site, and five rows to an animal."""
    rng, animal = np.random.default_rng(1), np.arange(rows) // 5
    x, site = rng.standard_normal(rows), animal // 10
    eta = 0.3 * x + rng.normal(0, 0.7, rows)[site] + rng.normal(0, 0.8, rows)[animal]
    return {"y": rng.binomial(1, 1 / (1 + np.exp(-eta))), "x": x, "site": site, "animal": animal}


def workbench_groups(file, formula, family, integration):
    import pandas as pd

    import workbench as wb

    table, options = pd.read_csv(file), {"integration": None if integration == "default" else integration}
    for rows in (table.sort_values(table.columns[-1])[:300], table):  # the first loads the libraries
        began = time.perf_counter()
        mle = wb.regress(rows, formula, family=family, sample=False, profile=False, **options).mle
    return {"seconds": time.perf_counter() - began, "loglik": mle.loglik}


def clinical(family, rows):
    """Ten predictors, and times in whole days, five ordered levels or four labels."""
    rng = np.random.default_rng(1)
    x, slopes = rng.standard_normal((rows, 10)), np.linspace(-0.4, 0.4, 10)
    table = {f"x{j}": column for j, column in enumerate(x.T)}
    if family == "cumulative":
        return table | {"y": np.searchsorted([-1.5, -0.5, 0.5, 1.5], x @ slopes + rng.logistic(size=rows))}
    if family == "categorical":
        return table | {"y": np.argmax(x @ rng.normal(0, 0.3, (10, 4)) + rng.gumbel(size=(rows, 4)), axis=1)}
    death, lost = 900 * rng.weibull(1.3, rows) * np.exp(x @ slopes), rng.uniform(0, 2000, rows)
    return table | {"time": np.ceil(np.minimum(death, lost)), "died": (death < lost) * 1}


def workbench_clinical(family, rows):
    import pandas as pd

    import workbench as wb

    for size in (2000, rows):  # the first loads the libraries
        table = pd.DataFrame(clinical(family, size))
        formula, began = "y ~ ." if "y" in table else "Surv(time, died) ~ .", time.perf_counter()
        mle = wb.regress(table, formula, family=family, sample=False, profile=False).mle
    first = next(estimate for name, estimate in mle.parameters.items() if name.endswith("x0"))
    return {"seconds": time.perf_counter() - began, "loglik": mle.loglik, "se": first.se}


def with_gaps(rows):
    """A yes/no outcome and ten predictors. Three numbers and two yes/no columns each lack a fifth, at random."""
    x, y = simulated("logit", rows, 11)
    rng = np.random.default_rng(2)
    table = {f"x{j}": column for j, column in enumerate(x.T[1:])}
    table |= {name: 1.0 * (table[name] > 0.3) for name in ("x3", "x4")}
    chance = 1 / (1 + np.exp(1.6 - 0.5 * table["x9"] - 0.5 * y))
    return table | {f"x{j}": np.where(rng.random(rows) < chance, np.nan, table[f"x{j}"]) for j in range(5)} | {"y": y}


def workbench_imputation(rows, tables):
    import pandas as pd

    import workbench as wb

    for size, count in ((500, 2), (rows, tables)):  # the first loads the libraries
        table, began = pd.DataFrame(with_gaps(size)), time.perf_counter()
        found = wb.regress(table, "y ~ .", impute=count, sample=False, profile=False).mle.parameters.values()
    return {"seconds": time.perf_counter() - began} | {
        key: [getattr(entry, key) for entry in found] for key in ("estimate", "se")
    }


FORMULAS = {
    "intercepts": "y ~ x + (1 | group)",
    "slopes": "y ~ x + (x | group)",
    "crossed": "y ~ x + (1 | group) + (1 | other)",
    "nested": "y ~ x + (1 | other/group)",
}


def grouped(kind, rows):
    """With twenty rows to a group on average."""
    rng, groups = np.random.default_rng(1), rows // 20
    group, x = rng.choice(groups, rows, p=rng.dirichlet(np.full(groups, 2.0))), rng.standard_normal(rows)
    other = {"crossed": rng.integers(30, size=rows), "nested": group // 10}.get(kind, 0 * group)
    eta = 0.5 * x - 0.5 + rng.normal(size=groups)[group]
    if other.any():
        eta += rng.normal(0, 0.6, other.max() + 1)[other]
    if kind == "slopes":
        y = rng.normal(eta + rng.normal(0, 0.5, groups)[group] * x)
    else:
        y = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    return {"y": y, "x": x, "group": group, "other": other}


def hierarchy(kind, rows):
    """A non-centred PyMC model."""
    import pymc as pm

    y, x, group, other = grouped(kind, rows).values()
    with pm.Model() as model:

        def effects(name, codes):
            return pm.HalfNormal(f"{name}_sd", 2) * pm.Normal(name, shape=int(codes.max()) + 1)[codes]

        mean = pm.Normal("intercept", 0, 2.5) + pm.Normal("slope", 0, 2.5) * x + effects("group", group)
        if other.any():
            mean += effects("other", other)
        if kind == "slopes":
            pm.Normal("y", mean + effects("slopes", group) * x, pm.HalfNormal("sigma", 2), observed=y)
        else:
            pm.Bernoulli("y", logit_p=mean, observed=y)
    return model


def hierarchy_posterior(tool, kind, form, rows):
    """Of a formula, nutpie is given the model that the workbench builds."""
    import arviz as az
    import pandas as pd
    import pymc as pm

    import workbench as wb

    for size in (400, rows):  # the first loads the libraries
        table, model = pd.DataFrame(grouped(kind, size)), hierarchy(kind, size)
        if form == "formula":
            model = wb.regress(table, FORMULAS[kind], sample=False, profile=False).pymc_model()
        names, began = [rv.name for rv in model.free_RVs if rv.ndim == 0 or rv.name == "beta"], time.perf_counter()
        if tool == "workbench":
            run = wb.regress(table, FORMULAS[kind]) if form == "formula" else wb.fit(model)
        else:
            draws = pm.sample(model=model, nuts_sampler="nutpie", chains=4, cores=2, random_seed=1, progressbar=False)
        seconds = time.perf_counter() - began
    summary = az.summary(run.draws(groups=()) if tool == "workbench" else draws, var_names=names, round_to="none")
    return {"seconds": seconds} | {key.removesuffix("_bulk"): list(summary[key]) for key in ("mean", "sd", "ess_bulk")}


def latent_posterior(tool, name, scale, draws=1000):
    """The draws of every continuous free variable of a model of the gallery, by `wb.fit` or by plain `pm.sample`.

    `draws` is the number in each of PyMC's chains, and of its tuning steps. If that is fewer than the usual 1,000, its
    time for compiling is left out, since fewer draws would bear too large a share of that.
    """
    import arviz as az
    import pymc as pm
    from gallery import build

    import workbench as wb

    def by_workbench(model, draws):
        began = time.perf_counter()
        run = wb.fit(model)
        seconds = time.perf_counter() - began
        posterior = run.posterior
        facts = {"status": posterior.status, "method": posterior.method, "divergences": posterior.divergences or 0}
        return run.draws(groups=()), facts | {"seconds": seconds}

    def by_pymc(model, draws):
        began = time.perf_counter()
        tree = pm.sample(draws, tune=draws, model=model, chains=4, cores=2, random_seed=1, progressbar=False)
        seconds = time.perf_counter() - began
        if draws < 1000:
            seconds = tree.posterior.attrs["sampling_time"]
        return tree, {"seconds": seconds, "divergences": int(tree.sample_stats["diverging"].sum())}

    work = by_workbench if tool == "workbench" else by_pymc
    # The same kind of model at another size loads the libraries, and warms PyTensor's cache of compiled code.
    work(build(name, 0.1 if name in ("occupancy", "bym2") else 2), 20)
    model = build(name, scale)
    tree, facts = work(model, draws)
    posterior = tree.posterior.to_dataset()[[rv.name for rv in model.free_RVs if rv.dtype.startswith("float")]]
    summaries = {
        "ess": az.ess(posterior, method="bulk"),
        "mean": posterior.mean(("chain", "draw")),
        "sd": posterior.std(("chain", "draw")),
    }
    return facts | {
        key: np.concatenate([values[variable].to_numpy().ravel() for variable in posterior]).tolist()
        for key, values in summaries.items()
    }


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    print(json.dumps(globals()[name](*(int(a) if a.isdigit() else a for a in arguments))))
