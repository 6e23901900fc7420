"""How each reference level was chosen, where the user did not choose it, and how to change it."""

import shlex
from collections.abc import Iterator

from workbench.common.words import backticked, listing
from workbench.report.names.formula_words import formula_words
from workbench.results.main_models import answering_models
from workbench.results.records.descriptions import ReferenceSource
from workbench.results.records.effect_results import NamedEffect
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_WHY: dict[ReferenceSource, str] = {
    "alphabet": "it is first in the alphabet",
    "lowest": "it is the lowest value",
    "file": "it is first among the table's own labels",
}
_MOST_NAMED = 4


def reference_findings(results: Results) -> Iterator[str]:
    """Yield the sentences on the named effects' references or, with no named effect, on those of the factors."""
    sentences: list[str] = []
    for model in answering_models(results):
        regression = model.regression
        if regression and regression.effects:
            sentences += (text for effect in regression.effects for text in _of_named_effect(regression, effect))
        elif regression:
            sentences += _of_factors(regression)
    yield " ".join(dict.fromkeys(sentences))


def _of_named_effect(regression: RegressionResult, effect: NamedEffect) -> Iterator[str]:
    source = regression.reference_sources.get(effect.column)
    if source not in _WHY:
        return
    name = formula_words(regression).variable(effect.column)
    first, *others = dict.fromkeys(comparison.level for comparison in effect.comparisons)
    if effect.is_amount:
        yield (
            f"{effect.reference} and {first} were chosen as a low and a high value of {name}, usually its quartiles. "
            f'To choose others, give --effect "{effect.column}=A,B", with the reference first.'
        )
        return
    values = ",".join(map(_as_typed, [first, effect.reference, *others])) if len(others) < _MOST_NAMED else "A,B"
    yield (
        f"The reference of {name} is {effect.reference}, only because {_WHY[source]}. To choose another, put it first, "
        f"as in --effect {for_a_shell(f'{effect.column}={values}')}."
    )


def _as_typed(level: str) -> str:
    return '"{}"'.format(level.replace('"', '""')) if "," in level or '"' in level else level


def for_a_shell(text: str) -> str:
    """Return an option's value in the quotes that a POSIX shell needs."""
    return f'"{text}"' if set(text).isdisjoint('"$`\\!') else shlex.quote(text)


def _of_factors(regression: RegressionResult) -> Iterator[str]:
    words = formula_words(regression)
    by_source: dict[ReferenceSource, list[str]] = {}
    columns = []
    for variable, level in regression.references.items():
        node = words.node(variable)
        source = regression.reference_sources.get(node.columns[0]) if node.columns else None
        if source in _WHY and level not in ("False", "True") and not node.is_call("strata"):
            by_source.setdefault(source, []).append(f"{level} for {words.variable(variable)}")
            columns.append(node.columns[0])
    for source, references in by_source.items():
        subject = "The reference is" if len(references) == 1 else "The references are"
        why = _WHY[source] if len(references) == 1 else _WHY[source].replace("it is", "each is")
        yield f"{subject} {listing(references, _MOST_NAMED)}, only because {why}."
    if columns:
        yield f'To choose another, write relevel({backticked(columns[0])}, "LEVEL") in the formula.'
