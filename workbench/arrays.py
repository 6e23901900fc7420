"""Array types, and seeded random streams."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any  # a NumPy array or a SciPy sparse array


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """An independent stream for each purpose, so that one option never shifts the numbers of another."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])
