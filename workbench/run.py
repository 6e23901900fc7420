"""A run: its results, its report and its folder. A saved one opens without PyMC."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.common.errors import InputError, suggestion
from workbench.common.progress import Progress
from workbench.common.turns import in_turn
from workbench.common.words import listing
from workbench.migrations import read_fits, upgraded
from workbench.options import python_scalar, truth_of
from workbench.report.findings.opening import findings
from workbench.report.names.model_labels import labelled
from workbench.results.draw_groups import MOST_LATENT_BYTES, MOST_SAVED, MOST_SAVED_IN_ALL, Wanted
from workbench.results.records.base import updated
from workbench.results.records.private import Inputs, Key, Private
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Mle, ModelResult, Posterior, Results
from workbench.results.records.saved_fits import SavedFits
from workbench.results.store import run_folder
from workbench.sharing.shared_run import Shared, share_analysis, share_earlier_run

if TYPE_CHECKING:
    import pandas as pd

    from workbench.analysis.study import Analysis
    from workbench.data import Table
    from workbench.prediction.choice import Chosen
    from workbench.scored_cohort import ScoredCohort

type Drawer = Callable[[Results, ReportData], Callable[[], str | None]]  # begins a page, and gives a way to await it


def _with_findings(results: Results) -> Results:
    results = labelled(results)
    return results if "findings" in results.model_fields_set else updated(results, findings=findings(results))


class Run:
    """What `fit`, `compare` and `load` return."""

    def __init__(
        self, source: "Analysis | _Saved", progress: Progress | None = None, drawer: Drawer | None = None
    ) -> None:
        self._source, self._progress, self._drawer = source, progress or Progress(), drawer
        self._shared = source.shared() if isinstance(source, _Saved) else share_analysis(source)
        self._shared_results = _with_findings(self._shared.results)
        # As results.json has them, and so with its labels if an earlier release wrote it.
        self.results = _with_findings(source.results) if isinstance(source, _Saved) else self._shared_results

    def __getitem__(self, name: str) -> ModelResult:
        names = [model.name for model in self.results.models]
        name = next((model.name for model in self.results.models if model.label == name and name not in names), name)
        if name not in names:
            raise InputError(
                f"This run has no model called {name}.{suggestion(name, names)} It has: {'; '.join(names)}."
            )
        return self.results.model(name)

    def _named_or_only(self, name: str | None) -> ModelResult:
        if name is None and len(self.results.models) > 1:
            raise InputError(f"This run has several models. Name one, such as {self.results.models[0].name!r}.")
        return self.results.models[0] if name is None else self[name]

    @property
    def mle(self) -> Mle:
        """Of the only model. With several, use `run[name].mle`."""
        return self._named_or_only(None).mle

    @property
    def posterior(self) -> Posterior | None:
        return self._named_or_only(None).posterior

    @property
    def estimates(self) -> "pd.DataFrame":
        """A row for each model's parameters and derived quantities."""
        from workbench.results.dataframes import estimate_frame

        return estimate_frame(self.results)

    @property
    def effects(self) -> "pd.DataFrame":
        """A row for each mean, difference and ratio of the effects that were named."""
        from workbench.results.dataframes import effect_frame

        return effect_frame(self.results)

    @property
    def comparison(self) -> "pd.DataFrame":
        """A row for each model."""
        from workbench.results.dataframes import comparison_frame

        return comparison_frame(self.results)

    @property
    def lr_tests(self) -> "pd.DataFrame":
        from workbench.results.dataframes import test_frame

        return test_frame(self.results)

    @in_turn
    def covariance(self, model: str | None = None, *, robust: bool = False) -> "pd.DataFrame":
        """Return the covariance matrix of a model's maximum likelihood estimates.

        It is on the scale on which the parameters are reported, so its diagonal holds the squares of their `se`.

        Parameters
        ----------
        model
            The model's name, which may be left out if the run has only one.
        robust
            Whether to give the robust (sandwich) covariance, whose diagonal holds the squares of `se_robust`, in place
            of the inverse of the observed information. It exists where robust standard errors are reported.

        Returns
        -------
        pandas.DataFrame
            With a row and a column for each parameter. Those of a parameter that has no standard error, as at a
            boundary or under separation, are NaN. Strata have their own labels here, also where the report numbers
            them.

        Raises
        ------
        InputError
            If the model has no maximum or no robust covariance, or if it was written by hand and saved before
            release 0.3.0.
        """
        from workbench.prediction.saved_uncertainty import saved_covariance

        record = self._named_or_only(model)
        return saved_covariance(record, self._source.saved_fits().models.get(record.name), truth_of(robust, "robust"))

    @property
    def group_labels(self) -> Key:
        """By grouping, the label for which each number in the report stands. It is as private as the table."""
        return self._shared.key

    @in_turn
    def draws(self, model: str | None = None, *, groups: str | Sequence[str] | None = None) -> Any:
        """A model's posterior draws, as the xarray DataTree that ArviZ and PyMC take.

        It has all the groups but very large ones. Those named in `groups` are given whatever their size.
        """
        found = self._named_or_only(model)
        if not found.posterior or not found.posterior.file:
            raise InputError(f"{found.name} has no draws: it has no parameter, or it was not sampled.")
        return self._source.draws(found.name, Wanted() if groups is None else Wanted.named(groups))

    def pymc_model(self, model: str | None = None) -> Any:
        """The `pm.Model` that was fitted, also where a formula built it."""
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
        """The new rows, with each one's mean and its intervals. What there is to say is in `.attrs["notes"]`.

        A hand-written model also takes new values for any `pm.Data` by name, as `pm.set_data` does.
        With a table, `fitted_data` is the table that was fitted. It shows whether each `pm.Data` is on the
        scale of the column of its name. For a time to an event, the mean is the risk by `time`.
        """
        from workbench.prediction.choice import predict

        chosen = self._chosen(model, study, fitted_data, time)
        frame, notes = predict(chosen, data, lambda: self._source.draws(chosen.model.name, Wanted.named(())))
        frame.index = getattr(data, "axes", [frame.index])[0]
        frame.attrs["notes"] = notes
        return frame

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
        """Score the fit on other rows, which have the outcome too. The model is chosen as `predict` chooses it."""
        from workbench.prediction.validation import validate
        from workbench.scored_cohort import ScoredCohort

        chosen = self._chosen(model, study, fitted_data, time)
        scores = validate(chosen, data, weights, truth_of(case_control, "case_control"))
        return ScoredCohort(scores, self._shared_results)

    def _chosen(
        self, model: str | None, study: str | PathLike[str] | None, fitted_data: Any, time: float | None
    ) -> "Chosen":
        from workbench.prediction.choice import Chosen, best_model

        found, notes = best_model(self.results) if model is None else (self[model], [])
        fits, graph = self._source.saved_fits(), self._source.graph(found.name)
        study = None if study is None else str(study)
        return Chosen(self.results, found, fits, graph, study, fitted_data, notes, python_scalar(time))

    @cached_property
    def _private_exhibits(self) -> ReportData:
        return self._source.exhibits()

    @cached_property
    def _exhibits(self) -> ReportData:
        return self._shared.exhibits(self._private_exhibits)

    @cached_property
    def _all_exhibits(self) -> ReportData:
        return self._shared.exhibits(self._source.for_a_paper(self._private_exhibits))

    @cached_property
    @in_turn
    def html(self) -> str:
        from workbench.report.html.page import render

        return render(self._shared_results, self._exhibits)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the run, whole or not at all. Gives the path of the report."""
        folder = Path(folder)
        run_folder.check_destination(folder)
        run_folder.write(folder, self.files())
        return folder / run_folder.REPORT

    @in_turn
    def files(self, inputs: Inputs | None = None) -> dict[str, bytes]:
        """What `save` writes, by name. `inputs` lets the command recognise the run later."""
        awaited = self._drawer(self._shared_results, self._exhibits) if self._drawer else lambda: None
        texts = {
            run_folder.RESULTS: self._shared_results.to_json(1) + "\n",
            run_folder.EXHIBITS: self._all_exhibits.to_json(),
            run_folder.FITS: self._source.saved_fits().to_json(),
            run_folder.PRIVATE: Private(inputs=inputs, groups=self.group_labels).to_json(1) + "\n",
        }
        files = {name: text.encode() for name, text in texts.items()}
        sampled = {model.name: model.posterior.file for model in self.results.models if model.posterior}
        wanted = Wanted(
            most_values=min(MOST_SAVED, MOST_SAVED_IN_ALL // max(len(sampled), 1)), most_latent_bytes=MOST_LATENT_BYTES
        )
        for name, file in sampled.items():
            if file:
                with self._progress.stage(f"{name}: saving the draws"):
                    files[file] = run_folder.as_netcdf(self._source.draws(name, wanted))
        with self._progress.stage("Drawing the report"):
            return files | {run_folder.REPORT: (awaited() or self.html).encode()}

    def __repr__(self) -> str:
        from workbench.report.terminal import as_text

        return as_text(self.results, details=False)

    def details(self) -> str:
        """Every table, where printing a run gives only the answer."""
        from workbench.report.terminal import as_text

        return as_text(self.results, details=True)

    @in_turn
    def export(self, file: str | PathLike[str]) -> list[Path]:
        """Methods, tables and figures for a paper, as .docx, .tex or .md. Gives the files that it wrote."""
        from workbench.report.export.export_files import export

        return export(self._shared_results, lambda: self._all_exhibits, Path(file))

    def _repr_html_(self) -> str:
        from workbench.report.html.page import framed

        return framed(self.html)


class _Saved:
    """The records are read at once, so that they are of one run. The draws may be large, and are read on demand."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._fits: SavedFits | InputError
        with run_folder.reading(folder):
            self.as_saved = run_folder.read_results(folder)
            self._exhibits = run_folder.read(folder, run_folder.EXHIBITS, ReportData)
            if len(self._exhibits.models) != len(self.as_saved.models):
                raise InputError(f"The files in {folder} come from different runs. Run the analysis again.")
            try:
                self._fits = read_fits(folder, self.as_saved)
            except InputError as damage:  # the results and the report need nothing of it
                self._fits = damage
            self._key: Key = {}
            with suppress(InputError):  # its owner may have kept it back
                self._key = run_folder.read(folder, run_folder.PRIVATE, Private).groups
        self.results = upgraded(
            self.as_saved, self._exhibits, self._fits if isinstance(self._fits, SavedFits) else None
        )

    @property
    def was_saved_with_labels(self) -> bool:
        return self.as_saved.format <= 3

    def shared(self) -> Shared:
        if not self.was_saved_with_labels:
            return Shared(self.results, self._key)
        is_bundled = isinstance(self._fits, SavedFits) and self._fits.origin.bundled is not None
        return share_earlier_run(self.results, self._exhibits, self.as_saved.format, is_bundled)

    def exhibits(self) -> ReportData:
        return self._exhibits

    def for_a_paper(self, exhibits: ReportData) -> ReportData:
        return exhibits

    def saved_fits(self) -> SavedFits:
        if isinstance(self._fits, InputError):
            raise self._fits
        return self._fits

    def graph(self, name: str) -> None:
        return None

    def draws(self, name: str, wanted: Wanted) -> Any:
        import xarray as xr

        posterior = self.results.model(name).posterior
        with run_folder.reading(self._folder):
            run_folder.require_unchanged(self._folder, self.as_saved)
            path = run_folder.draws_path(self._folder, (posterior and posterior.file) or "")
            try:
                tree = xr.load_datatree(path, engine="h5netcdf")
            except (OSError, ValueError, KeyError, RuntimeError):  # h5py has one for each place that can be damaged
                raise run_folder.damage(self._folder, path.name, "is damaged") from None
        if wanted.is_demanded and (lacking := [group for group in wanted.groups if group not in tree.children]):
            raise InputError(
                f"{listing(lacking)} was not saved with these draws, and a saved run holds no model to compute it "
                "from. Fit the model again from Python, and ask that run for it."
            )
        return tree


def load(folder: str | PathLike[str]) -> Run:
    """Open a saved run. Nothing in it is executed."""
    return Run(_Saved(Path(folder)))


def redraw(folder: Path) -> tuple[Path, bool]:
    """Write a saved run's report again. Returns its path, and whether results.json may say more than it does."""
    saved = _Saved(folder)
    run_folder.write_report(folder, Run(saved).html, saved.as_saved)
    return folder / run_folder.REPORT, saved.was_saved_with_labels
