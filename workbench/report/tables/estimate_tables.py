"""Tables of each parameter: its estimates by every method, and how far a better variance or integral moves them."""

from workbench.report.names.effect_numbers import takes_whole_values
from workbench.report.names.imputation_words import FMI_NOTE
from workbench.report.names.method_names import df_text, mle_name
from workbench.report.names.numbers import ABSENT, fixed, interval, level_text, precise, span, whole
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.text_table import Cells, TextTable, compact_table, mark_model_based
from workbench.results.answer_quantities import array_lengths
from workbench.results.records.mle_results import Estimate, Mle, RemlEstimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.posterior_results import Summary
from workbench.results.records.run_results import Results

_MOST_GROUP_EFFECTS = 50  # of one variable that are listed among a hand-written model's parameters
_INTERVALS = ("Exact", "Small-sample", "Wald", "Profile")
_POOLED_INTERVALS = ("Least-squares t", "Small-sample", "Rubin's", "Combined profile")
_UNPROFILED_NOTE = (
    "The levels of a large factor have no profile interval unless they are infinite, and only the other intervals "
    'that are shown. To get one, name the level\'s coefficient in --derive, as in --derive "b = site[T.north]".'
)


def listed_labels(model: ModelResult, derived: bool) -> list[str]:
    """Return the labels of the parameters, or of the derived quantities, that the table of estimates lists."""
    hidden = set(model.effect_labels)
    if derived:
        hidden.update(model.repeats)
    # Groups' effects have a section, which is enough for a formula's and for long lists.
    for effects in (model.groups or {}).values():
        if model.regression or len(effects) > _MOST_GROUP_EFFECTS:
            hidden.update(effects)
    labels = list(model.mle.derived if derived else model.mle.parameters)
    if model.posterior:
        labels.extend(model.posterior.derived if derived else model.posterior.parameters)
    return [label for label in dict.fromkeys(labels) if label not in hidden]


def listed_entries(model: ModelResult, room: int) -> list[tuple[str, bool]]:
    """Return each listed label, and whether it is derived. If there is no room for all, long arrays come last."""
    entries = [(label, derived) for derived in (False, True) for label in listed_labels(model, derived)]
    if len(entries) <= room:
        return entries
    lengths = array_lengths(model)
    return sorted(entries, key=lambda entry: lengths[entry[0]])


def estimate_of(model: ModelResult, label: str, derived: bool) -> Estimate | None:
    """Return the maximum likelihood estimate of a parameter or a derived quantity, if there is one."""
    return (model.mle.derived if derived else model.mle.parameters).get(label)


def summary_of(model: ModelResult, label: str, derived: bool) -> Summary | None:
    """Return the posterior summary of a parameter or a derived quantity, if there is one."""
    if model.posterior is None:
        return None
    return (model.posterior.derived if derived else model.posterior.parameters).get(label)


def estimate_table(results: Results, most_rows: int) -> TextTable:
    """Return every estimate and interval of each model's first `most_rows` parameters and derived quantities."""
    rows = []
    for model in results.models:
        entries = listed_entries(model, most_rows)
        if not entries:
            continue
        if model.mle.status != "ok":
            rows.append([f"{model.name} ({_status(model.mle)})"])
        elif len(results.models) > 1:
            rows.append([model.name])
        rows += [_estimate_row(model, label, derived) for label, derived in entries[:most_rows]]
        if len(entries) > most_rows:
            rows.append([f"… and {len(entries) - most_rows:,} more, in results.json"])
    coverage = level_text(results.level)
    intervals = _POOLED_INTERVALS if results.is_imputed else _INTERVALS
    columns = [
        "Parameter",
        *("REML", "REML SE", "df", f"REML {coverage}"),
        mle_name(results),
        *("Robust SE", f"Robust {coverage}"),
        *("SE", "Pooled df", "FMI"),
        *(f"{name} {coverage}" for name in intervals),
        "Firth",
        *("Post. mean", "Post. SD", f"Posterior {coverage}", f"Rescaled {coverage}"),
    ]
    model_based = ("SE", *intervals, "Firth", "Post. SD", "Posterior")
    notes = [FMI_NOTE] if results.is_imputed else []
    if any(model.mle.unprofiled_levels for model in results.models):
        notes.append(_UNPROFILED_NOTE)
    return mark_model_based(compact_table(columns, rows, notes=notes), results, *model_based)


def _status(mle: Mle) -> str:
    if mle.pooling and 0 < mle.pooling.irregular < mle.pooling.tables:
        return f"{mle.status} in {mle.pooling.irregular} of {mle.pooling.tables} tables"
    return mle.status


