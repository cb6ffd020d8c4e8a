"""Messages to people, through any service that Apprise knows."""

import logging
import re
from collections.abc import Sequence

import apprise

from edgewarden.errors import InputError
from edgewarden.gateway.config import OutputSettings
from edgewarden.gateway.events import Event
from edgewarden.gateway.outputs.delivery import Output
from edgewarden.gateway.outputs.formats import summary, title
from edgewarden.incidents import SEVERITIES

EVENTS_LISTED = 10
# Chat services act on <!channel>, @everyone and [text](link), whatever format we declare.
_INERT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "`": "'"})
_LINK = re.compile(r"(?<=\])(?=\()|(?<=:)(?=//)")
_TYPES = {
    "low": apprise.NotifyType.INFO,
    "medium": apprise.NotifyType.WARNING,
    "high": apprise.NotifyType.FAILURE,
}


class Notifier(Output):
    for_people = True
    per_minute = 6.0

    def __init__(self, settings: OutputSettings) -> None:
        # Any part of the URL may be a secret, the host included, and Apprise logs them.
        super().__init__(settings, f"{settings.scheme}://")
        logging.getLogger("apprise").disabled = True
        self._apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(app_id="Edgewarden", async_mode=False)
        )
        if not self._apprise.add(settings.url):
            raise InputError(
                f"Apprise cannot use the url of output {settings.name}.\n"
                "Check it with `apprise --dry-run -b test URL`. A plain webhook is json://HOST/PATH."
            )

    def send(self, events: Sequence[Event]) -> None:
        worst_first = sorted(
            events,
            key=lambda event: (event.event == "closed", -SEVERITIES.index(event.incident.severity)),
        )
        worst, others = worst_first[0], len(events) - 1
        paragraphs = [f"{title(event)}\n{summary(event)}" for event in worst_first]
        if (unlisted := len(paragraphs) - EVENTS_LISTED) > 0:
            paragraphs[EVENTS_LISTED:] = [f"{unlisted} more are on the page."]
        ended = worst.event == "closed"
        if not self._apprise.notify(
            title=_inert(title(worst) + (f", and {others} more" if others else "")),
            body=_inert("\n\n".join(paragraphs)),
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.SUCCESS if ended else _TYPES[worst.incident.severity],
        ):
            raise ConnectionError("the service did not take the notification")


def _inert(text: str) -> str:
    return _LINK.sub(" ", text.translate(_INERT))
