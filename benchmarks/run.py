"""Measure the workbench beside its peers, check that the answers agree, and print the ratios.

    python benchmarks/run.py [NAME...]

A name is that of a function in `BENCHMARKS`. `latent` may be narrowed to a model, or to a model at one size, as in
`latent:bym2` and `latent:bym2:10`. `any_model` may be narrowed to some models, as in `any_model:arma:garch`.
`partitions` writes 16 GB of files, and `partitions:10` a tenth of that. `sites:400` runs the rows of 400 sites.

It needs the `benchmarks` extra, and R with MASS, glmmTMB, survival, ordinal, nnet and mice. Run it on a machine
that is otherwise idle.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import sweep
from contenders import clinical, grouped_counts, nested_events, simulated, with_gaps
from gallery import KINDS, LATENT_KINDS

HERE = Path(__file__).parent
WORKBENCH = str(Path(sys.executable).with_name("workbench"))
GIB = 2**30

# A process that starts a child hands it its own peak memory, so a small one stands between.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)
"""

STUDY = """
import sys
sys.path.append({folder!r})
import gallery
model = gallery.build({name!r}, {scale})
"""

LATENT_TARGETS = {"occupancy": 30, "bym2": 5}  # and 3 for the rest
# PyMC visits each site in turn, and works out the whole likelihood at each, so its 1,000 draws would take half an hour.
PEERS_FEWER_DRAWS = {("occupancy", 10): 100}

missed = []


def process(*command, environment=None):
    """Its output, its seconds and its peak memory in bytes."""
    arguments = [sys.executable, "-c", MEASURE, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | (environment or {}))
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    output, _, measures = done.stdout.strip().rpartition("\n")
    return output, *map(float, measures.split())


def contender(name, *arguments):
    output, _, memory = process(sys.executable, HERE / "contenders.py", name, *arguments)
    return json.loads(output.splitlines()[-1]) | {"memory": memory}


def row(work, ours, peer, ratio, target, agreement, agrees):
    reached = ratio >= target and agrees
    missed.extend([work] * (not reached))
    digits, verdict = 1 if ratio > 1 else 2, "yes" if reached else "NO"
    print(
        f"| {work} | {ours} | {peer} | {ratio:.{digits}f}× | {target:g}× | {agreement} | {verdict} |",
        flush=True,
    )


def measles(scratch):
    for cache in ("empty", "warm"):
        own, peers = (
            {"PYTENSOR_FLAGS": f"base_compiledir={scratch / name}", "NUMBA_CACHE_DIR": str(scratch / name / "numba")}
            for name in ("ours", "peer")
        )
        output, ours, _ = process(WORKBENCH, "run", "measles", "--json", "--out", scratch / "measles", environment=own)
        peer_output, peer, _ = process(sys.executable, HERE / "plain_measles.py", environment=peers)
        posteriors = {model["name"]: model["posterior"] for model in json.loads(output)["models"]}
        gap = max(
            abs(posteriors[name]["parameters"]["beta0"]["mean"] - found["beta0"])
            / posteriors[name]["parameters"]["beta0"]["sd"]
            for name, found in json.loads(peer_output.splitlines()[-1]).items()
        )
        target = 12 if cache == "empty" else 4
        row(
            f"`run measles`, {cache} cache",
            f"{ours:.1f} s",
            f"PyMC script {peer:.1f} s",
            peer / ours,
            target,
            f"means within {gap:.2f} sd",
            gap < 0.15,
        )


