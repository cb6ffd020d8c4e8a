"""Where events go: JSON lines, MQTT and notifications."""

from collections.abc import Sequence

from msgspec.structs import replace

from edgewarden.detectors import DETECTORS, describe
from edgewarden.errors import InputError
from edgewarden.gateway.broker import SCHEMES
from edgewarden.gateway.config import INCIDENTS, OutputSettings, Site
from edgewarden.gateway.events import OWN_THREATS
from edgewarden.gateway.outputs.lines import LinesOutput
from edgewarden.gateway.outputs.mqtt import MqttOutput
from edgewarden.gateway.outputs.output import Output, RunningSite
from edgewarden.models.model import Model


def open_output(settings: OutputSettings, site: Site, running: RunningSite | None = None) -> Output:
    """Without `running`, an output sends the events that it is given and nothing else."""
    if settings.home_assistant and not (settings.scheme in SCHEMES and settings.format == "json"):
        raise InputError(f"Output {settings.name}: home_assistant needs an MQTT url, and JSON.")
    # The faults of a merged feed concern whoever follows the feed that it is part of.
    merged = [feed.name for feed in site.feed if feed.merge_into in settings.feeds]
    settings = replace(settings, feeds=(*settings.feeds, *merged))
    if settings.scheme in {"", "file"}:
        return LinesOutput(settings)
    if settings.scheme in SCHEMES:
        return MqttOutput(settings, site, running)
    from edgewarden.gateway.outputs.notifications import Notifier  # Apprise is slow to import

    return Notifier(settings, site, running)


def check_routes(site: Site, models: Sequence[Model | None]) -> None:
    """Refuse a mistyped threat or feed, for which an output would wait in vain."""
    threats = {threat.name for name in DETECTORS for threat in describe(name).threats}
    threats.update(OWN_THREATS, *(model.classes for model in models if model))
    feeds = {feed.name for feed in site.feed if not feed.merge_into}
    has_other_sites = any(feed.model == INCIDENTS for feed in site.feed)
    for output in site.output:
        for noun, chosen, known in (
            ("threat", output.threats, threats),
            ("feed", () if has_other_sites else output.feeds, feeds),
        ):
            if unknown := [name for name in chosen if name not in known]:
                raise InputError(
                    f"Output {output.name} asks for the {noun} {unknown[0]!r}, and there is none."
                    f"\nChoose among {', '.join(sorted(known))}."
                )
