"""Array types, seeded random streams, and small functions of arrays."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any  # a NumPy array or a SciPy sparse array


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """An independent stream for each purpose, so that one option never shifts the numbers of another."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


def value_of_each_group(codes: Array, values: Array) -> Array | None:
    """Each group's one value, or None if the values differ within some group."""
    of_group = np.zeros(codes.max() + 1)
    of_group[codes] = values
    return of_group if (of_group[codes] == values).all() else None


def packed(values: Array) -> str:
    """For a page's script: little-endian float32, in base64."""
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
