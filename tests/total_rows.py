"""How often simulated tables lose an observation, are asked about, or keep a total.

python tests/total_rows.py [TABLES]
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from clean_tables import clean_table

from workbench.common.errors import InputError
from workbench.data import as_table


def operations(rng):
    """Return observations alone, of which one is a total gastrectomy."""
    names = [*rng.choice(["Partial", "Subtotal", "Wedge", "Proximal"], rng.integers(2, 5), replace=False), "Total"]
    patients = rng.integers(20, 500, len(names))
    frame = pd.DataFrame({"operation": names, "events": rng.binomial(patients, 0.06), "patients": patients})
    return frame if rng.random() < 0.7 else frame.sample(frac=1, random_state=rng)


def patients(rng):
    """Return observations alone, a row for each patient, with "Total" as a level."""
    n = rng.choice([8, 20, 60])
    operation = rng.choice(["Partial", "Total", "Total, revised"], n, p=[0.7, 0.2, 0.1])
    return pd.DataFrame({"operation": operation, "days": rng.poisson(6, n), "nodes": rng.negative_binomial(1, 0.2, n)})


def sites(rng, n):
    people = rng.integers(10, 10 ** rng.integers(2, 6), n)
    frame = pd.DataFrame({"people": people, "cases": rng.binomial(people, 0.2), "cost": rng.gamma(4, 9, n).round(1)})
    return frame.iloc[:, : rng.integers(1, 4)].assign(site=[f"S{i}" for i in range(n)])


def total_row(frame, label):
    return frame.drop(columns="site").sum().to_frame().T.assign(site=label)


def with_total(rng, label):
    frame = sites(rng, rng.choice([3, 5, 10, 30]))
    blocks = [frame, total_row(frame, label)]
    return pd.concat(blocks if rng.random() < 0.8 else blocks[::-1], ignore_index=True), len(frame)


def with_subtotals(rng, label):
    frame = sites(rng, 4 * rng.integers(2, 6))
    groups = [frame.iloc[start : start + 4] for start in range(0, len(frame), 4)]
    blocks = [block for i, group in enumerate(groups) for block in (group, total_row(group, label or f"Region {i}"))]
    if rng.random() < 0.5:
        blocks.append(total_row(frame, label or "Nation"))
    return pd.concat(blocks, ignore_index=True), len(frame)


def without_totals(frame):
    return frame, len(frame)


# Each gives a table, and how many of its rows are observations.
KINDS = {
    "observations": lambda rng: without_totals(clean_table(rng)),
    "an operation called Total": lambda rng: without_totals(operations(rng)),
    "patients with such an operation": lambda rng: without_totals(patients(rng)),
    "a total called Total": lambda rng: with_total(rng, "Total"),
    "a total under another name": lambda rng: with_total(rng, "Nation"),
    "subtotals called Total": lambda rng: with_subtotals(rng, "Total"),
    "subtotals under other names": lambda rng: with_subtotals(rng, None),
}


def outcome(frame, observations):
    """Return what became of a table, of whose rows so many are observations."""
    try:
        rows = len(as_table(frame).frame)
    except InputError:
        return "asked"
    if rows == observations:
        return "right"
    return "lost an observation" if rows < observations else "kept a total"


def outcomes(kind, tables):
    rng = np.random.default_rng(0)
    return Counter(outcome(*KINDS[kind](rng)) for _ in range(tables))


if __name__ == "__main__":
    tables = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for kind in KINDS:
        print(kind, dict(outcomes(kind, tables)), flush=True)
