"""Each finding in words and numbers, with what to check next."""

import math

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.cases import Charge
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.links import RECENT_UPLINKS
from edgewarden.detectors.lorawan.stream.screens import RATE_NATS, SNR_FALL_DB
from edgewarden.detectors.lorawan.stream.state import CHANNEL_PLACES, Record
from edgewarden.incidents import format_duration

NOTABLE_DB = 3.0  # a smaller shift is ordinary fading, and is not mentioned
SEVERE_SHARE, SEVERE_FRAMES = 0.7, 50  # most of its data is gone, and not just for a moment
SEVERE_FACTOR = 10  # times the usual rate: a year's battery goes in weeks
UNSURE_UPLINKS = 3  # the start of a device's trouble is known to about this many of its uplinks
SURE = 0.99  # the score of a test that needs no model; an incident is never proof


def jamming(device: Record, score: float) -> Charge:
    heavy, mild = device["heavy"], device["mild"]
    run = heavy if heavy["level"] > 0 and heavy["total"] >= mild["total"] / 2 else mild
    lost, sent = run["total"], run["total"] + run["steps"]
    snr, shift = device["snr"], device["snr_shift"]
    signal = (
        f"from {snr:z.1f} to {snr + shift:z.1f} dB while RSSI moved {device['rssi_shift']:+z.0f} dB"
    )
    if run["rises"] > 1 or shift > -NOTABLE_DB:
        start, chart = (
            run["start"] if sent else device["jamming"]["since"],
            charts.loss_chart(device),
        )
        finding = (
            f"It lost {lost:.0f} of its last {sent:.0f} frames ({lost / max(sent, 1):.0%}); "
            f"its usual loss is {device['loss']:.0%}."
        )
        if abs(shift) >= NOTABLE_DB:
            finding += f" Its SNR went {signal}."
    else:
        start, chart = device["jamming"]["since"], charts.snr_chart(device)
        finding = f"Its SNR fell {signal}, as when the noise rises."
    if shift <= -SNR_FALL_DB:  # a mean over several uplinks, which shows a step that much later
        start = min(start, device["jamming"]["since"] - RECENT_UPLINKS * device["period_s"])
    return Charge(
        threat="jamming",
        start=float(start),
        severity="high" if lost > SEVERE_SHARE * sent and lost >= SEVERE_FRAMES else "medium",
        score=score,
        finding=finding,
        advice="Check whether it was moved or covered, then scan for a transmitter near it.",
        chart=chart,
        leeway_s=_leeway_s(device),
    )


def depletion(device: Record, score: float) -> Charge:
    run, battery = device["rate"], device["battery"]
    unit, digits = ("%", 0) if battery["in_percent"] else (" V", 2)
    level = f"{battery['level']:.{digits}f}{unit}"
    usual = HOUR_S * (1 + float(device["usual_extras"])) / max(float(device["period_s"]), 1e-3)
    span_s = max(float(device["active"] - run["start"]), 1.0)
    hurried, rate = run["level"] > RATE_NATS, HOUR_S * float(run["total"]) / span_s
    advice = "Check its recent downlinks for a command or setting that you did not send."
    if hurried:
        finding = (
            f"It transmitted {run['total']:.0f} times in {format_duration(span_s)}, "
            f"{rate:,.1f} an hour; its usual rate is {usual:,.1f}."
        )
        if device["joins"] > run["total"] / 4 and device["joined"]:
            finding += " Many were joins."
            advice = "Check whether its join accepts reach it, and who else answers its joins."
        elif device["extras"] + device["recent_extras"] > device["usual_extras"] + 1:
            finding += " Most repeated a frame that it had sent before."
            advice = "Check whether acknowledgements reach it: its downlinks may be jammed."
        if device["recent_airtime_s"] > 1.5 * device["airtime_s"]:
            finding += f" A frame takes {device['recent_airtime_s'] / device['airtime_s']:.1f} "
            finding += "times its usual airtime."
        if battery["weight"]:
            finding += f" Its battery is at {level}."
    else:
        finding = (
            f"Its battery fell to {level} in {battery['falls']} steps with no recovery; "
            f"its recent mean is {battery['mean']:.{digits}f}{unit}."
        )
    return Charge(
        threat="battery_depletion",
        start=float(run["start"] if hurried else device["depletion"]["since"]),
        severity="high" if hurried and rate > SEVERE_FACTOR * usual else "medium",
        score=score,
        finding=finding,
        advice=advice,
        chart=charts.rate_chart(device, usual) if hurried else charts.battery_chart(battery),
        leeway_s=_leeway_s(device),
    )


