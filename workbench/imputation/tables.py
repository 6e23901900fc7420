"""Complete a table several times.

1. Find each incomplete column's units, and start them at the stand-ins, which are values that were observed.
2. Read the imputation model from its graph.
3. Run one pilot chain, which settles, shapes the columns' models and learns how many candidates each unit needs.
4. From its end, run a chain for each table, until they have all forgotten that start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array, random_stream
from workbench.common.errors import InputError
from workbench.common.progress import Progress
from workbench.formula.builder import declare
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import as_factor
from workbench.formula.missing_values.to_impute import ToImpute
from workbench.formula.missing_values.trial_rows import MOST_REDRAWS, rows_to_blame
from workbench.graph.reading.model_graph import ModelGraph
from workbench.imputation.chain import Chain, Sweep
from workbench.imputation.columns import IncompleteColumn
from workbench.imputation.conditions import given_amounts, given_rows
from workbench.imputation.convergence import LEAST_SWEEPS, persistence, sweeps_needed
from workbench.imputation.features import Features
from workbench.imputation.outcome_model import outcome_model
from workbench.imputation.table_job import Round, TableJob
from workbench.resampling.tasks import Workers

_STAGE = 4  # sweeps of the pilot, after which its candidates are tuned
_MOST_STAGES = 15  # in which it may settle
_SETTLED = 1.5  # a drift from one stage to the next that may be chance


@dataclass(frozen=True, eq=False)
class Imputed:
    """The completed tables, and how they were reached.

    Attributes
    ----------
    columns
        Those that had gaps.
    traces
        For each of them that was drawn, `IncompleteColumn.summary` by table and sweep.
    sweeps, persistence
        How many sweeps each table had after the pilot's, and the greatest correlation from one to the next.
    """

    frames: list[pd.DataFrame]
    columns: list[IncompleteColumn]
    traces: dict[str, Array]
    sweeps: int
    persistence: float


def impute(task: ToImpute, seed: int, workers: Workers, progress: Progress) -> Imputed:
    """Return the completed tables. The seed alone decides them, whichever workers draw them."""
    groupings = _groupings(task)
    columns = [IncompleteColumn.of(task.observed[name], name in task.labels, groupings) for name in task.incomplete]
    drawn = [column for column in columns if column.missing.size]  # the others' groups all show their value
    _check_clusters(task, drawn)
    if not drawn:
        return Imputed([_completed(task.observed, columns, np.empty(0))] * task.count, columns, {}, 0, 0.0)

    rng = random_stream(seed, "imputation's pilot")
    with progress.stage("Imputing: the pilot"):
        start = _start(task, columns, drawn, rng)
        pilot = _chain(task, _completed(task.observed, columns, np.concatenate(start)), drawn, start, groupings)
        stage = _stage(pilot, rng)
        for _ in range(2):  # a shape that is chosen from the start's values would keep their errors
            stage = _settle(pilot, stage, rng)
            pilot.reshape()
        _stage(pilot, rng)

    so_far: Round | None = None
    taken, needed = 0, LEAST_SWEEPS
    while taken < needed:
        job = TableJob(pilot, len(drawn), needed - taken, seed, so_far)
        with progress.stage(f"Imputing: sweeps {taken + 1} to {needed}", task.count) as advance:
            so_far = job.round_of(workers.run(job, task.count, advance))
        correlation = persistence(so_far.statistics, so_far.shares_staying)
        taken, needed = needed, min(sweeps_needed(correlation), 4 * needed)  # few sweeps may overstate the need

    assert so_far
    traces = {column.name: so_far.statistics[..., i] for i, column in enumerate(drawn)}
    frames = [_completed(task.observed, columns, imputed) for imputed in so_far.imputed]
    return Imputed(frames, columns, traces, taken, correlation)


def _start(
    task: ToImpute, columns: Sequence[IncompleteColumn], drawn: Sequence[IncompleteColumn], rng: np.random.Generator
) -> list[Array]:
    """Return a value for each unit that lacks one. A stand-in suits its own row, and may not suit its whole group."""
    stand_ins = task.model.variables
    start = [column.of_missing_units(stand_ins.frame[column.name]) for column in drawn]
    for _ in range(MOST_REDRAWS):
        frame = _completed(task.observed, columns, np.concatenate(start))
        blamed = rows_to_blame(frame, stand_ins.memory, task.model.formula.predictors)
        redrawn = [np.bincount(column.unit_of_row, blamed[column.name])[column.missing] > 0 for column in drawn]
        if not any(units.any() for units in redrawn):
            break
        for column, values, units in zip(drawn, start, redrawn, strict=True):
            values[units] = rng.choice(column.observed, units.sum())
    return start


def _stage(pilot: Chain, rng: np.random.Generator) -> list[Sweep]:
    sweeps = [pilot.sweep(rng, is_afresh=number == 0) for number in range(_STAGE)]
    pilot.tune(sweeps)
    return sweeps


def _settle(pilot: Chain, stage: list[Sweep], rng: np.random.Generator) -> list[Sweep]:
    """Go on from this stage until one is much like the one before it, and return that."""
    for _ in range(_MOST_STAGES):
        before, stage = stage, _stage(pilot, rng)
        if pilot.drift(before, stage) < _SETTLED:
            break
    return stage


def _completed(observed: pd.DataFrame, columns: Sequence[IncompleteColumn], imputed: Array) -> pd.DataFrame:
    """Return the table with these values, which are given one column after another."""
    frame = observed.copy(deep=False)
    ends = np.cumsum([len(column.missing) for column in columns])
    for column, values in zip(columns, np.split(imputed, ends[:-1]), strict=True):
        frame[column.name] = column.cells(column.completed(values)[column.unit_of_row])
    return frame


def _groupings(task: ToImpute) -> dict[str, Array]:
    """Return the rows' codes under each way in which they are grouped, by its name."""
    regression = task.model
    groupings = {grouping.name: grouping.factor.codes for grouping in regression.groupings}
    for name in columns_of(regression.formula.strata):
        groupings.setdefault(name, pd.factorize(regression.variables.frame[name])[0])
    if task.clusters:
        groupings.setdefault(*task.clusters)
    return groupings


