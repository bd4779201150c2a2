CREATE TABLE jobs (
  space   INTEGER NOT NULL,
  name    BLOB NOT NULL,
  id      INTEGER NOT NULL,
  started INTEGER NOT NULL,
  PRIMARY KEY (space, name)
) WITHOUT ROWID;
CREATE UNIQUE INDEX jobs_by_id ON jobs (id);
CREATE INDEX jobs_by_start ON jobs (space, started, name);

-- A job's facts lie side by side. `summary` and `payload` each hold a few bytes or the id of a row
-- of `blobs`, so that neither a search nor a listing has to step over large values.
CREATE TABLE facts (
  job     INTEGER NOT NULL,
  kind    INTEGER NOT NULL,
  key     BLOB NOT NULL,
  time    INTEGER NOT NULL,
  rank    INTEGER NOT NULL,
  digest  INTEGER NOT NULL,
  master  BLOB NOT NULL,
  summary NOT NULL,
  payload NOT NULL,
  PRIMARY KEY (job, kind, key)
) WITHOUT ROWID;

-- Rosters and returns, across jobs.
CREATE TABLE history (
  kind INTEGER NOT NULL,
  key  BLOB NOT NULL,
  time INTEGER NOT NULL,
  job  INTEGER NOT NULL,
  PRIMARY KEY (kind, key, time, job)
) WITHOUT ROWID;

-- Large jobs whose returns, from `key` on, may not be in `history` yet.
CREATE TABLE backlog (
  job INTEGER PRIMARY KEY,
  key BLOB NOT NULL
);

CREATE TABLE blobs (
  id    INTEGER PRIMARY KEY,
  bytes BLOB NOT NULL
);

-- Jobs that are gone from `jobs`, and whose facts are still to be deleted a few at a time.
CREATE TABLE erased (id INTEGER PRIMARY KEY);

PRAGMA application_id = 1248813667;  -- "Jobc"
PRAGMA user_version = 1;
