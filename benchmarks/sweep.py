"""Time the whole default command, and the Python call, on simulated tables: by family, option, rows and columns.

    python benchmarks/sweep.py [WORD...]

Each word keeps only the jobs whose title holds it, as in `sweep.py "100,000 × 10" cox`. `--seed=N` draws other tables,
and `--no-python` times only the command.
A row gives the process's seconds, its peak memory, the Python call's seconds, what `run.html` then takes as a share of
the command, and the command's longest stages.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

OUTCOMES = {
    "bernoulli": "event",
    "gaussian": "score",
    "binomial": "cbind(hits, 12 - hits)",
    "poisson": "count",
    "negativebinomial": "visits",
    "zero_inflated_poisson": "sparse_count",
    "zero_inflated_negativebinomial": "sparse_visits",
    "hurdle_poisson": "sparse_count",
    "hurdle_negativebinomial": "sparse_visits",
    "gamma": "cost",
    "beta": "share",
    "betabinomial": "cbind(lumps, 12 - lumps)",
    "studentt": "wild",
    "cumulative": "grade",
    "categorical": "kind",
    **dict.fromkeys(("cox", "exponential", "weibull", "loglogistic", "lognormal"), "Surv(days, died)"),
}
OPTIONS = {"effect": "arm", "cluster": "clinic", "validate": 200, "simulate": 100}
# Each has its formula, in which {} stands for the predictors, and its options.
STUDIES = {
    "--subset": ("event ~ {}", {"subset": "clinic < 60"}),
    "--by": ("event ~ {}", {"effect": "arm", "by": "stage"}),
    "--time": ("Surv(days, died) ~ {}", {"effect": "arm", "time": 365}),
    "competing events": ("Surv(days, cause == 1, competing = cause == 2) ~ {}", {"effect": "arm", "time": 365}),
    "interval censoring": ('Surv(last_well, first_ill, type = "interval2") ~ {}', {"family": "weibull"}),
    "--se": ("score ~ {}", {"se": "error"}),
    "--impute 20": ("event ~ {} + marker", {"impute": 20}),
    "--sampling-weights": ("event ~ {}", {"sampling_weights": "weight", "cluster": "clinic"}),
    "--propensity": ("event ~ {}", {"effect": "arm", "propensity": "x0 + x1 + x2 + stage"}),
    "80 sites": ("event ~ {} + factor(clinic)", {}),
}
SHAPES = list(product((1000, 100_000), (10, 50)))


def table(rows, columns, seed):
    """Correlated numbers on unlike scales, a skewed one, an arm, and a factor with a rare level."""
    rng = np.random.default_rng(seed)
    x = 0.8 * rng.standard_normal((rows, columns - 3)) + 0.6 * rng.standard_normal((rows, 1))
    arm, stage = rng.choice(["control", "drug"], rows), rng.choice(["I", "II", "III"], rows, p=[0.6, 0.36, 0.04])
    eta = x @ rng.normal(0, 0.6 / np.sqrt(columns), columns - 3) - 0.3 * (arm == "drug") + 0.5 * (stage == "III")
    x[:, 0] = np.exp(x[:, 0] / 2)
    found = pd.DataFrame(((x + 3) * 10.0 ** rng.integers(-1, 3, columns - 3)).round(4)).add_prefix("x")
    rate, is_seen, share = np.exp(0.7 + eta), rng.random(rows) < 0.7, rng.beta(5 * expit(eta), 5 * expit(-eta))
    death, lost = 900 * rng.weibull(1.3, rows) * np.exp(-eta), rng.uniform(0, 1500, rows)
    count, visits = rng.poisson(rate), rng.poisson(rate * rng.gamma(2, 0.5, rows))
    return found.assign(
        arm=arm,
        stage=stage,
        clinic=rng.integers(80, size=rows),
        event=rng.binomial(1, expit(eta - 1.3)),
        score=rng.normal(50 + 8 * eta, 10).round(2),
        hits=rng.binomial(12, expit(eta)),
        count=count,
        visits=visits,
        sparse_count=count * is_seen,
        sparse_visits=visits * is_seen,
        cost=rng.gamma(2, 400 * rate).round(2) + 0.01,
        share=share.clip(1e-6, 1 - 1e-6).round(6),
        lumps=rng.binomial(12, share),
        wild=(eta + rng.standard_t(4, rows)).round(4),
        grade=np.digitize(eta + rng.logistic(size=rows), [-1.5, -0.5, 0.5, 2]),
        kind=np.array(list("abcd"))[np.argmax(np.outer(eta, [0, 1, -1, 0.5]) + rng.gumbel(size=(rows, 4)), axis=1)],
        days=np.ceil(np.minimum(death, lost)),
        died=1 * (death < lost),
        cause=(death < lost) * rng.choice([1, 2], rows, p=[0.7, 0.3]),
        last_well=np.minimum(death, lost) // 90 * 90 + 1,
        first_ill=np.where(death < lost, death // 90 * 90 + 91, np.nan),
        error=rng.uniform(8, 12, rows).round(2),
        marker=np.where(rng.random(rows) < 0.2, np.nan, rng.normal(eta).round(3)),
        weight=rng.lognormal(4, 0.5, rows).round(1),
    )


def jobs():
    """Each is a title, the table's shape, and what to do. The logit comes first, since the others follow its run."""
    for rows, columns in SHAPES:
        right, size = " + ".join([*(f"x{j}" for j in range(columns - 3)), "arm", "stage"]), f"{rows:,} × {columns}"
        logit = {"formulas": [f"event ~ {right}"], "options": {"family": "bernoulli"}}
        for family, outcome in OUTCOMES.items():
            yield (
                f"{family}, {size}",
                rows,
                columns,
                {"formulas": [f"{outcome} ~ {right}"], "options": {"family": family}},
            )
        for name, value in OPTIONS.items():
            yield f"--{name}, {size}", rows, columns, logit | {"options": {name: value}}
        for name, (formula, options) in STUDIES.items() if columns == 10 else ():
            yield f"study: {name}, {size}", rows, columns, {"formulas": [formula.format(right)], "options": options}
        for then in ("predict", "validate", "export"):
            yield f"then {then}, {size}", rows, columns, logit | {"then": then}
    for rows in (10_000, 1_000_000):
        yield (
            f"growth: {rows:,} rows",
            rows,
            10,
            {"formulas": ["event ~ x0 + x1 + x2 + x3 + x4 + x5 + x6 + arm + stage"]},
        )
    for count in (4, 40):
        subsets = (" + ".join(f"x{j}" for j in range(7) if (i + 1) >> j & 1) for i in range(count))
        yield f"growth: {count} models", 1000, 10, {"formulas": [f"event ~ {right}" for right in subsets]}
    for groups in (200, 2000):
        yield (
            f"growth: {groups:,} groups",
            10 * groups,
            10,
            {"formulas": ["visits ~ x1 + arm + (1 | ward)"], "options": {"family": "poisson"}},
        )
    yield "wide: 5,000 × 500", 5000, 500, {"formulas": ["event ~ " + " + ".join(f"x{j}" for j in range(497))]}


