"""A device, a gateway or the network server that has stopped."""

import numpy as np

from edgewarden.detectors.lorawan.alerts import charts, gateway_charts
from edgewarden.detectors.lorawan.alerts.findings import SURE, Episode, Finding, Grouping, leeway_s
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroup
from edgewarden.detectors.lorawan.radio import HOUR_S, snr_floor_db
from edgewarden.detectors.lorawan.stream.counters import NO_COUNTER
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, NOBODY, Record
from edgewarden.detectors.lorawan.stream.link import STRONG_MARGIN_DB
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.detectors.lorawan.stream.state import DEVICE_HISTORY, DeviceStatus
from edgewarden.detectors.lorawan.threats import Context, deaf_gateway, gateway_jamming
from edgewarden.incidents import Severity, Verdict, format_duration

THREAT = "silence"
GROUPING = Grouping(
    "stopped at about the same time",
    "Check what they share: power, a site, or the gateway's antenna and its surroundings.",
)
SAME_PERIOD, SAME_SIGNAL_DB = 0.02, 5.0  # how alike a device is before and after a rejoin
REJOIN_PERIODS = 6  # an address that begins later than this is more likely a neighbour's
REJOINED = "It seems to have joined again, under another address."
DEPENDABLE_LOSS, DEPENDABLE_PAUSE = 0.3, 8.0  # of its frames, and in periods
FADING_DB = 2.0  # of SNR, as the mean of its last uplinks
LASTING_SESSION_S = 12 * HOUR_S  # an address that was in use for less tends to change again
SERVER = "network server"
_GATEWAY_THREATS = {
    GatewayStatus.SILENT: THREAT,
    GatewayStatus.DEAF: deaf_gateway.THREAT,
    GatewayStatus.JAMMED: gateway_jamming.THREAT,
}


def _device_silent(context: Context, slot: int, for_long: int) -> list[Verdict]:
    network, device = context.network, context.network.devices[slot]
    if device["addressed"] and _has_rejoined(network, device):
        device["status"] = DeviceStatus.REJOINED
        episode = context.groups.episode(THREAT, slot)
        final = describe_device(context, slot, episode, ended=True) if episode else None
        return context.groups.clear_device(THREAT, slot, REJOINED, final)
    severity = _severity(device, bool(for_long))
    if for_long and severity == _severity(device, False):
        return []
    episode = Episode(float(device["heard"] + device["period_s"]), severity=severity)
    return context.groups.raise_device(
        slot, describe_device(context, slot, episode, False), GROUPING
    )


def _severity(device: Record, for_long: bool) -> Severity:
    """A silence is worth waking for when neither a poor link nor a rejoin would explain it."""
    dependable = (
        device["loss"] < DEPENDABLE_LOSS
        and device["pause_s"] < DEPENDABLE_PAUSE * device["period_s"]
        and (for_long or not _was_fading(device))
    )
    if device["addressed"]:
        lasting = device["uplinks"] * device["period_s"] > LASTING_SESSION_S
        return "medium" if dependable and lasting and for_long else "low"
    return "medium" if dependable or (for_long and not device["returns"]) else "low"


def _was_fading(device: Record) -> bool:
    margin_db = device["snr"] + device["snr_shift"] - snr_floor_db(float(device["sf"]))
    return bool(device["snr_shift"] < -FADING_DB and margin_db < STRONG_MARGIN_DB)


def describe_device(context: Context, slot: int, episode: Episode, ended: bool) -> Finding:
    device, now = context.network.devices[slot], context.network.now
    period_s = float(device["period_s"])
    quiet = format_duration(now - episode.start + period_s)
    loss = "" if device["fcnt"] == NO_COUNTER else f" and usually loses {device['loss']:.0%}"
    evidence = (
        f"It {'was not' if ended else 'has not been'} heard for {quiet}. "
        f"It sends every {format_duration(period_s)}{loss}."
    )
    if _was_fading(device) and not ended:
        evidence += f" Its SNR had faded by {-device['snr_shift']:.0f} dB, near the edge of range."
    if device["returns"] > ended:
        evidence += " It has come back from such a silence before."
    elif device["addressed"] and not ended:
        evidence += " It is known only by its address, so it may have joined again under another."
    return Finding(
        threat=THREAT,
        start=episode.start,
        severity=episode.severity,
        score=SURE,
        evidence=evidence,
        advice="Check its battery and that it is still in place, then scan for a jammer near it.",
        chart=charts.silence_chart(device, now),
        leeway_s=leeway_s(device),
    )


