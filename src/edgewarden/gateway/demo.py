"""`demo --serve`: a real site on simulated feeds, started in the middle of its attacks."""

import io
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from edgewarden import api, extras
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.simulation.chirpstack import chirpstack_events
from edgewarden.detectors.sleep.readers.power_report import REPORT_BYTES, Reply, Report
from edgewarden.detectors.sleep.simulation.motes import STEP_S, ReportingMotes
from edgewarden.detectors.sleep.simulation.network import Attack, Mesh
from edgewarden.gateway.config import FeedSettings, OutputSettings, Site
from edgewarden.gateway.service import Service, run
from edgewarden.gateway.storage.journal import Entry
from edgewarden.sources import Intake, find_sources

log = logging.getLogger(__name__)

SENSORS = ("Soil probe", "Water meter", "Gate", "Thermometer", "Tank level", "Rain gauge")
PLACES = ("north field", "orchard", "cold store", "river meadow", "barn")
MASTS = ("Silo mast", "Farmhouse roof", "Pump house")
MOTES, MOTE_PERIOD_S = 8, 30
MOTE_HISTORY_S = 4 * 3600
# The flood comes and goes, and has run for a while when the page opens.
FLOOD_S, FLOOD_EVERY_S, FLOOD_BEGAN_S = 900, 6 * 3600, -420
JAMMED_FOR_S = 900
CLIP_S = 7


def serve(listen: str) -> bool:
    """Run until interrupted. False if the site failed."""
    with TemporaryDirectory(prefix="edgewarden-") as scratch:
        folder = Path(scratch)
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        uplinks = _farm_uplinks(folder / "fleet.parquet")
        _write_names(uplinks, names := folder / "names.csv")
        motes = ReportingMotes(Mesh(MOTES, np.random.default_rng(1)), MOTE_PERIOD_S)
        feeds = [
            FeedSettings(name="fields", model="lorawan", url="webhook", names=str(names)),
            FeedSettings(name="greenhouse", model="sleep", url=f"udp://127.0.0.1:{port}"),
        ]
        senders: list[Callable[[Service], None]] = [
            partial(_send_uplinks, uplinks),
            partial(_send_reports, port, motes, _past_reports(motes)),
        ]
        if extras.installed("camera"):
            os.mkfifo(pipe := folder / "simulated-sky")
            feeds.append(FeedSettings(name="roof", model="drone", url=str(pipe)))
            senders.append(partial(_send_video, pipe, _sky(folder / "sky.mp4")))

        def start_sending(service: Service) -> None:
            if not extras.installed("camera"):
                log.info('The camera is left out. It needs: pip install ".[camera]"')
            for send in senders:
                threading.Thread(target=send, args=(service,), daemon=True).start()

        site = Site(
            name="demo",
            feed=tuple(feeds),
            # On the terminal, days of past incidents would push the page's address out of sight.
            output=(OutputSettings(url=str(folder / "incidents.ndjson")),),
            state=str(folder / "state"),
            listen=listen,
            token=os.environ.get("EDGEWARDEN_TOKEN", ""),
        )
        return run(Service(site), start_sending)


def _farm_uplinks(table: Path) -> pl.DataFrame:
    """Days of traffic, timed so that a channel is being jammed now, and little else is wrong."""
    api.simulate("lorawan", table, devices=len(SENSORS) * len(PLACES))
    incidents = api.detect("lorawan", table)

    def clarity(moment: float) -> tuple[bool, int]:
        current = [one for one in incidents if one.raised < moment < (one.end or np.inf)]
        return any(one.scope == "channel" for one in current), -len(current)

    present = max((one.raised + JAMMED_FOR_S for one in incidents), key=clarity)
    records = pl.concat(read_records(find_sources(table), Intake()))
    return records.with_columns(pl.col("time") + (time.time() - present))


def _write_names(uplinks: pl.DataFrame, path: Path) -> None:
    devices, gateways = (uplinks[ids].drop_nulls().unique().sort() for ids in ("device", "gateway"))
    sensors = zip(devices, product(PLACES, SENSORS), strict=False)
    rows = [(id, f"{sensor}, {place}", place) for id, (place, sensor) in sensors]
    rows += [(id, mast, "") for id, mast in zip(gateways, MASTS, strict=False)]
    pl.DataFrame(rows, ["id", "name", "tags"], orient="row").write_csv(path)


def _send_uplinks(records: pl.DataFrame, service: Service) -> None:
    """The past at once, and the rest as it comes."""
    feed, past = service.components.feeds["fields"], pl.col("time") < time.time()
    feed.deliver([(event.topic, event.body) for event in chirpstack_events(records.filter(past))])
    for event in chirpstack_events(records.filter(~past)):
        if service.ending.wait(event.time - time.time()):
            return
        feed.deliver([(event.topic, event.body)])


def _reports_at(second: int, motes: ReportingMotes) -> list[Report]:
    is_flooded = (second - FLOOD_BEGAN_S) % FLOOD_EVERY_S < FLOOD_S
    return motes.step([Attack("udp_flood", victims=(2,), gap_s=0.25)] if is_flooded else ())


def _past_reports(motes: ReportingMotes) -> dict[int, list[Report]]:
    steps = ((second, _reports_at(second, motes)) for second in range(-MOTE_HISTORY_S, 0, STEP_S))
    return {second: reports for second, reports in steps if reports}


def _send_reports(
    port: int, motes: ReportingMotes, past: dict[int, list[Report]], service: Service
) -> None:
    began = time.time()
    for second, reports in past.items():  # reports are timed by arrival, so these cannot be sent
        messages = [("", report.pack()) for report in reports]
        entry = Entry("greenhouse", began + second, messages, listened_s=0.0)
        service.components.journal.append(entry)
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        radio.settimeout(0.1)
        for second in count(0, STEP_S):
            if service.ending.wait(began + second - time.time()):
                return
            for report in _reports_at(second, motes):
                radio.sendto(report.pack(), ("127.0.0.1", port))
                with suppress(TimeoutError):
                    motes.obey(report.mote, Reply.unpack(radio.recv(REPORT_BYTES)))


def _sky(clip: Path) -> bytes:
    """A transport stream can follow itself, which makes one clip an endless camera."""
    import av

    api.simulate("drone", clip, duration_s=CLIP_S)
    with av.open(clip) as source, av.open(stream := io.BytesIO(), "w", "mpegts") as target:
        video = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = video
                target.mux(packet)
    return stream.getvalue()


def _send_video(pipe: Path, stream: bytes, service: Service) -> None:
    service.components.feeds["roof"].address = "a simulated camera"
    while not service.ending.is_set():
        with suppress(BrokenPipeError), pipe.open("wb") as camera:
            while not service.ending.is_set():
                camera.write(stream)
