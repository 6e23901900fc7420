"""Numbers that were stored in fewer than 64 bits, as the shortest decimals that give them.

Widened bit for bit, a 32-bit 5.7 is 5.6999998, which falls below a threshold of 5.7.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.common.arrays import Array

_MOST_DECIMALS = 22  # higher powers of ten are not exact


def widened(values: pd.Series) -> pd.Series:
    """A column of 16- or 32-bit floats, or of such categories, in 64 bits. Any other is returned as it is."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = pd.Series(dtype.categories)
        return values.cat.rename_categories(widened(categories).array) if categories.dtype.kind == "f" else values
    if dtype.kind != "f" or (size := values.iloc[:0].to_numpy().itemsize) >= 8:
        return values
    return pd.Series(shortest_decimals(values.to_numpy(f"f{size}", na_value=np.nan)), values.index)


def shortest_decimals(numbers: Array) -> Array:
    """Of 16- or 32-bit floats. Each distinct value is printed and read again."""
    codes, distinct = pd.factorize(numbers.astype(np.float32), use_na_sentinel=False)
    if numbers.dtype == np.float16:  # which Arrow prints in full
        return np.asarray(distinct.astype(np.float16).astype(str).astype(float)[codes])
    return np.asarray(pa.array(distinct).cast(pa.large_string()).cast(pa.float64()).to_numpy()[codes])


def untruncated(numbers: Array, length: int) -> Array:
    """Of a SAS column of `length` bytes, which holds each double with its last bytes cut off."""
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    sizes = np.abs(distinct)
    beyond = sizes + np.spacing(sizes) * 256.0 ** (8 - length)
    pending = np.flatnonzero(sizes > np.floor(sizes))
    for decimals in range(1, _MOST_DECIMALS + 1):
        rounded_up = np.ceil(sizes[pending] * 10.0**decimals) / 10.0**decimals
        fits = rounded_up < beyond[pending]
        sizes[pending[fits]] = rounded_up[fits]
        pending = pending[~fits]
    return np.asarray(np.copysign(sizes, distinct)[codes])