def mle(scratch):
    for family in ("logit", "poisson", "negativebinomial"):
        ours = contender("workbench_mle", family, 4_000_000)
        peers = {name: contender(f"{name}_mle", family, 4_000_000) for name in ("statsmodels", "glum")}
        # Only statsmodels fits the same negative binomial, but glum's smaller job sets the bar if it is quicker.
        fastest = min(peers.values(), key=lambda peer: peer["seconds"])
        gaps = [np.abs(np.divide(ours[key], peers["statsmodels"][key]) - 1).max() for key in ("estimate", "se")]
        row(
            f"MLE and SEs, {family}, 4,000,000 × 20",
            f"{ours['seconds']:.2f} s, {ours['memory'] / GIB:.2f} GiB",
            "; ".join(
                f"{name} {peer['seconds']:.1f} s, {peer['memory'] / GIB:.2f} GiB" for name, peer in peers.items()
            ),
            fastest["seconds"] / ours["seconds"],
            5 if family == "logit" else 3,
            f"estimates to {gaps[0]:.0e}, SEs to {gaps[1]:.0e}",
            gaps[0] < 1e-8 and gaps[1] < 1e-6 and ours["memory"] <= fastest["memory"],
        )


def in_r(script, *arguments):
    """The numbers that the script prints."""
    return np.array(process("Rscript", "-e", script, *arguments)[0].split(), float)


def profiles(scratch):
    x, y = simulated("logit", 100_000)
    np.column_stack([y, x]).tofile(scratch / "table.bin")
    script = """table <- matrix(readBin(commandArgs(TRUE)[1], "double", 21e5), ncol = 21, byrow = TRUE)
        fit <- glm(table[, 1] ~ table[, -1] - 1, family = binomial)
        seconds <- system.time(ends <- suppressMessages(confint(fit)))[["elapsed"]]
        cat(sprintf("%.12g", c(seconds, t(ends))), "\\n")"""
    (peer, *ends), ours = in_r(script, scratch / "table.bin"), contender("workbench_mle", "logit", 100_000, 1)
    gap = np.abs((np.array(ours["profile"]) - np.reshape(ends, (-1, 2))).T / ours["se"]).max()
    row(
        "20 profile intervals, 100,000 × 20 (ours with the fit)",
        f"{ours['seconds']:.2f} s",
        f"R's confint {peer:.1f} s",
        peer / ours["seconds"],
        20,
        f"ends within {gap:.0e} SE",
        gap < 1e-3,
    )


def posterior(scratch):
    found = (contender(f"{name}_posterior", 50_000) for name in ("workbench", "nutpie"))
    effective_draws("logit, 50,000 × 20", *found, target=60)


def hierarchies(scratch):
    for kind, title, target in (
        ("intercepts", "logit with random intercepts", 10),
        ("slopes", "gaussian random slopes", 10),
        ("crossed", "logit with crossed factors", 3),
        ("nested", "logit with nested factors", 3),
    ):
        for form in ("hand-written", "formula"):
            found = (contender("hierarchy_posterior", tool, kind, form, 20_000) for tool in ("workbench", "nutpie"))
            effective_draws(f"{title}, 20,000 rows in 1,000 groups, {form}", *found, target=target, sds_within=0.1)


def effective_draws(title, ours, peer, target, sds_within=0.05):
    rates = [min(found["ess"]) / found["seconds"] for found in (ours, peer)]
    means, sds = (
        np.abs(np.subtract(ours["mean"], peer["mean"]) / peer["sd"]).max(),
        np.abs(np.divide(ours["sd"], peer["sd"]) - 1).max(),
    )
    texts = [
        f"{rate:,.0f} a second ({min(found['ess']):,.0f} in {found['seconds']:.1f} s)"
        for rate, found in zip(rates, (ours, peer), strict=True)
    ]
    row(
        f"Effective draws, {title}",
        texts[0],
        f"nutpie {texts[1]}",
        rates[0] / rates[1],
        target,
        f"means within {means:.2f} sd, sds within {sds:.1%}",
        means < 0.1 and sds < sds_within,
    )


def refits(scratch):
    ours, peer = (contender(f"{name}_refits", 1000, 1000) for name in ("workbench", "statsmodels"))
    gap = abs(ours["optimism"] / peer["optimism"] - 1)
    row(
        "1,000 refits, 1,000 × 9 (ours with their scores)",
        f"{ours['seconds']:.2f} s",
        f"statsmodels {peer['seconds']:.2f} s",
        peer["seconds"] / ours["seconds"],
        3,
        f"optimism to {gap:.0e}",
        gap < 1e-6,
    )


