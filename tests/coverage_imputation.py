"""How often the intervals after --impute hold the truth, beside those of mice's defaults. Simulated data.

    python tests/coverage_imputation.py DATA_SETS TABLES [SETTING]...

Each data set is drawn afresh, and x goes missing at random given the outcome and z. It is fitted as `wb.regress` fits
it, with no report. The script fails unless both kinds of 95% interval cover in 92.5% of the data sets, and the mean
standard error is within 15% of the estimates' standard deviation. mice is run on the same data if Rscript has it.
"""

import shutil
import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.analysis.completed_tables import completed_tables
from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.fit import read_model
from workbench.fitting.pooled.pooled_fit import fit_tables
from workbench.formula.plan import plan
from workbench.options import Options, Request
from workbench.resampling.tasks import workers

LEAST_COVERAGE = 0.925
MOST_SE_ERROR = 0.15
ROWS = 400
TRUTH = 0.5


def with_gaps(rng, rows, log_odds):
    return rows.assign(x=rows.x.mask(rng.random(ROWS) < expit(log_odds)))


def interaction(rng):
    z = rng.normal(size=ROWS)
    x = 0.4 * z + rng.normal(size=ROWS)
    y = 0.5 * x + 0.5 * z + TRUTH * x * z + rng.normal(size=ROWS)
    return with_gaps(rng, pd.DataFrame({"y": y, "x": x, "z": z}), -0.9 + 0.6 * y)


def skewed(rng):
    """x is gamma given z, which is none of the models that impute it."""
    z = rng.normal(size=ROWS)
    x = rng.gamma(1.5, np.exp(0.3 * z))
    y = 1 * (rng.random(ROWS) < expit(-1 + TRUTH * x + 0.5 * z))
    return with_gaps(rng, pd.DataFrame({"y": y, "x": x, "z": z}), -1.3 + y + 0.5 * z)


def survival(rng):
    z = rng.integers(2, size=ROWS)
    x = 0.5 * z + rng.normal(size=ROWS)
    time, end = rng.weibull(1.5, ROWS) * np.exp(-(TRUTH * x + 0.7 * z) / 1.5), rng.uniform(0.2, 2, ROWS)
    rows = pd.DataFrame({"time": np.minimum(time, end), "died": 1 * (time < end), "x": x, "z": z})
    return with_gaps(rng, rows, -1.6 + rows.died + 0.6 * z)


# What draws a data set, the formula, the coefficient, and R's fit.
SETTINGS = {
    "interaction": (interaction, "y ~ x * z", "x:z", "lm(y ~ x * z)"),
    "skewed": (skewed, "y ~ x + z", "x", "glm(y ~ x + z, binomial)"),
    "cox": (survival, "Surv(time, died) ~ x + z", "x", "survival::coxph(survival::Surv(time, died) ~ x + z)"),
}


def replicate(setting, seed, count):
    draw, formula, name, _ = SETTINGS[setting]
    rows = draw(np.random.default_rng(seed))
    planned, options = plan(as_table(rows), Request((formula,), impute=count)), Options(seed=seed)
    with workers(1, None) as team:
        tables = completed_tables(planned.completion, seed, team, Progress())
    graphs = tables.read(read_model(planned.declarations[0], options), options)
    fitted = fit_tables(graphs, options, profiled=[name])
    estimate, posterior = fitted.mle.record.parameters[name], fitted.posterior.record
    (low, high), (least, greatest) = estimate.reported.interval, posterior.parameters[name].reported_interval
    return {
        "missing": rows.x.isna().mean(),
        "estimate": estimate.estimate,
        "se": estimate.se,
        "confidence": low <= TRUTH <= high,
        "credible": posterior.status == "ok" and least <= TRUTH <= greatest,
    }


def summary(found):
    return pd.Series({**found.mean(), "sd": found.estimate.std()})


def coverage(setting, data_sets, tables):
    """The means over the data sets, with the estimates' standard deviation."""
    with repeatable_numerics():
        return summary(pd.DataFrame([replicate(setting, seed, tables) for seed in range(data_sets)]))


def coverage_of_mice(setting, data_sets, tables):
    draw, _, name, model = SETTINGS[setting]
    stack = pd.concat(draw(np.random.default_rng(seed)).assign(set=seed) for seed in range(data_sets))
    program = f"""
        suppressPackageStartupMessages(library(mice)); set.seed(1); stack <- read.csv(file("stdin"))
        for (rows in split(stack[names(stack) != "set"], stack$set)) {{
          found <- summary(pool(with(mice(rows, m = {tables}, printFlag = FALSE), {model})), conf.int = TRUE)
          cat(unlist(found[found$term == "{name}", c("estimate", "std.error", "2.5 %", "97.5 %")]), "\\n")
        }}"""
    done = subprocess.run(["Rscript", "-e", program], input=stack.to_csv(index=False), capture_output=True, text=True)
    if done.returncode:
        return None
    found = pd.read_csv(StringIO(done.stdout), sep=r"\s+", names=["estimate", "se", "low", "high"])
    return summary(found[["estimate", "se"]].assign(confidence=(found.low <= TRUTH) & (found.high >= TRUTH)))


def passes(found):
    return min(found.confidence, found.credible) >= LEAST_COVERAGE and abs(found.se / found.sd - 1) <= MOST_SE_ERROR


if __name__ == "__main__":
    verdicts, sizes = [], (int(sys.argv[1]), int(sys.argv[2]))
    for setting in sys.argv[3:] or SETTINGS:
        found = coverage(setting, *sizes)
        verdicts.append(passes(found))
        print(setting, found.round(3).to_dict(), "passes" if verdicts[-1] else "FAILS", flush=True)
        if shutil.which("Rscript") and (by_mice := coverage_of_mice(setting, *sizes)) is not None:
            print(f"{setting}, by mice", by_mice.round(3).to_dict(), flush=True)
    sys.exit(0 if all(verdicts) else 1)
