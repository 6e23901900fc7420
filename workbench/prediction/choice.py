"""Which model of a run predicts, and by which route: from its saved formula, or from its study's graph."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing, quoted
from workbench.data import Table, as_table, read_table
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.question import checked_time
from workbench.prediction.from_formula import FormulaRows
from workbench.prediction.output_columns import Prediction, joined, notes_on_rows
from workbench.results.records.descriptions import competing_events
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results
from workbench.results.records.saved_fits import Origin, SavedFit, SavedFits, SavedFormula
from workbench.studies.bundled import bundled_studies, locate_study

if TYPE_CHECKING:
    from workbench.graph.reading.model_graph import ModelGraph
    from workbench.prediction.handwritten.from_graph import GraphRows

_ROBUST_NEEDED = (
    "This model's own standard errors are much too small. Quote robust_low and robust_high, and not low and high."
)

type FittedData = pd.DataFrame | Table | str | PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Chosen:
    """One model of a run, and what the user says of where it came from.

    Attributes
    ----------
    graph
        A hand-written model's graph, if the run is still in memory. Otherwise it is built again from the study.
    study, fitted_data
        The study's file and the table that it was fitted to, where the user names them.
    notes
        On how the model was chosen.
    time
        By which a risk is predicted, if not by the fit's own time.
    """

    results: Results
    model: ModelResult
    fits: SavedFits
    graph: "ModelGraph | None"
    study: str | None
    fitted_data: FittedData
    notes: list[str]
    time: float | None = None

    @property
    def fit(self) -> SavedFit:
        """Return the model's saved maximum, or raise InputError if it has none."""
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
        """Refuse a model that took competing events for censoring, since its risks would be too high."""
        regression = self.model.regression
        column = regression.described_outcome.competing if regression else None
        if column is not None:
            raise InputError(f"This model gives no risk. {competing_events(column)} Then fit it again.")

    def on(self, data: Any) -> "FormulaRows | GraphRows":
        """Return the model on new rows, which are a table or a mapping from names to values."""
        formula = self.fit.formula
        return self._formula_on(formula, data) if formula else self._graph_on(data)

    def _formula_on(self, formula: SavedFormula, data: Any) -> FormulaRows:
        if _is_of_matched_sets(formula):
            raise InputError(
                "A conditional logit leaves out each set's own intercept, so it can predict no risk, and cannot be "
                "scored on other sets. Fit a logit to a cohort."
            )
        if self.time is not None:
            self.check_that_nothing_competes()
        table = as_table(_as_frame(data) if isinstance(data, Mapping) else data, new_rows=True)
        return FormulaRows(self.fit, formula, table, checked_time(self.time))

    def _graph_on(self, data: Any) -> "GraphRows":
        if self.time is not None:
            raise InputError(
                "--time is for a formula's time to an event, and this model is written by hand. Leave it out."
            )
        # These bring PyMC, which a formula's predictions do without.
        from workbench.prediction.handwritten.from_graph import GraphRows
        from workbench.prediction.handwritten.new_data import rows_and_settings
        from workbench.prediction.handwritten.same_model import check_same_model

        fit, graph = self.fit, self.graph
        if graph is None:
            graph, fitted_table = _rebuilt(self.model, fit, self.fits.origin, self.study, self.fitted_data)
            check_same_model(graph.compiled, fit, self.model.mle, self.results.provenance.seed)
        else:
            fitted_table = None if self.fitted_data is None else as_table(self.fitted_data)
        if isinstance(data, Mapping):
            table, settings = rows_and_settings(graph, data)
            return GraphRows(graph, fit, table, settings, fitted_table=None)
        return GraphRows(graph, fit, as_table(data, new_rows=True), settings=None, fitted_table=fitted_table)


def best_model(results: Results) -> tuple[ModelResult, list[str]]:
    """Return the run's only model, or that with the lowest AIC and a note that says so.

    Raises
    ------
    InputError
        If the models cannot all be ranked against each other.
    """
    if len(results.models) == 1:
        return results.models[0], []
    ranked = [model for model in results.models if model.mle.ranking_aic is not None]
    if len(results.comparable) != 1 or not ranked:
        names = listing((quoted(model.name) for model in results.models), 40, "or")
        raise InputError(f"These models cannot be ranked against each other. Choose one with --model: {names}.")
    best = min(ranked, key=lambda model: round(model.mle.ranking_aic or 0.0, 6))  # so that a tie goes to the first
    return best, [f"Predicting with {quoted(best.name)}, which has the lowest AIC. --model chooses another."]


class Predicted(NamedTuple):
    """New rows with their predicted means and intervals."""

    frame: pd.DataFrame
    notes: list[str]  # on the model and the columns
    notes_on_rows: list[str]  # which count among these rows


