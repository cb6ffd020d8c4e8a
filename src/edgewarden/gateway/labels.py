"""The incidents that an operator confirmed or called false, as spans that `train` can read."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from edgewarden.errors import InputError
from edgewarden.gateway.storage.backup import copy_database, require_state
from edgewarden.gateway.storage.incidents import LABELS, StoredIncident
from edgewarden.gateway.storage.store import FILE_NAME, Store
from edgewarden.incidents import Incident
from edgewarden.labels import ATTACKER, NORMAL, UNKNOWN, Span, write_spans


def export_labels(state: Path, feed: str | None, output: Path) -> int:
    """Write one span for each device of each marked incident. Returns how many there are."""
    require_state(state)
    # A copy is opened, since opening migrates, and an older release may be running on the folder.
    with TemporaryDirectory() as scratch:
        store = Store(copy_database(state / FILE_NAME, Path(scratch)).parent)
        with closing(store.database):
            marked = [(one.feed, list(_labels(store, one))) for one in store.incidents.labelled()]
    if not marked:
        raise InputError("No incident is marked. Press Confirm or False alarm on the page first.")
    feeds = sorted({name for name, _ in marked})
    if feed is None and len(feeds) > 1:
        raise InputError(
            f"Labels belong to one feed's logs. Choose with --feed: {', '.join(feeds)}."
        )
    if feed not in {None, *feeds}:
        raise InputError(f"Feed {feed} has no marked incident. These have: {', '.join(feeds)}.")
    spans = [span for name, spans in marked if feed in {None, name} for span in spans]
    write_spans(spans, output)
    return len(spans)


def _labels(store: Store, stored: StoredIncident) -> Iterator[Span]:
    incident = stored.incident
    if stored.mark in LABELS:
        yield from _spans(incident, confirmed=stored.mark == "confirmed")
        return
    # It got worse after it was marked, and nobody has judged that part.
    mark, seen = store.incidents.lapsed_label(incident.id)
    seen_until = seen.as_of or seen.raised
    judged = list(_spans(replace(seen, end=seen_until), confirmed=mark == "confirmed"))
    yield from judged
    places = {(span.device, span.gateway) for span in judged}
    for span in _spans(incident, confirmed=False):
        start = seen_until if (span.device, span.gateway) in places else incident.start
        yield Span(span.device, UNKNOWN, start, incident.end, gateway=span.gateway)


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
