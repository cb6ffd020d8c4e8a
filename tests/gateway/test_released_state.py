"""A state folder that an earlier release wrote opens whole.

To add one at a release: PYTHONPATH=tests python tests/gateway/test_released_state.py
"""

import json
import shutil
import time
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from gateway_rig import Page, attacked_traffic
from servers import until

import edgewarden
from edgewarden.gateway.config import FeedSettings, Site
from edgewarden.gateway.service import Service
from edgewarden.gateway.storage.journal import Entry, Journal
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.storage.outbox import Subscription

RELEASED = Path(__file__).resolve().with_name("released")
FEEDS = (
    FeedSettings(name="fields", model="lorawan", url="webhook", lateness_s=0),
    FeedSettings(name="greenhouse", model="sleep", url="motes.log", lateness_s=0),
    FeedSettings(name="roof", model="drone", url="sky.mp4"),
)
YEAR_2100_S = 4_102_444_800.0


@contextmanager
def running():
    site = Site(name="farm", feed=FEEDS, state="state", listen="127.0.0.1:0", retention_days=1e6)
    with Service(site) as service:
        yield service.components, Page(service.url)


def contents():
    """All that the state folder holds, as the page and an output would get it."""
    with running() as (parts, page):
        state = page.state()
        return {key: state[key] for key in ("open", "closed", "mutes")} | {
            "records": [feed["records"] for feed in state["health"]["feeds"]],
            "devices": [each for each in page.devices() if each["noun"] != "camera"],
            "outbox": [event.id for _, event in parts.store.outbox.next_events("phone", 999)],
            "bookmarks": [parts.journal.bookmark(feed.name) for feed in FEEDS],
        }


def assert_holds(now, then):
    """Later releases may add keys."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


@pytest.mark.parametrize("archive", sorted(RELEASED.glob("*.tar.xz")), ids=lambda path: path.name)
def test_it_opens_whole(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    now, then = contents(), json.loads(Path("contents.json").read_text())
    for incidents in (now["open"], then["open"]):
        incidents.sort(key=lambda incident: incident["id"])
    assert_holds(now, then)


def write_state():
    """Simulated feeds, marked incidents, a mute, undelivered events and unjudged uplinks."""
    messages = attacked_traffic(Path(), devices=12).messages
    messages = messages[: len(messages) // 2]  # so that some attacks are under way
    edgewarden.simulate("sleep", "motes.log")
    edgewarden.simulate("drone", "sky.mp4", duration_s=3)
    with running() as (parts, page):
        parts.store.outbox.subscriptions.append(Subscription("phone", for_people=True))
        parts.feeds["fields"].deliver(messages[:-3])
        until(lambda: parts.feeds["roof"].fault)
        until(lambda: len({one["detector"] for one in page.incidents()}) == len(FEEDS))
        parts.store.mark(page.state()["open"][0]["id"], "confirmed")
        parts.store.mutes.add(
            Target("device", "3", origin="greenhouse"), time.time(), YEAR_2100_S, "a new battery"
        )
    for name in ("motes.log", "sky.mp4"):
        Path(name).unlink()
    journal = Journal(Path("state/journal.db"))
    journal.append(Entry.now("fields", messages=messages[-3:], listened_s=0.0))
    journal.database.rows("VACUUM")  # its free pages still hold every uplink
    journal.database.close()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        write_state()
        shutil.copytree("state", "unopened/state")
        Path("unopened/contents.json").write_text(json.dumps(contents()))
        shutil.make_archive(str(RELEASED / version("edgewarden")), "xztar", "unopened")
