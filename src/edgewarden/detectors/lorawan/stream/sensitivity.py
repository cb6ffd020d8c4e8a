"""Whether a gateway that receives less still hears as well as ever, so that devices have stopped.

A sequential probability ratio test takes each frame that comes during a fall. Only a weak device
can speak for the gateway, since one with a poor antenna still hears the strong ones.
"""

import math

from edgewarden.detectors.lorawan.stream.counters import NO_COUNTER
from edgewarden.detectors.lorawan.stream.drops import KEPT
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.link import delivery, is_regular
from edgewarden.detectors.lorawan.stream.noise import HOLD_NATS as NOISY_NATS
from edgewarden.detectors.lorawan.stream.receptions import BEST_DELIVERY, NOTABLE_NATS, missing_nats
from edgewarden.detectors.lorawan.stream.signal import KNOWN_FRAMES, NO_LINK, link_of
from edgewarden.jit import device_function

DECISIVE_NATS = 8.0  # either way. A gateway that is losing frames passes it once in 3,000 falls
USUAL_FRAMES = 500.0
WEAK_DB = 3.0  # above the gateway's usual RSSI, at most
SHIFT_DB, SHIFT_SPREADS, SHIFT_NATS = 6.0, 3.0, 2.0  # a frame that is far from its link's RSSI


@device_function
def note_rssi(gateway: Record, rssi_dbm: float) -> None:
    if -200 < rssi_dbm < 0 and not gateway.drop.alerting:
        share = 1 / min(float(gateway.frames), USUAL_FRAMES) if gateway.usual_rssi else 1.0
        gateway.usual_rssi += share * (rssi_dbm - gateway.usual_rssi)


@device_function
def note_uplink(gateway: Record, slot: int, device: Record, now: float) -> None:
    """Weigh this gateway's reception of the device's newest frame."""
    drop = gateway.drop
    if not (drop.alerting or drop.level > NOTABLE_NATS) or drop.sensitivity <= -DECISIVE_NATS:
        return
    at = link_of(device, slot)
    if at == NO_LINK or device.links[at].frames < KNOWN_FRAMES:
        return
    link = device.links[at]
    shift_db = abs(link.frame_rssi - link.rssi)
    if shift_db > max(SHIFT_DB, SHIFT_SPREADS * link.spread):
        drop.sensitivity -= SHIFT_NATS
    elif is_regular(device) and device.fcnt != NO_COUNTER and now - device.period_s > drop.start:
        usual = min(link.share * delivery(device), BEST_DELIVERY)
        if not link.seen & 2:  # it missed the frame before
            drop.sensitivity -= math.log((1 - KEPT * usual) / (1 - usual))
        elif link.rssi <= gateway.usual_rssi + WEAK_DB:
            drop.sensitivity -= math.log(KEPT)


@device_function
def hears_as_ever(gateway: Record) -> bool:
    """Noise, or frames that only its neighbours hear, would still show a fault."""
    usual, recent = gateway.drop.usual, gateway.drop.recent
    return bool(
        gateway.drop.sensitivity >= DECISIVE_NATS
        and gateway.noise.level < NOISY_NATS
        and missing_nats(recent.shared, recent.missed, usual.shared, usual.missed) < NOTABLE_NATS
    )
