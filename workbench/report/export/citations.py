"""The order of an export's results, in which the text cites every table and figure by its number.

Journals number tables and figures as they are first cited. So both they and the text follow one order of topics.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.common.words import listing
from workbench.report.export.blocks import Picture, Table

# Those between the sample and the assumptions are sections of the page, by which the findings name their places.
_TOPICS = (
    "opening",
    "sample",
    "missing",
    "weights",
    "meta-analysis",
    "survival",
    "answer",
    "imputation",
    "subgroups",
    "models",
    "comparison",
    "prediction",
    "assumptions",
)


class Passage(NamedTuple):
    """A paragraph of the results."""

    topic: str
    text: str


class Exhibit(NamedTuple):
    """A table or a figure, with what the text says that it shows."""

    topic: str
    subject: str
    block: Table | Picture


def in_order(exhibits: Iterable[Exhibit]) -> list[Exhibit]:
    """Return the exhibits in the order in which they are cited, which is that in which to set them."""
    return sorted(exhibits, key=lambda exhibit: _TOPICS.index(exhibit.topic))


def with_citations(passages: Iterable[Passage], exhibits: Iterable[Exhibit]) -> Iterator[str]:
    """Yield the paragraphs of the results. Each topic's last one ends by citing its tables and figures."""
    paragraphs: dict[str, list[str]] = {topic: [] for topic in _TOPICS}
    for passage in passages:
        paragraphs.setdefault(passage.topic, []).append(passage.text)
    citations = _citations(in_order(exhibits))
    for topic, texts in paragraphs.items():
        yield from texts[:-1]
        if last := " ".join([*texts[-1:], *citations[topic]]):
            yield last


def _citations(exhibits: list[Exhibit]) -> defaultdict[str, list[str]]:
    """Return each topic's sentences, such as "Figures 2 and 3 show the estimates." The writers count alike."""
    counts: Counter[str] = Counter()
    numbers: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for topic, subject, block in exhibits:
        kind = "Table" if isinstance(block, Table) else "Figure"
        counts[kind] += 1
        numbers[topic, subject, kind].append(counts[kind])
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    totals: Counter[tuple[str, str]] = Counter()
    for (topic, subject, kind), cited in numbers.items():
        names[topic, subject].append(f"{kind}{'s' if len(cited) > 1 else ''} {listing(cited, len(cited))}")
        totals[topic, subject] += len(cited)
    sentences = defaultdict(list)
    for (topic, subject), cited_names in names.items():
        verb = "show" if totals[topic, subject] > 1 else "shows"
        sentences[topic].append(f"{listing(cited_names)} {verb} {subject}.")
    return sentences
