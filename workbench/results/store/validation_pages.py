"""The scores that a validation page carries, by which they reach an export.

The page is the only file that `validate` writes, so the scores are replaced, moved and deleted with it. They hold a
fingerprint of the fit that was scored, so that a page which outlives its run is never taken for the next one's.
"""

import hashlib
import html
import re
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from workbench.results.records.base import updated
from workbench.results.records.cohort_scores import CohortScores, SavedValidation
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results
from workbench.results.store.ownership import is_validation_page

_SCORES = re.compile(r'<meta name="scores" content="([^"]*)">')


def saved_validation(scores: CohortScores, results: Results) -> SavedValidation:
    """Return the record that the page of these scores carries."""
    fit = _fingerprint(results.model(scores.model))
    return SavedValidation(fit=fit, scores=updated(scores, findings=(), notes=()), curves=scores.curves)


def scores_of(saved: SavedValidation, results: Results) -> CohortScores | None:
    """Return a validation's scores with their curves, or None if they are not of a fit in these results."""
    if not any(model.name == saved.scores.model and _fingerprint(model) == saved.fit for model in results.models):
        return None
    return updated(saved.scores, curves=saved.curves)


def read_validations(folder: Path) -> dict[str, SavedValidation | None]:
    """Return what each validation page in a folder carries, by its name. A damaged or an older one carries None."""
    pages: dict[str, SavedValidation | None] = {}
    for page in sorted(folder.glob("*.html")):
        with suppress(OSError, UnicodeDecodeError, ValidationError):
            if is_validation_page(page):
                pages[page.name] = None
                if carried := _SCORES.search(page.read_text(encoding="utf-8")):
                    pages[page.name] = SavedValidation.model_validate_json(html.unescape(carried[1]))
    return pages


def _fingerprint(model: ModelResult) -> str:
    estimates = sorted(f"{each.estimate:.9g}" for each in model.mle.parameters.values() if each.estimate is not None)
    return hashlib.sha256(repr((model.name, model.family, model.n, estimates)).encode()).hexdigest()[:16]
