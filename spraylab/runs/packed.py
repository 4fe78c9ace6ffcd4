"""Turns packed little-endian rows into a data frame, a column at a time."""

import struct
from collections.abc import Mapping

import polars as pl

_TYPES = {
    "?": pl.UInt8, "B": pl.UInt8, "H": pl.UInt16, "I": pl.UInt32, "q": pl.Int64, "d": pl.Float64,
}  # fmt: skip


def record_of(columns: Mapping[str, str]) -> struct.Struct:
    """The row that has these columns, each given with its `struct` code."""
    return struct.Struct("<" + "".join(columns.values()))


def unpack(data: bytes | bytearray, columns: Mapping[str, str]) -> pl.DataFrame:
    """NumPy could do this too, but importing it takes longer than unpacking most runs' rows."""
    size, offset, series = record_of(columns).size, 0, []
    count = len(data) // size
    for name, code in columns.items():
        width, column = struct.calcsize(f"<{code}"), pl.Series(dtype=_TYPES[code])
        if count:
            whole = pl.Series([_gather(data, size, offset, width)])
            column = whole.bin.reinterpret(dtype=pl.Array(_TYPES[code], count)).arr.explode()
        series.append((column.cast(pl.Boolean) if code == "?" else column).alias(name))
        offset += width
    return pl.DataFrame(series)


def _gather(data: bytes | bytearray, size: int, offset: int, width: int) -> bytes:
    """The same `width` bytes of every row."""
    if width == 8 and not (size % 8 or offset % 8):
        return memoryview(data).cast("q")[offset // 8 :: size // 8].tobytes()
    gathered = bytearray(len(data) // size * width)
    for byte in range(width):
        gathered[byte::width] = data[offset + byte :: size]
    return bytes(gathered)