def groups(scratch):
    script = """library(glmmTMB); given <- commandArgs(TRUE); table <- read.csv(given[1])
        fitted <- function(rows) glmmTMB(as.formula(given[2]), rows, family = given[3])
        first <- suppressWarnings(fitted(head(table, 300)))
        seconds <- system.time(fit <- fitted(table))[["elapsed"]]
        cat(sprintf("%.15g", c(seconds, logLik(fit))), "\\n")"""
    file, nested = scratch / "table.csv", ("y ~ x + (1 | site/animal)", "binomial")
    for title, table, model, targets in (
        (
            "Poisson random intercepts, 100,000 rows in 10,000 groups",
            grouped_counts(100_000, 10_000),
            ("y ~ x + (1 | g)", "poisson"),
            {"default": 1, "laplace": 3},
        ),
        *((f"Logit with nested intercepts, {n:,} rows", nested_events(n), nested, {"laplace": 2}) for n in (600, 5000)),
    ):
        pd.DataFrame(table).to_csv(file, index=False)
        peer, loglik = in_r(script, file, *model)
        for integration, target in targets.items():
            ours, is_same = contender("workbench_groups", file, *model, integration), integration == "laplace"
            gap = abs(ours["loglik"] - loglik)
            row(
                f"{title}, by {'Laplace' if is_same else 'quadrature'}",
                f"{ours['seconds']:.2f} s",
                f"glmmTMB {peer:.2f} s",
                peer / ours["seconds"],
                target,
                f"log-likelihood to {gap:.0e}" if is_same else f"Laplace's is {gap:.1f} out",
                gap < 1e-4 or not is_same,
            )


def outcomes(scratch):
    for family, rows, peer_name, call, target in (
        ("cox", 1_000_000, "coxph", "survival::coxph(survival::Surv(time, died) ~ ., table)", 3),
        ("weibull", 1_000_000, "survreg", "survival::survreg(survival::Surv(time, died) ~ ., table)", 3),
        ("cumulative", 500_000, "clm", "ordinal::clm(ordered(y) ~ ., data = table)", 3),
        ("categorical", 200_000, "multinom", "nnet::multinom(factor(y) ~ ., table, Hess = TRUE, trace = FALSE)", 5),
    ):
        table = pd.DataFrame(clinical(family, rows))
        table.to_numpy(float).tofile(scratch / "table.bin")
        script = f"""given <- commandArgs(TRUE); names <- given[-1]
            whole <- matrix(readBin(given[1], "double", {table.size}), ncol = length(names), byrow = TRUE)
            whole <- setNames(as.data.frame(whole), names)
            fitted <- function(table) {{ fit <- {call}; list(logLik(fit), sqrt(diag(vcov(fit)))) }}
            first <- fitted(head(whole, 2000))
            seconds <- system.time(found <- fitted(whole))[["elapsed"]]
            cat(sprintf("%.15g", c(seconds, found[[1]], found[[2]][grep("x0$", names(found[[2]]))[1]])), "\\n")"""
        peer, loglik, se = in_r(script, scratch / "table.bin", *table.columns)
        ours = contender("workbench_clinical", family, rows)
        gaps = abs(ours["loglik"] - loglik), abs(ours["se"] / se - 1)
        row(
            f"MLE and SEs, {family}, {rows:,} × 10",
            f"{ours['seconds']:.2f} s",
            f"{peer_name} {peer:.1f} s",
            peer / ours["seconds"],
            target,
            f"log-likelihood to {gaps[0]:.0e}, an SE to {gaps[1]:.0e}",
            gaps[0] < 0.01 and gaps[1] < 1e-3,
        )


