"""The Python objects in a data frame's columns, which Arrow would force into the type of the first."""

import datetime as dt
import math
import sys
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from tieout.model.exact_json import Number
from tieout.sources import cells

_PLAIN = {str, bytes, bool, int, float, Decimal, UUID, dt.date, np.float32}


class Unreadable(Exception):
    """Raised for a Python object of a type that has no equality rule. The message is the name of the type."""


def of_series(series: Any) -> Any:
    """A pandas column as an Arrow array where that loses nothing, else as a list of its objects."""
    dtype = getattr(getattr(series.dtype, "categories", None), "dtype", series.dtype)
    try:
        if str(dtype).startswith(("period", "interval")):  # Arrow holds these as bare numbers
            return pa.array(series.astype("string"))
        types = set(map(type, series.dropna())) if dtype == np.dtype(object) else set()
        if types and all(issubclass(each, dt.datetime) for each in types):
            zoned = any(moment.tzinfo for moment in series.dropna())
            return pa.array(sys.modules["pandas"].to_datetime(series.astype(object), utc=zoned))
        if types and all(issubclass(each, dt.timedelta) for each in types):
            return pa.array(sys.modules["pandas"].to_timedelta(series.astype(object)))
        if len(types) <= 1 and types <= _PLAIN:
            return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    return [None if absent else cell for cell, absent in zip(series, series.isna(), strict=True)]


def as_cell(value: Any) -> Any:
    """A Python or NumPy value as one of the types that `Cells` takes. Raises Unreadable if there is none."""
    if isinstance(value, dict | list | tuple | np.ndarray):
        try:
            return _as_json(value)
        except RecursionError as error:
            raise Unreadable("endlessly nested") from error
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.generic) and not isinstance(value, np.timedelta64):
        value = value.item()
    if isinstance(value, dt.datetime | dt.time) and (value.tzinfo or type(value) not in cells.READABLE):
        return value.isoformat()
    if type(value) not in cells.READABLE:
        raise Unreadable(type(value).__name__)
    return value


def _as_json(value: Any) -> Any:
    """A dict, list or array, with all values inside it turned into those of JSON. Numbers stay exact."""
    if isinstance(value, dict):
        fields = {str(name): _as_json(inner) for name, inner in value.items()}
        if len(fields) < len(value):
            raise Unreadable("dict")
        return fields
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return list(map(_as_json, value))
    if isinstance(value, float | np.floating | Decimal):
        return Number(value) if math.isfinite(value) else float(value)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, np.ndarray) or not isinstance(cell := as_cell(value), str | int | None):
        raise Unreadable(type(value).__name__)
    return cell
