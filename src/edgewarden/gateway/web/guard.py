"""Who may ask. Every request passes here, whatever its path."""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgewarden.gateway.config import is_loopback
from edgewarden.text import printable

# These serve the console's empty page, so a link in a mail or a chat may lead to them.
SECTIONS = ("incidents", "devices", "gateways")
NAME_LENGTH = 40

_HEADERS = {
    # The inline style is that of a chart served as an image. No script runs but the console's.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self'; media-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self._token and not is_loopback(_host_name(host)):
            # Otherwise a site could point its own name at 127.0.0.1 and be our origin.
            return PlainTextResponse(
                "Set a token to be reached by another name than localhost.\n", 403
            )
        section = scope["path"].removeprefix("/").partition("/")[0]
        follows_a_link = scope["method"] == "GET" and section in ("", *SECTIONS)
        if _is_from_another_site(headers, host) and not follows_a_link:
            return PlainTextResponse("Other sites may not use this page.\n", 403)
        if self._token and not hmac.compare_digest(_credentials(headers)[1], self._token):
            challenge = {"WWW-Authenticate": 'Basic realm="Edgewarden", charset="UTF-8"'}
            return PlainTextResponse(
                "Give the token as the password, or as a bearer token.\n", 401, challenge
            )
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_from_another_site(headers: Headers, host: str) -> bool:
    """Browsers say so in headers that a script cannot set. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in {"same-origin", "none"}
    return "origin" in headers and headers["origin"].partition("://")[2] != host


def user_name(headers: Headers) -> str:
    """What the person called themselves when they logged in. Only the password is checked."""
    return printable(_credentials(headers)[0].decode(errors="replace"))[:NAME_LENGTH]


def _credentials(headers: Headers) -> tuple[bytes, bytes]:
    """The user name, if any, and the token."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return b"", credentials.strip().encode("latin-1")
    try:
        name, _, password = base64.b64decode(credentials).partition(b":")
    except ValueError:
        return b"", b""
    # Some people paste the token into both fields, and a name is shown to others.
    return b"" if name == password else name, password