def _check_clusters(task: ToImpute, columns: Sequence[IncompleteColumn]) -> None:
    """Refuse to impute a value for each cluster under a model in which nothing else could make its rows alike."""
    for column in columns:
        if task.clusters and column.grouping == task.clusters.name and task.model.kind.has_reference_level:
            raise InputError(
                f"{column.name} has one value for each {column.grouping}, and a categorical model has no effects of "
                f"clusters. Whatever else a cluster's rows share would be imputed into {column.name}. Impute with "
                "another program and use --imputed, or leave --impute out."
            )


def _chain(
    task: ToImpute,
    frame: pd.DataFrame,
    columns: list[IncompleteColumn],
    start: list[Array],
    groupings: dict[str, Array],
) -> Chain:
    """Return the chain that begins at this table."""
    regression = task.model.on_frame(frame)
    names = [column.name for column in columns]
    causes = [regression, regression.of_competing_cause()] if regression.response.competing_event else [regression]
    frail = task.clusters if task.has_frailties else None
    outcomes = [outcome_model(ModelGraph(declare("imputation", each)).compiled, each, names, frail) for each in causes]

    terms = [*(term for part in regression.formula.parts.values() for term in part.terms)]
    terms += [effect for random in regression.formula.random for effect in random.effects]
    complete = [name for name in columns_of(tuple(node for term in terms for node in term)) if name not in names]
    labels = {name: as_factor(frame[name].array).codes for name in complete if name in task.labels}
    amounts = [frame[name].to_numpy(float) for name in complete if name not in task.labels]
    clocks = [*amounts, *labels.values()]
    rows = {each.name: given_rows(regression, each.unit_of_row, clocks) for each in columns if each.grouping}
    amounts += given_amounts(regression)
    features = Features(columns, amounts, list(labels.values()), list(groupings.values()), rows)
    return Chain(columns, start, outcomes, {name: _quick_cells(frame[name]) for name in complete}, features)


def _quick_cells(column: pd.Series) -> Any:
    return column.to_numpy() if pd.api.types.is_numeric_dtype(column) else pd.Categorical(column)
