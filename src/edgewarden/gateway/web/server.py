"""The HTTP server. It takes its port first, so that a clash is told before anything starts."""

import socket
from typing import Self

import uvicorn

from edgewarden.errors import InputError
from edgewarden.gateway.components import Components
from edgewarden.gateway.config import Site
from edgewarden.gateway.web.app import create_app

CONNECTIONS = 500
STOP_S = 2


class WebServer:
    def __init__(self, site: Site) -> None:
        host, port = site.address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise InputError(
                f"Cannot listen on {site.listen}: {cause}. Give --listen another."
            ) from error
        # Connections inherit this. Without it each reply waits 40 ms between head and body.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/"
        self._server: uvicorn.Server | None = None
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def serve(self, components: Components) -> None:
        config = uvicorn.Config(
            create_app(components),
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            limit_concurrency=CONNECTIONS,
            timeout_graceful_shutdown=STOP_S,
        )
        self._server = uvicorn.Server(config)
        if not self._stopped:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._stopped = True
        if self._server:
            self._server.should_exit = True
