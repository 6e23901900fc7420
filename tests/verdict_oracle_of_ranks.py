"""The verdict oracle for times, levels and matched sets: python tests/verdict_oracle_of_ranks.py 800 [FIRST SEED]

Each family is written out as its log-likelihood and its margins: linear functions of the coefficients that must not
fall along a direction, if the likelihood is never to fall along it.
"""

import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats
from verdict_oracle import KINDS, furthest

import workbench as wb

LAWS = {
    "exponential": stats.gumbel_l,
    "weibull": stats.gumbel_l,
    "loglogistic": stats.logistic,
    "lognormal": stats.norm,
}


@dataclass
class Case:
    formula: str
    family: str
    columns: dict
    margins: np.ndarray
    loglik: Callable
    start: np.ndarray  # the coefficients, and then any log shape


def cox(x, eta, rng, family):
    stop = np.ceil(np.minimum(4 * rng.exponential(np.exp(-eta)), 12))
    event, start = rng.random(len(x)) < 0.7, np.floor(stop * rng.random(len(x)) * rng.integers(2))
    event[0] = True
    sets = [((start < t) & (stop >= t), event & (stop == t)) for t in np.unique(stop[event])]

    def loglik(b):
        eta = x @ b
        return sum(
            eta[dies].sum()
            - sum(special.logsumexp(eta[at], b=1 - dies[at] * k / dies.sum()) for k in range(dies.sum()))
            for at, dies in sets
        )

    margins = np.vstack([own - x[at] for at, dies in sets for own in x[dies]])
    columns = {"start": start, "stop": stop, "event": event * 1}
    return Case("Surv(start, stop, event) ~ .", family, columns, margins, loglik, np.zeros(x.shape[1]))


def matched(x, eta, rng, family):
    y, codes = rng.random(len(x)) < special.expit(eta), np.arange(len(x)) // rng.integers(2, 6)
    y[:2] = True, False
    sets = [(x[codes == code], y[codes == code]) for code in np.unique(codes)]

    def loglik(b):
        return sum(y @ x @ b - special.logsumexp([sum(c) for c in combinations(x @ b, y.sum())]) for x, y in sets)

    margins = np.vstack([own - x[~y] for x, y in sets for own in x[y]])
    return Case("y ~ . + strata(set)", "bernoulli", {"y": y * 1, "set": codes}, margins, loglik, np.zeros(x.shape[1]))


def _levels(eta, rng):
    y = np.searchsorted([-1, 0, 1], eta + rng.logistic(size=len(eta)))
    y[np.argmin(eta)], y[np.argmax(eta) if np.ptp(eta) else 1] = 0, 3
    return np.unique(y, return_inverse=True)[1]


def cumulative(x, eta, rng, family):
    y = _levels(eta, rng)
    width, axes = x.shape[1], np.eye(y.max())

    def loglik(b):
        cuts = np.concatenate([[-np.inf], b[width:], [np.inf]])
        upper, lower = cuts[y + 1] - x @ b[:width], cuts[y] - x @ b[:width]
        return (special.log_expit(upper) + special.log_expit(-lower) + np.log(-np.expm1(lower - upper))).sum()

    margins = np.vstack([np.c_[-x[y < y.max()], axes[y[y < y.max()]]], np.c_[x[y > 0], -axes[y[y > 0] - 1]]])
    return Case("y ~ .", family, {"y": y}, margins, loglik, np.append(np.zeros(width), np.arange(y.max())))


def categorical(x, eta, rng, family):
    y, x = np.minimum(_levels(eta, rng), 2), np.c_[np.ones(len(x)), x]
    axes = np.eye(y.max() + 1)[:, 1:]

    def loglik(b):
        return special.log_softmax(x @ (axes @ b.reshape(y.max(), -1)).T, axis=1)[np.arange(len(y)), y].sum()

    margins = np.array([np.kron(axes[own] - rival, row) for own, row in zip(y, x, strict=True) for rival in axes])
    return Case("y ~ .", family, {"y": y}, margins, loglik, np.zeros(margins.shape[1]))


def parametric(x, eta, rng, family):
    x, time, law = np.c_[np.ones(len(x)), x], rng.weibull(1.5, len(x)) * np.exp(np.clip(eta / 4, -2, 2)), LAWS[family]
    # With few events a shape can be infinite, which is no verdict of these. So the lowest rows always have one.
    event = (rng.random(len(x)) < special.expit(-eta)) | (eta <= np.sort(eta)[x.shape[1] + 2])

    def loglik(b):
        log_shape = b[x.shape[1] :].sum()
        z = (np.log(time) - x @ b[: x.shape[1]]) * np.exp(log_shape)
        return np.where(event, law.logpdf(z) + log_shape - np.log(time), law.logsf(z)).sum()

    start = np.zeros(x.shape[1] + (family != "exponential"))
    return Case(
        "Surv(time, event) ~ .", family, {"time": time, "event": event * 1}, np.vstack([x, -x[event]]), loglik, start
    )


FAMILIES = {own.__name__: own for own in (cox, matched, cumulative, categorical)} | dict.fromkeys(LAWS, parametric)


