"""The columns of a table of receptions, and the names that they go by."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from edgewarden.detectors.lorawan.readers import standard
from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import Column, Table, UnsuitableError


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
DEVICE_ROLES = ("device", "address", "name")
BATTERY_ROLES = ("battery", "battery_percent", "battery_v")
# Without one of these, a table may be a list of devices or of labels, and not a log.
_MEASURED_ROLES = ("fcnt", "rssi", "snr", *BATTERY_ROLES)
_STAND_INS = {"device": DEVICE_ROLES, "battery": BATTERY_ROLES}
_BRNO = "nr time_epoch len srcgw crc rssi snr frequency sf cr ftype devaddr fport fcnt"
EXTRA = "extra column "  # starts the role of a column that a model names


def check_roles(intake: Intake) -> None:
    roles = [column.role for column in (*COLUMNS, LABEL_COLUMN)]
    if unknown := sorted(intake.columns.keys() - set(roles)):
        raise InputError(f"--column has no role {unknown[0]}. The roles are: {', '.join(roles)}.")


def open_log(
    source: Source, intake: Intake, needs: Sequence[str], extra: Sequence[str], labels: bool
) -> Table:
    """Open a table of receptions, or say which column it lacks."""
    columns = [*COLUMNS, *(Column(EXTRA + name, aliases=(name,), shared=True) for name in extra)]
    columns += [LABEL_COLUMN] * labels
    table = Table(source, columns, intake, unnamed=_BRNO.split())
    if (revised := [_as_found(column, table) for column in columns]) != columns:
        table = Table(source, revised, intake)
    for role in needs:
        if table.found.keys().isdisjoint(_STAND_INS.get(role, (role,))):
            raise table.missing(role, "" if role == "device" else "this model")
    for name in extra:
        if EXTRA + name not in table.found:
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
    samples = [table.sample(role) for role in DEVICE_ROLES if role in table.found]
    return bool(samples) and 1 < len(samples[0]) == len(set(samples[0]))
