"""Connecting to an MQTT broker, for feeds and outputs alike."""

import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

import paho.mqtt.client as paho

from edgewarden.errors import InputError
from edgewarden.gateway.config import Endpoint

SCHEMES = {"mqtt": 1883, "mqtts": 8883}
# A connection that died in silence is noticed within twice this.
KEEPALIVE_S = 15
TOPIC_ROOT = "edgewarden"


class Broker:
    def __init__(self, endpoint: Endpoint) -> None:
        parts = urlsplit(endpoint.url)
        self.host = parts.hostname or "localhost"
        self.port = parts.port or SCHEMES[parts.scheme]
        # To a URL parser the wildcard # starts a fragment.
        wildcard = "".join(endpoint.url.partition("#")[1:])
        self.topic = unquote(parts.path.removeprefix("/")) + wildcard
        self._username, self._password = endpoint.credentials
        self._tls = _tls(endpoint) if parts.scheme == "mqtts" else None
        if self._tls is None and (endpoint.ca_file or endpoint.cert_file):
            raise InputError(
                f"{endpoint.name} has a certificate but no TLS. Start its url with mqtts://."
            )

    def prepare(self, client: paho.Client) -> dict[str, Any]:
        """Give a client the credentials and TLS, and return the arguments for its `connect`."""
        if self._username:
            client.username_pw_set(self._username, self._password or None)
        if self._tls:
            client.tls_set_context(self._tls)
        return {"host": self.host, "port": self.port, "keepalive": KEEPALIVE_S}


def _tls(endpoint: Endpoint) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=endpoint.ca_file or None)
        if endpoint.cert_file:
            context.load_cert_chain(endpoint.cert_file, endpoint.key_file or None, password="")
    except OSError as error:
        raise InputError(
            f"Cannot load the certificates of {endpoint.name}: {error}.\n"
            "Check that ca_file, cert_file and key_file are PEM files with no passphrase."
        ) from error
    return context
