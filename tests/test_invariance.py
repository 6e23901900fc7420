"""What must hold where features meet: families, weights, offsets, further formulas, random effects and limits."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import first_quick
from pytest import approx
from scipy.special import expit

import workbench as wb

ROWS, WARDS, TIME = 180, 12, 1.0
# By family: its further parameter, and whether it takes an offset, a random effect and an arm at an infinite limit.
FAMILIES = {
    "gaussian": ("sigma", True, True, False),
    "bernoulli": (None, False, True, True),
    "binomial": (None, False, False, True),
    "poisson": (None, True, True, True),
    "negativebinomial": ("alpha", True, False, True),
    "zero_inflated_poisson": ("psi", True, False, True),
    "hurdle_poisson": ("psi", True, False, True),
    "gamma": ("alpha", True, False, False),
    "cumulative": (None, False, False, False),
    "cox": (None, True, False, False),
    "weibull": ("shape", True, True, False),
}
# Cautions that say that the model is wrong, or that the data cannot bear the effect.
ALARMS = "overdispersed|excess zeros|quantile residuals|not proportional|much too small|rests on row|is never|at risk:"


@dataclass(frozen=True)
class Analysis:
    table: pd.DataFrame
    formula: str
    family: str
    weights: str | None
    effect: str = "arm=control,drug"

    def run(self):
        time = TIME if "Surv" in self.formula else None
        options = {"family": self.family, "weights": self.weights, "effect": self.effect, "time": time}
        return wb.regress(self.table, self.formula, **options, sample=False, profile=False)


def outcomes(family, eta, differs, is_at_limit, rng):
    """`differs` marks the rows whose further parameter is another, and `is_at_limit` those where one is infinite."""
    mu = np.exp(eta)
    if family in ("cox", "weibull"):
        times, ends = mu * rng.weibull(np.where(differs, 2, 1.3)), rng.uniform(1, 4, len(mu))
        return {"y": np.minimum(times, ends), "died": 1 * (times < ends)}
    if family in ("bernoulli", "binomial"):
        return {"y": rng.binomial(1 if family == "bernoulli" else 5, expit(eta - 0.5) * ~is_at_limit)}
    if family == "hurdle_poisson":
        positive = np.array([next(y for y in rng.poisson(m, 2000) if y) for m in mu])
        return {"y": rng.binomial(1, np.where(differs, 0.5, 0.7)) * np.where(is_at_limit, 1, positive)}
    alpha = np.where(differs, 4.0, 2.0)
    draw = {
        "gaussian": lambda: rng.normal(eta, np.where(differs, 2, 1)),
        "poisson": lambda: rng.poisson(mu * ~is_at_limit),
        "negativebinomial": lambda: rng.poisson(3 * mu * np.where(is_at_limit, 1, rng.gamma(alpha, 1 / alpha))),
        "zero_inflated_poisson": lambda: rng.poisson(3 * mu) * (is_at_limit | (rng.random(len(mu)) < 0.7)),
        "gamma": lambda: rng.gamma(alpha, mu / alpha),
        "cumulative": lambda: np.digitize(eta + rng.logistic(size=len(mu)), [0, 1.2]),
    }
    return {"y": draw[family]()}


def drawn(seed):
    """Data as modelled. A frequency table is made by counting alike rows, so that its weights are true ones."""
    rng, family = np.random.default_rng(seed), list(FAMILIES)[seed % len(FAMILIES)]
    further, *takes = FAMILIES[family]
    has_offset, has_groups, has_limit = np.array(takes) & (rng.random(3) < 0.5)
    has_further = further and (rng.random() < 0.5 or has_limit)
    table = pd.DataFrame(
        {"arm": rng.choice(["control", "drug"], ROWS), "site": rng.choice(["east", "north", "west"], ROWS)}
    )
    table["age"], table["size"] = rng.choice([40.0, 50, 60, 70], ROWS), rng.choice([1.0, 2], ROWS)
    table["ward"], is_drug = rng.integers(WARDS, size=ROWS), (table.arm == "drug").to_numpy()
    eta = 0.6 * is_drug + (table.age.to_numpy() - 55) / 40 + has_offset * np.log(table["size"].to_numpy())
    eta += has_groups * rng.normal(0, 0.6, WARDS)[table.ward]
    table = table.assign(**outcomes(family, eta, is_drug & bool(has_further), is_drug & has_limit, rng))
    left = {"binomial": "cbind(y, 5 - y)", "cox": "Surv(y, died)", "weibull": "Surv(y, died)"}.get(family, "y")
    terms = [
        "arm",
        "age",
        "site",
        *(["offset(log(size))"] if has_offset else []),
        *(["(1 | ward)"] if has_groups else []),
    ]
    formula = f"{left} ~ {' + '.join(terms)}" + (f"; {further} ~ arm" if has_further else "")
    table = table[[name for name in table if re.search(rf"\b{name}\b", formula)]]
    if rng.random() < 0.5:
        return Analysis(table.value_counts().reset_index(name="n"), formula, family, "n")
    return Analysis(table, formula, family, None)


def rewritten(analysis):
    """With other units, references, names and order of rows, all at once."""
    table = analysis.table.sample(frac=1, random_state=0).assign(age=lambda rows: 365.25 * rows.age)
    table = table.rename(columns={"age": "psi_age"}).replace({"drug": "a drug against pain", "east": "zone"})
    return replace(
        analysis,
        table=table,
        formula=analysis.formula.replace("age", "psi_age"),
        effect="arm=control,a drug against pain",
    )


def in_first_words(text):
    return text.replace("a drug against pain", "drug").replace("psi_age", "age")


def parted(sentence):
    """Its words, and its numbers."""
    pieces = re.split(r"(\d+\.\d+)", sentence)
    return pieces[::2], [float(piece) for piece in pieces[1::2]]


def alarms(run):
    return sorted(re.findall(ALARMS, " ".join(run.results.finding_texts("caution"))))


def own_figure(analysis, quantity):
    """The arm's risk, rate, mean or restricted mean, from the table with each row repeated."""
    table = (
        analysis.table
        if analysis.weights is None
        else analysis.table.loc[analysis.table.index.repeat(analysis.table.n)]
    )
    rows = table[table.arm == quantity.level]
    if "died" in rows:
        curve = sm.SurvfuncRight(rows.y, rows.died)
        steps = np.searchsorted(curve.surv_times, TIME, "right")
        survival = np.append(1, curve.surv_prob[:steps])
        if quantity.scale == "restricted_mean":
            return survival @ np.diff([0, *curve.surv_times[:steps], TIME])
        return 1 - survival[-1]
    if quantity.outcome_level is not None:
        return (rows.y == int(quantity.outcome_level)).mean()
    if quantity.scale == "rate":
        return rows.y.sum() / rows["size"].sum()
    return rows.y.mean() / (5 if analysis.family == "binomial" else 1)


