"""Tables by which a reader checks a run: the data as read, the fit, the optimiser and the sampler."""

from collections.abc import Iterable

from workbench.report.names.formula_words import column_words
from workbench.report.names.numbers import ABSENT, brief, fixed, p_value, precise
from workbench.report.tables.text_table import Cells, TextTable, compact_table, model_heading
from workbench.results.records.check_results import Checks
from workbench.results.records.mle_results import Search
from workbench.results.records.posterior_results import BinaryScores, Posterior
from workbench.results.records.report_data import ColumnSummary
from workbench.results.records.run_results import Results

_NEGLIGIBLE_GAIN = 1e-4  # in log-likelihood


def column_table(results: Results, columns: Iterable[ColumnSummary]) -> TextTable:
    """Return a summary of each column that was analysed."""
    rows = [
        [
            _name_and_label(results, column.name),
            _column_values(column),
            brief(column.mean),
            brief(column.sd),
            f"{column.missing:,}" if column.missing else ABSENT,
        ]
        for column in columns
    ]
    return compact_table(["Column", "Values", "Mean", "SD", "Missing"], rows, text_columns=2)


def _name_and_label(results: Results, name: str) -> str:
    label = column_words(results.models[0], name)
    return name if label == name else f"{label} ({name})"


def _column_values(column: ColumnSummary) -> str:
    """Return a number's range, or a factor's commonest levels."""
    if not column.levels:
        return f"{precise(column.least)} to {precise(column.most)}"
    levels = ", ".join(f"{level} (×{count:,})" for level, count in column.levels)
    unlisted = column.level_count - len(column.levels)
    return f"{levels} and {unlisted:,} more" if unlisted else levels


def fit_check_table(results: Results) -> TextTable:
    """Return each model's dispersion, zeros and scores of prediction, as far as its family has them."""
    rows = []
    for model in results.models:
        if checks := model.checks:
            counts = [fixed(checks.dispersion), fixed(checks.zeros, 0), fixed(checks.zeros_expected, 1)]
            rows.append([model.name, *counts, *_binary_score_cells(checks), fixed(checks.concordance, 3)])
        if model.posterior and model.posterior.checks:
            scores = _binary_score_cells(model.posterior.checks)
            rows.append([f"{model.name}: posterior, by LOO", ABSENT, ABSENT, ABSENT, *scores, ABSENT])
    return compact_table(
        ["Model", "Dispersion", "Zeros seen", "Zeros expected", "AUC", "Brier score", "Cross-entropy", "Concordance"],
        (row for row in rows if set(row[1:]) != {ABSENT}),
    )


def _binary_score_cells(scores: Checks | BinaryScores) -> Cells:
    return [fixed(scores.auc, 3), fixed(scores.brier, 4), fixed(scores.cross_entropy, 4)]


def proportionality_table(results: Results) -> TextTable:
    """Return the tests of proportional hazards or proportional odds, for each column and for all together."""
    rows = []
    for model in results.models:
        checks = model.checks
        if checks is None or not checks.proportional_by_column:
            continue
        rows += model_heading(results, model)
        rows += [[column_words(model, column), p_value(p)] for column, p in checks.proportional_by_column.items()]
        if len(checks.proportional_by_column) > 1:
            overall = checks.proportional_odds if checks.proportional_hazards is None else checks.proportional_hazards
            rows.append(["All together", p_value(overall)])
    return compact_table(["Column", "p"], rows)


def search_table(results: Results) -> TextTable:
    """Return how each model's maximum was found."""
    rows = [_search_row(model.name, model.mle.search) for model in results.models if model.mle.search and model.k]
    objective = "Weighted log-likelihood" if results.is_weighted else "Log-likelihood"
    columns = ["Model", "Search", "Its steps", "Newton steps", f"{objective} added by Newton"]
    return compact_table(columns, rows, text_columns=2)


def _search_row(name: str, search: Search) -> Cells:
    gain = search.gain_by_newton
    if gain is None:  # there was no search before Newton's
        return [name, search.method, ABSENT, str(search.newton_steps), ABSENT]
    gain_cell = "< 0.0001" if gain < _NEGLIGIBLE_GAIN else brief(gain)
    return [name, search.method, str(search.steps), str(search.newton_steps), gain_cell]


def sampler_table(results: Results) -> TextTable:
    """Return the convergence diagnostics of each posterior that was sampled."""
    rows = [
        _sampler_row(model.name, model.posterior)
        for model in results.models
        if model.posterior and model.posterior.draws
    ]
    columns = [
        "Model",
        "Sampler",
        "Verdict",
        "Draws",
        "Least ESS",
        "Highest R-hat",
        "Divergences",
        "At maximum tree depth",
        "Highest Pareto k",
        "Log evidence",
    ]
    return compact_table(columns, rows, text_columns=3)


def _sampler_row(name: str, posterior: Posterior) -> Cells:
    evidence = ABSENT
    if posterior.evidence and posterior.log_evidence is not None:
        evidence = f"{fixed(posterior.log_evidence)} ± {fixed(posterior.evidence.error, 3)}"
    return [
        name,
        posterior.method,
        "reliable" if posterior.status == "ok" else "unreliable",
        f"{posterior.draws:,}",
        fixed(posterior.ess, 0),
        fixed(posterior.rhat, 3),
        ABSENT if posterior.method.startswith("independence") else str(posterior.divergences),
        str(posterior.saturated) if posterior.saturated else ABSENT,
        fixed(posterior.loo.highest_k) if posterior.loo else ABSENT,
        evidence,
    ]
