"""The one way that state is saved: by field name, so that a later release can add fields.

State is a msgspec struct or a dataclass, which may hold NumPy arrays and Polars frames. A new
field needs a default. A field whose meaning or shape changes needs a new name.
"""

import io
from collections.abc import Callable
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
_ARRAY, _FRAME = 1, 2
_MAX_HEADER_BYTES = 1 << 20  # NumPy's own limit is too small for a record of many fields
_PIECE_BYTES = 1 << 20
_DAMAGE: Any = (
    msgspec.DecodeError,
    ValueError,
    EOFError,
    OSError,
    isal_zlib.error,
    pl.exceptions.PolarsError,
)


class StateError(InputError):
    """Saved state that is damaged, or that a newer release wrote."""


def dump(state: Any) -> bytes:
    return _MAGIC + _FORMAT + msgspec.msgpack.encode(state, enc_hook=_encode)


def load(
    saved: bytes, kind: type[State], from_format_1: Callable[[bytes], State] | None = None
) -> State:
    """Fields that `kind` no longer has are dropped, and new ones take their defaults.

    Arrays come back with the dtype that they were saved with: see `copy_fields`. `from_format_1`
    reads what 0.1.0 wrote, which is raw memory that only its owner can lay out.
    """
    try:
        if saved.startswith(_MAGIC + _FORMAT):
            body = memoryview(saved)[len(_MAGIC + _FORMAT) :]
            return msgspec.msgpack.decode(body, type=kind, ext_hook=_decode, dec_hook=_as_decoded)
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


def _encode(value: Any) -> Any:
    buffer = io.BytesIO()
    if isinstance(value, np.ndarray):
        with igzip.IGzipFile(fileobj=buffer, mode="wb", compresslevel=1, mtime=0) as packed:
            _write_array(packed, value)
        return msgspec.msgpack.Ext(_ARRAY, buffer.getbuffer())
    if isinstance(value, pl.DataFrame):
        value.write_ipc(buffer, compression="lz4")
        return msgspec.msgpack.Ext(_FRAME, buffer.getbuffer())
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"A {type(value).__name__} cannot be saved.")


def _write_array(file: Any, array: NDArray[Any]) -> None:
    """As `np.save` does, but without its two copies of 16 MB."""
    header = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": False}
    np.lib.format.write_array_header_2_0(file, header)
    memory = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    for at in range(0, len(memory), _PIECE_BYTES):
        file.write(memory[at : at + _PIECE_BYTES])


def _decode(code: int, data: memoryview) -> Any:
    if code == _FRAME:
        return pl.read_ipc(io.BytesIO(data))
    with igzip.IGzipFile(fileobj=io.BytesIO(data)) as packed:
        return np.lib.format.read_array(packed, max_header_size=_MAX_HEADER_BYTES)


def _as_decoded(_: type, value: Any) -> Any:
    return value
