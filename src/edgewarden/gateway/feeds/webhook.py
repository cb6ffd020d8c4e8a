"""Events that a network server posts. The web server delivers them; this keeps the time."""

import threading

from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.storage.journal import Journal


class WebhookFeed(Feed):
    redelivers = True

    def __init__(self, settings: FeedSettings, journal: Journal) -> None:
        super().__init__(settings, journal)
        self.address = f"POST /hooks/{self.name}"

    def listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.deliver()
            stop.wait(POLL_S)
