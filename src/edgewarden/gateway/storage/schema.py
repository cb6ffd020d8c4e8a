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
    # Bodies hold charts and snapshots, so they move out of the rows that a search reads.
    # The columns from `threat` on follow from the body, and are filled while `words` is null.
    # `uptime_s` is a reading of `Counters.uptime_s`, which starts at this step.
    """
    ALTER TABLE incidents RENAME TO old;
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY, feed TEXT NOT NULL, site TEXT NOT NULL, revision INTEGER NOT NULL,
        seen_at REAL NOT NULL, changed_at REAL NOT NULL, uptime_s REAL NOT NULL,
        muted INTEGER NOT NULL, held INTEGER NOT NULL DEFAULT 0,
        worse_revision INTEGER NOT NULL DEFAULT 0,
        mark TEXT NOT NULL DEFAULT '', marked_by TEXT NOT NULL DEFAULT '', marked_at REAL,
        threat TEXT, about_devices INTEGER, open INTEGER, severity INTEGER, victims INTEGER,
        start REAL, end REAL, words TEXT);
    INSERT INTO incidents (id, feed, site, revision, seen_at, changed_at, uptime_s, muted, mark)
        SELECT id, feed, site, revision, seen_at, changed_at, 0, NOT announced, mark FROM old;
    CREATE TABLE bodies (
        incident TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, body BLOB NOT NULL);
    INSERT INTO bodies SELECT id, body FROM old;

    -- The devices and gateways of each incident.
    CREATE TABLE members (
        incident TEXT REFERENCES incidents ON DELETE CASCADE, kind TEXT, id TEXT,
        PRIMARY KEY (incident, kind, id)) WITHOUT ROWID;
    CREATE INDEX members_by_id ON members (kind, id);

    CREATE TABLE changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
        at REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, author TEXT NOT NULL);
    CREATE INDEX changes_by_incident ON changes (incident);

    -- A label whose incident then got worse, with the incident as it was when the label held.
    CREATE TABLE lapsed_labels (
        incident TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, mark TEXT NOT NULL,
        body BLOB NOT NULL);

    -- What each output last heard of an open incident. An empty output stands for every one.
    CREATE TABLE told (
        incident TEXT REFERENCES incidents ON DELETE CASCADE, output TEXT,
        revision INTEGER NOT NULL, uptime_s REAL NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (incident, output));
    INSERT INTO told SELECT id, '', revision, 0, body FROM old WHERE open AND announced;
    DROP TABLE old;
    CREATE INDEX incidents_by_state ON incidents (open, severity, mark, muted, held);
    CREATE INDEX incidents_by_age ON incidents (uptime_s);

    ALTER TABLE mutes ADD COLUMN kind TEXT NOT NULL DEFAULT 'device';
    ALTER TABLE mutes ADD COLUMN name TEXT NOT NULL DEFAULT '';
    ALTER TABLE mutes ADD COLUMN author TEXT NOT NULL DEFAULT '';
    ALTER TABLE mutes ADD COLUMN lifted INTEGER NOT NULL DEFAULT 0;
    UPDATE mutes SET kind = 'site' WHERE device = '';

    ALTER TABLE outbox ADD COLUMN uptime_s REAL NOT NULL DEFAULT 0;
    """,
)
