"""Facts about LoRa that the detector and the simulators share."""

import math

from edgewarden.jit import inlined, kernel

MINUTE_S = 60.0
HOUR_S = 3600.0
DAY_S = 86_400.0
SNR_CEILING_DB = 11.0  # a LoRa receiver's estimate saturates about here


@kernel
def snr_floor_db(sf: float) -> float:
    """The lowest SNR that a receiver decodes: -7.5 dB at SF7, -20 dB at SF12."""
    return 10.0 - 2.5 * sf


@inlined
def airtime_s(sf: float, size_bytes: float) -> float:
    """Time on air at 125 kHz and coding rate 4/5, by the formula of Semtech's data sheets."""
    bits_per_block = 4.0 * (sf - 2.0 if sf >= 11 else sf)
    blocks = math.ceil(max(8.0 * size_bytes - 4.0 * sf + 44.0, 0.0) / bits_per_block)
    return (20.25 + 5.0 * blocks) * (1 << int(sf)) / 125_000.0
