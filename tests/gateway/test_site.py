from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings, Site, check, read_site, state_folder

CLEAN = """
name = "farm"
[[feed]]
model = "lorawan"
url = "mqtt://localhost"
topics = ["application/#"]
lateness_s = 5
[[output]]
url = "events.ndjson"
format = "ocsf"
"""
TYPED = """\ufeff# our site\r
Name = 'farm'\r
\r
[Feeds]\r
MODEL = "LoRaWAN"\r
URL = " mqtt://localhost "\r
Topic = "application/#"\r
lateness-s = "5"\r
[[Outputs]]\r
Url = "events.ndjson"\r
Format = "OCSF"\r
"""
FEED = '[[feed]]\nmodel = "sleep"\nurl = "motes.log"\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "site.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_site(tmp_path / "site.toml")

    return read


def test_a_file_as_people_type_it_is_the_same_site(read, tmp_path):
    site = read(CLEAN)
    assert read(TYPED) == site
    assert site.feed[0].lateness_s == 5
    assert site.output[0].path == tmp_path / "events.ndjson"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FEED + 'pasword = "x"', "'pasword'; the nearest is 'password'"),
        (FEED + 'listen = "0.0.0.0:80"', "listen belongs at the top"),
        (FEED + 'URL = "other"', "url is given twice"),
        (FEED + 'password = "${EDGEWARDEN_UNSET}"', "EDGEWARDEN_UNSET is not set"),
        (FEED + "lateness_s = -1", r"feed\[0\].lateness_s"),
        (FEED + "baud = fast", "line 4"),
        ('[[feed]]\nmodel = "sleep"', "missing required field `url`"),
        ('name = "farm"', "has no feed"),
        (FEED.encode("utf-16"), "not UTF-8"),
        pytest.param("name = " + "[" * 100_000, "too deeply", id="deep"),
        pytest.param("#" * 2_000_000, "bytes at most", id="large"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(st.integers(0, len(CLEAN)), st.text(max_size=3))
def test_a_damaged_file_is_a_site_or_a_clear_error(read, place, damage):
    try:
        site = read(CLEAN[:place] + damage + CLEAN[place + 1 :])
    except InputError as error:
        assert "site.toml" in str(error)
    else:
        assert site.feed


def test_the_example_is_a_safe_site(monkeypatch):
    for name in ("EDGEWARDEN_TOKEN", "BROKER_PASSWORD", "CAMERA_PASSWORD", "NTFY_TOPIC"):
        monkeypatch.setenv(name, "a-secret-of-some-length")
    site = read_site(Path(__file__).parents[2] / "examples" / "site.toml")
    check(site)
    assert {feed.model for feed in site.feed} == {"lorawan", "sleep", "drone"}


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (Site(listen="0.0.0.0:8470"), "needs a token"),
        (Site(listen="[::]:8470"), "needs a token"),
        (Site(listen="0.0.0.0:8470", token="short"), "too easy"),
        (Site(listen="localhost"), "HOST:PORT"),
        (Site(name="a/#"), "cannot go into a topic"),
        (Site(feed=(FeedSettings(model="lorawan", url="mqtt://me:hunter/2@localhost"),)), "%2F"),
    ],
)
def test_an_unsafe_site_is_refused(site, message):
    with pytest.raises(InputError, match=message) as refusal:
        check(site)
    assert "hunter" not in str(refusal.value)


def test_secrets_are_struck_from_any_text():
    url = "rtsp://admin:p%40ss-word@localhost:8554/key123?auth=abc"
    site = Site(feed=(FeedSettings(model="drone", url=url),), token="the-token")
    assert site.secrets.scrub(f"{url} p@ss-word the-token") == "rtsp://localhost:8554 *** ***"


def test_feeds_from_different_sources_do_not_share_a_default_state():
    def folder(url):
        return state_folder(Site(feed=(FeedSettings(model="lorawan", url=url),)))

    assert folder("mqtt://localhost") != folder("mqtt://localhost:1884")
    assert folder("mqtt://me:old@localhost") == folder("mqtt://me:new@localhost")


@pytest.mark.parametrize("scheme", ["http", "rtsp", "mqtt"])
@pytest.mark.parametrize("password", ["8527Sunny#", "8527#Sunny", "85/Sunny", "?Sunny", "a@Sunny#"])
def test_a_password_that_could_pass_for_a_host_is_refused_unseen(scheme, password):
    feed = FeedSettings(model="drone", url=f"{scheme}://me:{password}@camera.example/video")
    with pytest.raises(InputError, match="%23") as refusal:
        check(Site(feed=(feed,)))
    assert "Sunny" not in str(refusal.value)
