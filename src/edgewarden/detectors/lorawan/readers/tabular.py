"""Tables of receptions: spreadsheet exports, LoED, the Brno captures and Edgewarden's own."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from edgewarden.detectors.lorawan.readers import standard
from edgewarden.detectors.lorawan.readers.battery import BatteryColumn, is_low, unit_named
from edgewarden.detectors.lorawan.records import KIND, SCHEMA, Kind
from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, Column, Table, UnsuitableError, translate


def _column(role: str, holds: Any, aliases: str) -> Column:
    return Column(role, holds, tuple(aliases.split()))


LABEL_COLUMN = _column("label", "text", "label class attack_type attack jamming jammed target")
COLUMNS = (
    _column(
        "time",
        "time",
        "date_time time local_time received_at ns_time time_epoch reported_at timestamp rx_time "
        "epoch unix_time created_at ts date",
    ),
    _column(
        "device", "text", "dev_eui device_eui device_id device dev_id node_id node eui sensor_id"
    ),
    _column("address", "text", "dev_addr device_address device_addr dev_address address"),
    _column("name", "text", "device_name name node_name sensor"),
    _column("gateway", "text", "gateway_id gateway gateway_eui gw_id gw srcgw hotspot"),
    _column("kind", "text", "kind event event_type type"),
    _column("mtype", "text", "mtype ftype message_type ms_type frame_type"),
    _column("direction", "text", "direction"),
    _column("crc", "text", "crc_status crc crc_ok"),
    _column(
        "fcnt",
        "whole",
        "fcnt fcnt_up frame_counter frame_count sequence sequence_number seq counter",
    ),
    _column("port", "number", "fport port"),
    _column("confirmed", "text", "confirmed confirmed_uplink"),
    _column("size", "number", "size_bytes size len length frame_size"),
    _column("payload_size", "number", "payload_size payload_length payload_len payload_bytes"),
    _column(
        "frequency",
        "number",
        "frequency_hz frequency freq frq channel_frequency channel_freq channel",
    ),
    _column("sf", "number", "sf spreading_factor spread_factor"),
    _column("bandwidth", "number", "bandwidth_hz bandwidth bw"),
    _column("data_rate", "text", "datr data_rate spreading dr"),
    _column("rssi", "number", "rssi_dbm rssi channel_rssi gateway_rssi signal_strength"),
    _column("snr", "number", "snr_db snr lsnr lora_snr gateway_snr signal_to_noise_ratio"),
    _column("battery_percent", "number", "battery_percent battery% battery_percentage battery_pct"),
    _column("battery_v", "number", "battery_v battery_voltage battery_mv vbat vbatt vdd vcc bat_v"),
    _column("battery", "number", "battery battery_level bat batt bl"),
    _column("altitude", "number", "altitude_m altitude device_altitude alt"),
    _column("heard", "number", "heard"),
    _column("heard_ok", "number", "heard_ok"),
    _column("phy_payload", "text", "phy_payload physical_payload raw_payload"),
    _column("dev_nonce", "text", "dev_nonce"),
    _column("accepted", "text", "accepted"),
    _column("battery_low", "text", "battery_low low_battery"),
    Column("gateway_time", "time", ("gateway_time", "gw_time"), shared=True),
    _column("tags", "text", "tags device_tags"),
    _column("latitude", "number", "latitude device_latitude lat"),
    _column("longitude", "number", "longitude device_longitude lon lng"),
    _column("gateway_name", "text", "gateway_name"),
    _column("gateway_tags", "text", "gateway_tags"),
    _column("gateway_latitude", "number", "gateway_latitude gateway_lat"),
    _column("gateway_longitude", "number", "gateway_longitude gateway_lon"),
)
# The roles that hold a number as records do, with their columns there.
_FIELDS = {role: role for role in ("fcnt", "port", "sf", "heard", "heard_ok")}
_FIELDS |= {role: role for role in SCHEMA if role.endswith(("latitude", "longitude"))}
_FIELDS |= {"size": "size_bytes", "frequency": "frequency_hz", "bandwidth": "bandwidth_hz"}
_FIELDS |= {"rssi": "rssi_dbm", "snr": "snr_db", "altitude": "altitude_m"}
_DEVICE_ROLES = ("device", "address", "name")
_BATTERY_ROLES = ("battery", "battery_percent", "battery_v")
# Without one of these, a table may be a list of devices or of labels, and not a log.
_MEASURED_ROLES = ("fcnt", "rssi", "snr", *_BATTERY_ROLES)
_STAND_INS = {"device": _DEVICE_ROLES, "battery": _BATTERY_ROLES}
_BRNO = "nr time_epoch len srcgw crc rssi snr frequency sf cr ftype devaddr fport fcnt"
_EXTRA = "extra column "

_IGNORED = "ignored"  # a row that is no reception and no event, such as a downlink that was sent
_ROW_KINDS = (*(kind.value for kind in Kind), _IGNORED)
_ROW_KIND = pl.Enum(_ROW_KINDS)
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


def check_roles(intake: Intake) -> None:
    roles = [column.role for column in (*COLUMNS, LABEL_COLUMN)]
    if unknown := sorted(intake.columns.keys() - set(roles)):
        raise InputError(f"--column has no role {unknown[0]}. The roles are: {', '.join(roles)}.")


def open_log(
    source: Source, intake: Intake, needs: Sequence[str], extra: Sequence[str], labels: bool
) -> Table:
    """Open a table of receptions, or say which column it lacks."""
    columns = [*COLUMNS, *(Column(_EXTRA + name, aliases=(name,), shared=True) for name in extra)]
    columns += [LABEL_COLUMN] * labels
    table = Table(source, columns, intake, unnamed=_BRNO.split())
    if (revised := [_as_found(column, table) for column in columns]) != columns:
        table = Table(source, revised, intake)
    for role in needs:
        if table.found.keys().isdisjoint(_STAND_INS.get(role, (role,))):
            raise table.missing(role, "" if role == "device" else "this model")
    for name in extra:
        if _EXTRA + name not in table.found:
            raise table.missing(name, "this model", can_rename=False)
    if not extra and table.found.keys().isdisjoint(_MEASURED_ROLES):
        if "time" not in table.found:
            raise table.missing("time")
        if source.folder and _names_each_device_once(table):
            raise UnsuitableError(f"{source.name} is a list of devices, and not a log of uplinks.")
    return table


def _as_found(column: Column, table: Table) -> Column:
    """Revise a column where the cells show what the header does not."""
    found = column.role in table.found
    if column.role == "sf" and found and any(standard.modulation(c)[0] for c in table.sample("sf")):
        return replace(column, holds="text")
    if (
        column.role == "time"
        and not found
        and (name := table.found.get("gateway_time") or table.dated_column())
    ):
        return replace(column, aliases=(name,))
    return column


def _names_each_device_once(table: Table) -> bool:
    samples = [table.sample(role) for role in _DEVICE_ROLES if role in table.found]
    return bool(samples) and 1 < len(samples[0]) == len(set(samples[0]))


def read_log(table: Table) -> Iterator[pl.DataFrame]:
    """Batches of records in the table's order, with LINE, and without columns that it lacks."""
    batteries = [
        (role, BatteryColumn(unit_named(role if role != "battery" else table.found[role])))
        for role in _BATTERY_ROLES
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
            records |= _join_requests(cells["phy_payload"], records)
        for name in cells.columns:
            if name in ("time", "gateway_time", LINE) or name.startswith(_EXTRA):
                records.setdefault(name.removeprefix(_EXTRA), cells[name])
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
        for role in _DEVICE_ROLES
        if role in cells
    )
    if "gateway_name" in rows and "gateway" not in rows:
        rows = rows.with_columns(gateway="gateway_name")
    ids = {
        role: translate(rows[role], str if role == "name" else standard.identifier)
        for role in (*_DEVICE_ROLES, "gateway")
        if role in rows
    }
    device = next(
        (pl.col(role) for role in _DEVICE_ROLES if role in ids), pl.lit(table.source.name)
    )
    if "device" in ids and "address" in ids:  # a gateway sees a DevEUI only in joins
        device = device.fill_null(pl.when(kind == Kind.UPLINK.value).then("address"))
    rows = rows.select("kind", LINE, **ids).with_columns(device=device)
    nameless = kind.is_in(_OF_A_DEVICE) & pl.col("device").is_null()
    # A gateway's log shows frames that are too short to have an address.
    instead = Kind.OTHER.value if "mtype" in cells or "crc" in cells else None
    if instead is None:
        table.skip("a row with no device", rows.filter(nameless)[LINE])
    kinds = rows.select(pl.when(nameless).then(pl.lit(instead, _ROW_KIND)).otherwise(kind))
    known = pl.Series("kind", [*KIND.categories, None], KIND).gather(
        kinds.to_series().to_physical()
    )
    return rows.to_dict() | {"kind": known}


def _join_requests(frames: pl.Series, records: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Name the device of each join request from the frame itself, given in hex or base64."""
    places = (records["kind"] == Kind.JOIN.value).arg_true()
    requests = {}
    for place, text in zip(places, translate(frames.gather(places)).fill_null(""), strict=True):
        with suppress(ValueError):
            decode = bytes.fromhex if re.fullmatch(r"[\da-fA-F]*", text) else standard.from_base64
            if request := standard.join_request(decode(text)):
                requests[place] = request
    unknown = pl.Series(dtype=pl.Int64).clear(len(frames))
    columns = {"device": records["device"], "dev_nonce": records.get("dev_nonce", unknown)}
    return {
        name: column.clone().scatter(list(requests), list(values))
        for (name, column), values in zip(
            columns.items(), zip(*requests.values(), strict=True), strict=False
        )
    }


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
