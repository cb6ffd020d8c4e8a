"""What the console's views ask for."""

import time
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from edgewarden.detectors.display import Kind
from edgewarden.gateway.storage.clips import FOLDER_NAME as CLIPS
from edgewarden.gateway.storage.incidents import Query, StoredIncident
from edgewarden.gateway.web.calls import ApiCall
from edgewarden.incidents import Severity
from edgewarden.reports.charts import HEIGHT, WIDTH, incident_svg
from edgewarden.reports.fleet import FleetQuery, Limit, Page, Text
from edgewarden.reports.incident_json import full_json, summary_json, threat_labels
from edgewarden.reports.pages import STYLE_PATH


class StateQuery(Struct):
    """How many incidents to give in full."""

    open: Limit = 20
    closed: Limit = 10


class IncidentQuery(Page):
    text: Text = ""
    open: bool | None = None
    threat: Text = ""
    severity: Literal[""] | Severity = ""
    device: str = ""
    gateway: str = ""
    feed: Text = ""
    since: float | None = None
    until: float | None = None


def state(call: ApiCall) -> dict[str, Any]:
    components, asked = call.components, call.query(StateQuery)
    stored = components.store.incidents
    return {
        "site": components.site.name,
        "timezone": components.site.timezone,
        "now": time.time(),
        "health": components.health(),
        "tally": stored.tally(),
        "open": [_in_full(each) for each in stored.search(Query(open=True), asked.open)],
        "closed": [_in_full(each) for each in stored.search(Query(open=False), asked.closed)],
        "mutes": components.store.mutes.current(),
        "threats": threat_labels(stored.threats()),
        "has_several_feeds": len(components.feeds) > 1,
        "has_gateways": call.fleets.may_have_gateways(),
    }


def incidents(call: ApiCall) -> dict[str, Any]:
    asked, stored = call.query(IncidentQuery), call.components.store.incidents
    query = Query(
        text=asked.text,
        open=asked.open,
        threat=asked.threat,
        severity=asked.severity,
        device=call.fleets.id_called("device", asked.device, asked.feed),
        gateway=call.fleets.id_called("gateway", asked.gateway, asked.feed),
        feed=asked.feed,
        since=asked.since,
        until=asked.until,
    )
    page = stored.search(query, asked.limit, asked.offset)
    rows = [summary_json(each.incident) | _handling(each) for each in page]
    return {"total": stored.count(query), "incidents": rows}


def incident(call: ApiCall) -> dict[str, Any]:
    stored = call.incident()
    return _in_full(stored) | {
        "changes": call.components.store.incidents.changes(stored.incident.id),
        "has_clip": _clip_path(call, stored).is_file(),
    }


def picture(call: ApiCall) -> Response:
    """The snapshot, or else the chart as an image for another program to show."""
    shown = call.incident().incident
    if shown.snapshot:
        return Response(shown.snapshot, media_type="image/jpeg")
    if not shown.chart:
        raise HTTPException(404, "There is no such picture.")
    drawing = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'font-family="system-ui, sans-serif"><style>{STYLE_PATH.read_text("utf-8")}</style>'
        f"{incident_svg(shown)}</svg>"
    )
    return Response(drawing, media_type="image/svg+xml")


def clip(call: ApiCall) -> Response:
    if not (path := _clip_path(call, call.incident())).is_file():
        raise HTTPException(404, "There is no such clip.")
    return FileResponse(path, media_type="video/mp4")


def listings(kind: Kind, call: ApiCall) -> list[dict[str, Any]]:
    return call.fleets.listings(kind, call.query(FleetQuery))


def member(kind: Kind, call: ApiCall) -> dict[str, Any]:
    id, feed = call.request.path_params["id"], call.request.query_params.get("feed", "")
    if found := call.fleets.member(kind, id, feed):
        return found
    raise HTTPException(404, f"There is no such {kind}.")


def _clip_path(call: ApiCall, stored: StoredIncident) -> Path:
    return call.components.store.database.path.with_name(CLIPS) / f"{stored.incident.id}.mp4"


def _in_full(stored: StoredIncident) -> dict[str, Any]:
    return full_json(stored.incident) | _handling(stored)


def _handling(stored: StoredIncident) -> dict[str, Any]:
    keys = ("feed", "site", "mark", "marked_by", "muted", "revision")
    return {key: getattr(stored, key) for key in keys}
