"""The routes. They run on worker threads, since nearly all of them touch the disk."""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.components import Components
from edgewarden.gateway.feeds.webhook import WebhookFeed
from edgewarden.gateway.mute_targets import find_target
from edgewarden.gateway.storage.incidents import Mark
from edgewarden.gateway.storage.journal import Entry
from edgewarden.gateway.web import metrics, views
from edgewarden.gateway.web.guard import Guard
from edgewarden.reports.charts import HEIGHT, WIDTH, incident_svg
from edgewarden.reports.pages import STYLE_PATH

PAGE = Path(__file__).parent / "page"
YEAR_S = 366 * 86_400

Form = TypeVar("Form")
Text = Annotated[str, msgspec.Meta(max_length=200)]


class Marking(msgspec.Struct, forbid_unknown_fields=True):
    mark: Mark


class Muting(msgspec.Struct, forbid_unknown_fields=True):
    seconds: Annotated[float, msgspec.Meta(gt=0, le=YEAR_S)]
    device: Text = ""
    start: float | None = None
    reason: Text = ""
    origin: Text = ""


class Retiring(msgspec.Struct, forbid_unknown_fields=True):
    feed: str
    device: str


@dataclass(frozen=True)
class WebRequest:
    parts: Components
    request: Request
    body: bytes | None  # None if it was over the limit

    def query(self, form: type[Form]) -> Form:
        return msgspec.convert(dict(self.request.query_params), form, strict=False)

    def json(self, form: type[Form]) -> Form:
        return msgspec.json.decode(self.body or b"", type=form)


def create_app(parts: Components) -> Guard:
    def route(method: str, path: str, handle: Callable[[WebRequest], Response | None]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                call = WebRequest(parts, request, await _body(request))
                return await run_in_threadpool(handle, call) or Response(status_code=204)
            except (InputError, msgspec.MsgspecError, UnicodeError, ClientDisconnect) as error:
                return PlainTextResponse(str(error), 400)
            except sqlite3.Error as error:
                return PlainTextResponse(f"Not saved: {error}.", 503)

        return Route(path, endpoint, methods=[method])

    registry = metrics.registry(parts)
    routes = [
        route("GET", "/", lambda _: FileResponse(PAGE / "index.html")),
        route("GET", "/style.css", lambda _: FileResponse(STYLE_PATH)),
        route("GET", "/healthz", _health),
        route(
            "GET",
            "/metrics",
            lambda _: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST),
        ),
        route("GET", "/api/state", lambda call: _json(views.state(parts, call.query(views.Shown)))),
        route(
            "GET",
            "/api/devices",
            lambda call: _json(views.devices(parts, call.query(views.Search))),
        ),
        route("GET", "/api/incidents/{id}/picture", _picture),
        route("POST", "/api/incidents/{id}/mark", _mark),
        route("POST", "/api/mutes", _mute),
        route("DELETE", "/api/mutes/{id:int}", _unmute),
        route("POST", "/api/retirements", _retire),
        route("POST", "/hooks/{path:path}", _webhook),
        Mount("/page", StaticFiles(directory=PAGE)),
    ]
    return Guard(Starlette(routes=routes), parts.site.token)


async def _body(request: Request) -> bytes | None:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > limits.MESSAGE_BYTES:
            return None
    return body


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _health(call: WebRequest) -> Response:
    health = call.parts.health()
    return _json(health, 200 if health.ok else 503)


def _picture(call: WebRequest) -> Response:
    stored = call.parts.store.incidents.get(call.request.path_params["id"])
    if stored is None or not (stored.incident.snapshot or stored.incident.chart):
        raise HTTPException(404, "There is no such picture.")
    if stored.incident.snapshot:
        return Response(stored.incident.snapshot, media_type="image/jpeg")
    # As an image it can run nothing, whatever another site put in it.
    drawing = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'font-family="system-ui, sans-serif"><style>{STYLE_PATH.read_text("utf-8")}</style>'
        f"{incident_svg(stored.incident)}</svg>"
    )
    return Response(drawing, media_type="image/svg+xml")


def _mark(call: WebRequest) -> None:
    if call.parts.store.mark(call.request.path_params["id"], call.json(Marking).mark) is None:
        raise HTTPException(404, "There is no such incident.")


def _mute(call: WebRequest) -> None:
    muting, now = call.json(Muting), time.time()
    start = now if muting.start is None else muting.start
    if not now < start + muting.seconds < now + 2 * YEAR_S:
        raise InputError("A mute must end in the future, and within two years.")
    target = find_target(call.parts, muting.device, muting.origin)
    call.parts.store.mutes.add(target, start, start + muting.seconds, muting.reason)


def _unmute(call: WebRequest) -> None:
    id = call.request.path_params["id"]
    if not (id < 2**63 and call.parts.store.mutes.lift(id)):
        raise HTTPException(404, "There is no such mute.")


def _retire(call: WebRequest) -> None:
    retiring = call.json(Retiring)
    if not call.parts.processor.knows(retiring.feed, retiring.device):
        raise HTTPException(404, "That feed knows no such device.")
    call.parts.journal.append(Entry.now(retiring.feed, retire=retiring.device))


def _webhook(call: WebRequest) -> None:
    # The Things Stack adds a path of the operator's choice for each kind of message.
    feed = call.parts.feeds.get(call.request.path_params["path"].partition("/")[0])
    if not isinstance(feed, WebhookFeed):
        raise HTTPException(404, "There is no webhook feed of that name.")
    if call.body is None:
        feed.deliver(oversized=1)
        raise HTTPException(413, f"A message may take {limits.MESSAGE_BYTES:,} bytes at most.")
    feed.deliver([(call.request.query_params.get("event", ""), call.body)])
