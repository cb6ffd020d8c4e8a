from contextlib import ExitStack

import pytest
from gateway_rig import Page, Watch, attacked_traffic
from servers import Mosquitto, until

from edgewarden.gateway.config import FeedSettings, Site
from edgewarden.gateway.service import Service
from edgewarden.incidents import Chart, Incident


@pytest.fixture
def start_broker(program, tmp_path):
    brokers = []

    def start(*settings):
        folder = tmp_path / f"broker-{len(brokers)}"
        brokers.append(Mosquitto(program("mosquitto", "/usr/sbin"), folder, *settings))
        return brokers[-1]

    yield start
    for broker in brokers:
        broker.stop()


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def start_watch(tmp_path):
    watches = []

    def start(*arguments, healthy=True, **options):
        watches.append(Watch(tmp_path / f"watch-{len(watches)}", *arguments, **options))
        return watches[-1].start(healthy)

    yield start
    for watch in watches:
        watch.kill()


@pytest.fixture(scope="session")
def incident():
    def make(id="a1", **fields):
        usual = {
            "detector": "lorawan",
            "threat": "jamming",
            "scope": "device",
            "subject": "70b3",
            "devices": ("70b3",),
            "start": 1_700_000_000.0,
            "raised": 1_700_000_600.0,
            "end": None,
            "severity": "medium",
            "score": 0.9,
            "evidence": "It lost 32 of 40 frames. Check the antenna.",
            "chart": Chart("Frames lost (%)", (1_699_999_000.0, 1_700_000_600.0), (5.0, 80.0), 4.0),
        }
        return Incident(id=id, **usual | fields)

    return make


@pytest.fixture
def serve(tmp_path):
    """Runs a site in this process, which starts much sooner. `stop` ends it early."""
    with ExitStack() as sites:

        def start(model, url, *, site=None, healthy=True, **settings):
            feed = FeedSettings(model=str(model), url=str(url), **{"lateness_s": 0.0} | settings)
            usual = {"name": "farm", "state": str(tmp_path / "state"), "listen": "127.0.0.1:0"}
            stack = sites.enter_context(ExitStack())
            service = stack.enter_context(Service(Site(feed=(feed,), **usual | (site or {}))))
            page = Page(service.url)
            page.service, page.stop = service, stack.close
            until(lambda: service.components.health().ok or not healthy)
            return page

        yield start


@pytest.fixture(scope="session")
def traffic(tmp_path_factory):
    return attacked_traffic(tmp_path_factory.mktemp("traffic"), devices=12)
