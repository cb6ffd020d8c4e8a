"""What is remembered about each device and gateway: fixed-size records that kernels update.

Times are seconds on the records' clock. Slot 0 of each table belongs to nobody, so that a zeroed
record means "nothing known" and an untouched slot costs no memory.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S

Record = Any  # one element of a structured array
Records = NDArray[Any]

MAX_DEVICES = 200_000
MAX_GATEWAYS = 4_000
LEARNING_UPLINKS = 20  # a device is not judged against its past before it has this many
ACCEPT_AFTER_S = 3 * DAY_S  # a change that lasts this long becomes the new normal
DEVICE_TRAIL = 48  # transmissions kept for a chart
GATEWAY_TRAIL = 512  # receptions kept for a chart
FRESH_SESSIONS = 256  # the newest addresses, among which a rejoined device is looked for
CHANNEL_PLACES = 61  # a prime, so that the channels of any regular plan get places of their own
DAMAGED, NO_CHANNEL = CHANNEL_PLACES, CHANNEL_PLACES + 1  # other marks in a gateway's trail

# What a kernel hands to Python. The first two only ask for a name to be noted.
NEW_DEVICE, NEW_GATEWAY = 0, 1
SUSPECT, ACCUSED, CLEARED, LOSSY, HEALED, SILENT, CUT_OFF, HEARD = range(2, 10)  # of a device
GATEWAY_SILENT, GATEWAY_DEAF, GATEWAY_BACK, STARVED, FED = range(10, 15)  # of a gateway
JAMMING, DEPLETION = 1, 2  # bits in the detail of a finding, and the model's classes
UP, DOWN = 0, 1  # the `status` of a device or a gateway
DEAF = 2  # of a gateway
UNHEARD, REJOINED = 3, 4  # of a device: its gateway is down; it seems to have a new address
MAX_FINDINGS = 256


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# A CUSUM, with an account of the stretch since it last stood at zero.
EXCURSION = _record(
    start="f8",
    level="f4",  # log-likelihood ratio, in nats
    peak="f4",
    steps="f4",
    rises="f4",  # the steps that counted anything
    total="f4",  # frames lost, or transmissions
    worst="f4",  # the most in one step
    unrest="f4",  # a fading sum over the excursions before this one
    accepted="?",  # the latest one ended by becoming the baseline
)

# The sequential test on the model's verdicts about one threat.
SUSPICION = _record(since="f8", level="f4", looks="i4", accused="?")

BATTERY = _record(
    at="f8",
    mean_at="f8",  # with the next four, a fading regression of the level on time
    weight="f4",
    mean="f4",
    spread="f4",
    trend="f4",
    level="f4",  # the median of the last three readings
    previous="f4",
    earlier="f4",
    highest="f4",
    falls="i4",  # since the level last rose
    in_percent="?",
)

DEVICE = _record(
    last="f8",  # the newest frame
    active="f8",  # the newest transmission, be it a repeat or a join
    heard="f8",  # the newest sign of life
    blind_s="f8",  # the clock's total of our own outages, when last heard
    session="f8",  # when its counter last began near zero
    due="f8",  # when to check on its silence; 0 for never
    channels="u8",  # a bit for each channel used lately
    older_channels="u8",
    received="i8",
    lost="i8",
    gaps="i8",
    transmissions="i8",
    uplinks="i4",  # since its baseline was begun
    fcnt="i4",
    strays="i4",  # frames in a row that do not continue its counter
    takeovers="i4",  # times that another counter has taken the address over
    home="i4",  # the gateway that usually hears it best
    home_votes="i4",
    first_gateway="i4",  # of the newest frame, as are the next three
    best_gateway="i4",
    best_rssi="f4",
    best_snr="f4",
    sf="f4",  # quick to fall and slow to rise, so that the link's margin is never flattered
    period_s="f4",
    jitter="f4",  # mean relative distance of an interval from the period
    pause_s="f4",  # the longest recent silence
    repeats="f4",  # of the newest frame
    extras="f4",  # joins and excess repeats since the newest frame
    usual_extras="f4",
    recent_extras="f4",
    joins="f4",  # fading over a day
    loss="f4",
    loss_weight="f4",
    gappy="f4",  # the share of uplinks that follow a gap
    recent_lost="f4",
    rssi="f4",
    rssi_shift="f4",
    snr="f4",
    snr_shift="f4",
    airtime_s="f4",
    recent_airtime_s="f4",
    addressed="?",  # known only by its DevAddr, which may be shared or reassigned
    has_snr="?",
    joined="?",
    healthy="?",  # has had a stretch of little loss
    lossy="?",
    status="u1",
    mild=EXCURSION,
    heavy=EXCURSION,
    rate=EXCURSION,
    jamming=SUSPICION,
    depletion=SUSPICION,
    battery=BATTERY,
    trail_s=("u2", DEVICE_TRAIL),  # since the transmission before
    trail_lost=("u1", DEVICE_TRAIL),
    trail_snr=("i1", DEVICE_TRAIL),
)

CHANNEL = _record(
    hz="f8",
    start="f8",
    surplus_before="f8",  # the gateway's sums when this excursion began
    variance_before="f8",
    witnesses="u8",  # a bit for each device that has passed the channel over
    offered="f4",  # fading sums: uplinks due here if devices hopped evenly, and those that came
    carried="f4",
    level="f4",
    chances="f4",  # uplinks in this excursion, those expected here, and those that came
    expected="f4",
    hits="f4",
)

GATEWAY = _record(
    began="f8",
    heard="f8",
    intact_at="f8",
    blind_s="f8",
    back_at="f8",
    deaf_since="f8",
    starved_since="f8",
    surplus="f8",  # counter gaps beyond what the devices usually show, and its variance
    variance="f8",
    strong_sent="f8",  # frames over strong links
    strong_lost="f8",
    frame="i8",  # identifies the newest uplink
    intact="i8",
    damaged="i8",
    receptions="i8",
    nameless="i8",  # receptions of no known device, which only a gateway's own log has
    starved="u8",  # a bit for each channel
    regulars="u8",  # a bit for each regular device heard
    interval_s="f4",
    pause_s="f4",
    deafness="f4",
    damaged_run="f4",
    longest_run="f4",
    peer_loss="f4",  # recent means over its devices, each against its own past
    peer_snr_shift="f4",
    starvation="f4",
    reports="?",  # it sends statistics
    status="u1",
    channels=(CHANNEL, CHANNEL_PLACES),
    trail_at=("f8", GATEWAY_TRAIL),
    trail_mark=("u1", GATEWAY_TRAIL),
)

CLOCK = _record(
    now="f8",
    wake="f8",  # no silence falls due before this
    resumed="f8",  # after the latest break in the log: what ended before it is not missed
    blind_until="f8",
    blind_s="f8",
    rows="i8",
    sessions="i8",
    found="i8",
    untimed="?",
    fresh=("i4", FRESH_SESSIONS),
    findings=("i8", (MAX_FINDINGS, 3)),  # what, whose slot, and a detail
)
