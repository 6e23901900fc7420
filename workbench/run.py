"""`Run`, which is the user's hold on a set of fitted models, and `load`. A saved run opens without PyMC.

The docstrings here are the reference in docs/python.md. Their examples continue from those in api.py.
"""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.common.errors import InputError, suggestion
from workbench.common.progress import Progress
from workbench.common.turns import in_turn
from workbench.common.value_checks import python_scalar, truth_of
from workbench.options import Options, Request, options_from, request_from
from workbench.results.draw_groups import DrawRequest
from workbench.results.main_models import with_main_model
from workbench.results.records.mle_results import Mle
from workbench.results.records.model_results import ModelResult
from workbench.results.records.posterior_results import Posterior
from workbench.results.records.private import Inputs, Key
from workbench.results.records.run_results import Results
from workbench.results.store import run_folder
from workbench.run_files import Drawer, RunFiles, with_findings
from workbench.saved_run import SavedRun

if TYPE_CHECKING:
    import pandas as pd

    from workbench.analysis.study import Analysis
    from workbench.data import Table
    from workbench.prediction.choice import Chosen, Predictor
    from workbench.report.export.paper import Validations
    from workbench.scored_cohort import ScoredCohort


class Run:
    """The results of fitting one or more models, as `fit`, `compare`, `regress` and `load` return them.

    Printing a run gives its findings and main tables, and a notebook displays it as its report. `run[name]` is the
    record of the model with that name, label or number. The examples below use the run of the example of `regress`.

    Examples
    --------
    >>> print(run["died ~ arm"].n)
    200
    """

    def __init__(
        self, source: "Analysis | SavedRun", progress: Progress | None = None, drawer: Drawer | None = None
    ) -> None:
        self._source = source
        self._files = RunFiles(source, progress or Progress(), drawer)
        # A saved run's are as its results.json has them, and so with their labels if an earlier release wrote it.
        self._results = with_findings(source.results) if isinstance(source, SavedRun) else self._files.results

    def __getitem__(self, name: str) -> ModelResult:
        models = self.results.models
        matches = [model for model in models if model.name == name]
        matches += [model for model in models if model.label == name]
        matches += [model for number, model in enumerate(models, 1) if str(name) == str(number)]
        if not matches:
            names = [model.name for model in models]
            raise InputError(
                f"This run has no model called {name}.{suggestion(name, names)} It has: {'; '.join(names)}."
            )
        return matches[0]

    def _named_or_only(self, name: str | None) -> ModelResult:
        if name is not None:
            return self[name]
        first, *others = self.results.models
        if others:
            raise InputError(f"This run has several models. Name one, such as {first.name!r}.")
        return first

    @property
    def results(self) -> Results:
        """All of results.json, as frozen records whose attributes are its keys."""
        return self._results

    @property
    def options(self) -> Options | None:
        """The options of the run, as attributes named like the keywords of `fit`. It is None before release 0.3.0.

        `jobs` and `scheduler` are not kept, and are None. Nor are clusters that were given as labels: `cluster` is
        then `"<a label for each row>"`. Where the report numbers a group or a stratum, so does `derive`.

        Examples
        --------
        >>> print(run.options.seed, run.options.sample)
        2015 False
        """
        saved = self.results.options
        return None if saved is None else options_from(saved)

    @property
    def request(self) -> Request | None:
        """What was asked of `regress` or `workbench fit`. It is None for PyMC models, and before release 0.3.0.

        Its attributes are `formulas`, `families`, `links`, `weights`, `sampling_weights`, `sampling_strata`,
        `propensity`, `priors`, `effects`, `by`, `time`, `case_control` and `cluster`. Where the report numbers a
        stratum, so does `priors`.
        """
        saved = self.results.options
        if saved is None or not self.results.formulas:
            return None
        return request_from(self.results.formulas, saved)

    @property
    def mle(self) -> Mle:
        """The maximum likelihood fit of the only model. With several models, use `run[name].mle`."""
        return self._named_or_only(None).mle

    @property
    def posterior(self) -> Posterior | None:
        """The summary of the only model's posterior, or None if it was not sampled. See also `draws`."""
        return self._named_or_only(None).posterior

    @property
    def estimates(self) -> "pd.DataFrame":
        """A DataFrame with a row for each parameter and derived quantity, indexed by model and name.

        Each interval is a pair of columns, such as `profile_low` and `profile_high`. The one that the report quotes
        is in `reported_low` and `reported_high`, with its `reported_estimate`, `reported_kind` and `reported_reason`.
        The posterior's columns begin with `posterior_`.

        Examples
        --------
        >>> print(run.estimates.loc[("died ~ arm", "arm[T.b]"), "reported_kind"])
        profile
        """
        from workbench.results.dataframes import estimate_frame

        return estimate_frame(self.results)

    @property
    def effects(self) -> "pd.DataFrame":
        """A DataFrame with a row for each mean, difference and ratio of the effects that `effect=` named.

        It is indexed by model, effect, level, subgroup and measure, and has columns like those of `estimates`.
        """
        from workbench.results.dataframes import effect_frame

        return effect_frame(self.results)

    @property
    def comparison(self) -> "pd.DataFrame":
        """A DataFrame with a row for each model: its status, size, log-likelihood, criteria and rank."""
        from workbench.results.dataframes import comparison_frame

        return comparison_frame(self.results)

    @property
    def lr_tests(self) -> "pd.DataFrame":
        """A DataFrame with a row for each likelihood ratio test, of a `null` model against an `alternative`.

        The p-value that the report quotes is `reported_p`, with its `reported_kind` and `reported_reason`.
        `reported_analytic` is the best kind that needs no simulation.
        """
        from workbench.results.dataframes import test_frame

        return test_frame(self.results)

    @property
    def group_labels(self) -> Key:
        """By grouping, the label for which each number in the report stands. It is as private as the table."""
        return self._files.group_labels

    @property
    def html(self) -> str:
        """The report, as one page that works offline."""
        return self._files.html

    def classes(self, model: str | None = None) -> "pd.DataFrame":
        """Return what the data say of each value of a model's discrete latent variables.

        Parameters
        ----------
        model : str, optional
            The model's name, which may be left out if the run has only one.

        Returns
        -------
        pandas.DataFrame
            A row for each unit, such as `present[3]`. Its `mean`, and its probability of each class as `p[0]`, `p[1]`
            and so on, are those at the MLE. The posterior's have `posterior_` before their names. A count has
            `posterior_low` and `posterior_high` in place of probabilities.

        Raises
        ------
        InputError
            If the model has no discrete latent variable.
        """
        from workbench.results.dataframes import class_frame

        record = self._named_or_only(model)
        if not record.discrete:
            raise InputError(f"{record.name} has no discrete latent variable, and so no classes.")
        return class_frame(record.discrete)

    @in_turn
    def covariance(self, model: str | None = None, *, robust: bool = False) -> "pd.DataFrame":
        """Return the covariance matrix of a model's maximum likelihood estimates.

        It is on the scale on which the parameters are reported, so its diagonal holds the squares of their `se`.

        Parameters
        ----------
        model : str, optional
            The model's name, which may be left out if the run has only one.
        robust : bool, default False
            Whether to give the robust (sandwich) covariance, whose diagonal holds the squares of `se_robust`, in place
            of the inverse of the observed information. It exists where robust standard errors are reported. Under
            survey or propensity weights, it is the only one.

        Returns
        -------
        pandas.DataFrame
            A row and a column for each parameter. Those of a parameter that has no standard error, as at a boundary
            or under separation, are NaN. So are those of a parameter on which no mean depends, in a run saved in
            format 1 or 2. The labels are those of `estimates`, so strata that are numbered there are numbered here.

        Raises
        ------
        InputError
            If the model has no maximum or no robust covariance, or if it was written by hand and saved before
            release 0.3.0. Also if its strata are numbered, and its folder lacks private.json.

        Examples
        --------
        >>> print(round(run.covariance().loc["arm[T.b]", "arm[T.b]"], 4))
        0.1261
        """
        from workbench.prediction.saved_uncertainty import saved_covariance

        record = self._named_or_only(model)
        fit = self._source.saved_fits().models.get(record.name)
        return saved_covariance(record, fit, truth_of(robust, "robust"), self.group_labels)

    @in_turn
    def draws(self, model: str | None = None, *, groups: str | Sequence[str] | None = None) -> Any:
        """Return a model's posterior draws, in the form that ArviZ and PyMC take.

        Parameters
        ----------
        model : str, optional
            The model's name, which may be left out if the run has only one.
        groups : str or list of str, optional
            ArviZ's groups, such as "log_likelihood", to give with the posterior whatever their size. By default, all
            are given but very large ones.

        Returns
        -------
        xarray.DataTree
            The draws, with the groups' own labels.

        Raises
        ------
        InputError
            If the model was not sampled, or a group that is named was not saved.

        Examples
        --------
        >>> sampled = wb.fit(free, draws=200)
        >>> print(sampled.draws().posterior["rate"].shape)
        (4, 200)
        """
        record = self._named_or_only(model)
        if not record.posterior or not record.posterior.file:
            raise InputError(f"{record.name} has no draws: it has no parameter, or it was not sampled.")
        return self._source.draws(record.name, DrawRequest() if groups is None else DrawRequest.named(groups))

    def pymc_model(self, model: str | None = None) -> Any:
        """Return the PyMC model that was fitted, also where a formula built it.

        Parameters
        ----------
        model : str, optional
            The model's name, which may be left out if the run has only one.

        Returns
        -------
        pymc.Model
            The model, for PyMC's own functions.

        Raises
        ------
        InputError
            If the run was opened from a folder, which holds no code.

        Examples
        --------
        >>> print(isinstance(run.pymc_model(), pm.Model))
        True
        """
        graph = self._source.graph(self._named_or_only(model).name)
        if graph is None:
            raise InputError("A saved run holds results, and no code. Build the model again from its study or formula.")
        return graph.model

    @in_turn
    def predict(
        self,
        data: "pd.DataFrame | Mapping[str, Any] | Table | str | PathLike[str]",
        model: str | None = None,
        *,
        study: str | PathLike[str] | None = None,
        fitted_data: "pd.DataFrame | str | PathLike[str] | None" = None,
        time: float | None = None,
    ) -> "pd.DataFrame":
        """Predict the mean outcome of new rows, with its intervals.

        Parameters
        ----------
        data : pandas.DataFrame, path or dict
            The new rows. A PyMC model also takes new values for any `pm.Data` by name, as `pm.set_data` does.
        model : str, optional
            The model's name. By default, it is the one with the lowest AIC.
        study : path, optional
            The file of a saved run's hand-written study, which is run again. A bundled study needs none.
        fitted_data : pandas.DataFrame or path, optional
            The table that a PyMC model was fitted to. It shows whether each `pm.Data` is on the scale of the column of
            its name.
        time : float, optional
            For a time to an event, the time by which to give the risk.

        Returns
        -------
        pandas.DataFrame
            The new rows with `mean`, `low` and `high`, and the posterior's columns if there are reliable draws. Any
            notes are in its `.attrs["notes"]`.

        Raises
        ------
        InputError
            If the rows lack an input or have a level that the fit never saw, or the model cannot predict.

        Examples
        --------
        >>> print(run.predict(pd.DataFrame({"arm": ["a", "b"]}))["mean"].round(3).tolist())
        [0.3, 0.15]
        """
        frame, notes, notes_on_rows = self._predictor(model, study, fitted_data, time).predict(data)
        frame.index = getattr(data, "axes", [frame.index])[0]  # a DataFrame's rows keep their index
        frame.attrs["notes"] = [*notes, *notes_on_rows]
        return frame

    def predict_in_parts(
        self,
        data: str | PathLike[str],
        model: str | None = None,
        *,
        sheet: str | None = None,
        study: str | PathLike[str] | None = None,
        fitted_data: "pd.DataFrame | str | PathLike[str] | None" = None,
        time: float | None = None,
    ) -> "Iterator[pd.DataFrame]":
        """Predict a file or a folder a part at a time, so that a Parquet table may be larger than memory.

        Parameters
        ----------
        data : path
            The new rows. Only a large Parquet table has more than one part.
        sheet : str, optional
            A workbook's sheet.
        model, study, fitted_data, time : optional
            As for `predict`.

        Returns
        -------
        iterator of pandas.DataFrame
            What `predict` gives for each part, in order. The index counts the rows of the whole table, and each part
            has the notes that no earlier one had.

        Raises
        ------
        InputError
            As `predict` does, once it reaches the part that is at fault.
        """
        from workbench.prediction.in_parts import predictions_in_parts

        return predictions_in_parts(self._predictor(model, study, fitted_data, time), Path(data), sheet)

    @in_turn
    def validate(
        self,
        data: "pd.DataFrame | Table | str | PathLike[str]",
        model: str | None = None,
        *,
        study: str | PathLike[str] | None = None,
        fitted_data: "pd.DataFrame | str | PathLike[str] | None" = None,
        time: float | None = None,
        weights: str | None = None,
        case_control: bool = False,
    ) -> "ScoredCohort":
        """Score the fit's predictions on other rows, whose outcomes are known.

        Parameters
        ----------
        data : pandas.DataFrame or path
            The rows, with their outcomes.
        model, study, fitted_data, time : optional
            As for `predict`.
        weights : str, optional
            The column that says how many times each of these rows occurs.
        case_control : bool, default False
            Whether these rows were sampled by outcome, so that they cannot show whether absolute risks are right.

        Returns
        -------
        ScoredCohort
            The scores, with a page of their own.

        Raises
        ------
        InputError
            If the rows lack the outcome, or cannot be predicted.

        Examples
        --------
        >>> cohort = run.validate(table.assign(n=[20, 80, 10, 90]), weights="n")
        >>> print(cohort.n, cohort.events)
        200 30
        """
        from workbench.prediction.validation import validate
        from workbench.scored_cohort import ScoredCohort

        chosen = self._chosen(model, study, fitted_data, time)
        scores = validate(chosen, data, weights, truth_of(case_control, "case_control"))
        return ScoredCohort(scores, self._files.results)

    @in_turn
    def _predictor(
        self, model: str | None, study: str | PathLike[str] | None, fitted_data: Any, time: float | None
    ) -> "Predictor":
        from workbench.prediction.choice import Predictor

        chosen = self._chosen(model, study, fitted_data, time)
        return Predictor(chosen, lambda: self._source.draws(chosen.model.name, DrawRequest.named(())))

    def _chosen(
        self, model: str | None, study: str | PathLike[str] | None, fitted_data: Any, time: float | None
    ) -> "Chosen":
        """Return the model to predict with, and all that is known of it."""
        from workbench.prediction.choice import Chosen, best_model

        record, notes = best_model(self.results) if model is None else (self[model], [])
        fits = self._source.saved_fits()
        graph = self._source.graph(record.name)
        study = None if study is None else str(study)
        return Chosen(self.results, record, fits, graph, study, fitted_data, notes, python_scalar(time))

    def details(self) -> str:
        """Return every table as text, where printing a run gives only the main ones."""
        from workbench.report.terminal import as_text

        return as_text(self.results, details=True)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Save the run, whole or not at all.

        Parameters
        ----------
        folder : path
            Where to save it. An earlier run there is replaced, and other files are left alone.

        Returns
        -------
        pathlib.Path
            The path of the report.

        Raises
        ------
        InputError
            If the folder cannot be written, or has a report.html or results.json that is not from a run.

        Examples
        --------
        >>> print(run.save("reports/arms").name)
        report.html
        """
        folder = Path(folder)
        run_folder.check_destination(folder)
        run_folder.write(folder, self.files())
        return folder / run_folder.REPORT

    @in_turn
    def files(self, inputs: Inputs | None = None) -> dict[str, bytes]:
        """Return what `save` would write, without writing it.

        Parameters
        ----------
        inputs : optional
            The command's record of which files the run came from, by which it recognises the run later.

        Returns
        -------
        dict
            Each file's bytes, by its name.
        """
        return self._files.contents(inputs)

    @in_turn
    def export(
        self,
        file: str | PathLike[str],
        model: str | int | None = None,
        *,
        validations: "ScoredCohort | Sequence[ScoredCohort] | None" = None,
    ) -> list[Path]:
        """Write the methods, tables and figures for a paper.

        Parameters
        ----------
        file : path
            The document, whose name ends in .docx, .tex or .md.
        model : str or int, optional
            The name, label or number of the model that the text, the main tables and the figures are of. By default,
            it is the report's main model.
        validations : ScoredCohort or list of them, optional
            What `validate` returned for this run. By default, a run that was opened from a folder has those whose
            pages are in that folder.

        Returns
        -------
        list of pathlib.Path
            The files that were written.

        Raises
        ------
        InputError
            If the model has no estimates, a validation is of another fit, or the file cannot be written.

        Examples
        --------
        >>> from pathlib import Path
        >>> print(Path("paper.md") in run.export("paper.md"))
        True
        """
        from workbench.report.export.export_files import export

        results = self._files.results
        if model is not None:
            results = with_main_model(results, self.results.position(self[str(model)]))
        return export(results, lambda: self._files.export_data, Path(file), self._validations(validations))

    def _validations(self, given: "ScoredCohort | Sequence[ScoredCohort] | None") -> "Validations":
        """Return the validations for an export: those that were given, or else those in the run's folder."""
        from workbench.report.export.paper import Validations
        from workbench.results.store.validation_pages import scores_of
        from workbench.scored_cohort import ScoredCohort

        results = self._files.results
        if given is None:
            pages = self._source.validations() if isinstance(self._source, SavedRun) else {}
            found = {name: scores_of(saved, results) if saved else None for name, saved in pages.items()}
            return Validations(list(filter(None, found.values())), [name for name in found if found[name] is None])
        cohorts = given if isinstance(given, Sequence) else [given]
        if not all(isinstance(cohort, ScoredCohort) and scores_of(cohort._saved, results) for cohort in cohorts):
            raise InputError("validations takes what validate returned for this very run. Validate it again.")
        return Validations([cohort.scores for cohort in cohorts], [])

    def __repr__(self) -> str:
        from workbench.report.terminal import as_text

        return as_text(self.results, details=False)

    def _repr_html_(self) -> str:
        from workbench.report.html.page import framed

        return framed(self.html)


def load(folder: str | PathLike[str]) -> Run:
    """Open a run that this or any earlier release saved. Nothing in it is executed.

    Parameters
    ----------
    folder : path
        The run's folder.

    Returns
    -------
    Run
        The run. It does all that a fresh one does, except give its `pymc_model`.

    Raises
    ------
    InputError
        If the folder has no run, a damaged one, or one from a later release.

    Examples
    --------
    >>> print(wb.load("reports/arms").request.weights)
    n
    """
    return Run(SavedRun(Path(folder)))


def redraw(folder: Path) -> tuple[Path, bool]:
    """Write a saved run's report again. Return its path, and whether results.json may say more than the report does."""
    saved = SavedRun(folder)
    run_folder.write_report(folder, Run(saved).html, saved.as_saved)
    return folder / run_folder.REPORT, saved.was_saved_with_labels
