"""This module holds the types of arrays, the seeded random streams, and a few small functions of arrays."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any  # a NumPy array or a SciPy sparse array


def random_stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """Return an independent generator for each purpose, so that one option never shifts the numbers of another.

    Parameters
    ----------
    seed
        The run's seed.
    purpose
        What the numbers are for. The text is part of the seed, so rewording it changes results.
    index
        Which of several streams for one purpose, such as the number of a replicate.
    """
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


def value_of_each_group(codes: Array, values: Array) -> Array | None:
    """Return each group's one value, or None if the values differ within some group. `codes` numbers them from 0."""
    by_group = np.zeros(codes.max() + 1)
    by_group[codes] = values
    return by_group if (by_group[codes] == values).all() else None


def float32_base64(values: Array) -> str:
    """Return the values as a page's script reads them: little-endian 32-bit floats, in base64."""
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
