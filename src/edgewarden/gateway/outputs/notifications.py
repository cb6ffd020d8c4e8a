"""Messages to people, through any service that Apprise knows."""

import logging
import re
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import datetime, tzinfo

import apprise
from apprise.attachment.memory import AttachMemory
from msgspec.structs import replace

from edgewarden.detectors import describe
from edgewarden.errors import InputError
from edgewarden.gateway.config import OutputSettings, Site
from edgewarden.gateway.escalation import rank
from edgewarden.gateway.events import Event
from edgewarden.gateway.outputs.digest import Digest
from edgewarden.gateway.outputs.formats import listed, summary, title
from edgewarden.gateway.outputs.output import Output, RunningSite
from edgewarden.incidents import CALENDAR_FROM_S, Incident
from edgewarden.text import counted, printable

INCIDENTS_LISTED = 10
# Chat services act on <!channel>, @everyone and [text](link), whatever format we declare.
_INERT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "`": "'"})
_LINK = re.compile(r"(?<=\])(?=\()|(?<=:)(?<!mqtt:|qtts:|rtsp:)(?<!udp:)(?=//)")  # but a feed's
_TYPES = {
    "low": apprise.NotifyType.INFO,
    "medium": apprise.NotifyType.WARNING,
    "high": apprise.NotifyType.FAILURE,
}
# Why the notification under way has failed, by Apprise's log.
_causes: ContextVar[list[str]] = ContextVar("causes")


def _note_cause(record: logging.LogRecord) -> bool:
    """A filter that drops Apprise's log, and keeps of it only what holds no secret."""
    message, causes = record.getMessage(), _causes.get([])
    if status := re.search(r"error=(\d{3})\b", message):
        causes.append(f"the service answered with status {status[1]}")
    elif "connection error" in message.lower():
        causes.append("the service cannot be reached")
    return False


class Notifier(Output):
    for_people = True
    min_severity = "medium"
    per_minute = 6.0

    def __init__(self, settings: OutputSettings, site: Site, running: RunningSite | None) -> None:
        # Any part of the URL may be a secret, the host included, and Apprise logs them.
        super().__init__(settings, f"{settings.scheme}://")
        logging.getLogger("apprise").addFilter(_note_cause)
        self._site, self._running = site, running
        self._digest = None
        if running and settings.digest != "off":
            self._digest = Digest(settings.digest, self.subscription(), site, running)
        self._apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(app_id="Edgewarden", async_mode=False)
        )
        if not self._apprise.add(settings.url):
            raise InputError(
                f"Apprise cannot use the url of output {settings.name}.\n"
                "Check it with `apprise --dry-run -b test URL`. A plain webhook is json://HOST/PATH."
            )

    def maintain(self) -> None:
        if self._digest:
            self._digest.send_if_due(self._send_text)

    def send(self, events: Sequence[Event]) -> None:
        """One message, with the latest word on each incident and the worst first."""
        latest = {event.incident.id: self._current(event) for event in events}.values()
        worst, *others = sorted(
            latest, key=lambda event: (event.event == "closed", -rank(event.incident.severity))
        )
        paragraphs = [self._paragraph(worst)]
        paragraphs += [
            f"{_inert(title(event))}\n{self._paragraph(event)}"
            for event in others[: INCIDENTS_LISTED - 1]
        ]
        if (unlisted := len(latest) - INCIDENTS_LISTED) > 0:
            paragraphs.append(f"The page has {unlisted} more.")
        ended = worst.event == "closed"
        self._notify(
            _inert(
                title(worst) + (f" (and {counted(len(others), 'more incident')})" if others else "")
            ),
            "\n\n".join(paragraphs),
            apprise.NotifyType.SUCCESS if ended else _TYPES[worst.incident.severity],
            next((e.incident.snapshot for e in (worst, *others) if e.incident.snapshot), None),
        )

    def _current(self, event: Event) -> Event:
        """An event may have waited for hours."""
        stored = self._running and self._running.store.incidents.get(event.incident.id)
        if stored and stored.incident.end is None:
            return replace(event, incident=stored.incident)
        return event

    def _send_text(self, heading: str, lines: Sequence[str]) -> None:
        """A message that is not about one incident. It ends with the page's address."""
        body = "\n".join([*(_inert(printable(line)) for line in lines), self._site.page_url])
        self._notify(_inert(heading), body, apprise.NotifyType.INFO)

    def _paragraph(self, event: Event) -> str:
        lines = [summary(event), *_facts(event.incident, self._site.zone)]
        # The link is made of the operator's words and an id of ours, so it alone stays live.
        return "\n".join([*(_inert(printable(line)) for line in lines), event.url]).rstrip()

    def _notify(
        self, heading: str, body: str, kind: apprise.NotifyType, snapshot: bytes | None = None
    ) -> None:
        def notify(attachment: AttachMemory | None = None) -> bool:
            text = apprise.NotifyFormat.TEXT
            return bool(self._apprise.notify(body, heading, kind, text, attach=attachment))

        # A service may refuse pictures, and the words must still arrive.
        if snapshot and notify(AttachMemory(snapshot, "snapshot.jpg", "image/jpeg")):
            return
        _causes.set(causes := ["the service did not take the notification"])
        if not notify():
            raise ConnectionError(causes[-1])


def _facts(incident: Incident, zone: tzinfo) -> list[str]:
    """Who, where and when, where the title does not say it."""
    noun = describe(incident.detector).device_noun.capitalize()
    facts = []
    for heading, ids in ((noun, incident.devices), ("Gateway", incident.gateways)):
        if set(ids) - {incident.subject}:
            names = [incident.names.get(id, id) for id in ids]
            facts.append(f"{heading}{'s' * (len(ids) > 1)}: {listed(names)}")
    if incident.place:
        facts.append(f"Place: {incident.place}")
    if incident.start >= CALENDAR_FROM_S:
        start, as_of = (
            datetime.fromtimestamp(at, zone)
            for at in (incident.start, incident.as_of or incident.raised)
        )
        facts.append(f"Began {start:%d %b %H:%M}. Figures as of {as_of:%d %b %H:%M %Z}.")
    return facts


def _inert(text: str) -> str:
    return _LINK.sub(" ", text.translate(_INERT))
