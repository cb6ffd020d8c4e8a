"""The site's health in Prometheus's form. No label holds a device id."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edgewarden.gateway.components import Components
from edgewarden.gateway.web.fleets import Fleets
from edgewarden.incidents import SEVERITIES

# A public network hears through thousands of gateways, and each series costs Prometheus memory.
SERIES_LIMIT = 1_000

_ALARM_LABELS = ("feed", "threat", "severity")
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
    def __init__(self, components: Components, fleets: Fleets) -> None:
        self._components, self._fleets = components, fleets

    def collect(self) -> Iterator[Metric]:
        health = self._components.health()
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

        yield from self._incidents()
        with suppress(TimeoutError):  # the processor is stuck, which the other series must say
            yield from self._gateways()
        yield _GAUGE("edgewarden_healthy", "Whether /healthz answers 200.", health.ok)
        yield _COUNTER(
            "edgewarden_damaged", "Times that damaged data was set aside.", health.damaged
        )
        yield _GAUGE("edgewarden_storage_up", "Whether writes succeed.", not health.storage_fault)
        yield _GAUGE(
            "edgewarden_backlog_bytes", "Committed and not yet judged.", health.backlog_bytes
        )

    def _incidents(self) -> Iterator[Metric]:
        incidents = self._components.store.incidents
        tally = incidents.tally()
        family = _GAUGE("edgewarden_open_incidents", "Open incidents.", labels=["severity"])
        for severity in SEVERITIES:
            family.add_metric([severity], tally[severity])
        yield family
        meaning = "Open incidents that are neither muted nor false alarms."
        for name, labels in (
            ("alarms", _ALARM_LABELS),
            ("gateway_alarms", (*_ALARM_LABELS, "gateway")),
        ):
            family = _GAUGE(f"edgewarden_{name}", meaning, labels=labels)
            for alarm in incidents.alarms(by_gateway="gateway" in labels)[:SERIES_LIMIT]:
                family.add_metric([getattr(alarm, label) for label in labels], alarm.incidents)
            yield family

    def _gateways(self) -> Iterator[Metric]:
        """Each figure that a detector gives for its radio gateways, under its column's name."""
        families: dict[str, GaugeMetricFamily] = {}
        for feed, fleet, *_ in self._fleets.tables("gateway"):
            table = fleet.table.top_k(SERIES_LIMIT, by="last_seen")
            series = {"last_seen": ("last_seen_timestamp_seconds", "When it last heard anything.")}
            for each in fleet.quantities:
                meaning = f"{each.label} ({each.unit})" if each.unit else each.label
                series[each.column] = each.column, f"{meaning}."
                if each.usual:
                    series[each.usual] = each.usual, f"{meaning}, as usual."
            for column, (name, meaning) in series.items():
                empty = _GAUGE(f"edgewarden_gateway_{name}", meaning, labels=["feed", "gateway"])
                family = families.setdefault(name, empty)
                for gateway, value in table.select("gateway", column).drop_nulls().iter_rows():
                    family.add_metric([feed, gateway], value)
        yield from families.values()


def registry(components: Components, fleets: Fleets) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_SiteCollector(components, fleets))
    ProcessCollector(registry=collectors)
    return collectors
