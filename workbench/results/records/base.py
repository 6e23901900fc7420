"""What all records share: strict JSON, in which an infinite value is a string and a missing one is null."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer


def _to_json(value: float) -> float | str | None:
    return value if math.isfinite(value) else None if math.isnan(value) else str(value)


type Number = Annotated[float, PlainSerializer(_to_json, when_used="json")]
type MaybeNumber = Annotated[Number | None, AfterValidator(lambda v: None if v is None or math.isnan(v) else v)]
type Interval = tuple[MaybeNumber, MaybeNumber]
type IntervalKind = Literal["robust", "reml", "exact", "adjusted", "profile", "wald"]


class Record(BaseModel):
    """A field that was never given is left out of the JSON; one given as None is null."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self, indent: int | None = None) -> str:
        return self.model_dump_json(exclude_unset=True, indent=indent)

    def adding(self, **blocks: Any) -> Self:
        """With these blocks too. One that is None was not asked for, or does not apply, and is left out."""
        return self.model_copy(update={key: block for key, block in blocks.items() if block is not None})
