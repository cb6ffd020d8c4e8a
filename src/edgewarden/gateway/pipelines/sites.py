"""The pipeline that brings other sites' incidents, and whether those sites are running."""

import hashlib
from collections.abc import Mapping

import msgspec

from edgewarden.detectors.live import Arrival, Rejection
from edgewarden.gateway import limits
from edgewarden.gateway.broker import TOPIC_ROOT
from edgewarden.gateway.config import INCIDENTS, NAME
from edgewarden.gateway.events import Event
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.storage.store import FeedIncident

SITE_TOPICS = (f"{TOPIC_ROOT}/+/incidents", f"{TOPIC_ROOT}/+/status")
LAST_TIME_S = 32_503_680_000.0  # the year 3000; a date much later cannot be printed


class SitesPipeline(Pipeline):
    kind = INCIDENTS
    FORMAT_1_PARTS = ("online",)

    def __init__(self, feed: str, own_instance: str, own_name: str | None) -> None:
        """`own_name` is this site's, if it publishes a status that would come back here."""
        super().__init__(feed, redelivers=True)
        self.online: dict[str, bool] = {}
        self._own_instance, self._own_name = own_instance, own_name

    def open_incidents(self) -> None:
        return None

    def _judge(self, arrivals: list[Arrival], listened_s: float, at: float) -> list[FeedIncident]:
        findings = []

        def read(unseen: list[Arrival]) -> list[Rejection]:
            rejections = []
            for place, (_, body, _) in enumerate(unseen):
                try:
                    finding = self._finding(event := msgspec.json.decode(body, type=Event))
                except (msgspec.MsgspecError, ValueError, RecursionError) as error:
                    rejections.append(
                        (place, f'not an event of an output with format = "json": {error}')
                    )
                    continue
                if event.instance != self._own_instance:
                    findings.append(finding)
            return rejections

        for topic, body, _ in arrivals:
            if topic.endswith("/status"):
                self._note_status(topic.split("/")[-2], body)
        events = [arrival for arrival in arrivals if not arrival[0].endswith("/status")]
        good = self._read_once(events, read)
        self.counts["records"] += good
        return findings

    def _note_status(self, site: str, status: bytes) -> None:
        if not status:  # the retained message was cleared: the site is gone for good
            self.online.pop(site, None)
            return
        has_room = site in self.online or len(self.online) < limits.REMOTE_SITES
        if has_room and NAME.fullmatch(site) and site != self._own_name:
            self.online[site] = status == b"online"

    def _finding(self, event: Event) -> FeedIncident:
        incident = event.incident
        times = (incident.start, incident.raised, incident.end or 0.0, incident.as_of or 0.0)
        if not NAME.fullmatch(event.site) or not all(0 <= time < LAST_TIME_S for time in times):
            raise ValueError("its site or its times are impossible")
        if not 0 <= incident.score <= 1:
            raise ValueError("its score is impossible")
        # Ids are unique within a site only, and one site must not overwrite another's incident.
        id = hashlib.sha256(f"{event.site}\0{incident.id}".encode()).hexdigest()[:16]
        # Details are free in form, so they could be too deep or too large to store.
        return FeedIncident(
            self.feed, msgspec.structs.replace(incident, id=id, details={}), event.site
        )

    def _save(self) -> dict[str, bytes]:
        return {"online": msgspec.msgpack.encode(self.online)}

    def _restore(self, parts: Mapping[str, bytes]) -> None:
        self.online = msgspec.msgpack.decode(parts["online"], type=dict[str, bool])
