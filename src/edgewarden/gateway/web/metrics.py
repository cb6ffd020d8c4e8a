"""The site's health in Prometheus's form. No label holds a device id."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edgewarden.gateway.components import Components
from edgewarden.incidents import SEVERITIES

_COUNTER, _GAUGE = CounterMetricFamily, GaugeMetricFamily
# Each series' kind, name and meaning, and how it is read from a feed's or an output's health.
_FEED_SERIES = (
    (_COUNTER, "records", "Records read, kept across restarts.", lambda feed: feed.records),
    (_COUNTER, "retimed", "Records that were late or wrongly timed.", lambda feed: feed.retimed),
    (_GAUGE, "feed_up", "Whether the feed is listening.", lambda feed: feed.state == "up"),
    (_GAUGE, "devices", "Devices known.", lambda feed: feed.devices),
    (
        _GAUGE,
        "last_message_timestamp_seconds",
        "When the feed last brought something.",
        lambda feed: feed.last_message_at or 0,
    ),
)
_OUTPUT_SERIES = (
    (_GAUGE, "output_up", "Whether the last delivery worked.", lambda output: not output.fault),
    (_GAUGE, "outbox_events", "Events that wait for delivery.", lambda output: output.waiting),
    (_COUNTER, "outbox_dropped", "Events lost to a full outbox.", lambda output: output.dropped),
)


class _SiteCollector(Collector):
    def __init__(self, parts: Components) -> None:
        self._parts = parts

    def collect(self) -> Iterator[Metric]:
        health = self._parts.health()
        for label, members, series in (
            ("feed", health.feeds, _FEED_SERIES),
            ("output", health.outputs, _OUTPUT_SERIES),
        ):
            for kind, name, meaning, measure in series:
                family = kind(f"edgewarden_{name}", meaning, labels=[label])
                for member in members:
                    family.add_metric([member.name], float(measure(member)))
                yield family

        dropped = _COUNTER(
            "edgewarden_dropped", "Input that was not judged.", labels=["feed", "reason"]
        )
        for feed in health.feeds:
            for reason, count in feed.dropped.items():
                dropped.add_metric([feed.name, reason], count)
        yield dropped

        tally = self._parts.store.incidents.tally()
        incidents = _GAUGE("edgewarden_open_incidents", "Open incidents.", labels=["severity"])
        for severity in SEVERITIES:
            incidents.add_metric([severity], tally[severity])
        yield incidents
        yield _GAUGE("edgewarden_storage_up", "Whether writes succeed.", not health.storage_fault)
        yield _GAUGE(
            "edgewarden_backlog_bytes", "Committed and not yet judged.", health.backlog_bytes
        )


def registry(parts: Components) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_SiteCollector(parts))
    ProcessCollector(registry=collectors)
    return collectors
