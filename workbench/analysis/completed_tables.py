"""Get the completed tables of --impute or --imputed, and read each model on all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.progress import Progress
from workbench.fitting.derived.exposures import with_amounts_fixed
from workbench.fitting.pooled.pooled_fit import read_tables
from workbench.formula.builder import regression_of
from workbench.formula.missing_values.stacked_tables import Stack
from workbench.formula.plan import Completion
from workbench.graph.reading.model_graph import ModelGraph
from workbench.imputation.tables import Imputed, impute
from workbench.options import Options

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers


@dataclass(frozen=True, eq=False)
class CompletedTables:
    """A run's completed tables. Their frames have one index, as has the table with its gaps in `completion`."""

    completion: Completion
    frames: Sequence[pd.DataFrame]
    row_names: Sequence[Callable[[int], str] | None]  # for messages, where each table has rows of its own in the file
    imputed: Imputed | None  # how they were drawn, unless they came from the file

    @cached_property
    def imputed_rows(self) -> dict[str, Array]:
        """The rows whose value was imputed, by each column that has any."""
        is_imputed = self.completion.observed.isna() & self.frames[0].notna()
        return {str(name): rows.to_numpy() for name, rows in is_imputed.items() if rows.any()}

    def read(self, graph: ModelGraph, options: Options) -> list[ModelGraph]:
        """Return a planned model's graph on each table."""
        planned = regression_of(graph.declaration)
        assert planned
        regression = replace(with_amounts_fixed(planned), imputed=self.imputed_rows)
        regressions = []
        for number, table in enumerate(zip(self.frames, self.row_names, strict=True), 1):
            try:
                regressions.append(regression.on_frame(*table))
            except InputError as error:
                raise InputError(f"This holds in completed table {number} of {len(self.frames)}. {error}") from None
        return read_tables(graph.declaration, regressions, options)


def check_options(completion: Completion, options: Options) -> None:
    """Refuse the refits that have no meaning over several completed tables."""
    flag = "--imputed" if isinstance(completion, Stack) else "--impute"
    if options.validate:
        raise InputError(
            f"--validate cannot go with {flag}: values that were imputed with the outcome would flatter its scores. "
            "Leave one out, or score the fit on other rows with workbench validate."
        )
    if options.simulate:
        raise InputError(
            f"--simulate cannot go with {flag}, since simulated data would have no missing values. Leave one out."
        )


def completed_tables(
    completion: Completion, seed: int, workers: "Workers | None", progress: Progress
) -> CompletedTables:
    """Return the tables of the file, or else draw them."""
    if isinstance(completion, Stack):
        rows = [table.to_fit.variables for table in completion.tables]
        return CompletedTables(completion, [each.frame for each in rows], [each.where for each in rows], None)
    assert workers
    imputed = impute(completion, seed, workers, progress)
    return CompletedTables(completion, imputed.frames, [None] * completion.count, imputed)