def imputation(scratch):
    script = """suppressPackageStartupMessages(library(mice)); set.seed(1)
        table <- transform(read.csv(commandArgs(TRUE)[1]), x3 = factor(x3), x4 = factor(x4))
        pooled <- function(rows, m) {
          tables <- complete(mice(rows, m, printFlag = FALSE), "all")
          summary(pool(lapply(tables, function(each) glm(y ~ ., binomial, each))))
        }
        first <- pooled(head(table, 500), 2)
        seconds <- system.time(found <- pooled(table, 40))[["elapsed"]]
        cat(sprintf("%.12g", c(seconds, found$estimate, found$std.error)), "\\n")"""
    file = scratch / "table.csv"
    pd.DataFrame(with_gaps(20_000)).to_csv(file, index=False)
    (peer, *found), ours = in_r(script, file), contender("workbench_imputation", 20_000, 40)
    estimates, errors = np.reshape(found, (2, -1))
    gaps = np.abs((ours["estimate"] - estimates) / errors).max(), np.abs(ours["se"] / errors - 1).max()
    row(
        "40 imputations of 20,000 × 10, fitted and pooled",
        f"{ours['seconds']:.1f} s",
        f"mice {peer:.1f} s",
        peer / ours["seconds"],
        5,
        f"estimates within {gaps[0]:.2f} SE, SEs within {gaps[1]:.0%}",
        gaps[0] < 0.5 and gaps[1] < 0.15,
    )

    pd.DataFrame(with_gaps(1000)).to_csv(file, index=False)
    command = WORKBENCH, "fit", file, "y ~ .", "--out", scratch / "run"
    plain, imputed = process(*command)[1], process(*command, "--impute", 40)[1]
    row(
        "The default run on 1,000 × 10, with 40 imputations",
        f"{imputed:.1f} s",
        f"without them {plain:.1f} s",
        plain / imputed,
        0.2,
        "",
        True,
    )


def start(scratch):
    def median_seconds(*command):
        times = []
        for _ in range(21):
            began = time.perf_counter()
            subprocess.run(command, capture_output=True, check=True)
            times.append(time.perf_counter() - began)
        return np.median(times)

    peer = median_seconds(sys.executable, "-c", "import typer")
    for argument in ("--help", "list"):
        ours = median_seconds(WORKBENCH, argument)
        row(
            f"`workbench {argument}`",
            f"{ours:.3f} s",
            f"`import typer` {peer:.3f} s",
            peer / ours,
            round(1 / 3, 2),
            "",
            True,
        )


def sites(scratch, only_count=None):
    """The default run with a factor of many sites, over the same run without it."""
    cases = (
        ("Logit", "event", 100_000, 400, 4),
        ("Cox", "Surv(days, died)", 10_000, 400, 4),
        ("Cox", "Surv(days, died)", 5000, 900, 20),
        ("12 outcome levels", "twelve", 5000, 100, 20),
    )
    print("\n| Model | Rows | Sites | Plain | With the sites | Ratio | At most | Sampler | Reached |")
    print("|---|---|---|---|---|---|---|---|---|")
    for title, outcome, rows, count, target in cases:
        if only_count and int(only_count) != count:
            continue
        rng = np.random.default_rng(2)
        columns = {"site": rng.integers(count, size=rows), "twelve": rng.choice(list("abcdefghijkl"), rows)}
        sweep.table(rows, 10, seed=1).assign(**columns).to_csv(scratch / "table.csv", index=False)
        formula = f"{outcome} ~ x0 + x1 + x2 + x3 + x4 + x5 + x6 + arm + stage"
        (_, plain, _), (output, seconds, _) = (
            process(WORKBENCH, "fit", scratch / "table.csv", each, "--json", "--out", scratch / "run")
            for each in (formula, f"{formula} + factor(site)")
        )
        posterior = json.loads(output)["models"][0]["posterior"]
        reached = seconds <= target * plain and posterior["status"] == "ok"
        missed.extend([f"{title}, {count} sites"] * (not reached))
        print(
            f"| {title} | {rows:,} | {count} | {plain:.1f} s | {seconds:.1f} s | {seconds / plain:.1f}× | {target}× | "
            f"{posterior['method']} | {'yes' if reached else 'NO'} |",
            flush=True,
        )


