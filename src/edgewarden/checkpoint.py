"""The one way that state is saved: by field name, so that a later release can add fields.

State is a msgspec struct or a dataclass, which may hold NumPy arrays and Polars frames. A new
field needs a default. A field whose meaning or shape changes needs a new name.

The compressed arrays and frames come first, and then MessagePack that refers to them. So they are
written straight to their place, and a large state is never copied.
"""

import io
import struct
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from edgewarden.errors import InputError

State = TypeVar("State")

# No MessagePack value starts with 0xC1, so this cannot be the start of 0.1.0's unnamed state.
_MAGIC = b"\xc1EWS"
_FORMAT = b"2"
_HEADER = struct.Struct("<5sQ")  # those two, and where the MessagePack starts
_SPAN = struct.Struct("<QQ")
_ARRAY, _FRAME, _PIECE = 1, 2, 3
_MAX_HEADER_BYTES = 1 << 20  # NumPy's own limit is too small for a record of many fields
_PIECE_BYTES = 4 << 20
_DAMAGE: Any = (
    msgspec.DecodeError,
    ValueError,
    struct.error,
    EOFError,
    OSError,
    isal_zlib.error,
    pl.exceptions.PolarsError,
)


class StateError(InputError):
    """Saved state that is damaged, or that a newer release wrote."""


class Piece:
    """Some rows of a large array. Saved ones stay compressed until they are read."""

    def __init__(self, read: Callable[[], NDArray[Any]]) -> None:
        self.read = read


def dump(state: Any) -> bytes:
    saved = io.BytesIO()
    saved.seek(_HEADER.size)
    fields = msgspec.msgpack.encode(state, enc_hook=partial(_encode, saved))
    header = _HEADER.pack(_MAGIC + _FORMAT, saved.tell())
    saved.write(fields)
    saved.seek(0)
    saved.write(header)
    return saved.getvalue()


def load(
    saved: bytes, kind: type[State], from_format_1: Callable[[bytes], State] | None = None
) -> State:
    """Fields that `kind` no longer has are dropped, and new ones take their defaults.

    Arrays come back with the dtype that they were saved with: see `copy_fields`. `from_format_1`
    reads what 0.1.0 wrote, which is raw memory that only its owner can lay out.
    """
    try:
        if saved.startswith(_MAGIC + _FORMAT):
            view, (_, fields_at) = memoryview(saved), _HEADER.unpack_from(saved)
            return msgspec.msgpack.decode(
                view[fields_at:], type=kind, ext_hook=partial(_decode, view), dec_hook=_as_decoded
            )
        if saved.startswith(_MAGIC):
            raise ValueError("a newer release wrote it")
        if from_format_1 is None:
            raise ValueError("it is not a checkpoint")
        return from_format_1(saved)
    except _DAMAGE as error:
        raise StateError(f"The saved state cannot be used: {error}.") from error


def copy_fields(saved: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy records by field name. A field that `saved` lacks keeps the target's value."""
    if target.dtype.names is not None and saved.dtype.names is not None:
        for name in set(target.dtype.names) & set(saved.dtype.names):
            copy_fields(saved[name], target[name])
    elif saved.shape == target.shape and target.dtype.names == saved.dtype.names:
        target[...] = saved
    else:
        raise StateError("The saved state cannot be used: one of its tables has another shape.")


def in_pieces(array: NDArray[Any]) -> list[Piece]:
    """For an array so large that restoring it must not take its memory twice."""
    return [Piece(rows.view) for rows in np.array_split(array, array.nbytes // _PIECE_BYTES + 1)]


def copy_pieces(pieces: Iterable[Piece], target: NDArray[Any]) -> None:
    """`copy_fields`, into the target's first rows."""
    for piece in pieces:
        rows = piece.read()
        copy_fields(rows, target[: len(rows)])
        target = target[len(rows) :]


def _encode(saved: io.BytesIO, value: Any) -> Any:
    """Append an array or a frame to `saved`, and return a reference to it."""
    if isinstance(value, np.generic):
        return value.item()
    start = saved.tell()
    if isinstance(value, pl.DataFrame):
        code = _FRAME
        saved.write(value.write_ipc(None, compression="lz4").getbuffer())
    elif isinstance(value, Piece | np.ndarray):
        code, array = (_PIECE, value.read()) if isinstance(value, Piece) else (_ARRAY, value)
        with igzip.IGzipFile(fileobj=saved, mode="wb", compresslevel=1, mtime=0) as packed:
            np.lib.format.write_array(packed, array, version=(2, 0), allow_pickle=False)
    else:
        raise NotImplementedError(f"A {type(value).__name__} cannot be saved.")
    return msgspec.msgpack.Ext(code, _SPAN.pack(start, saved.tell()))


def _decode(saved: memoryview, code: int, reference: memoryview) -> Any:
    data = saved[slice(*_SPAN.unpack(reference))]
    if code == _FRAME:
        return pl.read_ipc(io.BytesIO(data))
    return Piece(partial(_read_array, data)) if code == _PIECE else _read_array(data)


def _read_array(data: memoryview) -> NDArray[Any]:
    with igzip.IGzipFile(fileobj=io.BytesIO(data)) as packed:
        return np.lib.format.read_array(packed, max_header_size=_MAX_HEADER_BYTES)


def _as_decoded(_: type, value: Any) -> Any:
    return value
