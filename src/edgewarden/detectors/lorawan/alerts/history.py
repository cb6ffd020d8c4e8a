"""What is kept of each device's and gateway's past, for the console's charts."""

import polars as pl

from edgewarden.detectors.display import Measure, Quantity, Series
from edgewarden.detectors.lorawan.records import Kind

_KIND, _RSSI, _SNR = pl.col("kind"), pl.col("rssi_dbm"), pl.col("snr_db")
_SENT = pl.col("frames")  # on a new frame's first reception: 1, and the frames lost before it
_IS_NEW, _IS_UPLINK, _ALL = _SENT > 0, _KIND == Kind.UPLINK, _KIND.is_not_null()
_IS_HEARD = _KIND.is_in([Kind.UPLINK, Kind.JOIN, Kind.BAD_CRC, Kind.OTHER])
# Gateways stamp their copies of a frame apart, and some counters never advance.
_FRAME = "device", "fcnt", pl.col("time") // 60
# A network server passes on no damaged frame, so there only a gateway's statistics can tell.
_DAMAGED = pl.coalesce(pl.col("heard") - pl.col("heard_ok"), _KIND == Kind.BAD_CRC)
# As `stream/noise.py` has it: RSSI is the power of signal and noise together.
_NOISE_DBM = _RSSI - 10 * (1 + 10 ** (_SNR / 10)).log10()
_SHOWS_NOISE = _IS_UPLINK & (_SNR != 0) & (_RSSI < 0)

HISTORY = (
    Series(
        "devices",
        "device",
        (
            Measure(
                Quantity("loss", "Frames lost", "%", usual="loss_percent"),
                _SENT,
                100 * (_SENT - 1) / _SENT,
            ),
            Measure(Quantity("uplinks", "Uplinks an hour", digits=1), _IS_NEW),
            Measure(
                Quantity("rssi", "RSSI", "dBm", 1, usual="rssi_dbm"),
                _IS_NEW,
                _RSSI.max().over(_FRAME),
            ),
            Measure(
                Quantity("snr", "SNR", "dB", 1, usual="snr_db"), _IS_NEW, _SNR.max().over(_FRAME)
            ),
            Measure(Quantity("battery", "Battery", "%"), _ALL, pl.col("battery_percent")),
            Measure(Quantity("volts", "Battery", "V", 2), _ALL, pl.col("battery_v")),
        ),
    ),
    Series(
        "links",
        "device",
        (
            Measure(Quantity("receptions", "Receptions"), _IS_UPLINK),
            Measure(Quantity("rssi", "RSSI", "dBm"), _IS_UPLINK, _RSSI),
            Measure(Quantity("snr", "SNR", "dB", 1), _IS_UPLINK, _SNR),
        ),
        step_s=86_400,
        label="Gateways that hear it",
        parts="gateway",
        part=pl.col("gateway"),
    ),
    Series(
        "gateways",
        "gateway",
        (
            Measure(Quantity("receptions", "Receptions an hour"), _IS_HEARD),
            Measure(Quantity("noise", "Noise floor", "dBm", 1), _SHOWS_NOISE, _NOISE_DBM),
            Measure(Quantity("damaged", "CRC failures an hour"), _DAMAGED),
        ),
    ),
    Series(
        "channels",
        "gateway",
        (Measure(Quantity("uplinks", "Uplinks"), _IS_UPLINK),),
        label="Channel shares",
        parts="channel",
        part=pl.format("{} MHz", (pl.col("frequency_hz") / 1e6).round(3)),
    ),
)
