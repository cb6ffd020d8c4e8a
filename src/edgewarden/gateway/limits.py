"""Every bound on what the gateway accepts or keeps. docs/gateway.md states them."""

# A LoRaWAN event heard by fifteen gateways takes about 8 KB.
MESSAGE_BYTES = 64 * 1024
# Another site's incident carries its chart or snapshot.
INCIDENT_BYTES = 1024 * 1024
SITE_FILE_BYTES = 1024 * 1024

# One commit takes at most this much from a feed, which bounds its memory and its delay.
COMMIT_BYTES = 1024 * 1024
# Feeds wait, and the broker queues, while this much is committed but not yet judged.
BACKLOG_BYTES = 256 * 1024 * 1024

# Twice the longest run of messages that a broker can send again: its window in flight.
REMEMBERED_MESSAGES = 20_000

REMOTE_SITES = 1_000
KEPT_INCIDENTS = 20_000
OUTBOX_EVENTS = 10_000
MUTES = 10_000
