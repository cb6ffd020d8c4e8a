"""What is remembered about each device, and about the pass itself. Times are in seconds."""

from enum import IntEnum

from edgewarden.detectors.lorawan.stream.events import EVENT, MAX_EVENTS
from edgewarden.detectors.lorawan.stream.layout import record

DEVICE_HISTORY = 48  # transmissions kept for a chart
FRESH_SESSIONS = 256  # the newest addresses, among which a rejoined device is looked for


class DeviceStatus(IntEnum):
    """These numbers are saved."""

    UP = 0
    SILENT = 1
    CUT_OFF = 3  # its gateway is down
    REJOINED = 4  # it seems to have a new address


# A CUSUM, with an account of its excursion: the stretch since it last stood at zero.
CUSUM = record(
    start="f8",
    level="f4",  # log-likelihood ratio, in nats
    peak="f4",
    steps="f4",
    rises="f4",  # the steps that counted anything
    total="f4",  # frames lost, or transmissions
    worst="f4",  # the most in one step
    volatility="f4",  # a fading sum over the excursions before this one
    accepted="?",  # the latest one ended by becoming the baseline
)

# The sequential test on the model's scores for one threat.
SUSPICION = record(since="f8", level="f4", samples="i4", alerting="?")

BATTERY = record(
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

DEVICE = record(
    last="f8",  # the newest frame
    active="f8",  # the newest transmission, be it a repeat or a join
    heard="f8",  # the newest sign of life
    outage_s="f8",  # the clock's total of our own outages, when last heard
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
    primary="i4",  # the gateway that usually hears it best
    primary_votes="i4",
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
    gap_rate="f4",  # the share of uplinks that follow a gap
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
    mild_loss=CUSUM,
    heavy_loss=CUSUM,
    rate=CUSUM,
    jamming=SUSPICION,
    depletion=SUSPICION,
    battery=BATTERY,
    history_s=("u2", DEVICE_HISTORY),  # ring buffers: the time since the transmission before
    history_lost=("u1", DEVICE_HISTORY),
    history_snr=("i1", DEVICE_HISTORY),
)

# Of a slot table: the slots handed out, and where the search for room goes on once it is full.
SLOT_COUNTERS = record(used="i8", cursor="i8")

CLOCK = record(
    now="f8",
    next_sweep="f8",  # no silence falls due before this
    resumed="f8",  # after the latest break in the log: what ended before it is not missed
    outage_until="f8",
    outage_s="f8",
    rows="i8",
    sessions="i8",
    untimed="?",
    fresh=("i4", FRESH_SESSIONS),
    device_slots=SLOT_COUNTERS,
    gateway_slots=SLOT_COUNTERS,
    reported="i8",
    events=(EVENT, MAX_EVENTS),
)
