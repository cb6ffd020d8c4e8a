import threading

from servers import free_port

from edgewarden.gateway import feed_check
from edgewarden.gateway.config import FeedSettings, Site
from edgewarden.gateway.feed_check import check_feeds


def test_each_feed_says_what_it_can_and_cannot_show(broker, traffic, tmp_path, monkeypatch):
    monkeypatch.setattr(feed_check, "SAMPLE_S", 0.5)
    (garbled := tmp_path / "garbled.log").write_text("{\n" * 3)
    urls = {
        "fields": broker.url,
        "gone": f"mqtt://me:hunter2@127.0.0.1:{free_port()}",
        "garbled": str(garbled),
        "hook": "webhook",
    }
    feeds = tuple(FeedSettings(name=name, model="lorawan", url=url) for name, url in urls.items())
    done = threading.Event()

    def publish():
        while not done.wait(0.2):
            broker.publish(traffic.messages[:20], qos=0)

    (publisher := threading.Thread(target=publish)).start()
    try:
        checked = list(check_feeds(Site(feed=feeds)))
    finally:
        done.set()
        publisher.join()
    assert [each.ok for each in checked] == [True, False, False, True]
    fields, gone, unread, _ = (" ".join(each.lines) for each in checked)
    for told in ("QoS 0", "can show a jammed channel", "no gateway statistics", "behind this"):
        assert told in fields
    assert "refused" in gone and "hunter2" not in gone
    assert "3 could not be read" in unread
