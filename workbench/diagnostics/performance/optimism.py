"""--validate: a model's scores, corrected for optimism by the bootstrap.

The model is refitted to each resample, and scored both there and on the original rows. The mean difference is the
optimism, which is taken from the apparent score. See Efron (1983), and Harrell, Lee and Mark (1996).
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.common.words import listing
from workbench.diagnostics.fit.proportionality import ranking_of
from workbench.fitting.fit import Fit
from workbench.inference.mle.maximum import Maximum
from workbench.options import Options
from workbench.resampling.bootstrap import BootstrapJob, Ending, ScoreName
from workbench.results.records.base import extended, none_if_nan, updated
from workbench.results.records.check_results import Validation

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers

_MOST_LOST = 0.2  # the share of resamples that a score may lack
_FEWEST_GROUPS = 5
_FINITE_UNDER_SEPARATION = ("auc", "brier", "concordance")


def corrected_scores(
    fit: Fit, maximum: Maximum, options: Options, workers: "Workers", progress: Progress
) -> Validation:
    """Return the scores corrected over `options.validate` resamples, or a record that says why there are none."""
    model, count = fit.model, options.validate or 0
    if not model.has_rows:
        return Validation(resamples=0, message="The likelihood has no separate rows to resample.")
    if places := fit.mle.record.places:
        message = f"--validate is not offered here, since no derivative leads each refit to {listing(places)}."
        return Validation(resamples=0, message=message)
    # Without its graphs, a regression spares the workers the import of PyMC.
    without_graphs = replace(model, derived=(), effects=(), draw=None, chained_terms=None)
    job = BootstrapJob(
        without_graphs,
        maximum.interior,
        maximum.covariance_factor if maximum.is_regular else None,
        maximum.rank,
        options.seed,
        ranking_of(fit),
    )
    if job.cluster_count is not None and job.cluster_count < _FEWEST_GROUPS:
        ties = "The random effects" if model.units.clusters is None else "The clusters"
        message = f"{ties} tie the rows into fewer than {_FEWEST_GROUPS} independent groups, too few to resample."
        return Validation(resamples=0, message=message)
    with progress.stage(f"{model.name}: {count:,} bootstrap refits", count) as advance:
        replicates = workers.run(job, count, advance)
    return _summarised(job, replicates, maximum)


def _summarised(job: BootstrapJob, replicates: Array, maximum: Maximum) -> Validation:
    """Return the record of the replicates, each of which has its ending, its scores, and those on the original rows."""
    endings = replicates[:, 0]
    on_resample, on_original = np.split(replicates[:, 1:], 2, axis=1)
    at_maximum = job.scored(maximum.limit_point[None], job.original_weights[None])[0]
    apparent: dict[str, float] = dict(zip(job.scores, at_maximum, strict=False))
    corrected: dict[ScoreName, float | None] = dict.fromkeys(job.scores)
    errors: dict[str, float | None] = dict.fromkeys(job.scores)
    message = None
    for name, optimism in zip(job.scores, (on_resample - on_original).T, strict=True):
        worst_ending = Ending.SEPARATED if name in _FINITE_UNDER_SEPARATION else Ending.FITTED
        is_usable = np.isfinite(optimism) & (endings <= worst_ending)
        if is_usable.mean() >= 1 - _MOST_LOST:
            corrected[name] = apparent[name] - optimism[is_usable].mean()
            errors[name] = optimism[is_usable].std() / np.sqrt(is_usable.sum() - 1)
        elif np.isfinite(apparent[name]):
            message = (
                f"A corrected score is withheld where over {_MOST_LOST:.0%} of the resamples gave it no finite value."
            )
    record = Validation(
        resamples=len(replicates),
        separated=int((endings == Ending.SEPARATED).sum()),
        failed=int((endings == Ending.FAILED).sum()),
        apparent=dict(apparent),
        errors=errors,
    )
    for name, score in corrected.items():
        record = _with_score(record, name, none_if_nan(score))
    return extended(record, message=message, groups=job.cluster_count)


def _with_score(record: Validation, name: ScoreName, score: float | None) -> Validation:
    """Return the record with one corrected score. One that is withheld is saved as null."""
    match name:
        case "auc":
            return updated(record, auc=score)
        case "brier":
            return updated(record, brier=score)
        case "calibration_slope":
            return updated(record, calibration_slope=score)
        case "concordance":
            return updated(record, concordance=score)
        case "log_score":
            return updated(record, log_score=score)
