"""Small awkward tables, and each one's verdict worked out without the workbench.

Run as a script, it holds the workbench to that verdict on many tables: python tests/verdict_oracle.py 2000
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

import workbench as wb

KINDS = ("plain", "sparse", "collinear", "separated", "badly scaled")
FAMILIES = ("logit", "probit", "poisson", "negativebinomial")


@dataclass
class Case:
    family: str
    x: np.ndarray  # small whole numbers, so that ranks and linear programmes are exact
    y: np.ndarray
    units: np.ndarray  # by which the workbench's columns are multiplied


def draw(seed):
    rng = np.random.default_rng(seed)
    kind, family = KINDS[seed % 5], FAMILIES[seed // 5 % 4]
    rows, columns = rng.integers(5, 31), rng.integers(1, 5)
    x = rng.integers(-4, 5, (rows, columns)).astype(float)
    if kind == "sparse":
        x = (rng.random((rows, columns)) < 0.25).astype(float)
    if kind == "collinear":
        x = np.column_stack([x, x @ rng.integers(-1, 3, columns) + rng.integers(0, 2)])
    eta = x @ rng.normal(0, 0.3, x.shape[1]) + rng.normal(-0.5 if kind == "sparse" else 0.3, 0.7)
    if family in ("logit", "probit"):
        y = rng.random(rows) < special.expit(eta * (8 if kind == "separated" else 1))
    else:
        y = rng.poisson(np.exp(np.minimum(eta, 4)) * (rng.gamma(2, 0.5, rows) if seed % 3 else 1))
        y = y * (x[:, 0] == x[:, 0].max()) if kind == "separated" else y
    units = 10.0 ** rng.uniform(-7, 7, x.shape[1]) if kind == "badly scaled" or seed % 7 == 0 else np.ones(x.shape[1])
    return Case(family, np.column_stack([np.ones(rows), x]), y.astype(int), np.append(1.0, units))


def furthest(goal, signs, x):
    """How far goal·d can go in the cone of directions that make no row less likely."""
    signed = -(x * signs[:, None])[signs != 0]
    found = optimize.linprog(
        -goal, signed, np.zeros(len(signed)), x[signs == 0], np.zeros((signs == 0).sum()), bounds=(-1, 1)
    )
    return -found.fun


def loglik(family, eta, y, dispersion):
    """With its derivative by each row's linear predictor."""
    sign = 2 * y - 1
    if family == "logit":
        return special.log_expit(sign * eta).sum(), y - special.expit(eta)
    if family == "probit":
        rows = special.log_ndtr(sign * eta)
        return rows.sum(), sign * np.exp(-(eta**2) / 2 - rows) / np.sqrt(2 * np.pi)
    if dispersion == 0:
        return (y * eta - np.exp(eta) - special.gammaln(y + 1)).sum(), y - np.exp(eta)
    size, odds = 1 / dispersion, eta + np.log(dispersion)
    rows = (
        y * special.log_expit(odds) + size * special.log_expit(-odds) - np.log(y + size) - special.betaln(size, y + 1)
    )
    return rows.sum(), y - (y + size) * special.expit(odds)


def supremum(family, x, y, dispersion=0.0, offset=0.0):
    """By SciPy, on an orthonormal basis of the columns. Gives the linear predictor too."""
    basis, offset = linalg.orth(x) if x.size else x, offset + np.zeros(len(y))
    if not basis.size:
        return loglik(family, offset, y, dispersion)[0], offset

    def loss(b):
        value, slopes = loglik(family, offset + basis @ b, y, dispersion)
        return -value, -slopes @ basis

    # A large offset would start a count model where its exponential overflows.
    start = (
        optimize.linprog(
            np.eye(basis.shape[1] + 1)[0],
            np.c_[-np.ones(len(y)), basis],
            -offset,
            bounds=[(0, None)] + [(None, None)] * basis.shape[1],
        ).x[1:]
        if family == "poisson" and offset.any()
        else -offset @ basis
    )
    if family == "poisson" and loss(-offset @ basis)[0] < loss(start)[0]:
        start = -offset @ basis
    for _ in range(3):
        start = optimize.minimize(loss, start, jac=True, tol=1e-10).x
    return -loss(start)[0], basis @ start


def best_dispersion(x, y, offset=0.0):
    def top(log_dispersion):
        return supremum("negativebinomial", x, y, np.exp(log_dispersion), offset)[0]

    best = max(np.linspace(-8, 12, 21), key=top)
    return np.exp(optimize.minimize_scalar(lambda u: -top(u), bounds=(best - 1, best + 1)).x)