def by_command(arguments):
    """In a process of its own. Gives the seconds of each stage."""
    from workbench.cli import main, progress_bars

    seconds, stage, depth = Counter(), progress_bars.Bars.stage, [0]

    @contextmanager
    def timed(self, description, total=None):
        began, depth[0] = time.perf_counter(), depth[0] + 1
        with stage(self, description, total) as advance:
            yield advance
        depth[0] -= 1
        seconds[description.rpartition(": ")[2].lower()] += (time.perf_counter() - began) * (not depth[0])

    progress_bars.Bars.stage, sys.argv[1:] = timed, arguments
    with tempfile.TemporaryFile("w", encoding="utf-8") as sink, redirect_stdout(sink), suppress(SystemExit):
        main()
    return seconds


def by_python(folder, job):
    """Likewise, once the libraries are loaded. Gives the call's seconds, and then those of drawing a fit's report."""
    import workbench as wb

    frame = pd.read_csv(Path(folder, "table.csv"))
    wb.regress(frame.head(300), "event ~ x1").export(Path(folder, "first.docx"))
    began = time.perf_counter()
    if then := job.get("then"):
        getattr(wb.load(Path(folder, "run")), then)(Path(folder, "paper.docx") if then == "export" else frame)
        return time.perf_counter() - began, np.nan
    run, fitted = wb.regress(frame, *job["formulas"], **job.get("options", {})), time.perf_counter()
    assert run.html
    return fitted - began, time.perf_counter() - fitted


def measured(folder, job, with_python):
    from run import WORKBENCH, process

    data, saved, then = folder / "table.csv", folder / "run", job.get("then")
    options = (
        part for name, value in job.get("options", {}).items() for part in (f"--{name.replace('_', '-')}", value)
    )
    arguments = ["fit", data, *job["formulas"], *options, "--out", saved]
    if then:
        process(WORKBENCH, *arguments)
        arguments = [then, saved, folder / "paper.docx" if then == "export" else data]
    output, seconds, memory = process(sys.executable, __file__, "--command", *arguments)
    call = process(sys.executable, __file__, "--python", folder, json.dumps(job))[0] if with_python else "nan nan"
    return seconds, memory, *map(float, call.split()), Counter(json.loads(output))


def sweep(words, seed, with_python):
    print("| Job | Command | Peak memory | Python | The report's share | Longest stages |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, written = Path(scratch), None
        for title, rows, columns, job in jobs():
            if all(word in title for word in words):
                if written != (rows, columns):
                    frame, written = table(rows, columns, seed), (rows, columns)
                    frame.assign(ward=np.arange(rows) // 10).to_csv(folder / "table.csv", index=False)
                seconds, memory, call, drawing, stages = measured(folder, job, with_python)
                longest = ", ".join(f"{name} {own:.1f}" for name, own in stages.most_common(6) if own >= 0.1)
                python = [f"{call:.1f} s" * (call > 0), f"{drawing / seconds:.0%}" * (drawing > 0)]
                cells = title, f"{seconds:.1f} s", f"{memory / 2**30:.2f} GiB", *python, longest
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--command", *arguments]:
            print(json.dumps(by_command(arguments)))
        case ["--python", folder, job]:
            print(*by_python(folder, json.loads(job)))
        case given:
            seed = next((int(word.removeprefix("--seed=")) for word in given if word.startswith("--seed=")), 1)
            words = [word for word in given if not word.startswith("--seed=") and word != "--no-python"]
            sweep(words, seed, "--no-python" not in given)
