"""`ScoredCohort`, which `Run.validate` returns. Its docstrings are part of docs/python.md."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from workbench.common.turns import in_turn
from workbench.common.words import terminal_safe
from workbench.report.findings.cohort_findings import cohort_findings
from workbench.report.html.cohort_page import cohort_page
from workbench.results.records.base import updated
from workbench.results.records.cohort_scores import CohortScores, SavedValidation
from workbench.results.records.run_results import Results
from workbench.results.store import run_folder
from workbench.results.store.validation_pages import saved_validation


class ScoredCohort:
    """A fit's scores on other rows, as `Run.validate` returns them.

    Each score is an attribute, under its name in `workbench validate --json`. One that does not suit the outcome is
    None. Printing the object gives the findings and the scores, and a notebook displays its page.

    Attributes
    ----------
    n, events : int
        The numbers of observations and of events that were scored.
    log_score, auc, brier, concordance, calibration_slope, calibration_intercept : float or None
        The main scores.
    intervals : dict
        The confidence interval of each score that has one, by the score's name.
    notes : tuple of str
        What was assumed or left out.
    scores : record
        All the scores together. `scores.to_json()` gives them as the command prints them.

    Examples
    --------
    >>> print(round(cohort.auc, 3))
    0.598
    """

    def __init__(self, scores: CohortScores, results: Results) -> None:
        self.scores = updated(scores, findings=cohort_findings(scores))
        self._results = results

    @property
    def _saved(self) -> SavedValidation:
        return saved_validation(self.scores, self._results)

    def __getattr__(self, name: str) -> Any:
        if name not in CohortScores.model_fields:
            raise AttributeError(f"There is no score called {name}.")
        return getattr(self.scores, name)

    @cached_property
    @in_turn
    def html(self) -> str:
        """The page of scores and figures, which works offline."""
        return cohort_page(self.scores, self._results)

    def save(self, file: str | PathLike[str]) -> Path:
        """Write the page.

        Parameters
        ----------
        file : path
            Where to write it. Only an earlier page of this kind is replaced. From a page in the run's own folder, the
            scores reach that run's exports.

        Returns
        -------
        pathlib.Path
            The same path.
        """
        run_folder.write_validation(Path(file), self.html)
        return Path(file)

    @property
    def text(self) -> str:
        """The findings and the scores, as the command prints them."""
        from workbench.report.terminal import cohort_text

        return cohort_text(self.scores, self._results)

    def __repr__(self) -> str:
        return self.text + "".join(f"\n{terminal_safe(note)}" for note in self.scores.notes)

    def _repr_html_(self) -> str:
        from workbench.report.html.page import framed

        return framed(self.html)
