"""What is remembered about each gateway and its channels. Times are in seconds."""

from enum import IntEnum

from edgewarden.detectors.lorawan.stream.layout import record

MAX_GATEWAYS = 4_000
GATEWAY_HISTORY = 512  # receptions kept for a chart
CHANNEL_WORDS = 2  # of 64 bits, in a set of channels: the largest regional plan has 96
CHANNEL_PLACES = 64 * CHANNEL_WORDS
DAMAGED, NO_CHANNEL, REPORT = range(CHANNEL_PLACES, CHANNEL_PLACES + 3)  # other marks in a history
DUE_MINUTES = 64  # how far ahead a device's next frame is expected
PROFILE_HOURS = 50  # enough to look back to this hour on each of the last two days


class GatewayStatus(IntEnum):
    """These numbers are saved."""

    UP = 0
    SILENT = 1
    DEAF = 2  # online, but it hears little or nothing intact
    JAMMED = 3  # the same, and its noise floor has risen


CHANNEL = record(
    hz="f8",
    start="f8",
    loss_level_before="f8",  # the gateway's when this excursion began
    devices="u8",  # a bit for each device that has passed the channel over
    offered="f4",  # fading sums: uplinks due here if devices hopped evenly, and those that came
    carried="f4",
    level="f4",
    chances="f4",  # uplinks in this excursion, those expected here, and those that came
    expected="f4",
    hits="f4",
)

# What a gateway received over a stretch of time.
TALLY = record(
    span_s="f8",
    frames="f8",  # intact
    counted="f8",  # the same, less a talkative device's excess
    damaged="f8",
    due="f8",  # frames that steady devices were due to send, and those of them that did not come
    overdue="f8",
    shared="f8",  # frames that a neighbour heard and it usually would, and those that it missed
    missed="f8",
)

# A CUSUM on the count of receptions, against a fall to a fifth.
DROP = record(
    start="f8",
    counted_at="f8",
    minute="i8",  # up to which `due` has been settled
    usual=TALLY,  # fading
    recent=TALLY,  # since `start`
    lasting_hz="f8",  # the usual rate, without what a surge has lately added
    earlier_hz=("f4", 2),  # at this time yesterday, and the day before
    rate_hz="f4",  # of counted receptions, as expected since `start`
    level="f4",
    peak="f4",
    worst="f4",  # what the longest gap added
    evidence="f4",  # the most since `start`, with all that corroborates it
    habit="f4",  # and the most in past excursions that were this gateway's own habit, fading
    sensitivity="f4",  # in nats: that the frames since `start` are heard as well as ever
    idle_s="f4",  # the longest recent gap
    ended="f8",  # the last alert
    alerting="?",
    accepted="?",  # the last alert ended by becoming the baseline
    due=("u2", DUE_MINUTES),  # ring buffers: the frames due in each minute
    profile=("f4", PROFILE_HOURS),  # and the receptions counted in each hour; infinite if unknown
)

# A CUSUM on the noise floor, as each reception's RSSI and SNR show it.
NOISE = record(
    start="f8",
    frames_before="i8",  # the gateway's count, and its rate, at `start`
    rate_before_hz="f4",
    devices="u8",  # a bit for each that has shown the rise
    samples="i8",
    floor_dbm="f4",
    spread_db="f4",  # mean absolute deviation
    recent_dbm="f4",
    level="f4",
    raised_dbm="f4",  # the mean of the samples since `start` that showed a rise, and their count
    rises="f4",
    alerting="?",
    costly="?",  # receptions have fallen since
)

GATEWAY = record(
    began="f8",
    heard="f8",
    intact_at="f8",
    outage_s="f8",
    back_at="f8",
    returned="f8",  # after a long gap
    offline_since="f8",  # by the server's word; 0 while it is online
    deaf_since="f8",
    blocked_since="f8",
    loss_level="f8",  # a CUSUM on whether its devices lose a little more than usual
    strong_sent="f8",  # frames over strong links
    strong_lost="f8",
    frame="i8",  # identifies the newest uplink
    intact="i8",
    damaged="i8",
    receptions="i8",
    frames="i8",  # intact receptions that were passed on, which statistics do not add to
    nameless="i8",  # receptions of no known device, which only a gateway's own log has
    blocked_channels=("u8", CHANNEL_WORDS),
    regulars="u8",  # a bit for each regular device heard
    senders="u8",  # and for each device of any kind
    backlog="f4",  # the most frames that it may still hold from that gap, and those passed on since
    drained="f4",
    interval_s="f4",
    pause_s="f4",
    deafness="f4",
    damaged_run="f4",
    longest_run="f4",
    usual_rssi="f4",  # of its counted receptions; 0 if unknown
    peer_loss="f4",  # recent means over its devices, each against its own past
    peer_snr_shift="f4",
    channel_evidence="f4",  # the highest CUSUM among the channels of the newest uplink's device
    failing_crc="?",
    reports="?",  # it sends statistics
    status="u1",
    frames_at_report="i8",
    latest=("i4", 2),  # the devices that were counted last, and when
    latest_at=("f8", 2),
    drop=DROP,  # of the frames that it passes on
    reported=DROP,  # of those that its own statistics count
    noise=NOISE,
    channel_tests=(CHANNEL, CHANNEL_PLACES),
    history_at=("f8", GATEWAY_HISTORY),  # ring buffers
    history_mark=("u1", GATEWAY_HISTORY),
)
