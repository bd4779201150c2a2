-- The latest changes to jobs and events, in the order of their commits. `job` is an id of `jobs`.
-- With a `kind` of 0 the job named by `key` no longer starts at `job`. A cursor is a row's `seq`
-- with its random `stamp`, which tells it from the row that takes its place after a restore.
CREATE TABLE feed (
  seq   INTEGER PRIMARY KEY,
  stamp INTEGER NOT NULL,
  space INTEGER NOT NULL,
  job   INTEGER NOT NULL,
  kind  INTEGER NOT NULL,
  key   BLOB NOT NULL
);
-- The table is never empty, so that there always is a cursor. This row is about no job.
INSERT INTO feed VALUES (1, random(), 0, 0, 1, x'');

-- The second copies of bases. Being a table of its own, it shares no page with the first.
CREATE TABLE spares (
  name  BLOB PRIMARY KEY,
  bytes BLOB NOT NULL
) WITHOUT ROWID;

PRAGMA user_version = 3;