def frame_loss(device: Record) -> Charge:
    lost, sent = int(device["lost"]), int(device["lost"] + device["received"])
    chart = charts.loss_chart(device, baseline=False)
    signal = f"RSSI {device['rssi']:.0f} dBm" if device["rssi"] else f"SNR {device['snr']:z.1f} dB"
    return Charge(
        threat="frame_loss",
        start=chart.times[0] - float(device["period_s"]),
        severity="low",
        score=lost / sent,
        finding=(
            f"It lost {lost:,} of {sent:,} frames ({lost / sent:.0%}) on a strong link ({signal}), "
            "and has no healthy past to compare with."
        ),
        advice="Check that its channel plan matches the gateway's, then scan for interference.",
        chart=chart,
    )


def silence(device: Record, now: float) -> Charge:
    quiet_s, period_s = now - float(device["heard"]), float(device["period_s"])
    return Charge(
        threat="silence",
        start=float(device["heard"]) + period_s,
        severity="medium",
        score=SURE,
        finding=(
            f"It has not been heard for {format_duration(quiet_s)}. It sends every "
            f"{format_duration(period_s)}, loses {device['loss']:.0%}, and has lately gone unheard "
            f"for {format_duration(max(device['pause_s'], period_s))} at most."
        ),
        advice="Check its battery and that it is still in place, then scan for a jammer near it.",
        chart=charts.silence_chart(device, now),
        leeway_s=_leeway_s(device),
    )


def gateway_silence(gateway: Record, now: float) -> Charge:
    return Charge(
        threat="silence",
        start=float(gateway["heard"]),
        severity="high",
        score=SURE,
        finding=(
            f"Nothing has come from the gateway for {format_duration(now - gateway['heard'])}; "
            f"it usually passes something on every {format_duration(gateway['interval_s'])}."
        ),
        advice="Check its power and backhaul, and that the log was being kept.",
        chart=charts.traffic_chart(gateway, now),
    )


def deafness(gateway: Record, now: float) -> Charge:
    past = f"{gateway['intact']:,} did before" if gateway["intact"] else "none ever has"
    return Charge(
        threat="deaf_gateway",
        start=float(gateway["deaf_since"]),
        severity="high" if gateway["intact"] else "medium",
        score=SURE,
        finding=(
            f"None of the gateway's last {gateway['damaged_run']:,.0f} receptions, over "
            f"{format_duration(now - gateway['deaf_since'])}, passed CRC; {past}."
        ),
        advice="Check its antenna and cable, then scan for a transmitter close to it.",
        chart=charts.intact_chart(gateway),
    )


def starvation(gateway: Record, where: str) -> tuple[str, Charge]:
    """The subject and the charge, told of the channel that starved first."""
    places = [at for at in range(CHANNEL_PLACES) if int(gateway["starved"]) >> at & 1]
    places.sort(key=lambda at: gateway["channels"][at]["start"])
    first, *others = (gateway["channels"][at] for at in places)
    usual = float(first["expected"] / max(first["chances"], 1))
    finding = (
        f"{_mhz(first)} carried {first['hits']:,.0f} of the last {first['chances']:,.0f} uplinks "
        f"that could have used it; its usual share is {usual:.0%}."
    )
    if others:
        finding += f" Also starved: {', '.join(map(_mhz, others))}."
    return _mhz(first) + where, Charge(
        threat="jamming",
        start=float(first["start"]),
        severity="high",
        score=min(1 - math.exp(-first["level"] / 3), SURE),
        finding=finding,
        advice="Scan that frequency near the gateway, and check for a change to its channel plan.",
        chart=charts.share_chart(gateway, places[0], usual),
    )


def _mhz(channel: Record) -> str:
    return f"{channel['hz'] / 1e6:g} MHz"


def _leeway_s(device: Record) -> float:
    return float(UNSURE_UPLINKS * device["period_s"] / max(1 - device["loss"], 0.05))
