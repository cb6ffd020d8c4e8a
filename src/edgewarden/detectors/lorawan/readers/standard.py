"""What LoRaWAN itself fixes: identifiers, the frame header, data rates, and possible values."""

import base64
import re
from functools import lru_cache

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.records import SCHEMA, Kind

HEADER_BYTES = 13  # around an application's payload: MHDR, FHDR without options, FPort, MIC
# The frame types of MHDR, by code. Downlinks and proprietary frames are OTHER.
FRAME_KINDS = {0: Kind.JOIN, 2: Kind.UPLINK, 4: Kind.UPLINK, 6: Kind.JOIN}
UPLINK_CODES, CONFIRMED_UP = (2, 4), 4

# Shorter words, such as A1 or BED, are names.
_HEX = re.compile(r"(?:0x)?([0-9a-f]{6,})|([0-9a-f]{2}(?:[-: ][0-9a-f]{2}){3,7})", re.IGNORECASE)
STANDARD_ID = r"[0-9a-f]{6,}"  # which `identifier` leaves as it is
_MODULATION = re.compile(r"SF\s*(\d\d?)\W*(?:BW\s*(\d{3,4}))?", re.IGNORECASE)
_JOIN_REQUEST_BYTES = 23
_US915_HZ = (902e6, 915e6)

# A value outside its range is a stand-in for "unknown", such as -1, or a faulty gateway's.
_POSSIBLE = {
    "fcnt": (0, 2**32 - 1),
    "port": (0, 255),
    "size_bytes": (1, 255),
    "frequency_hz": (100e6, 2.6e9),
    "sf": (5, 12),
    "bandwidth_hz": (7e3, 2e6),
    "rssi_dbm": (-200, -1e-9),
    "snr_db": (-60, 60),
    "battery_percent": (0, 100),
    "battery_v": (0.5, 60),
    "altitude_m": (-1e4, 1e5),
    "heard": (0, 2**32 - 1),
    "heard_ok": (0, 2**32 - 1),
    "dev_nonce": (0, 2**16 - 1),
    "latitude": (-90, 90),
    "longitude": (-180, 180),
}
# Per column, the largest values that can only be in MHz or kHz, with what turns them into Hz.
_SCALES = {"frequency_hz": ((1e7, 1e3), (1e4, 1e6)), "bandwidth_hz": ((7e3, 1e3),)}
_CHANNEL_STEP_HZ = 100  # the finest that a channel plan can state; float32 MHz is off by less


@lru_cache(maxsize=1 << 14)
def identifier(text: str | None) -> str | None:
    """An id as the input gives it, but hex in lower case and in one piece.

    >>> [identifier(text) for text in ("70-B3-D5-7E", "0x2601AB", "Mote05", "-1")]
    ['70b3d57e', '2601ab', 'Mote05', None]
    """
    if not text or text == "-1":
        return None
    found = _HEX.fullmatch(text)
    return (found[1] or re.sub(r"\W", "", found[2])).lower() if found else text


def from_base64(text: str) -> bytes:
    """Padding may be missing, and the alphabet that of URLs."""
    return base64.b64decode(text.rstrip("=") + "==", altchars=b"-_")


def base64_bytes(text: str) -> int:
    """The length of what this base64 holds."""
    return len(text.rstrip("=")) * 3 // 4


@lru_cache(maxsize=64)
def modulation(text: str) -> tuple[int | None, int | None]:
    """Spreading factor and bandwidth in kHz, from text such as SF7BW125."""
    found = _MODULATION.search(text)
    return (int(found[1]), int(found[2]) if found[2] else None) if found else (None, None)


def data_rate(index: float | None, frequency_hz: float | None) -> tuple[float | None, int | None]:
    """Spreading factor and bandwidth in kHz of an uplink data rate, which depend on the band."""
    if index is None or not frequency_hz:
        return None, None
    american = _US915_HZ[0] <= frequency_hz < _US915_HZ[1]
    sf = (10 if american else 12) - index
    if sf >= 7:
        return sf, 125
    if sf == 6:
        return (8, 500) if frequency_hz >= _US915_HZ[0] else (7, 250)
    return None, None


def join_request(frame: bytes) -> tuple[str, int] | None:
    """The DevEUI and the DevNonce, if this whole frame is a join request."""
    if len(frame) != _JOIN_REQUEST_BYTES or frame[0] & 0b1110_0011:  # its type, and major version
        return None
    return frame[16:8:-1].hex(), int.from_bytes(frame[17:19], "little")


def without_stand_in_snr(snr_db: pl.Series, sf: pl.Series) -> pl.Series:
    """Only LoRa has an SNR. For FSK and LR-FHSS, servers leave it at 0."""
    return snr_db.set((snr_db == 0) & sf.is_null(), None) if sf.has_nulls() else snr_db


def measured(name: str, values: pl.Series) -> pl.Series:
    """A numeric column of the schema in its own unit and type, null where it cannot be true."""
    if values.null_count() == len(values):
        return values.cast(SCHEMA[name]).alias(name)
    if name in _SCALES:
        values = _in_hertz(name, values)
    low, high = _POSSIBLE[name.removeprefix("gateway_")]
    if values.min() < low or values.max() > high:  # type: ignore[operator]
        values = values.set((values < low) | (values > high), None)
    return values.cast(SCHEMA[name], strict=False).alias(name)


def _in_hertz(name: str, values: pl.Series) -> pl.Series:
    given = values.to_numpy()
    hertz = given.copy()
    for largest, scale in _SCALES[name]:
        np.multiply(given, scale, out=hertz, where=given < largest)
    return pl.Series(np.rint(hertz / _CHANNEL_STEP_HZ) * _CHANNEL_STEP_HZ, nan_to_null=True)
