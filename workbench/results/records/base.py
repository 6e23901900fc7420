"""What all records share: strict JSON, in which an infinite value is a string and a missing one is null."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer

__all__ = [
    "Interval",
    "IntervalKind",
    "MaybeNumber",
    "Number",
    "NumberOrNan",
    "Record",
    "extended",
    "none_if_nan",
    "updated",
]


def _to_json(value: float) -> float | str | None:
    if math.isnan(value):
        return None
    return value if math.isfinite(value) else str(value)


def none_if_nan(value: float | None) -> float | None:
    """Return a number as a record holds it. A constructor does this itself, but `updated` and `extended` do not."""
    return None if value is None or math.isnan(value) else float(value)


# A NaN is saved as null. A MaybeNumber holds None in its place, and a NumberOrNan reads null back as NaN.
type Number = Annotated[float, PlainSerializer(_to_json, when_used="json")]
type MaybeNumber = Annotated[Number | None, AfterValidator(none_if_nan)]
type NumberOrNan = Annotated[Number, BeforeValidator(lambda value: "nan" if value is None else value)]
type Interval = tuple[MaybeNumber, MaybeNumber]
type IntervalKind = Literal["robust", "reml", "exact", "adjusted", "profile", "wald"]


class Record(BaseModel):
    """The base of all records. A field that was never given is left out of the JSON; one given as None is null."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self, indent: int | None = None) -> str:
        """Return the record as strict JSON."""
        return self.model_dump_json(exclude_unset=True, indent=indent)


if TYPE_CHECKING:
    # mypy checks the keywords of `dataclasses.replace` against the record's fields, and so those of its aliases.
    from dataclasses import replace as extended
    from dataclasses import replace as updated
else:

    def updated(record, /, **fields):
        """Return a copy of a record with these fields set. One that is set to None is saved as null."""
        if unknown := fields.keys() - type(record).model_fields.keys():
            raise TypeError(f"{type(record).__name__} has no field called {unknown.pop()}.")
        return record.model_copy(update=fields)

    def extended(record, /, **blocks):
        """Return a copy of a record with these blocks too.

        One that is None, or that would only repeat an unset field's default, does not apply and stays out of the JSON.
        """
        fields = type(record).model_fields
        defaults = {name: field.default for name, field in fields.items() if name not in record.model_fields_set}
        applying = {name: block for name, block in blocks.items() if block is not None and block != defaults.get(name)}
        return updated(record, **applying)
