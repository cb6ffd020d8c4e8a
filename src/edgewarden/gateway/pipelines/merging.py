"""Several feeds that are judged as one, such as the applications of one network."""

import msgspec

from edgewarden.gateway.storage.journal import Entry


class MergedFeeds(msgspec.Struct):
    """Which of a pipeline's feeds have brought messages, and which are down."""

    heard: set[str] = set()
    down: set[str] = set()
    ticked_at: float = 0.0

    def is_incomplete(self, feeds: list[str]) -> bool:
        """Whether some devices cannot reach us while others can, so that their loss is ours."""
        return len(feeds) > 1 and not (self.heard & self.down).isdisjoint(feeds)

    def as_one(self, entry: Entry) -> Entry:
        """The entry, with time that several feeds spent listening counted once."""
        if entry.down:
            self.down.add(entry.feed)
        elif entry.resumed:
            self.down.discard(entry.feed)
        if entry.messages:
            self.heard.add(entry.feed)
        if entry.listened_s is None:
            return entry
        elapsed_s, self.ticked_at = max(entry.at - self.ticked_at, 0.0), entry.at
        return msgspec.structs.replace(entry, listened_s=min(elapsed_s, entry.listened_s))
