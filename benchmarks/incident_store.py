"""How fast a full store answers the console, and how it grows as one incident spreads."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import race, report, spoken
from msgspec.structs import replace

from edgewarden.gateway.limits import KEPT_INCIDENTS
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.storage.outbox import Subscription
from edgewarden.gateway.storage.store import FeedIncident, Store
from edgewarden.incidents import SEVERITIES, Chart, Incident

START = 1_800_000_000.0
TARGET_S = 0.2
CHART = Chart("Frames lost (%)", tuple(START + step for step in range(64)), (50.0,) * 64, 1.0)


def incident(number: int, victims: int, is_open: bool) -> Incident:
    rng, start = random.Random(number), START + 300 * number
    devices = tuple(f"70b3d57e{device:08x}" for device in rng.sample(range(100_000), victims))
    return Incident(
        id=f"{number:016x}",
        detector="lorawan",
        threat=rng.choice(["silence", "jamming", "frame_loss"]),
        scope="device",
        subject=devices[0],
        devices=devices,
        start=start,
        raised=start,
        end=None if is_open else start + 3600,
        severity=rng.choice(SEVERITIES),
        score=0.9,
        evidence="It lost 32 of its last 40 frames, against 1% as usual. Check its antenna. " * 4,
        names={device: f"sensor {int(device[8:], 16)}" for device in devices},
        gateways=(f"aa555a00{rng.randrange(200):08x}",),
        chart=CHART,
    )


def time_queries(folder: Path, open_share: float) -> None:
    store, opened = Store(folder), int(KEPT_INCIDENTS * open_share)
    store.record(
        FeedIncident("fields", incident(number, 1 if number % 20 else 50, number < opened))
        for number in range(KEPT_INCIDENTS)
    )
    store.release_held()
    incidents, last = store.incidents, incident(0, 1, True)

    def page(query: Query, offset: int = 0) -> None:
        incidents.search(query, 50, offset)
        incidents.count(query)

    seconds = race(
        {
            "the first page": lambda: page(Query()),
            "the last page": lambda: page(Query(), KEPT_INCIDENTS - 50),
            "a text search": lambda: page(Query(text="sensor 4711 jamming")),
            "a span of dates": lambda: page(Query(since=START + 1e6, until=START + 2e6)),
            "a gateway's incidents": lambda: page(Query(gateway=last.gateways[0])),
            "the devices in trouble": lambda: incidents.troubled("device"),
            "the counts": lambda: (incidents.tally(), incidents.alarms(), incidents.threats()),
            "the chores": lambda: (store.release_held(), store.expire(1e9)),
            "muting and lifting": lambda: store.mutes.lift(
                store.mutes.add(Target("device", last.subject), 0, 4e9).id
            ),
        },
        rounds=3,
    )
    slowest = max(seconds, key=seconds.__getitem__)
    times = ", ".join(f"{name} {spoken(taken)}" for name, taken in seconds.items())
    work = f"{KEPT_INCIDENTS:,} stored incidents, {opened:,} open"
    report(work, spoken(TARGET_S), times, seconds[slowest] <= TARGET_S)


def queued_bytes(folder: Path, victims: int) -> int:
    """The incident gains ten devices with each commit."""
    store, whole = Store(folder), incident(0, victims, True)
    store.outbox.subscriptions.append(Subscription("file"))
    for count in range(10, victims + 1, 10):
        store.record(
            [FeedIncident("fields", replace(whole, devices=whole.devices[:count], names={}))]
        )
    store.release_held(everything=True)
    return store.database.value("SELECT total(length(body)) FROM outbox")


def main() -> None:
    for open_share in (0.05, 1.0):
        with TemporaryDirectory() as folder:
            time_queries(Path(folder), open_share)
    sizes = []
    for victims in (500, 5_000):
        with TemporaryDirectory() as folder:
            sizes.append(queued_bytes(Path(folder), victims))
    measured = " and ".join(f"{size / 1e3:,.0f} KB" for size in sizes)
    report("Events of 500 and of 5,000 silent devices", "10x", measured, sizes[1] <= 10 * sizes[0])


if __name__ == "__main__":
    main()
