"""Vectorised packing of NumPy values into the bits of an Amaranth shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from amaranth.lib import data


def pack_values(shape: Any, values: Any) -> Any:
    """Return the integer that represents each of `values` in `shape`, which may have any width.

    For a StructLayout, `values` maps field names to arrays that broadcast together, and a missing
    field is zero. For an ArrayLayout, the last axis of `values` is the index. For any other shape,
    the result keeps its sign.
    """
    if not isinstance(shape, data.Layout):
        return np.asarray(values, np.int64).astype(object)
    if not isinstance(values, Mapping):
        values = dict(enumerate(np.moveaxis(np.asarray(values), -1, 0)))
    words = 0
    for key, field_values in values.items():
        field = shape[key]
        words = words | pack_values(field.shape, field_values) % (1 << field.width) << field.offset
    return words
