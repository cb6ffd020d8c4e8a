"""Tables of receptions: spreadsheet exports, LoED, the Brno captures and Edgewarden's own."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from edgewarden.detectors.lorawan.readers import standard
from edgewarden.detectors.lorawan.readers.battery import BatteryColumn, is_low, unit_named
from edgewarden.detectors.lorawan.readers.roles import (
    BATTERY_ROLES,
    DEVICE_ROLES,
    EXTRA,
    LABEL_COLUMN,
)
from edgewarden.detectors.lorawan.records import KIND, SCHEMA, Kind
from edgewarden.tables import LINE, Table, translate
from edgewarden.tables.text import as_text

# The roles that hold a number as records do, with their columns there.
_FIELDS = {role: role for role in ("fcnt", "port", "sf", "heard", "heard_ok")}
_FIELDS |= {role: role for role in SCHEMA if role.endswith(("latitude", "longitude"))}
_FIELDS |= {"size": "size_bytes", "frequency": "frequency_hz", "bandwidth": "bandwidth_hz"}
_FIELDS |= {"rssi": "rssi_dbm", "snr": "snr_db", "altitude": "altitude_m"}

_IGNORED = "ignored"  # a row that is no reception and no event, such as a downlink that was sent
_ROW_KINDS = (*(kind.value for kind in Kind), _IGNORED)
_ROW_KIND = pl.Enum(_ROW_KINDS)
_RECORD_KINDS = pl.Series("kind", [*KIND.categories, None], KIND)  # by the code of each _ROW_KIND
_OF_NO_DEVICE = (Kind.JOIN, Kind.BAD_CRC, Kind.OTHER, Kind.STATS, Kind.ONLINE, Kind.OFFLINE)
_OF_A_DEVICE = [kind.value for kind in Kind if kind not in _OF_NO_DEVICE]
_KIND_WORDS = {
    _IGNORED: re.compile(r"(^|data|[\W_])down|^(tx)?ack$|^log$|^error$|^tx$"),
    Kind.JOIN: re.compile(r"join"),
    Kind.OTHER: re.compile(r"proprietary|rfu"),
}
# Semtech writes -1 for a bad CRC and 0 for none. LoRaTap writes 2, and 4 for downlinks' none.
_CRC_KINDS = dict.fromkeys(
    ("-1", "0", "2", "false", "bad", "bad_crc", "crc_bad", "fail", "failed", "error"), "bad_crc"
) | {"4": _IGNORED}
_TRUTH = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


def read_log(table: Table) -> Iterator[pl.DataFrame]:
    """Batches of records in the table's order, with LINE, and without columns that it lacks."""
    batteries = [
        (role, BatteryColumn(unit_named(role if role != "battery" else table.found[role])))
        for role in BATTERY_ROLES
        if role in table.found
    ]
    for cells in table.batches(raw_text=True):
        records = _identities(cells, table) | _radio(cells)
        for role, column in batteries:
            readings = column.split(cells[role], records["device"])
            for name, values in zip(("battery_percent", "battery_v"), readings, strict=True):
                known = standard.measured(name, values)
                records[name] = records[name].fill_null(known) if name in records else known
        for role, (meaning, dtype) in _TEXTS.items():
            if role in cells:
                records[role] = translate(cells[role], meaning, dtype)
        if "phy_payload" in cells:
            frames = as_text(cells["phy_payload"]).set(records["kind"] != Kind.JOIN.value, None)
            devices = translate(frames, lambda text: _join_request(text)[0])
            nonces = translate(frames, lambda text: _join_request(text)[1], pl.Int64)
            records["device"] = devices.fill_null(records["device"])
            records["dev_nonce"] = nonces.fill_null(records.get("dev_nonce", nonces))
        for name in cells.columns:
            if name in ("time", "gateway_time", LINE) or name.startswith(EXTRA):
                records.setdefault(name.removeprefix(EXTRA), cells[name])
        batch = pl.DataFrame(records)
        yield batch.filter(pl.col("kind").is_not_null()) if batch["kind"].has_nulls() else batch


def _as_code(text: str) -> str:
    """A code that a spreadsheet took for a number, and may have formatted, as it was."""
    text = re.sub(r"[.,]0+$", "", text.lower())
    return "-1" if text in ("\u22121", "(1)", "1-") else text


def _frame_code(text: str) -> int | None:
    """The type in a frame's header, given in binary, with or without zeros in front, or decimal."""
    text = _as_code(text)
    if re.fullmatch(r"[01]{2,3}", text):
        return int(text, 2)
    return int(text) if re.fullmatch(r"-1|\d{1,5}", text) else None


def _kind_of_name(text: str) -> str | None:
    text = text.lower()
    if text in _ROW_KINDS:
        return text
    return next((str(kind) for kind, words in _KIND_WORDS.items() if words.search(text)), None)


def _kind_of_type(text: str) -> str | None:
    code = _frame_code(text)
    return _kind_of_name(text) if code is None else standard.FRAME_KINDS.get(code, Kind.OTHER).value


def _is_confirmed(text: str) -> bool | None:
    code = _frame_code(text)
    if code is None:
        return text.lower().startswith("conf") if "conf" in text.lower() else None
    return code == standard.CONFIRMED_UP if standard.FRAME_KINDS.get(code) == Kind.UPLINK else None


def _truth(text: str) -> bool | None:
    return _TRUTH.get(_as_code(text))


