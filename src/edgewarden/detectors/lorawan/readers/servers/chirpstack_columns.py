"""The plain uplinks in a large block of ChirpStack lines, read without making objects.

This gives what the two `Integration` classes give, at several times their speed, and leaves them
every line that is anything else or in any way unusual.
"""

import msgspec
import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.readers.battery import from_codec
from edgewarden.detectors.lorawan.readers.flattening import (
    BASE64,
    BOOLEAN,
    ITEMS,
    NUMBER,
    OBJECT,
    OPEN,
    TEXT,
    TIME,
)
from edgewarden.detectors.lorawan.readers.servers import chirpstack3
from edgewarden.detectors.lorawan.readers.servers.rows import FIRST_MILLISECOND
from edgewarden.detectors.lorawan.readers.servers.scanned import READINGS, Scanned, Uplinks, either
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, data_rate, identifier

_SHARED = {"devAddr": TEXT, "fCnt": NUMBER, "fPort": NUMBER, "object": OPEN, "rxInfo": ITEMS}
_SHARED |= {"rxInfo.rssi": NUMBER, "txInfo": OBJECT, "txInfo.frequency": NUMBER}
_VERSION_4 = _SHARED | {
    "time": TIME,
    "deviceInfo": OBJECT,
    "deviceInfo.deviceName": TEXT,
    "deviceInfo.devEui": TEXT,
    "confirmed": BOOLEAN,
    "data": BASE64,
    "rxInfo.gatewayId": TEXT,
    "rxInfo.nsTime": TIME,
    "rxInfo.snr": NUMBER,
    "txInfo.modulation": OBJECT,
    "txInfo.modulation.lora": OBJECT,
    "txInfo.modulation.lora.bandwidth": NUMBER,
    "txInfo.modulation.lora.spreadingFactor": NUMBER,
}
_VERSION_3 = _SHARED | {
    "_timestamp": NUMBER,
    "publishedAt": TIME,
    "deviceName": TEXT,
    "devEUI": TEXT,
    "confirmedUplink": BOOLEAN,
    "data": TEXT,
    "dr": NUMBER,
    "objectJSON": TEXT,
    "rxInfo.gatewayID": TEXT,
    "rxInfo.time": TIME,
    "rxInfo.loRaSNR": NUMBER,
    "txInfo.dr": NUMBER,
    "txInfo.dataRate": OBJECT,
    "txInfo.loRaModulationInfo": OBJECT,
    "txInfo.loRaModulationInfo.bandwidth": NUMBER,
    "txInfo.loRaModulationInfo.spreadingFactor": NUMBER,
}


def read_uplinks(block: bytes, lines: int, version: int) -> Uplinks | None:
    """Read a block of whole lines, or nothing of it if some text in it is unfit."""
    try:
        if version == 4:
            return _version_4(Scanned(block, lines, _VERSION_4))
        return _version_3(Scanned(block, lines, _VERSION_3))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _version_4(scanned: Scanned) -> Uplinks:
    number, text = scanned.number, scanned.text
    numbers = {
        "time": either(scanned.of_first(number("rxInfo.nsTime")), number("time")),
        "fcnt": either(number("fCnt"), 0),
        "port": either(number("fPort"), 0),
        "size_bytes": HEADER_BYTES + np.floor(either(number("data"), 0) * 0.75),
        "frequency_hz": number("txInfo.frequency"),
        "sf": number("txInfo.modulation.lora.spreadingFactor"),
        "bandwidth_hz": number("txInfo.modulation.lora.bandwidth"),
        "rssi_dbm": number("rxInfo.rssi"),
        "snr_db": either(number("rxInfo.snr"), 0),
        **dict(zip(READINGS, scanned.readings().T, strict=True)),
    }
    others = {
        "device": text("deviceInfo.devEui", identifier),
        "name": text("deviceInfo.deviceName"),
        "address": text("devAddr", identifier),
        "gateway": text("rxInfo.gatewayId", identifier),
        "confirmed": pl.Series(number("confirmed") == 1),
    }
    return scanned.uplinks(numbers, others)


def _version_3(scanned: Scanned) -> Uplinks:
    number, text = scanned.number, scanned.text
    collected_ms, gateway_times = number("_timestamp"), number("rxInfo.time")
    gateway_time = scanned.of_first(gateway_times, ~np.isnan(gateway_times))

    frequency, index = number("txInfo.frequency"), either(number("txInfo.dr"), number("dr"))
    sf = number("txInfo.loRaModulationInfo.spreadingFactor")
    bandwidth = number("txInfo.loRaModulationInfo.bandwidth")
    by_index = np.isnan(number("txInfo.loRaModulationInfo")) & ~np.isnan(index + frequency)
    pairs, which = np.unique((index + 1j * frequency)[by_index], return_inverse=True)
    rates = np.array([data_rate(pair.real, pair.imag) for pair in pairs.tolist()], float)
    sf[by_index], bandwidth[by_index] = rates.reshape(-1, 2)[which].T

    sizes, size_of = scanned.each("data", chirpstack3.frame_bytes)
    codecs, codec_of = scanned.each("objectJSON", lambda text: from_codec(chirpstack3.parsed(text)))
    from_text = np.array(codecs, float).reshape(-1, len(READINGS))[codec_of]
    readings = np.where(np.isnan(number("object"))[:, None], from_text, scanned.readings())

    others = {
        "device": text("devEUI", chirpstack3.hex_id),
        "name": text("deviceName"),
        "address": text("devAddr", chirpstack3.hex_id),
        "gateway": text("rxInfo.gatewayID", chirpstack3.hex_id),
        "confirmed": pl.Series(number("confirmedUplink"), nan_to_null=True).cast(pl.Boolean),
    }
    is_embedded = ~np.isnan(number("txInfo.dataRate")) | others["gateway"].is_null().to_numpy()
    scanned.leave(is_embedded | np.isnan(number("fCnt")) | (collected_ms < FIRST_MILLISECOND))
    numbers = {
        "time": either(collected_ms / 1000, either(number("publishedAt"), gateway_time)),
        "fcnt": number("fCnt"),
        "port": number("fPort"),
        "size_bytes": np.array(sizes, float)[size_of],
        "frequency_hz": frequency,
        "sf": sf,
        "bandwidth_hz": bandwidth,
        "rssi_dbm": number("rxInfo.rssi"),
        "snr_db": either(number("rxInfo.loRaSNR"), 0),
        **dict(zip(READINGS, readings.T, strict=True)),
    }
    return scanned.uplinks(numbers, others)