def _has_rejoined(network: NetworkState, silent: Record) -> bool:
    """A rejoin changes the address. Has a new one, just like this one, begun soon after?"""
    ring, devices = network.clock["fresh"], network.devices
    after_s = devices["session"][ring] - silent["heard"]
    soon = (after_s > 0) & (after_s < REJOIN_PERIODS * silent["period_s"])
    since = soon & (devices["uplinks"][ring] >= 2)
    if not since.any():
        return False
    fresh = ring[since]
    latest = (devices["transmissions"][fresh, None] - [1, 2]) % DEVICE_HISTORY
    last_two = fresh[:, None], latest  # indices of shape (fresh, 2)
    periods_s = devices["history_s"][last_two] / (devices["history_lost"][last_two] + 1.0)
    alike = (abs(periods_s - silent["period_s"]) <= SAME_PERIOD * silent["period_s"] + 1).all(1)
    for signal in ("rssi", "snr"):
        alike &= abs(devices[signal][fresh] - silent[signal]) <= SAME_SIGNAL_DB
    ring[np.flatnonzero(since)[alike][:1]] = NOBODY  # it can stand in for only one
    return bool(alike.any())


def _device_cut_off(context: Context, slot: int, gateway: int) -> list[Verdict]:
    threat = _GATEWAY_THREATS[context.network.gateways[gateway]["status"]]
    return context.groups.list_under(threat, gateway, slot)


def _device_heard(context: Context, slot: int, _: int) -> list[Verdict]:
    episode = context.groups.episode(THREAT, slot)
    final = describe_device(context, slot, episode, ended=True) if episode else None
    return context.groups.clear_device(THREAT, slot, final=final)


def _gateway_changed(context: Context, slot: int, _: int) -> list[Verdict]:
    gateway = context.network.gateways[slot]
    if gateway["status"] != GatewayStatus.SILENT:
        group = context.groups.of_gateway(THREAT, slot)
        final = describe_gateway(context, slot, group, ended=True) if group else None
        return context.groups.clear_gateway(THREAT, slot, final=final)
    start = float(gateway["offline_since"] or gateway["heard"])
    return context.groups.raise_gateway(slot, _gateway_finding(gateway, context.network.now, start))


def describe_gateway(context: Context, slot: int, group: AlertGroup, ended: bool) -> Finding:
    return _gateway_finding(context.network.gateways[slot], context.network.now, group.start, ended)


def _gateway_finding(gateway: Record, now: float, start: float, ended: bool = False) -> Finding:
    span = format_duration(now - start)
    evidence = f"Nothing {'came' if ended else 'has come'} from the gateway for {span}."
    if gateway["offline_since"]:
        evidence = f"The server has had the gateway offline for {span}."
    elif gateway["receptions"] > LEARNING_UPLINKS:
        evidence += (
            f" It usually passes something on every {format_duration(gateway['interval_s'])}."
        )
    return Finding(
        threat=THREAT,
        start=start,
        severity="high" if gateway["intact"] else "medium",
        score=SURE,
        evidence=evidence,
        advice="Check its power and backhaul, and that the log was being kept.",
        chart=gateway_charts.loss_chart(gateway, now),
    )


def server_verdict(network: NetworkState) -> Verdict:
    """It belongs to no gateway and lists no device, so it needs no group."""
    start, ongoing = float(network.clock["stall_began"]), bool(network.clock["stalled"])
    usual = network.gateways["drop"]["usual"][1 : len(network.gateway_slots.ids)]
    per_hour = HOUR_S * float(np.sum(usual["frames"] / (usual["span_s"] + 1)))
    return Verdict(
        case=f"{THREAT} {SERVER} {start:.3f}",
        time=network.now,
        ongoing=ongoing,
        threat=THREAT,
        scope="network",
        subject=SERVER,
        devices=(),
        start=start,
        severity="high",
        score=SURE,
        evidence=(
            f"No frame {'has come' if ongoing else 'came'} from any gateway for "
            f"{format_duration(network.now - start)}; together they usually receive "
            f"{per_hour:,.0f} an hour. Check the network server and its integration, and that the "
            "log was being kept."
        ),
    )


def _server_changed(context: Context, _: int, __: int) -> list[Verdict]:
    return [server_verdict(context.network)]


HANDLERS = {
    Trigger.DEVICE_SILENT: _device_silent,
    Trigger.DEVICE_CUT_OFF: _device_cut_off,
    Trigger.DEVICE_HEARD: _device_heard,
    Trigger.SILENCE_CHANGED: _gateway_changed,
    Trigger.SERVER_CHANGED: _server_changed,
}
