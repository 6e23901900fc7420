"""The records of private.json, which holds what a run knows of its inputs and groups but may not pass on."""

from workbench.results.records.base import Record

type Key = dict[str, dict[str, str]]  # by grouping, the label for which each number stands


class Inputs(Record):
    """What the command was given. A file is known by a hash of its real path, however that was spelt."""

    study: str | None = None  # a bundled one's name, or a file
    table: str | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()  # those that the models use


class Private(Record):
    """A run's private.json."""

    inputs: Inputs | None  # None where the run was made from Python
    groups: Key
