"""The tables of a meta-analysis: what each method makes of the studies, and the studies themselves."""

from collections.abc import Iterator

from workbench.report.names.meta_words import MetaWords, i2_cell, main_meta_analyses, tau2_text
from workbench.report.names.numbers import ABSENT, brief, fixed, level_text, p_phrase, percent, span
from workbench.report.tables.text_table import Cells, TextTable, compact_table, model_heading
from workbench.results.records.run_results import Results

_METHODS = {"common": "Common effect", "ml": "MLE", "reml": "REML", "robust": "MLE, robust", "posterior": "Posterior"}


def synthesis_table(results: Results) -> TextTable:
    """Return the pooled effect, the heterogeneity and the prediction interval, with a row for each method."""
    coverage = level_text(results.level)
    metas = main_meta_analyses(results)
    measure = metas[0].measure if len({meta.measure for meta in metas}) == 1 else "effect"
    columns = ["Method", f"Pooled {measure} ({coverage} interval)", "τ", "τ²", "I²", f"{coverage} prediction interval"]
    rows = [row for meta in metas for row in (*model_heading(results, meta.model), *_method_rows(meta))]
    tests = [
        f"{meta.model.name}: {_cochran(meta)}" if len(metas) > 1 else _cochran(meta) for meta in metas if meta.record.df
    ]
    notes = " ".join([*tests, *dict.fromkeys(note for meta in metas for note in _notes(meta))])
    return compact_table(columns, rows, notes=[notes] if notes else [])


def _method_rows(meta: MetaWords) -> Iterator[Cells]:
    for method, synthesis in meta.record.methods.items():
        ends_of_tau = f" ({span(synthesis.tau_interval, meta.spread)})" if synthesis.tau_interval else ""
        cells = [
            meta.cell(synthesis.estimate, synthesis.interval),
            meta.spread(synthesis.tau) + ends_of_tau,
            tau2_text(synthesis.tau),
            i2_cell(synthesis),
            meta.ends(synthesis.prediction),
        ]
        if set(cells) != {ABSENT}:
            yield [_METHODS[method], *cells]


def _cochran(meta: MetaWords) -> str:
    record = meta.record
    return f"Cochran's Q = {fixed(record.q)} on {record.df:,} df, {p_phrase(record.p or 0.0)}."


def _notes(meta: MetaWords) -> Iterator[str]:
    record = meta.record
    if record.groups:
        if record.is_pooled:
            yield "The MLE, REML and any posterior are of the model with random effects."
        summed = ", over all levels of grouping" if len(record.groups) > 1 else ""
        yield f"τ is the standard deviation of the true effects{meta.scale_of_tau}{summed}."
        if not record.is_pooled:
            yield "In a meta-regression, the heterogeneity is that which the moderators leave."
    yield "I² is the share of a typical estimate's variance that is not sampling error."
    if "ml" in record.methods and record.methods["ml"].tau_interval:
        yield "The MLE's confidence intervals are from the profile likelihood."
    if reml := record.methods.get("reml"):
        if reml.interval:
            yield "REML's interval of the pooled effect is Hartung and Knapp's."
        if reml.tau_interval:
            yield "REML's intervals of τ and I² are from the Q-profile."
    if "posterior" in record.methods:
        yield "The posterior has medians and credible intervals."


def study_table(results: Results, most_rows: int) -> TextTable:
    """Return each study's estimate, weight and shrunken estimate."""
    metas = main_meta_analyses(results)
    columns = ["Study", f"Estimate ({level_text(results.level)} CI)", "Standard error", "Weight", "Shrunken estimate"]
    rows: list[Cells] = []
    for meta in metas:
        rows += model_heading(results, meta.model)
        # Of very many, the run holds only a spread by rank, which is for drawing.
        listed = meta.record.studies[:most_rows] if len(meta.record.studies) == meta.record.estimates else ()
        for study in listed:
            estimate, shrunken = meta.cell(study.estimate, study.interval), meta.cell(study.shrunken, None)
            rows.append([study.name, estimate, brief(study.se), percent(study.weight, 1), shrunken])
        if unlisted := meta.record.estimates - len(listed):
            rows.append([f"… and {unlisted:,} more"])
    notes = ["The standard errors are on the log scale."] if any(meta.log_base for meta in metas) else []
    return compact_table(columns, rows, notes=notes)
