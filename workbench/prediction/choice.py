"""Which model of a run predicts, and by which route."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.common.errors import InputError
from workbench.common.words import counted, listing, quoted
from workbench.data import Table, as_table, read_table
from workbench.formula.families.catalogue import MATCHED
from workbench.formula.question import checked_time
from workbench.prediction.from_formula import FormulaRows
from workbench.prediction.output_columns import joined
from workbench.results.records.descriptions import competing_events
from workbench.results.records.run_results import ModelResult, Results
from workbench.results.records.saved_fits import Origin, SavedFit, SavedFits
from workbench.studies.bundled import bundled_studies, locate_study

if TYPE_CHECKING:
    from workbench.graph.reading.model_graph import ModelGraph
    from workbench.prediction.handwritten.from_graph import GraphRows

_UNASKED = (
    "This model's own standard errors are much too small. Quote robust_low and robust_high, and not low and high."
)

type FittedData = pd.DataFrame | Table | str | PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Chosen:
    """One model of a run, and what the user says of where it came from."""

    results: Results
    model: ModelResult
    fits: SavedFits
    graph: "ModelGraph | None"  # in a run that was not loaded from disk
    study: str | None
    fitted_data: FittedData
    notes: list[str]
    time: float | None = None

    @property
    def fit(self) -> SavedFit:
        model = self.model
        if fit := self.fits.models.get(model.name):
            return fit
        if model.mle.parameters:
            raise InputError(
                f"The fit of {model.name} was not saved in a form to predict from. The fault is ours: please report it."
            )
        raise InputError(
            f"{model.name} has no maximum likelihood fit to predict from: its status is {model.mle.status}."
        )

    def check_that_nothing_competes(self) -> None:
        regression = self.model.regression
        if regression and (column := regression.described_outcome.competing) is not None:
            raise InputError(f"This model gives no risk. {competing_events(column)} Then fit it again.")

    def on(self, data: Any) -> "FormulaRows | GraphRows":
        fit, graph = self.fit, self.graph
        if fit.formula and fit.formula.family == MATCHED:
            raise InputError(
                "A conditional logit leaves out each set's own intercept, so it "
                "can predict no risk, and cannot be scored "
                "on other sets. Fit a logit to a cohort."
            )
        if fit.formula:
            if self.time is not None:
                self.check_that_nothing_competes()
            table = as_table(_as_frame(data) if isinstance(data, Mapping) else data, new_rows=True)
            return FormulaRows(fit, fit.formula, table, checked_time(self.time))
        if self.time is not None:
            raise InputError(
                "--time is for a formula's time to an event, and this model is written by hand. Leave it out."
            )
        from workbench.prediction.handwritten.from_graph import GraphRows
        from workbench.prediction.handwritten.new_data import rows_and_settings
        from workbench.prediction.handwritten.same_model import check_same_model

        if graph is None:
            graph, fitted = _rebuilt(self.model, fit, self.fits.origin, self.study, self.fitted_data)
            check_same_model(graph.compiled, fit, self.model.mle, self.results.provenance.seed)
        else:
            fitted = None if self.fitted_data is None else as_table(self.fitted_data)
        if isinstance(data, Mapping):
            return GraphRows(graph, fit, *rows_and_settings(graph, data), None)
        return GraphRows(graph, fit, as_table(data, new_rows=True), None, fitted)


def best_model(results: Results) -> tuple[ModelResult, list[str]]:
    if len(results.models) == 1:
        return results.models[0], []
    ranked = [model for model in results.models if model.mle.aic is not None]
    if len(results.comparable) != 1 or not ranked:
        names = listing((quoted(model.name) for model in results.models), 40, "or")
        raise InputError(f"These models cannot be ranked against each other. Choose one with --model: {names}.")
    best = min(ranked, key=lambda model: round(model.mle.aic or 0.0, 6))
    return best, [f"Predicting with {quoted(best.name)}, which has the lowest AIC. --model chooses another."]


def predict(chosen: Chosen, data: Any, draws: Callable[[], Any]) -> tuple[pd.DataFrame, list[str]]:
    model, fit, notes, sampled = chosen.model, chosen.fit, [], None
    chosen.check_that_nothing_competes()
    if fit.formula and fit.formula.case_control and fit.formula.family != MATCHED:
        raise InputError(
            "This run is of a case-control sample, whose share of events was set by its design, so it can predict no "
            "risk. Fit the model to a cohort. `workbench validate` still shows how well it ranks other rows."
        )
    if model.posterior and model.posterior.status != "ok":
        notes.append(f"The posterior's columns are left out. {model.posterior.message}")
    elif model.posterior and model.posterior.file:
        sampled = draws()
        if "thinned_by" in sampled.posterior.attrs:
            count = sampled.posterior.sizes["chain"] * sampled.posterior.sizes["draw"]
            notes.append(f"The posterior's columns rest on the {count:,} draws of the groups' effects that were saved.")
    rows = chosen.on(data)
    predictions = rows.predict(sampled, chosen.results.level)
    lacks = {name: np.isnan([p.columns[name] for p in predictions.values()]).any(axis=0) for name in ("mean", "low")}
    if (count := int(lacks["mean"].sum())) and fit.formula and fit.formula.baseline:
        notes.append(
            f"No risk is given for {counted(count, 'row')}. A Cox model has none "
            "before the first event, or after the last "
            f"follow-up ({max(fit.formula.baseline.ends):g}, or its stratum's "
            "own), or where a coefficient has no estimate."
        )
    elif count:
        notes.append(
            f"No MLE is given for {counted(count, 'row')}: it rests on coefficients that have no finite estimate."
        )
    if fit.is_at_barrier:
        notes.append("The MLE has no interval: a stratum with no event holds it where its curvature is no guide.")
    if fit.sandwich and (count := int((lacks["low"] & ~lacks["mean"]).sum())):
        notes.append(f"No interval is given for {counted(count, 'row')}: too few rows or clusters bear on it.")
    if fit.sandwich:
        leading = "low and high use the sandwich." if fit.sandwich.asked else _UNASKED
        notes.append(leading + " The posterior's columns take the model at its word." * (sampled is not None))
    frame, more = joined(rows.table, predictions)
    return frame, [*chosen.notes, *rows.table.said(), *notes, *more]


def _as_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError:
        raise InputError("For a formula, give each column as a list of values, all of one length.") from None


def _rebuilt(
    model: ModelResult, fit: SavedFit, origin: Origin, study: str | None, fitted_data: FittedData
) -> tuple["ModelGraph", Table | None]:
    """Running a study runs its code, so a saved run may name only a bundled one."""
    if study is None and origin.bundled not in bundled_studies():
        raise InputError(
            "This run is of a hand-written study, and predicting runs that study's code. Name its file with --study."
        )
    from workbench.common.threads import repeatable_numerics
    from workbench.graph.reading.model_graph import ModelGraph
    from workbench.studies.loader import load_study

    loaded = load_study(*locate_study(study or origin.bundled or ""), None, table=_fitted_table(origin, fitted_data))
    declaration = next((d for d in loaded.declarations if d.name == model.name), None)
    if declaration is None:
        raise InputError(f"That study has no model called {model.name}. Name the study that this run came from.")
    with repeatable_numerics():
        return ModelGraph(replace(declaration, guesses=fit.guesses or {})), loaded.table


def _fitted_table(origin: Origin, given: FittedData) -> Table | None:
    """None if the study finds its own."""
    if isinstance(given, str | PathLike):
        return read_table(Path(given), origin.sheet)
    if given is not None:
        return as_table(given)
    if origin.data and not Path(origin.data).exists():
        raise InputError(
            f"The study was fitted to {origin.data}, which is not there now. Name that table with --fitted-data."
        )
    return read_table(Path(origin.data), origin.sheet) if origin.data else None