def crossed(scratch):
    """The default run of a logit with two large crossed factors."""
    rng, rows = np.random.default_rng(2), 30_000
    pupil, item, x = rng.integers(3000, size=rows), rng.integers(1500, size=rows), rng.standard_normal(rows)
    log_odds = 0.5 * x + rng.normal(0, 0.7, 3000)[pupil] + rng.normal(0, 0.5, 1500)[item]
    table = pd.DataFrame({"pupil": pupil, "item": item, "x": x, "y": 1 * (rng.logistic(size=rows) < log_odds)})
    table.to_csv(scratch / "table.csv", index=False)
    formula = "y ~ x + (1 | pupil) + (1 | item)"
    output, seconds, memory = process(
        WORKBENCH, "fit", scratch / "table.csv", formula, "--json", "--out", scratch / "run"
    )
    status = json.loads(output)["models"][0]["posterior"]["status"]
    print(f"\nCrossed 3,000 × 1,500: {seconds:.0f} s, {memory / GIB:.1f} GiB; the posterior is {status}.", flush=True)


def as_table(x, y):
    return pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=y)


def whole_command(title, path, scratch):
    output, seconds, memory = process(WORKBENCH, "fit", path, "y ~ .", "--json", "--out", scratch / "run")
    found, size = json.loads(output)["models"][0]["posterior"], (scratch / "run" / "report.html").stat().st_size
    lacks_loo = found["elpd_loo"] is None and not path.is_dir()
    missed.extend([title] * (found["status"] != "ok" or lacks_loo or memory > 4 * GIB or size > 5e6))
    print(
        f"| {title} | {seconds:.0f} s | {memory / GIB:.1f} GiB | {size / 1e6:.1f} MB | {found['method']} | "
        f"{found['ess']:,.0f} |",
        flush=True,
    )


def growth(scratch):
    def fit(title, table):
        table.to_parquet(scratch / "table.parquet")
        del table
        whole_command(title, scratch / "table.parquet", scratch)

    print(
        "\n| `workbench fit`, logit, from Parquet | Time | Peak memory | Report | Sampler | Least ESS "
        "|\n|---|---|---|---|---|---|"
    )
    for rows in (100_000, 1_000_000, 10_000_000):
        fit(f"{rows:,} × 20", as_table(*simulated("logit", rows, 21)))
    sites = np.char.add("site ", np.random.default_rng(2).integers(500, size=100_000).astype(str))
    fit("100,000 × 3, and a factor of 500 levels", as_table(*simulated("logit", 100_000, 4)).assign(site=sites))


def partitions(scratch, millions=100):
    folder = scratch / "registry"
    folder.mkdir()
    for number in range(int(millions)):
        as_table(*simulated("logit", 1_000_000, 21, seed=number)).to_parquet(folder / f"part-{number:04}.parquet")
    ours, peer = (contender(f"{name}_folder", folder) for name in ("workbench", "dask_glm"))
    gap = np.abs(np.divide(ours["estimate"], peer["estimate"]) - 1).max()
    row(
        f"MLE and SEs, logit, {millions},000,000 × 20 in Parquet files",
        f"{ours['seconds']:.0f} s, {ours['memory'] / GIB:.1f} GiB",
        f"dask-glm {peer['seconds']:.0f} s, {peer['memory'] / GIB:.1f} GiB",
        peer["seconds"] / ours["seconds"],
        5,
        f"estimates to {gap:.0e}",
        gap < 1e-8,
    )
    whole_command(f"{millions},000,000 × 20, in partitions", folder, scratch)


