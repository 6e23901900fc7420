"""The tables of a meta-analysis in an export. Its rows are studies, so it has none that describes patients."""

from collections.abc import Iterator

from workbench.report.export.blocks import Table
from workbench.report.export.citations import Exhibit
from workbench.report.names.meta_words import main_meta_analyses
from workbench.report.tables.meta_tables import study_table, synthesis_table
from workbench.results.records.run_results import Results

_MOST_STUDIES = 300


def meta_tables(results: Results) -> Iterator[Exhibit]:
    """Yield the table of the methods, after that of the studies if the forest plot cannot name them."""
    records = [meta.record for meta in main_meta_analyses(results)]
    if any(not record.are_few_enough_to_name and record.estimates <= _MOST_STUDIES for record in records):
        table = Table("The studies' estimates", study_table(results, _MOST_STUDIES))
        yield Exhibit("meta-analysis", "each study's estimate", table)
    is_pooled = any(record.is_pooled for record in records)
    subject = "The pooled effect and the heterogeneity" if is_pooled else "The residual heterogeneity"
    table = Table(f"{subject}, by each method", synthesis_table(results))
    yield Exhibit("meta-analysis", "the results of each method", table)


def is_only_pooled(results: Results) -> bool:
    """Return whether the run is a meta-analysis with no estimate but those in the table of its methods."""
    metas = main_meta_analyses(results)
    return bool(metas) and all(
        meta.record.is_pooled and len(meta.model.mle.parameters) <= 2 and not meta.model.asked for meta in metas
    )
