"""The `options` block of results.json: the Python keywords that would repeat the run.

Like any other text in the file, a prior's name or a derived quantity has a number in place of a private label.
"""

from typing import TYPE_CHECKING, TypedDict

from workbench.options import Options, Request, declared_options

if TYPE_CHECKING:
    # Code reads them through `options_from` and `request_from`, whose fields have types that mypy can see.
    type SavedOptions = dict[str, object]
else:
    # Each value is checked against its declared type as it is read. An option is absent from a run that is older than
    # it, and those of a `Request` are absent from a run of hand-written models.
    _TYPES = {each.keyword: each.type for each in declared_options(Request, Options) if each.option.is_saved}
    _TYPES["by"] |= str | None  # up to format 5, it was one column or none
    SavedOptions = TypedDict("SavedOptions", _TYPES, total=False)
