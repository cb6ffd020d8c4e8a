"""The tables of `state.db`, as the steps that build them. A released step never changes."""

MIGRATIONS = (
    """
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY, feed TEXT NOT NULL, site TEXT NOT NULL, open INTEGER NOT NULL,
        severity INTEGER NOT NULL, mark TEXT NOT NULL, announced INTEGER NOT NULL,
        revision INTEGER NOT NULL, seen_at REAL NOT NULL, changed_at REAL NOT NULL,
        body BLOB NOT NULL);
    CREATE INDEX attention ON incidents (open, mark = '' AND announced, severity, seen_at);
    CREATE INDEX age ON incidents (open, changed_at, site, mark, id);
    CREATE TABLE mutes (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL COLLATE NOCASE, start REAL NOT NULL,
        end REAL NOT NULL, reason TEXT NOT NULL, origin TEXT NOT NULL);
    CREATE INDEX muted_device ON mutes (device);
    CREATE TABLE checkpoints (feed TEXT NOT NULL, part INTEGER NOT NULL, piece BLOB NOT NULL);
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE TABLE outbox (
        number INTEGER PRIMARY KEY AUTOINCREMENT, output TEXT NOT NULL, kind TEXT NOT NULL,
        at REAL NOT NULL, body BLOB NOT NULL);
    CREATE INDEX queue ON outbox (output, number);
    """,
)
