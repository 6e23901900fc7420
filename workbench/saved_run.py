"""A run that is read from its folder. It offers a `Run` what a fresh `Analysis` does, and needs no PyMC."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.migrations import read_fits, upgraded
from workbench.results.draw_groups import DrawRequest
from workbench.results.records.cohort_scores import SavedValidation
from workbench.results.records.private import Key, Private
from workbench.results.records.report_data import ReportData
from workbench.results.records.saved_fits import SavedFits
from workbench.results.store import run_folder
from workbench.results.store.validation_pages import read_validations
from workbench.sharing.shared_run import Shared, share_earlier_run

_LAST_FORMAT_WITH_LABELS = 3


class SavedRun:
    """The contents of a run's folder.

    The records are read at once, so that they are all of one run. The draws may be large, and are read on demand.

    Attributes
    ----------
    as_saved
        The results as the file has them.
    results
        The same, brought up to the present format.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._fits: SavedFits | InputError
        self._group_labels: Key = {}
        with run_folder.reading(folder):
            self.as_saved = run_folder.read_results(folder)
            self._report_data = run_folder.read(folder, run_folder.REPORT_DATA, ReportData)
            if len(self._report_data.models) != len(self.as_saved.models):
                raise InputError(f"The files in {folder} come from different runs. Run the analysis again.")
            try:
                self._fits = read_fits(folder, self.as_saved)
            except InputError as damage:  # the results and the report need nothing of it
                self._fits = damage
            with suppress(InputError):  # its owner may have kept it back
                self._group_labels = run_folder.read(folder, run_folder.PRIVATE, Private).groups
        fits = self._fits if isinstance(self._fits, SavedFits) else None
        self.results = upgraded(self.as_saved, self._report_data, fits)

    @property
    def was_saved_with_labels(self) -> bool:
        """Whether its results.json may name groups and folders."""
        return self.as_saved.format <= _LAST_FORMAT_WITH_LABELS

    def shared(self) -> Shared:
        """Return what of the run may be passed on."""
        if not self.was_saved_with_labels:
            return Shared(self.results, self._group_labels)
        is_bundled = isinstance(self._fits, SavedFits) and self._fits.origin.bundled is not None
        return share_earlier_run(self.results, self._report_data, self.as_saved.format, is_bundled)

    def report_data(self) -> ReportData:
        """Return what the report draws."""
        return self._report_data

    def with_export_data(self, report_data: ReportData) -> ReportData:
        """Return the report data as it is, since it was saved with all that an export shows."""
        return report_data

    def saved_fits(self) -> SavedFits:
        """Return what fits.json holds, or raise the error that was met in reading it."""
        if isinstance(self._fits, InputError):
            raise self._fits
        return self._fits

    def validations(self) -> dict[str, SavedValidation | None]:
        """Return what the validation pages in the folder carry, by their names. Some may be of an earlier run."""
        return read_validations(self._folder)

    def graph(self, name: str) -> None:
        """Return None, since a folder holds no code."""
        return

    def draws(self, name: str, wanted: DrawRequest) -> Any:
        """Return a model's saved draws as an xarray DataTree, unless another run has since replaced this one."""
        import xarray as xr

        posterior = self.results.model(name).posterior
        file = posterior.file if posterior else None
        with run_folder.reading(self._folder):
            run_folder.require_unchanged(self._folder, self.as_saved)
            path = run_folder.draws_path(self._folder, file or "")
            try:
                tree = xr.load_datatree(path, engine="h5netcdf")
            except (OSError, ValueError, KeyError, RuntimeError):  # h5py has one for each place that can be damaged
                raise run_folder.damage(self._folder, path.name, "is damaged") from None
        lacking = [group for group in wanted.groups if group not in tree.children]
        if wanted.is_demanded and lacking:
            raise InputError(
                f"{listing(lacking)} was not saved with these draws, and a saved run holds no model to compute it "
                "from. Fit the model again from Python, and ask that run for it."
            )
        return tree
