"""A device or a gateway that has stopped."""

import numpy as np

from edgewarden.detectors.lorawan.alerts import charts, gateway_charts
from edgewarden.detectors.lorawan.alerts.findings import SURE, Finding, Grouping, leeway_s
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import NOBODY, Record
from edgewarden.detectors.lorawan.stream.network import Network
from edgewarden.detectors.lorawan.stream.state import DEVICE_HISTORY, DeviceStatus
from edgewarden.detectors.lorawan.threats import Context, deaf_gateway
from edgewarden.incidents import Verdict, format_duration

THREAT = "silence"
GROUPING = Grouping(
    "stopped at about the same time",
    "Check what they share: power, a site, or the gateway's antenna and its surroundings.",
)
SAME_PERIOD, SAME_SIGNAL_DB = 0.02, 5.0  # how alike a device is before and after a rejoin


def _device_silent(context: Context, slot: int, _: int) -> list[Verdict]:
    device, now = context.network.devices[slot], context.network.now
    if device["addressed"] and _has_rejoined(context.network, device):
        device["status"] = DeviceStatus.REJOINED
        return []
    quiet_s, period_s = now - float(device["heard"]), float(device["period_s"])
    finding = Finding(
        threat=THREAT,
        start=float(device["heard"]) + period_s,
        severity="medium",
        score=SURE,
        evidence=(
            f"It has not been heard for {format_duration(quiet_s)}. It sends every "
            f"{format_duration(period_s)}, loses {device['loss']:.0%}, and has lately gone unheard "
            f"for {format_duration(max(device['pause_s'], period_s))} at most."
        ),
        advice="Check its battery and that it is still in place, then scan for a jammer near it.",
        chart=charts.silence_chart(device, now),
        leeway_s=leeway_s(device),
    )
    return context.groups.raise_device(slot, finding, GROUPING)


def _has_rejoined(network: Network, silent: Record) -> bool:
    """A rejoin changes the address. Has a new one, just like this one, begun since?"""
    ring, devices = network.clock["fresh"], network.devices
    since = (devices["session"][ring] > silent["heard"]) & (devices["uplinks"][ring] >= 2)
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
    deaf = context.network.gateways[gateway]["status"] == GatewayStatus.DEAF
    return context.groups.list_under(deaf_gateway.THREAT if deaf else THREAT, gateway, slot)


def _device_heard(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.groups.clear_device(THREAT, slot)


def _gateway_silent(context: Context, slot: int, _: int) -> list[Verdict]:
    gateway, now = context.network.gateways[slot], context.network.now
    finding = Finding(
        threat=THREAT,
        start=float(gateway["heard"]),
        severity="high",
        score=SURE,
        evidence=(
            f"Nothing has come from the gateway for {format_duration(now - gateway['heard'])}; "
            f"it usually passes something on every {format_duration(gateway['interval_s'])}."
        ),
        advice="Check its power and backhaul, and that the log was being kept.",
        chart=gateway_charts.traffic_chart(gateway, now),
    )
    ended = context.groups.clear_gateway(deaf_gateway.THREAT, slot)
    return ended + context.groups.raise_gateway(slot, finding)


def _gateway_heard(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.groups.clear_gateway(THREAT, slot)


HANDLERS = {
    Event.DEVICE_SILENT: _device_silent,
    Event.DEVICE_CUT_OFF: _device_cut_off,
    Event.DEVICE_HEARD: _device_heard,
    Event.GATEWAY_SILENT: _gateway_silent,
    Event.GATEWAY_HEARD: _gateway_heard,
}
