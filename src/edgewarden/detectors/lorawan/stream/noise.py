"""A gateway's noise floor, from the RSSI and SNR of what it receives."""

import math

from edgewarden.detectors.lorawan.radio import MINUTE_S
from edgewarden.detectors.lorawan.stream.bits import bit, count_bits
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, LEARNING_UPLINKS, Record
from edgewarden.jit import device_function

SATURATED_DB = 5.0  # a higher SNR may be understated, so it only bounds the noise from above
FLOOR_SAMPLES, RECENT_SAMPLES = 500.0, 8.0
LEAST_SIGMA_DB, LEAST_RISE_DB = 3.0, 8.0
STEP_NATS = 2.0  # one reception may have met a collision, so it never says more
HOLD_NATS, ALARM_NATS, CEILING_NATS = 6.0, 30.0, 40.0
LEAST_RISE_S = 10 * MINUTE_S  # for noise that is not seen to cost anything
SENDERS = 3
COSTLY_SHARE, COSTLY_SIGMAS = 0.7, 4.0  # of the receptions that were due


@device_function
def note_noise(gateway: Record, row: Record, device_slot: int, now: float) -> bool:
    """Take a reception as a sample. Returns whether that began, worsened or ended an alert."""
    noise = gateway.noise
    # Faulty gateways give an RSSI of 0 or more, or an SNR that is stuck at 0.
    if not (-200 < row.rssi_dbm < 0 and 0 < abs(row.snr_db) < 40):
        return False
    # RSSI is the power of signal and noise together, and SNR their ratio.
    dbm = row.rssi_dbm - 10 * math.log10(1 + 10 ** (row.snr_db / 10))
    if not noise.samples:
        noise.floor_dbm = noise.recent_dbm = dbm
    sigma_db = max(1.25 * noise.spread_db, LEAST_SIGMA_DB)
    change_db, rise_db = dbm - noise.floor_dbm, max(2 * sigma_db, LEAST_RISE_DB)
    step = min(max(rise_db * (change_db - rise_db / 2) / sigma_db**2, -STEP_NATS), STEP_NATS)
    saturated = row.snr_db > SATURATED_DB
    if saturated and step > 0:
        return False
    if noise.level == 0 or now < noise.start:
        noise.start, noise.devices, noise.rises = now, 0, 0.0
        noise.frames_before, noise.rate_before_hz = gateway.frames, frame_rate_hz(gateway)
    if noise.samples >= LEARNING_UPLINKS:
        noise.level = min(max(noise.level + step, 0.0), CEILING_NATS)
    if step > 0:
        noise.rises += 1
        noise.raised_dbm += (dbm - noise.raised_dbm) / noise.rises
        noise.devices |= bit(device_slot if device_slot else int(noise.rises))
    if not saturated or dbm < noise.recent_dbm:
        noise.recent_dbm += (dbm - noise.recent_dbm) / RECENT_SAMPLES
    if noise.level < HOLD_NATS and not (saturated and change_db > 0):
        noise.samples += 1
        share = 1 / min(noise.samples, FLOOR_SAMPLES)
        noise.floor_dbm += share * change_db
        noise.spread_db += share * (min(abs(change_db), 2 * sigma_db) - noise.spread_db)
    return (noise.level >= HOLD_NATS or noise.alerting) and _review(gateway, now)


@device_function
def frame_rate_hz(gateway: Record) -> float:
    return float(gateway.drop.usual.frames / (gateway.drop.usual.span_s + 1e-9))


@device_function
def _review(gateway: Record, now: float) -> bool:
    noise = gateway.noise
    if noise.level >= HOLD_NATS and now - noise.start > ACCEPT_AFTER_S:
        noise.floor_dbm, noise.level = noise.raised_dbm, 0.0
    risen = noise.level >= ALARM_NATS and count_bits(noise.devices) >= SENDERS
    due = noise.rate_before_hz * (now - noise.start)
    least = min(COSTLY_SHARE * due, due - COSTLY_SIGMAS * math.sqrt(max(due, 0.0)))
    costly = risen and gateway.frames - noise.frames_before < least
    before = noise.alerting + noise.costly
    if noise.level == 0:
        noise.alerting = noise.costly = False
    elif costly or (risen and now - noise.start >= LEAST_RISE_S):
        noise.alerting = True
        noise.costly |= costly
    return bool(noise.alerting + noise.costly != before)
