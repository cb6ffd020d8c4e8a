"""Messages as a live feed delivers them: JSON from any server, or ChirpStack 4's protobuf."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import polars as pl

from edgewarden.detectors.lorawan.readers.servers import RecordBuilder
from edgewarden.sources import Intake


class Message(NamedTuple):
    body: bytes
    topic: str = ""  # an MQTT topic, or a webhook's event name
    content_type: str = ""
    arrived: float | None = None  # epoch seconds, used if the message has no time of its own


class Reading(NamedTuple):
    records: pl.DataFrame  # in the order of the messages
    rejected: list[tuple[int, str]]  # the index of each malformed message, and the cause


def read_messages(messages: Sequence[Message], intake: Intake | None = None) -> Reading:
    """Turn messages into records. A bad one costs only itself; an acknowledgement makes none.

    >>> body = b'{"deviceInfo": {"devEui": "0000A1"}, "fCnt": 7}'
    >>> reading = read_messages([Message(b"{"), Message(body, arrived=5.0)])
    >>> reading.records.select("time", "device", "fcnt").rows(), reading.rejected
    ([(5.0, '0000a1', 7)], [(0, 'not valid JSON')])
    """
    builder, rejected = RecordBuilder(intake or Intake()), []
    for index, message in enumerate(messages):
        cause = builder.add(message.body, index)
        if cause is not None and _may_be_protobuf(message):
            cause = _add_protobuf(builder, message, index)
        if cause is not None:
            rejected.append((index, cause))
    records, indices = builder.take()
    if records["time"].has_nulls():
        arrivals = pl.Series([message.arrived for message in messages], dtype=pl.Float64)
        records = records.with_columns(pl.col("time").fill_null(arrivals.gather(indices)))
    return Reading(records, rejected)


def _may_be_protobuf(message: Message) -> bool:
    declared_json = "json" in message.content_type.lower()
    return bool(message.topic) and not declared_json and not message.body.startswith(b"{")


def _add_protobuf(builder: RecordBuilder, message: Message, index: int) -> str | None:
    from chirpstack_api import gw, integration
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    # Protobuf does not say what it holds: a status event decodes as an uplink without any error.
    *path, event = message.topic.split("/")
    if path[-3:-2] == ["gateway"]:
        types = {"up": gw.UplinkFrame, "stats": gw.GatewayStats, "conn": gw.ConnState, "ack": None}
    else:
        types = {
            "up": integration.UplinkEvent,
            "join": integration.JoinEvent,
            "status": integration.StatusEvent,
            "log": integration.LogEvent,
            "location": integration.LocationEvent,
            "ack": integration.AckEvent,
        } | dict.fromkeys(("txack", "integration"))
    if event not in types:
        return "not valid JSON, and on no topic of a ChirpStack event"
    if (event_type := types[event]) is None:
        return None
    try:
        decoded = event_type.FromString(message.body)
        try:
            fields = json_format.MessageToDict(decoded)
        except (json_format.Error, ValueError):  # JSON has no infinity, which a codec may give
            decoded.ClearField("object")
            fields = json_format.MessageToDict(decoded)
    except (DecodeError, json_format.Error, ValueError, RecursionError):
        return "neither JSON nor ChirpStack 4's protobuf"
    return builder.add(msgspec.json.encode(fields), index)
