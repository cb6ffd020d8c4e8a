"""The one table that every LoRaWAN log and live message becomes.

A row is one reception of a frame by one gateway, or one event of the network server. What the
input does not tell is null, never NaN or a stand-in such as -1.
"""

from collections.abc import Iterable
from enum import StrEnum

import polars as pl


class Kind(StrEnum):
    """What a record tells of. The order is that of the column's physical codes."""

    UPLINK = "uplink"  # a data frame that passed CRC; always has a device
    JOIN = "join"  # a join request or an accepted join; has a device where the log names it
    STATUS = "status"  # a device's answer to a status request, or its location
    RETRANSMISSION = "retransmission"  # the server dropped a frame whose counter had not moved
    RESET = "reset"  # the server dropped a frame whose counter had restarted
    BAD_CRC = "bad_crc"  # a damaged reception; never has a device
    OTHER = "other"  # an intact reception of anything else; never has a device
    STATS = "stats"  # a gateway's own count of receptions since its last report
    MIC_FAILURE = "mic_failure"  # the server dropped a frame or join request with a wrong MIC
    NONCE_REUSE = "nonce_reuse"  # the server refused a join request whose DevNonce was used
    UNACKNOWLEDGED = "unacknowledged"  # a device did not acknowledge a confirmed downlink
    ONLINE = "online"  # a gateway connected to the server
    OFFLINE = "offline"


KIND = pl.Enum([kind.value for kind in Kind])

SCHEMA = pl.Schema(
    {
        # Epoch seconds, or the log's own clock. The receptions of one message share one time.
        # A log with no times has null in every row, and keeps its order.
        "time": pl.Float64(),
        "kind": KIND,
        "device": pl.String(),  # DevEUI where the log has it, else DevAddr; hex in lower case
        "name": pl.String(),  # what the operator calls the device
        "address": pl.String(),  # DevAddr, which changes at each join
        "gateway": pl.String(),  # for a relayed uplink the relay, whose reception the row tells of
        "fcnt": pl.Int64(),  # 32 bits from a network server, 16 from a gateway
        "port": pl.Int64(),
        "confirmed": pl.Boolean(),
        "size_bytes": pl.Int64(),  # of the whole frame on air, headers included
        "frequency_hz": pl.Int64(),
        "sf": pl.Int64(),
        "bandwidth_hz": pl.Int64(),
        "rssi_dbm": pl.Float64(),
        "snr_db": pl.Float64(),  # FSK and LR-FHSS have none, and no `sf`
        # A device may report both. Stale, "unavailable" and "external power" readings are null.
        "battery_percent": pl.Float64(),
        "battery_v": pl.Float64(),
        "altitude_m": pl.Float64(),  # the device's, never the gateway's
        "heard": pl.Int64(),  # STATS only: receptions, and those of them that passed CRC
        "heard_ok": pl.Int64(),
        "dev_nonce": pl.Int64(),  # JOIN only, where the log has the request itself
        "accepted": pl.Boolean(),  # JOIN only: true from a server, null for a request as heard
        "battery_low": pl.Boolean(),  # the device's own flag
        "gateway_time": pl.Float64(),  # the gateway's own stamp, which nothing has checked
        # What the device and the gateway are called and where they are, as of this record.
        "tags": pl.String(),  # see `join_tags`
        "latitude": pl.Float64(),
        "longitude": pl.Float64(),
        "gateway_name": pl.String(),
        "gateway_tags": pl.String(),
        "gateway_latitude": pl.Float64(),
        "gateway_longitude": pl.Float64(),
    }
)

# The column of class names that follows the schema's when labels are asked for.
LABEL = "label"
MAX_TAGS_CHARACTERS = 1024


def conform(partial: pl.DataFrame) -> pl.DataFrame:
    """Give a frame the schema's columns, types and order. Other columns follow them unchanged.

    A missing `kind` means uplinks; any other missing column is null.

    >>> conform(pl.DataFrame({"time": [0], "device": ["26011f01"]})).row(0)[:4]
    (0.0, 'uplink', '26011f01', None)
    """
    present = set(partial.columns)
    defaults = {"kind": Kind.UPLINK.value}
    return partial.with_columns(
        (pl.col(name) if name in present else pl.lit(defaults.get(name))).cast(dtype).alias(name)
        for name, dtype in SCHEMA.items()
    ).select(*SCHEMA, *(name for name in partial.columns if name not in SCHEMA))


def join_tags(tags: Iterable[str]) -> str:
    """Tags, each a word or "key=value", as one cell."""
    return "; ".join(sorted(tag.replace(";", ",") for tag in tags))[:MAX_TAGS_CHARACTERS]


def split_tags(cell: str | None) -> tuple[str, ...]:
    """The tags in a cell. Of two with one key, the later holds.

    >>> split_tags("site=North; cold store; site = South")
    ('site=South', 'cold store')
    """
    pairs = ([part.strip() for part in tag.split("=", 1)] for tag in (cell or "").split(";"))
    return tuple({pair[0]: "=".join(pair) for pair in pairs if pair[0]}.values())
