"""Tries a site's settings, outputs and feeds. It leaves the state folder alone."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from edgewarden.gateway import factory
from edgewarden.gateway.config import Site, check
from edgewarden.gateway.events import GATEWAY, Event
from edgewarden.gateway.feed_check import Checked, check_feeds
from edgewarden.gateway.outputs import check_routes, open_output
from edgewarden.gateway.outputs.output import Output
from edgewarden.incidents import Incident
from edgewarden.text import cause_of


def check_site(site: Site) -> Iterator[tuple[str, Checked]]:
    """Each "output" and then each "feed". Settings that `watch` would refuse raise InputError."""
    check(site)
    models = [factory.load_model(feed) for feed in site.feed]
    site = factory.named(site, models)
    check_routes(site, models)
    outputs = [open_output(settings, site) for settings in site.output]
    yield from (("output", _send_test_alert(output, site)) for output in outputs)
    yield from (("feed", checked) for checked in check_feeds(site))


def _send_test_alert(output: Output, site: Site) -> Checked:
    opened, closed = _test_events(site)
    try:
        with closing(output):
            # A system that is told only of the opening would keep the incident for ever.
            output.send([opened] if output.for_people else [opened, closed])
    except OSError as error:
        ok, outcome = False, f"Cannot send to {output.address}: {cause_of(error).rstrip('.')}."
    else:
        ok, outcome = True, f"A test alert went to {output.address}."
    return Checked(output.settings.name, ok, [site.secrets.scrub(outcome), _route(output)])


def _route(output: Output) -> str:
    wanted = output.subscription()
    choices = {"threats": wanted.threats, "feeds": wanted.feeds, "tags": wanted.tags}
    limits = [
        f", only for the {noun} {', '.join(names)}" for noun, names in choices.items() if names
    ]
    return f"It gets incidents from {wanted.min_severity} severity up{''.join(limits)}."


def _test_events(site: Site) -> tuple[Event, Event]:
    now = time.time()
    incident = Incident(
        id=secrets.token_hex(8),
        detector=GATEWAY,
        threat="test",
        scope="output",
        subject=site.name,
        devices=(),
        start=now,
        raised=now,
        end=None,
        severity="medium",
        score=0.0,
        evidence="Someone is checking this site. Nothing is wrong, and alerts can reach you.",
        title="Test alert",
        as_of=now,
    )
    opened = Event("opened", site.name, 1, now, incident, site.page_url)
    return opened, replace(opened, event="closed", revision=2, incident=replace(incident, end=now))