def highest(family, x, y, offset=0.0):
    """Over the dispersion too, where the family has one: the supremum, its linear predictor and the dispersion."""
    if family != "negativebinomial" or not len(y):
        return *supremum(family, x, y, offset=offset), 0.0
    dispersion = best_dispersion(x, y, offset)
    at_edge, inside = supremum("poisson", x, y, offset=offset), supremum(family, x, y, dispersion, offset)
    return (*inside, dispersion) if inside[0] > at_edge[0] + 1e-8 else (*at_edge, 0.0)


def expected(case):
    """The status, k, the log-likelihood, and each coefficient: a number, ±inf or None."""
    x, y, axes = case.x, case.y, np.eye(case.x.shape[1])
    signs = 2.0 * y - 1 if case.family in ("logit", "probit") else -1.0 * (y == 0)
    certain = np.array(
        [sign != 0 and furthest(sign * row, signs, x) > 1e-7 for sign, row in zip(signs, x, strict=True)]
    )
    rest, y_rest = x[~certain], y[~certain]
    top, eta, dispersion = highest(case.family, rest, y_rest)
    has_alpha = case.family == "negativebinomial"
    status = "boundary" if has_alpha and not dispersion else "ok"
    rank = np.linalg.matrix_rank(x) + (has_alpha and len(rest) > 0)
    aliased = np.abs(linalg.null_space(x)).sum(axis=1) > 1e-9
    freed = np.abs(linalg.null_space(rest) if len(rest) else axes).sum(axis=1) > 1e-9
    finite = np.linalg.lstsq(rest, eta)[0] if len(rest) else np.zeros(len(axes))
    coefficients = []
    for j, axis in enumerate(axes):
        rises, falls = (furthest(sign * axis, signs, x) > 1e-7 for sign in (1, -1))
        limit = None if aliased[j] or rises == falls else np.inf if rises else -np.inf
        coefficients.append(limit if freed[j] else finite[j])
    status = "separated" if certain.any() else status
    no_alpha = has_alpha and not len(rest)
    return "unidentified" if aliased.any() or no_alpha else status, rank, top, coefficients


def faults(seed):
    """The true status, and every way in which the workbench departs from the truth."""
    case = draw(seed)
    status, rank, top, coefficients = expected(case)
    table = pd.DataFrame(case.x * case.units).iloc[:, 1:].add_prefix("x").assign(y=case.y)
    choice = {"link": case.family} if case.family in ("logit", "probit") else {"family": case.family}
    run = wb.regress(table, "y ~ .", sample=False, **choice)
    mle, found = run.mle, []
    if mle.status != status:
        return status, [f"status {mle.status}, expected {status}"]
    if run.results.models[0].k != rank or abs(mle.loglik - top) > 1e-6:
        found.append(f"k {run.results.models[0].k} and loglik {mle.loglik}, expected {rank} and {top}")
    for j, ((name, got), want, unit) in enumerate(zip(mle.parameters.items(), coefficients, case.units, strict=False)):
        if want is None or np.isinf(want) or got.se is None:
            found += [f"{name} is {got.estimate}, expected {want}"] * bool(got.estimate != want)
        elif abs(got.estimate * unit - want) > 1e-3 * got.se * unit:
            found.append(f"{name} is {got.estimate * unit}, expected {want}")
        # With no count above zero, a negative binomial fits any mean by its alpha alone.
        for end in (got.profile or ()) if case.y.any() or case.family != "negativebinomial" else ():
            if end is None:
                found.append(f"an end of the profile of {name} is withheld")
            elif np.isfinite(end):
                held, *_ = highest(case.family, np.delete(case.x, j, 1), case.y, offset=end * unit * case.x[:, j])
                found += [f"the profile of {name} ends at a drop of {top - held}"] * bool(
                    abs(top - held - 1.92073) > 2e-3
                )
            elif np.isinf(end) and want is not None and end != want:
                found.append(f"the profile of {name} does not end")
    return status, found


if __name__ == "__main__":
    seeds, counts = range(int(sys.argv[1])), Counter()
    with ProcessPoolExecutor() as pool:
        for seed, (status, found) in zip(seeds, pool.map(faults, seeds, chunksize=5), strict=True):
            counts[status, "wrong" if found else "right"] += 1
            if found:
                print(f"table {seed} ({draw(seed).family}, {status}): {'; '.join(found)}", flush=True)
    for (status, outcome), count in sorted(counts.items()):
        print(f"{status:13}{outcome:6}{count:5}")
    sys.exit(any(outcome == "wrong" for _, outcome in counts))
