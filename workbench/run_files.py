"""Make the files of a run's folder, the report among them. Each part is worked out once, when it is first wanted."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from workbench.common.progress import Progress
from workbench.common.turns import in_turn
from workbench.report.findings.opening import findings
from workbench.report.names.model_labels import labelled
from workbench.results.draw_groups import MOST_LATENT_BYTES, MOST_SAVED, MOST_SAVED_IN_ALL, DrawRequest
from workbench.results.records.base import updated
from workbench.results.records.private import Inputs, Private
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Results
from workbench.results.store import run_folder
from workbench.results.store.netcdf import as_netcdf
from workbench.saved_run import SavedRun
from workbench.sharing.shared_run import share_analysis

if TYPE_CHECKING:
    from workbench.analysis.study import Analysis

# It begins to draw a page elsewhere, and returns a function that waits for the page. That gives None if it failed.
type Drawer = Callable[[Results, ReportData], Callable[[], str | None]]


def with_findings(results: Results) -> Results:
    """Return the results with their models' labels and their findings. Any that were saved keep their words."""
    if not any(model.label for model in results.models):
        results = labelled(results)
    if "findings" in results.model_fields_set:
        return results
    return updated(results, findings=findings(results))


class RunFiles:
    """What is written of a run.

    Attributes
    ----------
    results
        The results that may be passed on: with their findings, and with numbers for the labels of groups.
    group_labels
        The label for which each of those numbers stands.
    """

    def __init__(self, source: "Analysis | SavedRun", progress: Progress, drawer: Drawer | None) -> None:
        self._source = source
        self._progress = progress
        self._drawer = drawer
        self._shared = source.shared() if isinstance(source, SavedRun) else share_analysis(source)
        self.results = with_findings(self._shared.results)
        self.group_labels = self._shared.key

    @cached_property
    def _labelled_report_data(self) -> ReportData:
        return self._source.report_data()

    @cached_property
    def report_data(self) -> ReportData:
        """What the report draws, without the labels of groups."""
        return self._shared.conceal_report_data(self._labelled_report_data)

    @cached_property
    def export_data(self) -> ReportData:
        """The same, with what only an export shows, which takes further fits."""
        return self._shared.conceal_report_data(self._source.with_export_data(self._labelled_report_data))

    @cached_property
    @in_turn
    def html(self) -> str:
        """The report."""
        from workbench.report.html.page import render

        return render(self.results, self.report_data)

    def contents(self, inputs: Inputs | None) -> dict[str, bytes]:
        """Return every file's contents by its name. With a drawer, the report is drawn while the others are made."""
        wait_for_page = self._drawer(self.results, self.report_data) if self._drawer else None
        texts = {
            run_folder.RESULTS: self.results.to_json(1) + "\n",
            run_folder.REPORT_DATA: self.export_data.to_json(),
            run_folder.FITS: self._source.saved_fits().to_json(),
            run_folder.PRIVATE: Private(inputs=inputs, groups=self.group_labels).to_json(1) + "\n",
        }
        files = {name: text.encode() for name, text in texts.items()} | self._draws_files()
        with self._progress.stage("Drawing the report"):
            page = wait_for_page() if wait_for_page else None
            files[run_folder.REPORT] = (page or self.html).encode()
        return files

    def _draws_files(self) -> dict[str, bytes]:
        """Return the files of posterior draws. The models share one allowance for their largest groups."""
        file_of_model = {model.name: model.posterior.file for model in self.results.models if model.posterior}
        most_values = min(MOST_SAVED, MOST_SAVED_IN_ALL // max(len(file_of_model), 1))
        wanted = DrawRequest(most_values=most_values, most_latent_bytes=MOST_LATENT_BYTES)
        files = {}
        for name, file in file_of_model.items():
            if file:
                with self._progress.stage(f"{name}: saving the draws"):
                    files[file] = as_netcdf(self._source.draws(name, wanted))
        return files
