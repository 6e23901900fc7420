"""The tables of discrete latent variables: how the units fall into classes, and what is known of each unit."""

from collections.abc import Iterator

import numpy as np

from workbench.report.names.numbers import ABSENT, fixed, level_text
from workbench.report.tables.text_table import Cells, TextTable, compact_table, model_heading
from workbench.results.records.model_results import DiscreteLatent
from workbench.results.records.run_results import Results

_SURE = 0.9  # a probability


def class_table(results: Results) -> TextTable:
    """Return, for each class, how many units it is expected to have, and how many are likely to be in it."""
    rows: list[Cells] = []
    for model in results.models:
        of_model = [row for name, latent in (model.discrete or {}).items() for row in _class_rows(name, latent)]
        rows += [*model_heading(results, model), *of_model] if of_model else []
    columns = ["Class", "Units at the MLE", "Units, posterior", "Likeliest for", f"Over {_SURE:.0%} for"]
    return compact_table(columns, rows)


def _class_rows(name: str, latent: DiscreteLatent) -> Iterator[Cells]:
    if not (best_known := latent.posterior_probabilities or latent.probabilities):
        return
    probabilities = np.array(best_known, float)
    for position, value in enumerate(latent.classes):
        expected = [
            fixed(np.array(of_units, float)[:, position].sum(), 1) if of_units else ABSENT
            for of_units in (latent.probabilities, latent.posterior_probabilities)
        ]
        likeliest = np.count_nonzero(probabilities.argmax(axis=1) == position)
        sure = np.count_nonzero(probabilities[:, position] > _SURE)
        yield [f"{name} = {value}", *expected, f"{likeliest:,}", f"{sure:,}"]


def unit_table(results: Results, most_rows: int) -> TextTable:
    """Return the class probabilities of the units that are most in doubt, and the first units' latent counts."""
    rows: list[Cells] = []
    for model in results.models:
        of_model = []
        for latent in (model.discrete or {}).values():
            if latent.mean or latent.posterior_mean:
                units = _in_order_of_doubt(latent)
                of_model += [_unit_row(latent, unit) for unit in units[:most_rows]]
                of_model += [[f"… and {len(units) - most_rows:,} more"]] if len(units) > most_rows else []
        rows += [*model_heading(results, model), *of_model] if of_model else []
    columns = ["Unit", "Likeliest class", "Probability at the MLE", "Posterior probability"]
    columns += ["Mean at the MLE", "Posterior mean", f"{level_text(results.level)} credible interval"]
    return compact_table(columns, rows)


def _in_order_of_doubt(latent: DiscreteLatent) -> list[int]:
    best_known = latent.posterior_probabilities or latent.probabilities
    if not best_known:
        return list(range(len(latent.units)))
    return list(np.argsort(np.array(best_known, float).max(axis=1), kind="stable"))


def _unit_row(latent: DiscreteLatent, unit: int) -> Cells:
    if best_known := latent.posterior_probabilities or latent.probabilities:
        likeliest = int(np.array(best_known[unit], float).argmax())
        both_ways = latent.probabilities, latent.posterior_probabilities
        probabilities = [fixed(of_units[unit][likeliest], 3) if of_units else ABSENT for of_units in both_ways]
        return [latent.units[unit], str(latent.classes[likeliest]), *probabilities, ABSENT, ABSENT, ABSENT]
    means = [fixed(of_units[unit], 1) if of_units else ABSENT for of_units in (latent.mean, latent.posterior_mean)]
    ends = latent.posterior_interval[unit] if latent.posterior_interval else None
    interval = f"{fixed(ends[0], 0)} to {fixed(ends[1], 0)}" if ends else ABSENT
    return [latent.units[unit], ABSENT, ABSENT, ABSENT, *means, interval]