class Predictor:
    """Predicts with one model, for any number of tables.

    Parameters
    ----------
    load_draws
        Returns the model's saved posterior. It is called only if that is sound.

    Attributes
    ----------
    notes
        For the user, and true of whatever rows are predicted.

    Raises
    ------
    InputError
        If the model can predict nothing.
    """

    def __init__(self, chosen: Chosen, load_draws: Callable[[], Any]) -> None:
        fit = chosen.fit
        chosen.check_that_nothing_competes()
        if fit.formula and fit.formula.case_control and not _is_of_matched_sets(fit.formula):
            raise InputError(
                "This run is of a case-control sample, whose share of events was set by its design, so it can predict "
                "no risk. Fit the model to a cohort. `workbench validate` still shows how well it ranks other rows."
            )
        self.chosen = chosen
        self._draws, notes_on_draws = _sound_draws(chosen.model, load_draws)
        self.notes = [*chosen.notes, *notes_on_draws, *_notes_on_intervals(chosen, self._draws is not None)]

    def predict(self, data: Any) -> Predicted:
        """Return a table's predictions, or those of a mapping from the names of columns or of pm.Data to values.

        Raises
        ------
        InputError
            If the rows do not suit the model.
        """
        rows = self.chosen.on(data)
        with np.errstate(all="ignore"):  # a separated fit's predictors overflow on purpose
            predictions = rows.predict(self._draws, self.chosen.results.level)
        frame, notes_on_columns = joined(rows.table, predictions)
        notes = [*self.notes, *rows.table.notes_for_terminal(), *notes_on_columns]
        return Predicted(frame, notes, [*_notes_on_gaps(self.chosen.fit, predictions), *notes_on_rows(predictions)])


def _notes_on_intervals(chosen: Chosen, has_draws: bool) -> Iterator[str]:
    fit = chosen.fit
    if fit.is_at_barrier:
        yield "The MLE has no interval: a stratum with no event holds it where its curvature is no guide."
    if fit.sandwich:
        note = "low and high use robust standard errors." if fit.sandwich.asked else _ROBUST_NEEDED
        if has_draws and chosen.model.is_weighted:
            note += " The posterior's columns are from the pseudo-posterior, rescaled to those."
        elif has_draws:
            note += " The posterior's columns assume that the model is right."
        yield note


def _sound_draws(model: ModelResult, load_draws: Callable[[], Any]) -> tuple[Any, list[str]]:
    """Return the saved posterior, or None if there is none to use, and any note on it."""
    if model.posterior and model.posterior.status != "ok":
        return None, [f"The posterior's columns are left out. {model.posterior.message}"]
    if not model.posterior or not model.posterior.file:
        return None, []
    draws = load_draws()
    if "thinned_by" not in draws.posterior.attrs:
        return draws, []
    count = draws.posterior.sizes["chain"] * draws.posterior.sizes["draw"]
    return draws, [f"The posterior's columns rest on the {count:,} draws of the groups' effects that were saved."]


def _notes_on_gaps(fit: SavedFit, predictions: Mapping[str, Prediction]) -> list[str]:
    """Return the reasons why rows that have every input still lack a prediction, or an interval."""

    def lacks(column: str) -> Array:
        return np.asarray(np.isnan([prediction.columns[column] for prediction in predictions.values()]).any(axis=0))

    without_mean = int(lacks("mean").sum())
    without_interval = int((lacks("low") & ~lacks("mean")).sum())
    notes = []
    if without_mean and fit.formula and fit.formula.baseline:
        notes.append(
            f"No risk is given for {counted(without_mean, 'row')}. A Cox model has none before the first event, or "
            f"after the last follow-up ({max(fit.formula.baseline.ends):g}, or its stratum's own), or where a "
            "coefficient has no estimate."
        )
    elif without_mean:
        levels = ", at one or more levels of the outcome" if len(predictions) > 1 else ""
        notes.append(
            f"No MLE is given for {counted(without_mean, 'row')}{levels}: it rests on coefficients that have no finite "
            "estimate."
        )
    if fit.sandwich and without_interval:
        notes.append(
            f"No interval is given for {counted(without_interval, 'row')}: too few rows or clusters bear on it."
        )
    return notes


def _as_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError:
        raise InputError("For a formula, give each column as a list of values, all of one length.") from None


def _rebuilt(
    model: ModelResult, fit: SavedFit, origin: Origin, study: str | None, fitted_data: FittedData
) -> tuple["ModelGraph", Table | None]:
    """Return the model's graph and its table, by running its study again.

    That runs the study's code. So a saved run may itself name only a bundled study, and the user must name any other.
    """
    if study is None and origin.bundled not in bundled_studies():
        raise InputError(
            "This run is of a hand-written study, and predicting runs that study's code. Name its file with --study."
        )
    from workbench.common.threads import repeatable_numerics
    from workbench.graph.reading.model_graph import ModelGraph
    from workbench.studies.loader import load_study

    loaded = load_study(*locate_study(study or origin.bundled or ""), None, table=_fitted_table(origin, fitted_data))
    declaration = next((declared for declared in loaded.declarations if declared.name == model.name), None)
    if declaration is None:
        raise InputError(f"That study has no model called {model.name}. Name the study that this run came from.")
    with repeatable_numerics():
        return ModelGraph(replace(declaration, guesses=fit.guesses or {})), loaded.table


def _fitted_table(origin: Origin, given: FittedData) -> Table | None:
    """Return the table that the study was fitted to, or None if the study finds its own."""
    if isinstance(given, str | PathLike):
        return read_table(Path(given), origin.sheet)
    if given is not None:
        return as_table(given)
    if origin.data and not Path(origin.data).exists():
        raise InputError(
            f"The study was fitted to {origin.data}, which is not there now. Name that table with --fitted-data."
        )
    return read_table(Path(origin.data), origin.sheet) if origin.data else None


def _is_of_matched_sets(formula: SavedFormula) -> bool:
    family = FAMILIES.get(formula.family)  # an unknown one is refused when the formula is read
    return family is not None and family.kind.strata_are_matched_sets