def _nonce(text: str) -> int | None:
    found = re.fullmatch(r"(\d{1,5})|(?:0x)?([\da-f]{1,4})", _as_code(text))
    return found and (int(found[1]) if found[1] else int(found[2], 16))


# The roles whose text has a meaning by itself, with the type of their columns in records.
_TEXTS: dict[str, tuple[Callable[[str], Any], Any]] = {
    **dict.fromkeys(("tags", "gateway_name", "gateway_tags", LABEL_COLUMN.role), (str, pl.String)),
    **dict.fromkeys(("confirmed", "accepted"), (_truth, pl.Boolean)),
    "battery_low": (is_low, pl.Boolean),
    "dev_nonce": (_nonce, pl.Int64),
}


def _identities(cells: pl.DataFrame, table: Table) -> dict[str, pl.Series]:
    """What kind of record each row is, and of whom."""
    clues: dict[str, Callable[[str], str | None]] = {
        "direction": lambda text: _IGNORED if text.lower().startswith(("down", "tx")) else None,
        "crc": lambda text: _CRC_KINDS.get(_as_code(text)),
        "kind": _kind_of_name,
        "mtype": _kind_of_type,
    }
    told = [translate(cells[role], clues[role], _ROW_KIND) for role in clues if role in cells]
    kind = pl.col("kind")
    # The address in a damaged frame is noise, and a join request has none.
    unsure = [Kind.BAD_CRC, Kind.OTHER, *[Kind.JOIN] * ("device" not in cells)]
    rows = cells.with_columns(
        kind=pl.coalesce(*told, pl.lit(Kind.UPLINK.value, _ROW_KIND))
    ).with_columns(
        pl.when(~kind.is_in(list(map(str, unsure)))).then(role)
        for role in DEVICE_ROLES
        if role in cells
    )
    if "gateway_name" in rows and "gateway" not in rows:
        rows = rows.with_columns(gateway="gateway_name")
    ids = {
        role: translate(rows[role]) if role == "name" else _identifiers(rows[role])
        for role in (*DEVICE_ROLES, "gateway")
        if role in rows
    }
    named_by = next((role for role in DEVICE_ROLES if role in ids), None)
    device = pl.col(named_by) if named_by else pl.lit(table.source.name)
    if "device" in ids and "address" in ids:  # a gateway sees a DevEUI only in joins
        device = device.fill_null(pl.when(kind == Kind.UPLINK.value).then("address"))
    rows = rows.select("kind", LINE, **ids).with_columns(device=device)
    nameless = kind.is_in(_OF_A_DEVICE) & pl.col("device").is_null()
    # A gateway's log shows frames that are too short to have an address.
    instead = Kind.OTHER.value if "mtype" in cells or "crc" in cells else None
    if instead is None:
        table.skip("a row with no device", rows.filter(nameless)[LINE])
    kinds = rows.select(pl.when(nameless).then(pl.lit(instead, _ROW_KIND)).otherwise(kind))
    return rows.to_dict() | {"kind": _RECORD_KINDS.gather(kinds.to_series().to_physical())}


def _identifiers(cells: pl.Series) -> pl.Series:
    return translate(cells, standard.identifier, kept=standard.STANDARD_ID)


def _join_request(text: str) -> tuple[str, int] | tuple[None, None]:
    """The DevEUI and the DevNonce in a frame, given in hex or base64."""
    decode = bytes.fromhex if re.fullmatch(r"[\da-fA-F]*", text) else standard.from_base64
    with suppress(ValueError):
        return standard.join_request(decode(text)) or (None, None)
    return None, None


def _radio(cells: pl.DataFrame) -> dict[str, pl.Series]:
    """The numbers that describe each frame and its reception."""
    numbers = {field: cells[role] for role, field in _FIELDS.items() if role in cells}
    if "payload_size" in cells and "size" not in cells:
        numbers["size_bytes"] = cells["payload_size"] + standard.HEADER_BYTES
    rate = numbers.pop("sf") if cells.schema.get("sf") == pl.String else None
    if rate is None and "sf" not in numbers:
        rate = cells.get_column("data_rate", default=None)
    fields = {field: standard.measured(field, values) for field, values in numbers.items()}
    if rate is not None:
        fields = _modulations(rate, fields.get("frequency_hz")) | fields
    if "snr_db" in fields and "sf" in fields and fields["sf"].count():
        fields["snr_db"] = standard.without_stand_in_snr(fields["snr_db"], fields["sf"])
    if role := next((role for role in ("mtype", "kind") if role in cells), None):
        fields["confirmed"] = translate(cells[role], _is_confirmed, pl.Boolean)
    return fields


def _modulations(rates: pl.Series, frequency_hz: pl.Series | None) -> dict[str, pl.Series]:
    """Spreading factor and bandwidth, from text such as SF7BW125 or a data rate's number."""
    typical_hz: Any = None if frequency_hz is None else frequency_hz.median()

    def meaning(text: str) -> tuple[float | None, int | None]:
        index = re.fullmatch(r"(?i)(?:dr)?(\d\d?)", text)
        return standard.data_rate(int(index[1]), typical_hz) if index else standard.modulation(text)

    return {
        "sf": standard.measured("sf", translate(rates, lambda t: meaning(t)[0], pl.Float64)),
        "bandwidth_hz": standard.measured(
            "bandwidth_hz", translate(rates, lambda t: meaning(t)[1], pl.Float64)
        ),
    }
