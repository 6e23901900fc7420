"""Which model of a run predicts, and by which route."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.errors import InputError
from workbench.prediction.columns import joined
from workbench.prediction.from_formula import predict_formula, read_for_formula
from workbench.results.fits import Origin, SavedFits
from workbench.results.records import ModelResult, Results
from workbench.studies.catalogue import bundled, locate
from workbench.tables import Table, as_table, read_table
from workbench.words import counted, listing, quoted

if TYPE_CHECKING:
    from workbench.graph.reading import ModelGraph


type FittedData = pd.DataFrame | Table | str | PathLike[str] | None


def best_model(results: Results) -> tuple[ModelResult, list[str]]:
    if len(results.models) == 1:
        return results.models[0], []
    ranked = [model for model in results.models if model.mle.aic is not None]
    if len(results.comparable) != 1 or not ranked:
        names = listing((quoted(model.name) for model in results.models), 40, "or")
        raise InputError(f"These models cannot be ranked against each other. Choose one with --model: {names}.")
    best = min(ranked, key=lambda model: round(model.mle.aic or 0.0, 6))
    return best, [f"Predicting with {quoted(best.name)}, which has the lowest AIC. --model chooses another."]


def predict(
    results: Results,
    model: ModelResult,
    fits: SavedFits,
    data: Any,
    draws: Callable[[], Any],
    graph: "ModelGraph | None",
    study: str | None,
    fitted_data: FittedData,
) -> tuple[pd.DataFrame, list[str]]:
    fit = fits.models.get(model.name)
    if fit is None and model.mle.parameters:
        raise InputError(
            f"The fit of {model.name} was not saved in a form to predict from. The fault is ours: please report it."
        )
    if fit is None:
        raise InputError(
            f"{model.name} has no maximum likelihood fit to predict from: its status is {model.mle.status}."
        )
    notes, sampled = [], None
    if model.posterior and model.posterior.status != "ok":
        notes.append(f"The posterior's columns are left out. {model.posterior.message}")
    elif model.posterior and model.posterior.file:
        sampled = draws()
    if fit.formula:
        table = read_for_formula(
            fit.formula, as_table(_as_frame(data) if isinstance(data, Mapping) else data, new_rows=True)
        )
        predictions = {"": predict_formula(fit, fit.formula, table, sampled, results.level)}
    else:
        from workbench.prediction.from_graph import predict_graph
        from workbench.prediction.new_data import rows_and_settings
        from workbench.prediction.same_model import check_same_model

        if graph is None:
            graph, fitted = _rebuilt(model, fits.origin, study, fitted_data)
            check_same_model(graph.compiled, fit, model.mle, results.provenance.seed)
        else:
            fitted = None if fitted_data is None else as_table(fitted_data)
        if isinstance(data, Mapping):
            table, settings = rows_and_settings(graph, data)
            predictions = predict_graph(graph, fit, table, settings, None, sampled, results.level)
        else:
            table = as_table(data, new_rows=True)
            predictions = predict_graph(graph, fit, table, None, fitted, sampled, results.level)
    notes = table.said() + notes
    if undetermined := int(np.isnan([p.at_mle[0] for p in predictions.values()]).any(axis=0).sum()):
        notes.append(
            f"No MLE is given for {counted(undetermined, 'row')}: "
            f"it rests on coefficients that have no finite estimate."
        )
    frame, more = joined(table, predictions)
    return frame, notes + more


def _as_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError:
        raise InputError("For a formula, give each column as a list of values, all of one length.") from None


def _rebuilt(
    model: ModelResult, origin: Origin, study: str | None, fitted_data: FittedData
) -> tuple["ModelGraph", Table | None]:
    """Running a study runs its code, so a saved run may name only a bundled one."""
    if study is None and origin.bundled not in bundled():
        raise InputError(
            "This run is of a hand-written study, and predicting runs that study's code. Name its file with --study."
        )
    from workbench.density.threads import numerics
    from workbench.graph.reading import ModelGraph
    from workbench.studies.loader import load_study

    loaded = load_study(*locate(study or origin.bundled or ""), None, table=_fitted_table(origin, fitted_data))
    declaration = next((d for d in loaded.declarations if d.name == model.name), None)
    if declaration is None:
        raise InputError(f"That study has no model called {model.name}. Name the study that this run came from.")
    with numerics():
        return ModelGraph(declaration), loaded.table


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
