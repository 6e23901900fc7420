"""Average the tables' records of one kind, where their numbers have no rule of their own, as a check's have none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.results.records.base import Record, none_if_nan, updated

# A p-value is pooled by its median (Eekhout, van de Wiel and Heymans, 2017).
_P_VALUES = ("p", "dispersion_p", "zeros_p", "proportional_hazards", "proportional_odds", "proportional_by_column")


def averaged[R: Record](records: Sequence[R | None]) -> R | None:
    """Return the mean of each number, the median of each p-value, and the commonest of anything else.

    It is None unless every table has a record.
    """
    known = [record for record in records if record is not None]
    if len(known) < len(records):
        return None
    if len(known) == 1:
        return known[0]
    names = {name for record in known for name in record.model_fields_set}
    fields = {name: _typical([getattr(record, name) for record in known], name in _P_VALUES) for name in names}
    return updated(known[0], **fields)


def _typical(values: list[Any], is_p_value: bool) -> Any:
    if all(isinstance(value, dict) for value in values):
        shared = (key for key in values[0] if all(key in value for value in values))
        return {key: _typical([value[key] for value in values], is_p_value) for key in shared}
    numbers = [value for value in values if isinstance(value, float)]
    if 2 * len(numbers) > len(values):
        return none_if_nan(float(np.median(numbers) if is_p_value else np.mean(numbers)))
    return max(values, key=values.count)