def draw(seed):
    rng = np.random.default_rng(seed)
    kind, family = KINDS[seed % 5], list(FAMILIES)[seed // 5 % len(FAMILIES)]
    x = rng.integers(-3, 4, (rng.integers(10, 26), rng.integers(1, 4))).astype(float)
    if kind in ("sparse", "separated"):
        x[:, : 1 if kind == "separated" else None] = (rng.random(x.shape) < 0.25)[
            :, : 1 if kind == "separated" else None
        ]
    if kind == "collinear":
        x = np.column_stack([x, x @ rng.integers(-1, 3, x.shape[1]) + rng.integers(0, 2)])
    eta = x @ rng.normal(0, 0.4, x.shape[1]) + 6 * x[:, 0] * (kind == "separated")
    units = 10.0 ** rng.uniform(-6, 6, x.shape[1]) if kind == "badly scaled" else np.ones(x.shape[1])
    case = FAMILIES[family](x, eta, rng, family)
    return case, pd.DataFrame(x * units).add_prefix("x").assign(**case.columns), units


def highest(case, margins, basis, origin):
    """Over origin + basis·b and any shape, after going far along a direction that separates all that can be."""
    own, width = np.unique(margins @ basis, axis=0), basis.shape[1]
    count, far = len(own), np.zeros(width)
    if width:
        bounds = [(None, None)] * width + [(0, 1)] * count
        far = optimize.linprog(
            np.r_[far, -np.ones(count)], np.c_[-own, np.eye(count)], np.zeros(count), bounds=bounds
        ).x[:width]
    rest = own[own @ far < 0.5]
    axes = linalg.block_diag(
        basis @ (linalg.orth(rest.T) if rest.size else np.zeros((width, 0))), np.eye(len(origin) - len(basis))
    )
    origin = origin + np.pad(basis @ far * 300, (0, len(origin) - len(basis)))

    def loss(b):
        with np.errstate(all="ignore"):
            return -np.nan_to_num(case.loglik(origin + axes @ b), nan=-1e12, neginf=-1e12)

    b = np.linalg.lstsq(axes, case.start - origin)[0] if axes.size and not far.any() else np.zeros(axes.shape[1])
    b = min((b, 0 * b), key=loss)
    for method in ("BFGS", "Nelder-Mead", "BFGS") if len(b) else ():
        b = optimize.minimize(loss, b, method=method, tol=1e-9).x
    return -loss(b), origin + axes @ b, rest


def faults(seed):
    """The true status, and every way in which the workbench departs from the truth."""
    case, table, units = draw(seed)
    margins, width = np.unique(case.margins, axis=0), case.margins.shape[1]
    top, point, rest = highest(case, margins, np.eye(width), case.start)
    aliased, freed = (
        np.abs(linalg.null_space(np.vstack([m, np.zeros(width)]))).sum(axis=1) > 1e-9 for m in (margins, rest)
    )
    status = "unidentified" if aliased.any() else "separated" if freed.any() else "ok"
    run, found = wb.regress(table, case.formula, family=case.family, sample=False), []
    mle, rank = run.mle, np.linalg.matrix_rank(margins) + len(case.start) - width
    if mle.status != status:
        return status, [f"status {mle.status}, expected {status}"]
    if run.results.models[0].k != rank or abs(mle.loglik - top) > 1e-5:
        found.append(f"k {run.results.models[0].k} and loglik {mle.loglik}, expected {rank} and {top}")
    for j, (name, got) in enumerate(list(mle.parameters.items())[:width]):
        axis, unit = np.eye(width)[j], units[int(name[-1])] if name[-2] == "x" else 1.0
        if freed[j] or got.se is None:
            rises, falls = (furthest(sign * axis, np.ones(len(margins)), margins) > 1e-7 for sign in (1, -1))
            want = point[j] if not freed[j] else None if aliased[j] or rises == falls else np.inf if rises else -np.inf
            found += [f"{name} is {got.estimate}, expected {want}"] * bool(got.estimate != want)
        elif abs(got.estimate * unit - point[j]) > 2e-3 * got.se * unit:
            found.append(f"{name} is {got.estimate * unit}, expected {point[j]}")
        for end in got.profile or ():
            if end is None:
                found.append(f"an end of the profile of {name} is withheld")
            elif np.isfinite(end) and name[-2] == "x":
                origin = np.where(np.arange(len(case.start)) == j, end * unit, case.start)
                drop = top - highest(case, margins, np.delete(np.eye(width), j, 1), origin)[0]
                found += [f"the profile of {name} ends at a drop of {drop}"] * bool(abs(drop - 1.92073) > 2e-3)
    return status, found + list(run.results.models[0].faults)


if __name__ == "__main__":
    first = int(sys.argv[2]) if sys.argv[2:] else 0
    seeds, counts = range(first, first + int(sys.argv[1])), Counter()
    with ProcessPoolExecutor() as pool:
        for seed, (status, found) in zip(seeds, pool.map(faults, seeds, chunksize=5), strict=True):
            counts[status, "wrong" if found else "right"] += 1
            if found:
                print(f"table {seed} ({draw(seed)[0].family}, {status}): {'; '.join(found)}", flush=True)
    for (status, outcome), count in sorted(counts.items()):
        print(f"{status:13}{outcome:6}{count:5}")
    sys.exit(any(outcome == "wrong" for _, outcome in counts))
