"""What the kernel hands to Python: a trigger, whose slot it concerns, and a number of detail."""

from enum import IntEnum, auto

from edgewarden.detectors.lorawan.stream.layout import Record, record
from edgewarden.jit import device_function

MAX_EVENTS = 256
EVENTS_PER_ROW = 16  # the most that one record can cause
EVENT = record(event="i8", slot="i8", detail="i8")


class Trigger(IntEnum):
    """The numbers are never saved, so a new event can go anywhere."""

    NEW_DEVICE = auto()  # detail: the row
    NEW_GATEWAY = auto()  # detail: the row
    DEVICE_NAMED = auto()  # its name, tags or place may have changed; detail: the row
    GATEWAY_NAMED = auto()
    REVIEW = auto()  # the time that Python asked to be called at; it has no slot

    JAMMING_SUSPECTED = auto()
    JAMMING_PASSED = auto()
    DEPLETION_SUSPECTED = auto()
    DEPLETION_PASSED = auto()
    SLOWDOWN_SUSPECTED = auto()
    SLOWDOWN_PASSED = auto()
    LOSSY = auto()  # detail: whether its neighbours lose much too
    LOSS_RECOVERED = auto()
    UNACKNOWLEDGED = auto()
    COUNTER_RESUMED = auto()  # detail: the old frames that came before
    NONCE_REUSED = auto()
    MIC_FAILED = auto()
    SIGNAL_LEAPT = auto()  # detail: by how many dB
    JOINING = auto()  # detail: the joins since it was last reported
    JOIN_FLOOD = auto()  # of a gateway
    JOIN_FLOOD_ENDED = auto()
    BATTERY_LOW = auto()
    BATTERY_RECOVERED = auto()

    DEVICE_SILENT = auto()  # detail: whether it has by now been silent for long
    DEVICE_CUT_OFF = auto()  # detail: its gateway, which is down
    DEVICE_HEARD = auto()
    SILENCE_CHANGED = auto()  # of a gateway, as are the next two
    DEAFNESS_CHANGED = auto()
    JAMMING_CHANGED = auto()
    SERVER_CHANGED = auto()  # of the gateway that showed it


@device_function
def report(clock: Record, event: Trigger, slot: int, detail: int) -> None:
    entry = clock.events[clock.reported]
    entry.event, entry.slot, entry.detail = event.value, slot, detail
    clock.reported += 1


@device_function
def is_full(clock: Record) -> bool:
    """Whether one more record might report more than there is room for."""
    return bool(clock.reported > MAX_EVENTS - EVENTS_PER_ROW)