def _estimate_row(model: ModelResult, label: str, derived: bool) -> Cells:
    mle = estimate_of(model, label, derived) or Estimate(estimate=None, se=None)
    firth = (model.mle.firth or {}).get(label)
    is_whole = takes_whole_values(model, label)
    return [
        label,
        *_reml_cells(mle),
        precise(mle.estimate, mle.standard_error),
        *_robust_cells(model, mle),
        precise(mle.se, mle.se),
        df_text(mle.df),
        fixed(mle.fmi),
        *_interval_cells(model, mle, is_whole),
        f"{precise(firth.estimate, firth.se)} ± {precise(firth.se, firth.se)}" if firth else ABSENT,
        *_posterior_cells(summary_of(model, label, derived), is_whole, model.is_weighted),
    ]


def _reml_cells(mle: Estimate) -> Cells:
    reml = mle.reml if mle.reml and not mle.is_robust else RemlEstimate(estimate=None)
    return [
        precise(reml.estimate, mle.se),
        precise(reml.se, mle.se),
        fixed(reml.df, 1),
        interval(reml.interval, mle.se),
    ]


def _robust_cells(model: ModelResult, mle: Estimate) -> Cells:
    if not model.mle.sandwich:
        return [ABSENT, ABSENT]
    return [precise(mle.se_robust, mle.standard_error), interval(mle.robust, mle.standard_error)]


def _interval_cells(model: ModelResult, mle: Estimate, is_whole: bool) -> Cells:
    """Return the exact, the small-sample, the Wald and the profile intervals."""
    profile = span(mle.profile, whole) if is_whole else interval(mle.profile, mle.se)
    if mle.is_robust:
        return [ABSENT, ABSENT, ABSENT, profile]
    # Beside REML's interval and the profile's, a third would crowd the table.
    is_crowded = bool(model.mle.reml and not model.mle.sandwich and mle.profile and not model.is_imputed)
    wald = ABSENT if is_crowded else interval(mle.wald, mle.se)
    return [interval(mle.exact, mle.se), interval(mle.adjusted, mle.se), wald, profile]


def _posterior_cells(summary: Summary | None, is_whole: bool, is_weighted: bool) -> Cells:
    if summary is None:
        return [ABSENT] * 4
    # Monte Carlo error takes a digit, so one decimal fewer is printed than the SD would give.
    precision = summary.sd
    if precision and precision < 10:
        precision *= 10
    if is_weighted:  # the draws themselves are rescaled
        return [
            precise(summary.mean, precision),
            precise(summary.sd, precision),
            ABSENT,
            interval(summary.robust, precision),
        ]
    return [
        precise(summary.mean, precision),
        ABSENT if summary.robust else precise(summary.sd, precision),
        span(summary.interval, whole) if is_whole else interval(summary.interval, precision),
        interval(summary.robust, precision),
    ]


def robust_table(results: Results, most_rows: int) -> TextTable:
    """Return the model-based standard errors beside the robust ones."""
    rows = []
    for model in results.models:
        model_rows = []
        for label, estimate in list(model.mle.parameters.items())[:most_rows]:
            if not estimate.se or estimate.se_robust is None:
                continue
            summary = summary_of(model, label, derived=False)
            model_rows.append(
                [
                    short_name(model, label),
                    precise(estimate.se, estimate.se),
                    precise(estimate.se_robust, estimate.se),
                    fixed(estimate.se_robust / estimate.se),
                    fixed(summary.too_narrow) if summary else ABSENT,
                ]
            )
        if model_rows:
            rows += [[model.name], *model_rows]
    return compact_table(["Parameter", "Model's SE", "Robust SE", "Ratio", "Credible interval stretched by"], rows)


def laplace_table(results: Results, most_rows: int) -> TextTable:
    """Return the estimates under Laplace's approximation beside those under a more exact integral."""
    rows = []
    for model in results.models:
        check = model.laplace
        if check is None or check.loglik is None:
            continue
        rows.append([f"{model.name}, by {check.method}"])
        if model.is_imputed:  # the check is of one table, whose own estimates are not reported
            rows.append(["The largest shift, in one completed table", ABSENT, ABSENT, fixed(check.largest_shift)])
            continue
        rows.append(["Log-likelihood", fixed(model.mle.loglik), fixed(check.loglik), ABSENT])
        rows += [_laplace_row(model, label, exact) for label, exact in list(check.estimates.items())[:most_rows]]
    return compact_table(["Quantity", "Laplace", "More exactly", "Shift in SEs"], rows)


def _laplace_row(model: ModelResult, label: str, exact: float | None) -> Cells:
    laplace = model.mle.parameters[label]
    shift = None
    if exact is not None and laplace.estimate is not None and laplace.se:
        shift = (exact - laplace.estimate) / laplace.se
    return [short_name(model, label), precise(laplace.estimate, laplace.se), precise(exact, laplace.se), fixed(shift)]