def any_model(scratch, *only_names):
    def cold(*command):
        caches = Path(tempfile.mkdtemp(dir=scratch))
        return process(
            *command,
            environment={"PYTENSOR_FLAGS": f"base_compiledir={caches}", "NUMBA_CACHE_DIR": str(caches / "numba")},
        )

    print("\n| Model | Size | Workbench | `pm.sample` | Ratio | MLE | Least ESS | Divergences | Means within |")
    print("|---" * 9 + "|")
    ratios = []
    for scale, name in product((1, 10), only_names or [kind.__name__ for kind in KINDS]):
        study = scratch / "study.py"
        study.write_text(STUDY.format(folder=str(HERE), name=name, scale=scale))
        output, ours, _ = cold(WORKBENCH, "run", study, "--json", "--out", scratch / "run")
        (model,) = json.loads(output)["models"]
        output, seconds, _ = cold(sys.executable, HERE / "plain_gallery.py", name, scale)
        peer, own = json.loads(output.splitlines()[-1]), model["posterior"]
        seconds, summaries = seconds - peer["seconds_after"], own["parameters"] | own["derived"]
        gaps = [
            abs(s["mean"] - peer["means"][k]) / s["sd"]
            for k, s in summaries.items()
            if k in peer["means"] and s["sd"] > 1e-9
        ]
        ratios.append(seconds / ours)
        print(
            f"| {name} | {scale}× | {ours:.1f} s | {seconds:.1f} s | {ratios[-1]:.1f}× | {model['mle']['status']} | "
            f"{own['ess']:,.0f}; {peer['ess']:,.0f} | {own['divergences']}; {peer['divergences']} | "
            f"{max(gaps):.2f} sd |",
            flush=True,
        )
    mean = np.exp(np.log(ratios).mean())
    print(f"\nGeometric mean {mean:.1f}× (target 2×); the least {min(ratios):.2f}× (target 0.67×).")
    missed.extend(["any model"] * bool(mean < 2 or min(ratios) < 1 / 1.5))


def latent(scratch, only_name=None, only_scale=None):
    names = [kind.__name__ for kind in LATENT_KINDS]
    if only_name not in (None, *names):
        sys.exit(f"There is no latent model {only_name}. Choose from {', '.join(names)}.")
    for scale, name in product([int(only_scale)] if only_scale else (1, 10), [only_name] if only_name else names):
        ours = contender("latent_posterior", "workbench", name, scale)
        draws = PEERS_FEWER_DRAWS.get((name, scale), 1000)
        peer = contender("latent_posterior", "pymc", name, scale, draws)
        gaps = np.abs(np.subtract(ours["mean"], peer["mean"])) / ours["sd"]
        monte_carlo_errors = np.sqrt(1 / np.array(ours["ess"]) + 1 / np.array(peer["ess"]))  # in sds, as the gaps are
        largest_z = (gaps / monte_carlo_errors).max()
        shortened = f", {draws} draws a chain and no compiling" if draws < 1000 else ""
        row(
            f"Effective draws, {name}, {scale}×",
            f"{rate_in_words(ours)}, {ours['status']}, by {ours['method']}",
            f"`pm.sample` {rate_in_words(peer)}{shortened}",
            rate(ours) / rate(peer),
            LATENT_TARGETS.get(name, 3),
            f"means within {gaps.max():.2f} sd, or {largest_z:.1f} Monte Carlo errors",
            largest_z < 5 and ours["status"] == "ok",
        )


def rate(sampled):
    return min(sampled["ess"]) / sampled["seconds"]


def rate_in_words(sampled):
    counts = f"{min(sampled['ess']):,.0f} in {sampled['seconds']:.1f} s, {sampled['divergences']} divergences"
    return f"{rate(sampled):,.1f} a second ({counts})"


BENCHMARKS = {
    work.__name__: work
    for work in (
        *(measles, mle, profiles, posterior, hierarchies, latent),
        *(refits, groups, outcomes, imputation, start, growth, partitions, sites, crossed, any_model),
    )
}

if __name__ == "__main__":
    print("| Work | Workbench | Peer | Ratio | Target | Agreement | Reached |\n|---|---|---|---|---|---|---|")
    for choice in sys.argv[1:] or BENCHMARKS:
        name, *narrowed_to = choice.split(":")
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder), *narrowed_to)
    sys.exit(f"Not reached: {'; '.join(missed)}" if missed else 0)
