"""Time what each figure for a paper adds to its run, on simulated tables of 1,000 and 100,000 rows.

    python benchmarks/figures.py

A run is one fresh process that fits, saves its report and exports to Word. A figure's time is that of the functions
that work it out and draw it, and its share is of the rest of the run.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sweep import table

ADJUSTED = "arm + stage + x2 + x3 + x4 + x5 + x6"
TRIAL = f"Surv(days, died) ~ x1 + {ADJUSTED}"
CURVES = ("survival_plot", "observed_curves", "survival_of", "curve_tests")
FIGURES = {
    "Kaplan–Meier curves and the log-rank test": (TRIAL, {"effect": "arm", "time": 365}, CURVES),
    "Aalen–Johansen curves and Gray's test": (
        f"Surv(days, died & x0 > cut, competing = died & x0 <= cut) ~ x1 + {ADJUSTED}",
        {"effect": "arm", "time": 365},
        CURVES,
    ),
    "A forest plot of two `--by`": (
        TRIAL,
        {"effect": "arm", "by": ["stage", "event"]},
        ("subgroup_analyses", "subgroup_forests"),
    ),
    "A spline as a ratio": (f"Surv(days, died) ~ rcs(x1, 4) + {ADJUSTED}", {}, ("ratio_curves", "ratio_curve")),
    "The prior to drag": (f"event ~ x1 + {ADJUSTED}", {"effect": "arm"}, ("live_priors",)),
}


def run_timed(title, rows):
    """In a process of its own. Gives the figure's seconds, and those of the whole run."""
    formula, options, functions = FIGURES[title]
    frame = table(rows, 10, seed=3)
    frame["cut"] = np.quantile(frame.x0, 0.3)
    monitoring, tool = sys.monitoring, sys.monitoring.PROFILER_ID
    starts, seconds = [], []

    def on_start(code, offset):
        if code.co_name not in functions:
            return monitoring.DISABLE
        starts.append(time.perf_counter())
        return None

    def on_return(code, offset, value):
        if code.co_name not in functions:
            return monitoring.DISABLE
        began = starts.pop()
        if not starts:
            seconds.append(time.perf_counter() - began)
        return None

    began = time.perf_counter()
    import workbench as wb

    fit = wb.regress
    monitoring.use_tool_id(tool, "figures")
    monitoring.register_callback(tool, monitoring.events.PY_START, on_start)
    monitoring.register_callback(tool, monitoring.events.PY_RETURN, on_return)
    monitoring.set_events(tool, monitoring.events.PY_START | monitoring.events.PY_RETURN)
    run = fit(frame, formula, **options)
    with tempfile.TemporaryDirectory() as folder:
        run.save(Path(folder, "run"))
        run.export(Path(folder, "paper.docx"))
    return sum(seconds), time.perf_counter() - began


def main():
    from run import process

    print("| Figure | 1,000 rows | 100,000 rows |\n|---|---|---|")
    for title in FIGURES:
        cells = []
        for rows in (1000, 100_000):
            own, whole = map(float, process(sys.executable, __file__, title, rows)[0].split())
            cells.append(f"{own:.2f} s on {whole - own:.1f} s, {own / (whole - own):.0%}")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*run_timed(sys.argv[1], int(sys.argv[2])))
    else:
        main()
