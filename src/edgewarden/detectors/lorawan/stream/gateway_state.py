"""What is remembered about each gateway and its channels. Times are in seconds."""

from enum import IntEnum

from edgewarden.detectors.lorawan.stream.layout import record

MAX_GATEWAYS = 4_000
GATEWAY_HISTORY = 512  # receptions kept for a chart
CHANNEL_PLACES = 61  # a prime, so that the channels of any regular plan get places of their own
DAMAGED, NO_CHANNEL = CHANNEL_PLACES, CHANNEL_PLACES + 1  # other marks in a gateway's history


class GatewayStatus(IntEnum):
    """These numbers are saved."""

    UP = 0
    SILENT = 1
    DEAF = 2


CHANNEL = record(
    hz="f8",
    start="f8",
    surplus_before="f8",  # the gateway's sums when this excursion began
    variance_before="f8",
    devices="u8",  # a bit for each device that has passed the channel over
    offered="f4",  # fading sums: uplinks due here if devices hopped evenly, and those that came
    carried="f4",
    level="f4",
    chances="f4",  # uplinks in this excursion, those expected here, and those that came
    expected="f4",
    hits="f4",
)

GATEWAY = record(
    began="f8",
    heard="f8",
    intact_at="f8",
    outage_s="f8",
    back_at="f8",
    deaf_since="f8",
    blocked_since="f8",
    surplus="f8",  # counter gaps beyond what the devices usually show, and its variance
    variance="f8",
    strong_sent="f8",  # frames over strong links
    strong_lost="f8",
    frame="i8",  # identifies the newest uplink
    intact="i8",
    damaged="i8",
    receptions="i8",
    nameless="i8",  # receptions of no known device, which only a gateway's own log has
    blocked="u8",  # a bit for each channel
    regulars="u8",  # a bit for each regular device heard
    interval_s="f4",
    pause_s="f4",
    deafness="f4",
    damaged_run="f4",
    longest_run="f4",
    peer_loss="f4",  # recent means over its devices, each against its own past
    peer_snr_shift="f4",
    channel_evidence="f4",  # the highest CUSUM among the channels of the newest uplink's device
    reports="?",  # it sends statistics
    status="u1",
    channels=(CHANNEL, CHANNEL_PLACES),
    history_at=("f8", GATEWAY_HISTORY),  # ring buffers
    history_mark=("u1", GATEWAY_HISTORY),
)
