"""Small tables of observations alone, of the kinds in which a row adds up by chance."""

import numpy as np
import pandas as pd

TOWNS = [
    "Ayr",
    "Bath",
    "Cork",
    "Derby",
    "Ely",
    "Frome",
    "Goole",
    "Hull",
    "Ilkley",
    "Jarrow",
    "Kendal",
    "Leeds",
    "Milton-Keynes",
    "Neath",
    "Oban",
    "Poole",
]


def standardised(values):
    return (values - values.mean()) / (values.std() or 1)


def numbers(rng, n):
    """Return a column of numbers, of a kind chosen at random."""
    kinds = [
        lambda: rng.poisson(rng.choice([0.3, 1, 3, 10, 50]), n),
        lambda: rng.binomial(1, rng.uniform(0.1, 0.9), n),
        lambda: rng.negative_binomial(0.5, 0.05, n),
        lambda: np.arange(n) + rng.choice([0, 1, 2001]),
        lambda: rng.choice([0, 5, 10, 20, 30, 50], n),
        lambda: 2.0 ** (np.arange(n) % 12 - 3),
        lambda: np.round(rng.normal(rng.choice([0, 50]), 10, n), rng.integers(3)),
        lambda: np.round(rng.lognormal(3, 1.5, n), rng.integers(2)),
        lambda: np.sort(rng.poisson(2, n).cumsum()),
        lambda: np.zeros(n),
        lambda: rng.integers(-3, 4, n) * 10 ** rng.uniform(-6, 6),
        lambda: rng.binomial(2, 0.3, n) * 0.45359237,
        lambda: np.round(rng.poisson(1, n) / 30, 6),
        lambda: standardised(rng.poisson(2, n)),
    ]
    return kinds[rng.integers(len(kinds))]().astype(float)


def labels(rng, n):
    """Return a column of labels, of a kind chosen at random."""
    kinds = [
        lambda: [f"S{i + 1}" for i in range(n)],
        lambda: [f"{TOWNS[i % 16]}{' East' * (i // 16)}" for i in rng.permutation(max(n, 16))[:n]],
        lambda: rng.choice(["drug", "placebo"], n),
        lambda: np.sort(rng.choice(["poor", "fair", "good"], n, p=[0.2, 0.5, 0.3])),
        lambda: rng.choice(["a", "b", "c", None], n, p=[0.4, 0.3, 0.2, 0.1]),
    ]
    return kinds[rng.integers(len(kinds))]()


def clean_table(rng):
    """Return a simulated table with no total. It may have a derived column, be sorted, or have missing values."""
    n = int(rng.choice([3, 4, 5, 6, 8, 10, 15, 30]))
    frame = pd.DataFrame({f"x{j}": numbers(rng, n) for j in range(rng.integers(1, 5))})
    if rng.random() < 0.2:
        frame["both"] = frame.iloc[:, 0] + frame.iloc[:, -1]
    if rng.random() < 0.2:
        frame = frame.sort_values("x0", ignore_index=True)
    if rng.random() < 0.2:
        frame = frame.mask(rng.random(frame.shape) < 0.1)
    return frame.assign(**{f"label{j}": labels(rng, n) for j in range(rng.integers(3))})
