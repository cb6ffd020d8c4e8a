"""What is remembered about each device, and about the pass itself. Times are in seconds."""

from enum import IntEnum

from edgewarden.detectors.lorawan.stream.events import EVENT, MAX_EVENTS
from edgewarden.detectors.lorawan.stream.gateway_state import CHANNEL_PLACES, CHANNEL_WORDS
from edgewarden.detectors.lorawan.stream.layout import record

DEVICE_HISTORY = 48  # transmissions kept for a chart
LINKS = 3  # the gateways at which a device's signal has a baseline
SEEN_FRAMES = 32  # the latest counters, of which it is known who heard them
NONCES = 8  # the latest DevNonces
BATTERY_HISTORY = 16  # steps kept for a chart
JOIN_HISTORY = 24  # windows kept for a chart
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
    flagged="?",  # by the device itself, as low
    low="?",
    flagged_at="f8",
    history=("u2", BATTERY_HISTORY),  # a ring of each step's last level in hundredths; 0 for none
)

# A device at one gateway.
LINK = record(
    seen="u4",  # bit n: it heard the frame n before the newest
    share="f4",  # of the frames that any gateway heard
    rssi="f4",
    snr="f4",
    spread="f4",  # the mean distance of RSSI from its baseline
    frame_rssi="f4",  # of the newest frame
    frame_snr="f4",
    gateway="i2",
    frames="u1",  # in its baselines of signal, and of `share`
    chances="u1",
    leaps="u1",  # in a row
)

# Sums over the frames that arrived in the present excursion of mild loss.
EXCURSION_SIGNAL = record(frames="f4", rssi_change="f4", margin="f4")

# A device's counts when a CUSUM last stood at its peak, which is where an episode ends.
PEAK = record(at="f8", lost="i4", received="i4", sent="i8")

# The counter as it was when an older one came.
ROLLBACK = record(
    at="f8",
    period_s="f4",
    fcnt="i4",
    frames="i4",  # old ones since; 0 while there is no rollback
    followed="i4",  # frames for which the older counter has been followed
)

DEVICE = record(
    first_seen="f8",
    last="f8",  # the newest frame
    active="f8",  # the newest transmission, be it a repeat or a join
    heard="f8",  # the newest sign of life
    outage_s="f8",  # the clock's total of our own outages, when last heard
    session="f8",  # when its counter last began near zero
    joined_at="f8",
    late_at="f8",  # when a frame last came after a later one
    faded_at="f8",  # when a weaker link last explained its loss
    due="f8",  # when to check on its silence; 0 for never
    alias_until="f8",  # this is the DevAddr of a device that the server reports by its DevEUI
    hops=("u8", CHANNEL_WORDS),  # a bit for each channel used lately
    older_hops=("u8", CHANNEL_WORDS),
    hop_count="i4",  # uplinks since `hops` was begun
    unshared="i4",  # the gateway that alone has heard its newest frame
    awaited="u1",  # a bit for each link that usually would have heard it too
    owes="i4",  # the gateway that expects its next frame, and by when
    owed_minute="i4",
    received="i8",
    lost="i8",
    gaps="i8",
    transmissions="i8",
    sent="i8",  # transmissions and lost frames
    uplinks="i4",  # since its baseline was begun
    fcnt="i4",
    missed="u4",  # bit n: the frame n before the newest was counted as lost
    drowned="i4",  # strong frames with a poor SNR
    lone_joins="i4",  # since the newest frame
    nonce_count="i4",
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
    snr_change="f4",  # of the frame before the newest, at its best gateway; NaN if unknown
    bypass_nats="f4",  # how unlikely its latest run of frames that the primary missed is
    airtime_s="f4",
    recent_airtime_s="f4",
    addressed="?",  # known only by its DevAddr, which may be shared or reassigned
    has_snr="?",
    joined="?",
    healthy="?",  # has had a stretch of little loss
    lossy="?",
    join_copies="u1",  # of the newest request, from the gateway that first heard it
    join_gateway="i2",
    in_setup="?",  # it has joined again, and may not yet know its channels
    stuck_wakes="u1",
    status="u1",
    returns="u1",  # from a silence that was reported
    mild_loss=CUSUM,
    heavy_loss=CUSUM,
    rate=CUSUM,
    slow=CUSUM,  # frames at a slower data rate than its signal calls for
    excursion=EXCURSION_SIGNAL,
    loss_peak=PEAK,
    rate_peak=PEAK,
    rollback=ROLLBACK,
    links=(LINK, LINKS),
    nonces=("u2", NONCES),
    jamming=SUSPICION,
    depletion=SUSPICION,
    slowdown=SUSPICION,
    battery=BATTERY,
    history_s=("u2", DEVICE_HISTORY),  # ring buffers: the time since the transmission before
    history_lost=("u1", DEVICE_HISTORY),
    history_snr=("i1", DEVICE_HISTORY),
    history_sf=("u1", DEVICE_HISTORY),
)

# The network's joins, in windows of time. A device counts once in each.
JOINS = record(
    window_at="f8",
    start="f8",  # of the flood, or of the window that may begin one
    latest="f8",
    windows="i8",
    total="i8",  # since `start`, and those of them from devices that have sent uplinks
    known="i8",
    weight="f4",  # of this window's joins
    usual="f4",  # joins in a window, and their weight
    usual_weight="f4",
    gateway="i4",
    flooding="?",
    history=("i4", JOIN_HISTORY),
)

# Of a slot table: the slots handed out, and where the search for room goes on once it is full.
SLOT_COUNTERS = record(used="i8", cursor="i8")

CLOCK = record(
    now="f8",
    next_sweep="f8",  # no silence falls due before this
    review_at="f8",  # when Python wants to be called; 0 for never
    resumed="f8",  # after the latest break in the log: what ended before it is not missed
    outage_until="f8",
    outage_s="f8",
    traffic_at="f8",  # the newest record that came through the network server
    stall_began="f8",
    stalled="i8",  # while the server is silent: the gateway that showed it
    channel_keys=("i4", CHANNEL_PLACES),
    rows="i8",
    sessions="i8",
    untimed="?",
    uncounted="?",  # some uplink had no counter
    aliased="?",  # some DevAddr has turned out to be a known device's
    joins=JOINS,
    fresh=("i4", FRESH_SESSIONS),
    device_slots=SLOT_COUNTERS,
    gateway_slots=SLOT_COUNTERS,
    reported="i8",
    events=(EVENT, MAX_EVENTS),
)
