"""A request as its handler gets it: read in full, and on a worker thread."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.components import Components
from edgewarden.gateway.storage.incidents import StoredIncident
from edgewarden.gateway.web.fleets import Fleets

Form = TypeVar("Form")


@dataclass(frozen=True)
class ApiCall:
    request: Request
    body: bytes | None  # None if it was over the limit

    @property
    def components(self) -> Components:
        components: Components = self.request.app.state.components
        return components

    @property
    def fleets(self) -> Fleets:
        fleets: Fleets = self.request.app.state.fleets
        return fleets

    def query(self, form: type[Form]) -> Form:
        return msgspec.convert(dict(self.request.query_params), form, strict=False)

    def json(self, form: type[Form]) -> Form:
        return msgspec.json.decode(self.body or b"", type=form)

    def incident(self) -> StoredIncident:
        """The one that the path names."""
        if stored := self.components.store.incidents.get(self.request.path_params["id"]):
            return stored
        raise HTTPException(404, "There is no such incident.")


def route(method: str, path: str, handle: Callable[[ApiCall], Any]) -> Route:
    """`handle` returns a response, None for an empty one, or something to send as JSON."""

    def respond(call: ApiCall) -> Response:
        if (answer := handle(call)) is None:
            return Response(status_code=204)
        return answer if isinstance(answer, Response) else json_response(answer)

    async def endpoint(request: Request) -> Response:
        try:
            return await run_in_threadpool(respond, ApiCall(request, await _body(request)))
        except (InputError, msgspec.MsgspecError, UnicodeError, ClientDisconnect) as error:
            return PlainTextResponse(str(error), 400)
        except TimeoutError as error:
            return PlainTextResponse(str(error), 503)
        except sqlite3.Error as error:
            return PlainTextResponse(f"The state folder cannot be used: {error}.", 503)

    return Route(path, endpoint, methods=[method])


def json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def _body(request: Request) -> bytes | None:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > limits.MESSAGE_BYTES:
            return None
    return body
