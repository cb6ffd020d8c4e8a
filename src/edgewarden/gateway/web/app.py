"""Every path that the gateway answers."""

from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from edgewarden.gateway import limits
from edgewarden.gateway.components import Components
from edgewarden.gateway.feeds.webhook import WebhookFeed
from edgewarden.gateway.web import actions, metrics, views
from edgewarden.gateway.web.calls import ApiCall, json_response, route
from edgewarden.gateway.web.fleets import Fleets
from edgewarden.gateway.web.guard import SECTIONS, Guard
from edgewarden.reports.pages import CONSOLE, STYLE_PATH, render


def create_app(components: Components) -> Guard:
    fleets = Fleets(components)
    fleets.renew_large()
    components.processor.after_refresh = fleets.renew_large
    registry = metrics.registry(components, fleets)

    def measure(_: ApiCall) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    routes = [
        route("POST", "/hooks/{path:path}", _webhook),
        route("GET", "/healthz", _health),
        route("GET", "/metrics", measure),
        route("GET", "/api/state", views.state),
        route("GET", "/api/incidents", views.incidents),
        route("GET", "/api/incidents/{id}", views.incident),
        route("GET", "/api/incidents/{id}/picture", views.picture),
        route("GET", "/api/incidents/{id}/clip", views.clip),
        route("GET", "/api/devices", partial(views.listings, "device")),
        route("GET", "/api/devices/{id:path}", partial(views.member, "device")),
        route("GET", "/api/gateways", partial(views.listings, "gateway")),
        route("GET", "/api/gateways/{id:path}", partial(views.member, "gateway")),
        route("POST", "/api/incidents/{id}/mark", actions.mark),
        route("POST", "/api/mutes", actions.mute),
        route("DELETE", "/api/mutes/{id:int}", actions.lift_mute),
        route("POST", "/api/mutes/{id:int}/restore", actions.restore_mute),
        route("POST", "/api/retirements", actions.retire),
        route("GET", "/", _console),
        *(route("GET", f"/{section}", _console) for section in SECTIONS),
        *(route("GET", f"/{section}/{{id:path}}", _console) for section in SECTIONS),
        route("GET", "/style.css", lambda _: FileResponse(STYLE_PATH)),
        Mount("/page", StaticFiles(directory=CONSOLE)),
    ]
    app = Starlette(routes=routes)
    app.state.components, app.state.fleets = components, fleets
    return Guard(app, components.site.token)


def _console(call: ApiCall) -> Response:
    """One page for every view. Its links are relative, so that a proxy may put it in a folder."""
    depth = call.request.scope["raw_path"].count(b"/") - 1
    return HTMLResponse(render("console.html", root="../" * depth))


def _health(call: ApiCall) -> Response:
    health = call.components.health()
    return json_response(health, 200 if health.ok else 503)


def _webhook(call: ApiCall) -> None:
    # The Things Stack adds a path of the operator's choice for each kind of message.
    feed = call.components.feeds.get(call.request.path_params["path"].partition("/")[0])
    if not isinstance(feed, WebhookFeed):
        raise HTTPException(404, "There is no webhook feed of that name.")
    if call.body is None:
        feed.deliver(oversized=1)
        raise HTTPException(413, f"A message may take {limits.MESSAGE_BYTES:,} bytes at most.")
    feed.deliver([(call.request.query_params.get("event", ""), call.body)])
