"""The JSON messages of network servers and gateways, recognised by their keys."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from edgewarden.detectors.lorawan.readers.servers import (
    aws,
    chirpstack3,
    chirpstack4,
    chirpstack_gateways,
    helium,
    semtech,
    thingpark,
    things_stack,
)
from edgewarden.detectors.lorawan.readers.servers.messages import (
    Record,
    RecordColumns,
    ServerEvent,
    UnfitError,
)
from edgewarden.sources import Intake
from edgewarden.tables.json_records import NOT_JSON, without_nan

# The key that gives each format away, and the events that have it. The first that fits is taken.
_GATEWAY_EVENTS = chirpstack_gateways.Stats, chirpstack_gateways.ConnectionState
_FORMATS: dict[str, tuple[type[ServerEvent], ...]] = {
    "deviceInfo": (chirpstack4.Integration,),
    "devEUI": (chirpstack3.Integration,),
    "end_device_ids": (things_stack.ApplicationUp,),
    "result": (things_stack.StorageResult,),
    "unique_id": (things_stack.ConsoleEvent,),
    "reported_at": (helium.Integration,),
    "DevEUI_uplink": (thingpark.Uplink,),
    "DevEUI_notification": (thingpark.Notification,),
    **dict.fromkeys(("DevEUI_downlink_Sent", "DevEUI_location"), (thingpark.Ignored,)),
    "WirelessMetadata": (aws.Uplink,),
    "LoRaWAN": (aws.Notification,),
    "phyPayload": (chirpstack4.GatewayFrame, chirpstack3.GatewayFrame),
    **dict.fromkeys(("gatewayId", "gatewayID", "gatewayIdLegacy"), _GATEWAY_EVENTS),
    **dict.fromkeys(("rxpk", "stat"), (semtech.Push,)),
}
# Not strict, so that numbers may be text, as The Things Stack writes a frequency.
_DECODERS = {
    event: msgspec.json.Decoder(event, strict=False) for event in chain(*_FORMATS.values())
}
_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_FAULTS = (ValueError, msgspec.DecodeError, RecursionError, OverflowError)

UNKNOWN_FORMAT = "JSON that is not from a known network server or gateway"


def has_message_keys(fields: dict[str, Any]) -> bool:
    """Whether an object is in one of the formats. A `result` that is a list only wraps others."""
    return not _FORMATS.keys().isdisjoint(fields) and not isinstance(fields.get("result"), list)


class RecordBuilder:
    """Turns messages into records, and remembers which message each came from.

    What the formats that it meets cannot show is noted in `intake`.
    """

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._decoder = _DECODERS[chirpstack4.Integration]
        self._columns = RecordColumns()
        self._records: list[Record] = []
        self._numbers: list[int] = []

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, message: bytes, number: int) -> str | None:
        """Take one message. If it is unfit nothing is taken, and the cause is returned."""
        try:
            records = self._decode(message)
        except _FAULTS as fault:
            repaired = without_nan(message)  # a codec's odd value
            return _cause(fault) if repaired == message else self.add(repaired, number)
        self._records += records
        self._numbers += [number] * len(records)
        return None

    def add_lines(self, lines: bytes, first: int, count: int) -> bool:
        """Take `count` lines at once, if each is a fit message in the last format. Else none."""
        try:
            messages = [event.records() for event in self._decoder.decode_lines(lines)]
        except _FAULTS:
            return False
        if len(messages) == count:
            self._columns.extend([*self._records, *chain.from_iterable(messages)])
            self._records = []
            self._numbers += (n for n, records in enumerate(messages, first) for _ in records)
        return len(messages) == count

    def take(self) -> tuple[pl.DataFrame, pl.Series]:
        """The records gathered since the last call, and the number of each one's message."""
        self._columns.extend(self._records)
        (rows, places), numbers = self._columns.frame(), pl.Series(self._numbers, dtype=pl.Int64)
        self._columns, self._records, self._numbers = RecordColumns(), [], []
        return rows, numbers.gather(places)

    def _decode(self, message: bytes) -> Sequence[Record]:
        # Logs keep to one format, so the last one is tried before the keys are looked at.
        with suppress(*_FAULTS):
            return self._decoder.decode(message).records()
        keys = _KEYS.decode(message)
        if (key := next((key for key in _FORMATS if key in keys), None)) is None:
            raise UnfitError(UNKNOWN_FORMAT)
        faults = []
        for event in _FORMATS[key]:
            try:
                records = _DECODERS[event].decode(message).records()
            except _FAULTS as fault:
                faults.append(fault)
                continue
            self._decoder = _DECODERS[event]
            if event.limits:
                self._intake.note(event.limits)
            return records
        raise faults[0]


def _cause(fault: Exception) -> str:
    """A fault in words that hold nothing of the message, so that like faults are counted as one."""
    if isinstance(fault, RecursionError):
        return "JSON nested too deeply"
    if isinstance(fault, msgspec.ValidationError):
        where = re.search(r"at `\$\.?(.*)`$|required field `(.*)`$", str(fault))
        field = re.sub(r"\[\d+\]", "", where[1] or where[2] or "") if where else ""
        return f"a message with a missing or unfit {field}" if field else UNKNOWN_FORMAT
    if isinstance(fault, msgspec.DecodeError | UnicodeError):
        return NOT_JSON
    return str(fault) if isinstance(fault, UnfitError) else "a message with bad hex or base64"
