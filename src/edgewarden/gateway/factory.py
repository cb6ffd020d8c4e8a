"""Chooses the feed and the pipeline for each entry of a site, from its model and its url."""

import re
import socket
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from edgewarden import api, extras
from edgewarden.detectors import describe
from edgewarden.detectors.live import LiveInputs, Transport, live_inputs
from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.broker import SCHEMES
from edgewarden.gateway.config import INCIDENTS, Endpoint, FeedSettings, Site
from edgewarden.gateway.feeds.camera import CameraFeed
from edgewarden.gateway.feeds.feed import Feed
from edgewarden.gateway.feeds.lines import SerialFeed
from edgewarden.gateway.feeds.logs import LogFeed
from edgewarden.gateway.feeds.mqtt import MqttFeed
from edgewarden.gateway.feeds.udp import UdpFeed
from edgewarden.gateway.feeds.webhook import WebhookFeed
from edgewarden.gateway.pipelines.camera import CameraPipeline
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.pipelines.records import RecordPipeline
from edgewarden.gateway.pipelines.sites import SITE_TOPICS, SitesPipeline
from edgewarden.gateway.secrets import public_address
from edgewarden.gateway.storage.journal import Journal
from edgewarden.models.model import Model

Named = TypeVar("Named", bound=Endpoint)

_URLS: dict[Transport, str] = {
    "mqtt": "mqtt://HOST, mqtts://HOST",
    "webhook": "the word webhook",
    "serial": "a serial port such as /dev/ttyUSB0",
    "udp": "udp://HOST:PORT",
    "file": "a log file",
}
_CAMERA_URLS = "rtsp://HOST/PATH, http://HOST/PATH, a device such as /dev/video0, or a clip"
_CAMERA_SCHEMES = {"rtsp", "rtsps", "http", "https", "file", ""}
_BINARY_SUFFIXES = {".gz", ".parquet", ".xlsx"}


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


def make_feeds(
    site: Site, models: Sequence[Model | None], journal: Journal
) -> tuple[dict[str, Feed], list[Pipeline]]:
    """The feeds by name, and a pipeline for each that is not merged into another."""
    feeds, pipelines = {}, {}
    for settings, model in zip(site.feed, models, strict=True):
        feeds[settings.name], pipelines[settings.name] = make_feed(settings, model, journal, site)
    for settings in (each for each in site.feed if each.merge_into):
        own, target = pipelines.pop(settings.name), feeds.get(settings.merge_into)
        if (
            target is None
            or target.settings.merge_into
            or target.settings.model != settings.model
            or not isinstance(own, RecordPipeline)
            or not {_transport(settings), _transport(target.settings)} <= {"mqtt", "webhook"}
        ):
            raise InputError(
                f"Feed {settings.name} cannot merge into {settings.merge_into!r}. Name a feed that "
                "has the same model and merges into no other. Both must be MQTT or webhook feeds."
            )
        if settings.warm:
            raise InputError(f"Give the old logs of feed {settings.name} to {settings.merge_into}.")
        pipelines[settings.merge_into].feeds.append(settings.name)
    return feeds, list(pipelines.values())


def make_feed(
    settings: FeedSettings, model: Model | None, journal: Journal, site: Site
) -> tuple[Feed, Pipeline]:
    inputs = live_inputs(model.detector) if model else LiveInputs()
    transport = _transport(settings)
    if settings.warm and not inputs.readers:
        raise InputError(f"Feed {settings.name} has no baselines to warm. Remove `warm`.")
    if model is None:
        if transport != "mqtt":
            raise _unreadable(settings, INCIDENTS, _URLS["mqtt"])
        feed: Feed = MqttFeed(settings, journal, SITE_TOPICS, message_bytes=limits.INCIDENT_BYTES)
        publishes = any(output.scheme in SCHEMES for output in site.output)
        return feed, SitesPipeline(
            settings.name, journal.identity, site.name if publishes else None
        )
    settings.intake().check_options(describe(model.detector))
    if inputs.camera and settings.scheme in _CAMERA_SCHEMES:
        extras.require("camera", "Watching a camera")
        return CameraFeed(settings, journal, model), CameraPipeline(settings.name, model.detector)

    forms = [_URLS[each] for each in inputs.readers] + [_CAMERA_URLS] * bool(inputs.camera)
    urls = ", or ".join(forms) or "its input to `detect`"
    if transport is None or transport not in inputs.readers:
        raise _unreadable(settings, model.detector, urls)
    reader = inputs.readers[transport](settings.name, settings.intake())
    if transport == "mqtt":
        feed = MqttFeed(settings, journal, inputs.topics, inputs.extra_topics)
    elif transport == "udp":
        feed = UdpFeed(settings, journal, reader.reply)
    elif transport == "webhook":
        feed = WebhookFeed(settings, journal)
    elif settings.path.suffix.lower() in _BINARY_SUFFIXES | inputs.table_suffixes:
        raise InputError(
            f"{settings.path} is not a log that can be followed. Give it to `detect`, or to "
            f"--warm.\nA {model.detector} feed reads {urls}."
        )
    else:
        feed = (SerialFeed if transport == "serial" else LogFeed)(settings, journal)
    return feed, RecordPipeline(settings, model, reader, feed.redelivers)


def _transport(settings: FeedSettings) -> Transport | None:
    if settings.is_webhook:
        return "webhook"
    match settings.scheme:
        case "mqtt" | "mqtts":
            return "mqtt"
        case "udp":
            return "udp"
        case "serial":
            return "serial"
        case "" | "file" if settings.url != "-" and not settings.path.is_dir():
            # A port that is unplugged just now is still a port.
            named = str(settings.path).startswith(("/dev/tty", "/dev/serial/", "/dev/cu."))
            return "serial" if named or settings.path.is_char_device() else "file"
    return None


def _unreadable(settings: FeedSettings, kind: str, urls: str) -> InputError:
    return InputError(f"A {kind} feed cannot read {public_address(settings.url)}.\nGive {urls}.")
