"""An attack, a drain or a silence, put into words and numbers."""

from collections.abc import Sequence

import numpy as np

from edgewarden.detectors.sleep.alerts.attacks import AttackGroup, Drain
from edgewarden.detectors.sleep.alerts.faults import DRAIN, FaultGroup
from edgewarden.detectors.sleep.description import DESCRIPTION
from edgewarden.detectors.sleep.platforms import BATTERY_MAH, Platform
from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.detectors.sleep.stream.evidence import CHART_POINTS, LISTEN, POWER, TRANSMIT
from edgewarden.detectors.sleep.stream.motes import Motes
from edgewarden.detectors.sleep.stream.reports import LINK_ACKED, LINK_RX, LINK_TX, UDP_RX, UDP_TX
from edgewarden.incidents import Chart, Severity, Verdict, format_duration

_HIGH_DRAIN, _MEDIUM_DRAIN = 3.0, 1.5  # times a mote's usual power
_SURE = 0.9  # an attack this sure is worth waking for, however little it drains so far
_MANY_SILENT = 3
_MOTES_NAMED = 6
_SIGNS = {
    "udp_flood": "It kept waking to receive, as under a UDP flood.",
    "wormhole": "It sent long bursts of retries, as when acknowledgements are withheld.",
    "barrage": "It received and sent without pause, as under a barrage of requests.",
}


def attack_verdict(group: AttackGroup, motes: Motes, now: float, platform: Platform) -> Verdict:
    threat, victims = CLASSES[group.threat], group.victims()
    subject, drain = victims[0], group.drains[victims[0]]
    usual_mw = max(drain.usual[POWER], 1e-6)
    roles = group.roles()
    drains = {name: each for name, each in group.drains.items() if name not in roles}
    extra_mj = sum(each.extra_mw * each.seconds for each in drains.values())
    carriers = {
        role: sorted(name for name in roles if roles[name] == role)
        for role in ("attacker", "relay")
    }
    silent = [name for name in group.members if motes[name]["silent"]]
    whose = "its usual" if drain.usual_is_own else "other motes'"
    sentences = [
        f"Mote {subject} drew {drain.meters[POWER]:.2f} mW for {format_duration(drain.seconds)}, "
        f"against {whose} {usual_mw:.2f}: it sent {drain.meters[TRANSMIT]:.2%} of the time and "
        f"listened {drain.meters[LISTEN]:.2%}, against {drain.usual[TRANSMIT]:.2%} and "
        f"{drain.usual[LISTEN]:.2%}.",
        _battery_cost(usual_mw, drain.extra_mw, platform),
        _packets(threat, drain) or _SIGNS[threat],
        _listed("Also attacked: {}.", [name for name in drains if name in victims[1:]]),
        _listed("Also drained: {}.", [name for name in drains if name not in victims]),
        _listed("The packets came from {}.", carriers["attacker"]),
        _listed("They passed through {}.", carriers["relay"]),
        _listed("No more reports have come from {}.", silent),
        DESCRIPTION.threat(threat).advice,
    ]
    severity = _severity(1 + drain.extra_mw / usual_mw)
    return Verdict(
        case=group.name,
        time=now,
        ongoing=bool(group.members),
        threat=threat,
        scope="device",
        subject=subject,
        devices=tuple(drains),
        start=group.start,
        severity="medium" if severity == "low" and (silent or drain.score >= _SURE) else severity,
        score=min(max(drain.score, 0.0), 1.0),
        evidence=" ".join(filter(None, sentences)),
        chart=_chart(motes, subject, usual_mw),
        details={
            "victims": sorted(victims),
            "attackers": carriers["attacker"],
            "relays": carriers["relay"],
            "extra_mw": {name: round(each.extra_mw, 3) for name, each in drains.items()},
            "extra_mj": round(extra_mj, 1),
            "battery_days": round(platform.battery_days(usual_mw + drain.extra_mw), 1),
            "usual_battery_days": round(platform.battery_days(usual_mw), 1),
        },
    )


def fault_verdict(group: FaultGroup, motes: Motes, now: float, platform: Platform) -> Verdict:
    spans = group.spans(motes, now)
    subject = max(group.members or spans, key=lambda n: (spans[n].extra_mj, -spans[n].start))
    span = spans[subject]
    seconds = max(span.end - span.start, 1.0)
    severity: Severity
    if group.threat == DRAIN:
        extra_mw = span.extra_mj / seconds
        severity = _severity(1 + extra_mw / max(span.usual_mw, 1e-6))
        account = (
            f"Mote {subject} used to sleep, but was awake for {format_duration(span.awake_s)} "
            f"more than usual in {format_duration(seconds)}. "
            f"{_battery_cost(span.usual_mw, extra_mw, platform)}"
        )
    else:
        severity = "high" if len(spans) >= _MANY_SILENT else "medium"
        account = (
            f"Mote {subject} {'has sent' if group.members else 'sent'} no report for "
            f"{format_duration(seconds)}. It usually reports every "
            f"{format_duration(span.period_s)}."
        )
    others = _listed("So it is with {}.", [name for name in spans if name != subject])
    return Verdict(
        case=group.name,
        time=now,
        ongoing=bool(group.members),
        threat=group.threat,
        scope="device",
        subject=subject,
        devices=tuple(spans),
        start=group.start,
        severity=severity,
        score=1.0,
        evidence=" ".join(filter(None, [account, others, DESCRIPTION.threat(group.threat).advice])),
        chart=_chart(motes, subject, span.usual_mw),
    )


def _battery_cost(usual_mw: float, extra_mw: float, platform: Platform) -> str:
    if extra_mw < 0.005:
        return ""
    return (
        f"That is {extra_mw:.2f} mW more, which cuts the life of a {BATTERY_MAH:,.0f} mAh battery "
        f"from {platform.battery_days(usual_mw):,.0f} to "
        f"{platform.battery_days(usual_mw + extra_mw):,.0f} days."
    )


def _packets(threat: str, drain: Drain) -> str:
    """What the mote's own counters show of the attack, if it has any."""
    a_minute = [60 * rate for rate in drain.rates]
    if not a_minute or a_minute[LINK_TX] < 0:
        return ""
    if threat == "wormhole":
        share = a_minute[LINK_ACKED] / max(a_minute[LINK_TX], 1e-9)
        return f"Only {share:.0%} of its transmissions were acknowledged."
    if a_minute[UDP_RX] < 0:
        return f"It received {a_minute[LINK_RX]:,.0f} frames a minute."
    return (
        f"It received {a_minute[UDP_RX]:,.0f} UDP datagrams a minute, and sent "
        f"{a_minute[UDP_TX]:,.0f}."
    )


def _listed(sentence: str, names: Sequence[str]) -> str:
    if not names:
        return ""
    unnamed = f" and {len(names) - _MOTES_NAMED:,} more" * (len(names) > _MOTES_NAMED)
    return sentence.format(
        f"mote{'s' * (len(names) > 1)} {', '.join(names[:_MOTES_NAMED])}{unnamed}"
    )


def _chart(motes: Motes, name: str, usual_mw: float) -> Chart | None:
    if name not in motes.slots:
        return None
    ring, charted = motes[name]["chart"], int(motes[name]["charted"])
    points = np.arange(max(charted - CHART_POINTS, 0), charted) % CHART_POINTS
    times, powers = map(tuple, ring[:, points].round(3).tolist())
    return Chart(f"Power of mote {name} (mW)", times, powers, round(usual_mw, 3) or None)


def _severity(drain: float) -> Severity:
    return "high" if drain >= _HIGH_DRAIN else "medium" if drain >= _MEDIUM_DRAIN else "low"
