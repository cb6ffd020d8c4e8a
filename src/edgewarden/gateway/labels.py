"""The incidents that an operator confirmed or called false, as spans that `train` can read."""

from collections.abc import Iterator
from pathlib import Path

from edgewarden.errors import InputError
from edgewarden.gateway.storage.store import FILE_NAME, Store
from edgewarden.incidents import Incident
from edgewarden.labels import ATTACKER, NORMAL, UNKNOWN, Span, write_spans


def export_labels(state: Path, feed: str | None, output: Path) -> int:
    """Write one span for each device of each marked incident. Returns how many there are."""
    if not (state / FILE_NAME).is_file():
        raise InputError(f"{state} is not a state folder. `watch` names its folder when it starts.")
    store = Store(state)
    try:
        marked = store.labelled_incidents()
    finally:
        store.database.close()
    if not marked:
        raise InputError("No incident is marked. Press Confirm or False alarm on the page first.")
    feeds = sorted({stored.feed for stored in marked})
    if feed is None and len(feeds) > 1:
        raise InputError(
            f"Labels belong to one feed's logs. Choose with --feed: {', '.join(feeds)}."
        )
    if feed not in {None, *feeds}:
        raise InputError(f"Feed {feed} has no marked incident. These have: {', '.join(feeds)}.")
    spans = [
        span
        for stored in marked
        if feed in {None, stored.feed}
        for span in _spans(stored.incident, confirmed=stored.mark == "confirmed")
    ]
    write_spans(spans, output)
    return len(spans)


def _spans(incident: Incident, confirmed: bool) -> Iterator[Span]:
    label, times = incident.threat if confirmed else NORMAL, (incident.start, incident.end)
    if not incident.devices and incident.scope != "device":
        for gateway in incident.gateways or [incident.subject]:
            yield Span(None, label, *times, gateway=gateway)
        return
    # An incident about one device may also list its attacker, relays and bystanders.
    usual_victims = [incident.subject] if incident.scope == "device" else incident.devices
    victims = set(incident.details.get("victims", usual_victims))
    attackers = incident.details.get("attackers", [])
    for device in sorted(
        {*incident.devices, *victims, *attackers, *incident.details.get("relays", [])}
    ):
        if not confirmed or device in victims:
            yield Span(device, label, *times)
        elif device in attackers:
            yield Span(device, label, *times, role=ATTACKER)
        else:
            yield Span(device, UNKNOWN, *times)
