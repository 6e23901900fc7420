"""The methods' sentences on subgroup analyses."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.names.subgroup_words import SubgroupWords
from workbench.results.records.model_results import ModelResult


def subgroup_methods(model: ModelResult) -> Iterator[str]:
    """Yield in which subgroups each effect was estimated, from which models, and how interactions were tested."""
    for analysis in model.subgroup_analyses:
        assert model.regression
        words = SubgroupWords(model.regression, analysis)
        columns = [words.column(effects) for effects in analysis.subgroups]
        yield f"The {words.measure} for {words.effect} was estimated in subgroups by {listing(columns, len(columns))}."
        yield from words.sources()
        yield from words.tests()
        yield from words.gaps()