@pytest.mark.parametrize("seed", first_quick(range(3 * len(FAMILIES)), len(FAMILIES)))
def test_findings_risks_and_crude_figures(seed):
    analysis = drawn(seed)
    run, other = analysis.run(), rewritten(analysis).run()
    regression = run.results.models[0].regression
    assert (other.mle.status, other.mle.loglik) == (run.mle.status, approx(run.mle.loglik, abs=1e-4))
    assert (other.mle.sandwich is None, alarms(other)) == (run.mle.sandwich is None, alarms(run))
    for sentence, again in zip(
        run.results.finding_texts("result")[:2], other.results.finding_texts("result"), strict=False
    ):
        (words, figures), (other_words, other_figures) = parted(sentence), parted(in_first_words(again))
        assert (other_words, other_figures) == (words, approx(figures, rel=0.01))  # a last printed digit
    for label, quantity in regression.quantities.items():
        estimate = run.mle.derived[label]
        if quantity.contrast == "value":
            assert regression.observed.figures[label].estimate == approx(own_figure(analysis, quantity))
            assert estimate.estimate is not None
        if (quantity.contrast, quantity.scale) == ("value", "risk"):
            assert all(0 <= value <= 1 for value in (estimate.estimate, *(estimate.wald or ())))


@pytest.mark.slow
def test_data_drawn_as_modelled_seldom_raise_an_alarm():
    # Each run has up to four checks at 1%, and proportional hazards at 5%: over 6 of 44 has a chance under 1%.
    raised = {seed: found for seed in range(100, 100 + 4 * len(FAMILIES)) if (found := alarms(drawn(seed).run()))}
    assert len(raised) <= 6, raised
