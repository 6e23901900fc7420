"""What `Run.validate` returns."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from workbench.common.turns import in_turn
from workbench.common.words import terminal_safe
from workbench.report.cohort_report import cohort_findings, cohort_page
from workbench.results.records.base import updated
from workbench.results.records.cohort_scores import CohortScores
from workbench.results.records.run_results import Results
from workbench.results.store import run_folder


class ScoredCohort:
    """A fit's scores on other rows. Each is an attribute, under its name in `workbench validate --json`."""

    def __init__(self, scores: CohortScores, results: Results) -> None:
        self.scores, self._results = updated(scores, findings=cohort_findings(scores)), results

    def __getattr__(self, name: str) -> Any:
        if name not in CohortScores.model_fields:
            raise AttributeError(f"There is no score called {name}.")
        return getattr(self.scores, name)

    @cached_property
    @in_turn
    def html(self) -> str:
        return cohort_page(self.scores, self._results)

    def save(self, file: str | PathLike[str]) -> Path:
        """Write the page. It replaces only an earlier page of this kind."""
        run_folder.write_validation(Path(file), self.html)
        return Path(file)

    @property
    def text(self) -> str:
        from workbench.report.terminal import cohort_text

        return cohort_text(self.scores, self._results)

    def __repr__(self) -> str:
        return self.text + "".join(f"\n{terminal_safe(note)}" for note in self.scores.notes)

    def _repr_html_(self) -> str:
        from workbench.report.html.page import framed

        return framed(self.html)
