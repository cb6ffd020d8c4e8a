"""The routes. Handlers that touch the disk are plain functions, which run on worker threads."""

import sqlite3
import time
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.feeds.webhook import WebhookFeed
from edgewarden.gateway.journal import Entry
from edgewarden.gateway.parts import Parts
from edgewarden.gateway.store import Mark, Stored
from edgewarden.gateway.web import metrics, views
from edgewarden.gateway.web.guard import Guard
from edgewarden.reports.charts import HEIGHT, WIDTH, incident_svg
from edgewarden.reports.pages import STYLE_PATH

PAGE = Path(__file__).parent.parent / "page"
CHART_BOX = (
    f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
    'font-family="system-ui, sans-serif"'
)
YEAR_S = 366 * 86_400

Body = TypeVar("Body")
Text = Annotated[str, msgspec.Meta(max_length=200)]


class Marking(msgspec.Struct, forbid_unknown_fields=True):
    mark: Mark


class Muting(msgspec.Struct, forbid_unknown_fields=True):
    seconds: Annotated[float, msgspec.Meta(gt=0, le=YEAR_S)]
    device: Text = ""
    start: Annotated[float, msgspec.Meta(ge=0)] | None = None
    reason: Text = ""


class Retiring(msgspec.Struct, forbid_unknown_fields=True):
    feed: str
    device: str


def create_app(parts: Parts) -> Guard:
    app = FastAPI(openapi_url=None)
    _add_reading(app, parts)
    _add_actions(app, parts)
    _add_webhooks(app, parts)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.exception_handler(sqlite3.Error)
    def storage_failed(_: Request, error: sqlite3.Error) -> Response:
        return JSONResponse({"detail": f"Not saved: {error}."}, 503)

    @app.exception_handler(InputError)
    @app.exception_handler(ClientDisconnect)
    def refused(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    return Guard(app, parts.site.token)


def _add_reading(app: FastAPI, parts: Parts) -> None:
    registry = metrics.registry(parts)
    style = f"<style>{STYLE_PATH.read_text(encoding='utf-8')}</style>"

    @app.get("/")
    def page() -> Response:
        return FileResponse(PAGE / "index.html")

    @app.get("/style.css")
    def style_of_reports() -> Response:
        return FileResponse(STYLE_PATH)

    @app.get("/healthz")
    def health() -> Response:
        health = parts.health()
        return _json(health, 200 if health.ok else 503)

    @app.get("/metrics")
    def measurements() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/api/state")
    def state(open: int = 20, closed: int = 10) -> Response:
        return _json(views.state(parts, open, closed))

    @app.get("/api/devices")
    def devices(search: str = "", learning: bool = False) -> Response:
        return _json(views.devices(parts, search, learning))

    @app.get("/api/incidents/{id}/picture")
    def picture(id: str) -> Response:
        incident = _stored(parts, id).incident
        if incident.snapshot:
            return Response(incident.snapshot, media_type="image/jpeg")
        if incident.chart:
            # As an image it can run nothing, whatever another site put in it.
            drawing = f"<svg {CHART_BOX}>{style}{incident_svg(incident)}</svg>"
            return Response(drawing, media_type="image/svg+xml")
        raise HTTPException(404, "This incident has no chart or snapshot.")


def _add_actions(app: FastAPI, parts: Parts) -> None:
    @app.post("/api/incidents/{id}/mark", status_code=204)
    async def mark(id: str, request: Request) -> None:
        marking = await _decoded(request, Marking)
        if not await run_in_threadpool(parts.store.mark, id, marking.mark):
            raise HTTPException(404, "There is no such incident.")

    @app.post("/api/mutes", status_code=204)
    async def mute(request: Request) -> None:
        muting = await _decoded(request, Muting)
        start = time.time() if muting.start is None else muting.start
        if not time.time() < start + muting.seconds < time.time() + 2 * YEAR_S:
            raise InputError("A mute must end in the future, and within two years.")
        device = muting.device.strip()
        await run_in_threadpool(
            parts.store.mute, device, start, start + muting.seconds, muting.reason
        )

    @app.delete("/api/mutes/{id}", status_code=204)
    def unmute(id: int) -> None:
        if not (0 < id < 2**63 and parts.store.unmute(id)):
            raise HTTPException(404, "There is no such mute.")

    @app.post("/api/retirements", status_code=204)
    async def retire(request: Request) -> None:
        retiring = await _decoded(request, Retiring)
        lane = parts.judge.lanes.get(retiring.feed)
        if lane is None or retiring.device not in lane.admitted:
            raise HTTPException(404, "That feed knows no such device.")
        await run_in_threadpool(
            parts.journal.append, Entry.now(retiring.feed, retire=retiring.device)
        )


def _add_webhooks(app: FastAPI, parts: Parts) -> None:
    @app.post("/hooks/{path:path}", status_code=204)
    async def webhook(path: str, request: Request, event: str = "") -> None:
        # The Things Stack adds a path of the operator's choice for each kind of message.
        feed = parts.feeds.get(path.partition("/")[0])
        if not isinstance(feed, WebhookFeed):
            raise HTTPException(404, "There is no webhook feed of that name.")
        if (body := await _body(request)) is None:
            await run_in_threadpool(feed.deliver, oversized=1)
            raise HTTPException(413, f"A message may take {limits.MESSAGE_BYTES:,} bytes at most.")
        await run_in_threadpool(feed.deliver, [(event, body)])


def _stored(parts: Parts, id: str) -> Stored:
    if (stored := parts.store.incident(id)) is None:
        raise HTTPException(404, "There is no such incident.")
    return stored


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def _body(request: Request) -> bytes | None:
    """None if it is over the limit, which is known before the rest is read."""
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > limits.MESSAGE_BYTES:
            return None
    return body


async def _decoded(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await _body(request) or b"", type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"The request is not the JSON expected: {error}.") from error
