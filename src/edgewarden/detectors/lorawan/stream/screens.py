"""Which uplinks are worth the model's opinion, and when a suspicion has passed."""

from edgewarden.detectors.lorawan.stream import state
from edgewarden.detectors.lorawan.stream.battery import battery_fall
from edgewarden.detectors.lorawan.stream.links import FRAIL_MARGIN_DB, margin_db
from edgewarden.detectors.lorawan.stream.silence import report
from edgewarden.detectors.lorawan.stream.state import Record
from edgewarden.detectors.lorawan.stream.student import consult, weigh
from edgewarden.jit import device_function
from edgewarden.models.model import Floats

# Each screen is well below what deserves an incident.
MILD_NATS, HEAVY_NATS, RATE_NATS = 8.0, 3.0, 20.0
SECOND_GAP_FRAMES = 8  # one hole is an outage, even with a small one beside it
SNR_FALL_DB = 6.0
BATTERY_FALL = 0.1


@device_function
def screen(clock: Record, device: Record, home: Record, slot: int, lost: int, drained: bool) -> int:
    """The threats about which this transmission is worth the model's opinion, as bits."""
    mild, heavy, rate = device.mild.level, device.heavy.level, device.rate.level
    run = device.mild
    repeated = run.rises > 2 or run.total - run.worst > SECOND_GAP_FRAMES
    losing = lost > 0 and repeated and (mild > MILD_NATS or heavy > HEAVY_NATS)
    noisy = device.snr_shift < -SNR_FALL_DB and home.peer_snr_shift < -SNR_FALL_DB / 3
    jammed = (losing or noisy) and margin_db(device) > FRAIL_MARGIN_DB
    clear = mild == 0 and heavy == 0 and device.snr_shift > -SNR_FALL_DB / 2
    falling = battery_fall(device.battery) > BATTERY_FALL
    rising = rate > RATE_NATS and rate == device.rate.peak and not clock.untimed
    hurried = rising or (drained and falling)
    rested = rate == 0 and not falling
    return _review(clock, device.jamming, slot, state.JAMMING, jammed, clear) | _review(
        clock, device.depletion, slot, state.DEPLETION, hurried, rested
    )


@device_function
def suspect(
    clock: Record, student: Record, device: Record, slot: int, x: Floats, threats: int
) -> None:
    if not student.hidden:
        report(clock, state.SUSPECT, slot, threats)
        return
    consult(student, x)
    accused = weigh(student, device, threats)
    if accused:
        report(clock, state.ACCUSED, slot, accused)


@device_function
def _review(
    clock: Record, suspicion: Record, slot: int, threat: int, notable: bool, calm: bool
) -> int:
    if calm:
        if suspicion.accused:
            report(clock, state.CLEARED, slot, threat)
        suspicion.level, suspicion.looks, suspicion.accused = 0.0, 0, False
    if not notable:
        return 0
    if not suspicion.looks:
        suspicion.since = clock.now
    suspicion.looks += 1
    # An open incident is brought up to date ever more rarely.
    return 0 if suspicion.accused and suspicion.looks & (suspicion.looks - 1) else threat
