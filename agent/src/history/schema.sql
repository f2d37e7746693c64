-- Times are milliseconds since 1970. `entity` is '' for a sync with one dataset.
PRAGMA journal_mode = WAL;
BEGIN;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sync TEXT NOT NULL,
    trigger TEXT NOT NULL,
    process TEXT NOT NULL,            -- the file in running/ that is locked while the process lives
    started INTEGER NOT NULL,
    ended INTEGER,
    status TEXT NOT NULL DEFAULT 'running',
    retry INTEGER NOT NULL DEFAULT 0, -- it failed for a reason that passes
    rows INTEGER NOT NULL DEFAULT 0,
    deleted INTEGER NOT NULL DEFAULT 0,
    total_rows INTEGER,
    error TEXT,
    remedy TEXT
);
CREATE INDEX by_sync ON runs (sync, id);
CREATE INDEX by_end ON runs (ended);

CREATE TABLE datasets (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    entity TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER,
    status TEXT NOT NULL DEFAULT 'running',
    rows INTEGER NOT NULL DEFAULT 0,
    deleted INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    PRIMARY KEY (run, entity)
) WITHOUT ROWID;

CREATE TABLE lines (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    number INTEGER NOT NULL,
    time INTEGER NOT NULL,
    level TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;

-- The tables below outlast the runs' retention.

CREATE TABLE syncs (
    sync TEXT PRIMARY KEY,
    succeeded INTEGER,
    failures INTEGER NOT NULL DEFAULT 0,
    retries INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE successes (
    sync TEXT NOT NULL,
    entity TEXT NOT NULL,
    time INTEGER NOT NULL,
    total_rows INTEGER NOT NULL,
    PRIMARY KEY (sync, entity)
) WITHOUT ROWID;

CREATE TABLE verifications (
    sync TEXT NOT NULL,
    entity TEXT NOT NULL,
    time INTEGER NOT NULL,
    status TEXT NOT NULL,
    found TEXT,                       -- JSON
    error TEXT,
    PRIMARY KEY (sync, entity)
);

PRAGMA user_version = 1;
COMMIT;
