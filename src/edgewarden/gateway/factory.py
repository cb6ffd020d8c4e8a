"""Chooses the feed and the pipeline for each entry of a site, from its model and its url."""

import re
import socket
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from edgewarden import api, extras
from edgewarden.errors import InputError
from edgewarden.gateway.config import INCIDENTS, Endpoint, FeedSettings, Site
from edgewarden.gateway.feeds.feed import Feed
from edgewarden.gateway.feeds.lines import LogFeed, SerialFeed
from edgewarden.gateway.feeds.mqtt import MqttFeed
from edgewarden.gateway.feeds.udp import UdpFeed
from edgewarden.gateway.feeds.webhook import WebhookFeed
from edgewarden.gateway.pipelines.camera import CameraPipeline
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.pipelines.readers import MoteLineReader, PowerReportReader, UplinkReader
from edgewarden.gateway.pipelines.records import RecordPipeline
from edgewarden.gateway.pipelines.sites import SitesPipeline
from edgewarden.gateway.secrets import public_address
from edgewarden.gateway.storage.journal import Journal
from edgewarden.models.model import Model

Named = TypeVar("Named", bound=Endpoint)

_URLS = {
    "lorawan": "mqtt://HOST, mqtts://HOST, the word webhook, or a file of JSON lines",
    "sleep": "a serial port such as /dev/ttyUSB0, udp://HOST:PORT, or a log file",
    "drone": "rtsp://HOST/PATH, http://HOST/PATH, a device such as /dev/video0, or a clip",
    INCIDENTS: "mqtt://HOST or mqtts://HOST",
}
_BINARY = {".gz", ".parquet", ".xlsx"}
_NOT_LINES = {"lorawan": _BINARY | {".csv", ".tsv"}, "sleep": _BINARY}


def load_model(settings: FeedSettings) -> Model | None:
    return None if settings.model == INCIDENTS else api.load(settings.model)


def named(site: Site, models: Sequence[Model | None]) -> Site:
    """Name what the operator did not: a feed for its detector, an output for its scheme."""
    kinds = [model.detector if model else INCIDENTS for model in models]
    schemes = ["stdout" if output.url == "-" else output.scheme or "file" for output in site.output]
    host = re.sub(r"[^A-Za-z0-9_.-]", "-", socket.gethostname()).strip("_.-")[:64]
    return msgspec.structs.replace(
        site,
        name=site.name or host or "site",
        feed=_named(site.feed, kinds),
        output=_named(site.output, schemes),
    )


def _named(endpoints: Sequence[Named], stems: Sequence[str]) -> tuple[Named, ...]:
    uses: Counter[str] = Counter()
    result: dict[str, Named] = {}
    for endpoint, stem in zip(endpoints, stems, strict=True):
        uses[stem] += not endpoint.name
        name = endpoint.name or (stem if uses[stem] == 1 else f"{stem}-{uses[stem]}")
        if name in result:
            raise InputError(f"The name {name} is used twice. Give each feed and output its own.")
        result[name] = msgspec.structs.replace(endpoint, name=name)
    return tuple(result.values())


def assemble(
    settings: FeedSettings, model: Model | None, journal: Journal, site: str
) -> tuple[Feed, Pipeline]:
    kind, scheme = model.detector if model else INCIDENTS, settings.scheme
    if settings.warm and kind in {"drone", INCIDENTS}:
        raise InputError(f"Feed {settings.name} has no baselines to warm. Remove `warm`.")
    if model is None and scheme in {"mqtt", "mqtts"}:
        return MqttFeed(settings, journal), SitesPipeline(settings.name, site)
    if model and kind == "drone" and scheme in {"rtsp", "rtsps", "http", "https", "file", ""}:
        extras.require("camera", "Watching a camera")
        from edgewarden.gateway.feeds.camera import CameraFeed

        return CameraFeed(settings, journal, model), CameraPipeline(settings.name)
    feed = _record_feed(settings, kind, journal) if kind in _NOT_LINES else None
    if model is None or feed is None:
        raise InputError(
            f"A {kind} feed cannot read {public_address(settings.url)}.\nGive {_URLS[kind]}."
        )
    if kind == "lorawan":
        return feed, RecordPipeline(settings, model, UplinkReader(), feed.redelivers)
    reader = PowerReportReader() if scheme == "udp" else MoteLineReader(settings.name)
    return feed, RecordPipeline(settings, model, reader, feed.redelivers)


def _record_feed(settings: FeedSettings, kind: str, journal: Journal) -> Feed | None:
    scheme = settings.scheme
    if settings.is_webhook:
        return WebhookFeed(settings, journal) if kind == "lorawan" else None
    if kind == "lorawan" and scheme in {"mqtt", "mqtts"}:
        return MqttFeed(settings, journal)
    if kind == "sleep" and scheme == "udp":
        return UdpFeed(settings, journal)
    if scheme not in {"", "file", "serial"} or settings.url == "-" or settings.path.is_dir():
        return None
    path = settings.path
    if path.suffix.lower() in _NOT_LINES[kind]:
        raise InputError(
            f"{path} is not a log that can be followed. Give it to `detect`, or to --warm.\n"
            f"A {kind} feed reads {_URLS[kind]}."
        )
    # A port that is unplugged just now is still a port.
    is_port = path.is_char_device() or str(path).startswith(
        ("/dev/tty", "/dev/serial/", "/dev/cu.")
    )
    return (
        SerialFeed(settings, journal)
        if scheme == "serial" or is_port
        else LogFeed(settings, journal)
    )
