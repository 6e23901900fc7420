"""What is said where a table stayed in its files, and its checks, figures and description are of a sample."""

from collections.abc import Iterator

from workbench.results.records.run_results import Results


def random_sample(results: Results) -> str | None:
    """Return the words for the sample, or None if every row was in memory."""
    data = results.data
    if data is None or data.partitions is None:
        return None
    return f"a random sample of {data.partitions.sampled_rows:,} of the {data.rows_used:,} rows"


def of_the_sample(results: Results, subject: str) -> Iterator[str]:
    """Yield the sentence that says so of a subject, such as "The curves are", if there is a sample."""
    if sample := random_sample(results):
        yield f"{subject} of {sample}."
