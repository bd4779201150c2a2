IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'jobcache') THEN
  CREATE SCHEMA jobcache;
END IF;

CREATE FUNCTION jobcache.format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 1';

-- Tables. Times are microseconds since 1970. Text is kept as bytea, so that no encoding of the
-- database can refuse it. The conditions on `started` and `time` always hold: they keep the
-- planner from taking those indexes for a look-up by name while a young table has no statistics.

CREATE TABLE jobcache.stored_jobs (
  id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  started bigint NOT NULL,
  space   smallint NOT NULL,
  name    bytea NOT NULL,
  jid     bytea,  -- For the views; NULL if it is the same as `name`.
  UNIQUE (name, space)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
-- Jobs come last: only there does PostgreSQL leave an index's pages full when it splits them.
CREATE INDEX stored_jobs_by_start ON jobcache.stored_jobs (space DESC, started, name)
  WHERE started >= 0;

CREATE TABLE jobcache.stored_facts (
  job     bigint NOT NULL,
  time    bigint NOT NULL,
  rank    bigint NOT NULL,
  kind    smallint NOT NULL,
  key     bytea NOT NULL,
  master  bytea NOT NULL,
  digest  bytea NOT NULL,
  summary bytea NOT NULL,
  payload bytea NOT NULL,
  -- For the views. The first two are NULL if the same as `key` and `master`, the rest if empty or 0.
  minion bytea, master_id bytea,
  function bytea, target bytea, target_type bytea, username bytea, origin bytea,
  succeeded bigint, retcode bigint, states_ok bigint, states_changed bigint, states_failed bigint,
  size bigint,
  PRIMARY KEY (job, kind, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE jobcache.stored_facts ALTER payload SET STORAGE EXTERNAL;  -- Already compressed.
-- Rosters and returns, across jobs.
CREATE INDEX stored_facts_by_key ON jobcache.stored_facts (kind, key, time)
  WHERE kind IN (2, 3) AND time >= 0;

-- Jobs that are gone from stored_jobs, and whose facts are still to be deleted a few at a time.
CREATE TABLE jobcache.erased_jobs (id bigint PRIMARY KEY);

-- Stops a master that a migration has left behind.
CREATE FUNCTION jobcache.require_format(format integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF format <> jobcache.format() THEN
    RAISE 'the store has format %, not %', jobcache.format(), format USING ERRCODE = 'JC001';
  END IF;
END $$;

-- Writers share this advisory lock on a job; erasing takes it alone. A lock on the job's row would
-- cost each return a write to that row.
CREATE FUNCTION jobcache.lock_key(space smallint, name bytea) RETURNS bigint
  LANGUAGE sql IMMUTABLE AS 'SELECT hash_array_extended(ARRAY[name], space)';

-- A fact on its way in. Only the first of each job has the first four fields.
CREATE TYPE jobcache.offer AS (
  space smallint, name bytea, jid bytea, started bigint,
  unless_kind smallint, time bigint, rank bigint, kind smallint, key bytea, master bytea,
  digest bytea, summary bytea, payload bytea,
  minion bytea, master_id bytea,
  function bytea, target bytea, target_type bytea, username bytea, origin bytea,
  succeeded bigint, retcode bigint, states_ok bigint, states_changed bigint, states_failed bigint,
  size bigint
);

-- The functions that write are in a later file.

-- The share of a table, in percent, that makes about 300 pages.
CREATE FUNCTION jobcache.sample_percent(relation regclass) RETURNS real LANGUAGE sql
  AS 'SELECT least(100, 100 * 300 * 8192.0 / greatest(pg_relation_size(relation), 1))';

-- The room that live rows and their index entries take, judged by a sample. The size of the files
-- will not do: it stays as it is when jobs are erased, and a size cap would then erase them all.
CREATE FUNCTION jobcache.bytes_in_use() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  of_jobs real := jobcache.sample_percent('jobcache.stored_jobs');
  of_facts real := jobcache.sample_percent('jobcache.stored_facts');
BEGIN
  RETURN least(
    pg_total_relation_size('jobcache.stored_jobs') + pg_total_relation_size('jobcache.stored_facts'),
    8192 + (SELECT coalesce(sum(130 + 3 * length(name)), 0) * 100 / of_jobs
            FROM jobcache.stored_jobs TABLESAMPLE SYSTEM (of_jobs) REPEATABLE (0))
         + (SELECT coalesce(sum(180 + 3 * length(key) + length(master) + pg_column_size(summary)
                                + length(payload)), 0) * 100 / of_facts
            FROM jobcache.stored_facts TABLESAMPLE SYSTEM (of_facts) REPEATABLE (0)));
END $$;

-- Views for reporting tools. Unlike all of the above, these are a stable interface. OFFSET 0 makes
-- a query choose its jobs first: the planner cannot tell how few of them a condition leaves.

CREATE FUNCTION jobcache.as_text(bytes bytea) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
  AS $$ SELECT convert_from(coalesce(bytes, ''), 'UTF8') $$;

CREATE FUNCTION jobcache.as_time(microseconds bigint) RETURNS timestamptz
  LANGUAGE sql STABLE PARALLEL SAFE
  AS $$ SELECT timestamptz 'epoch' + least(microseconds, 253402300799000000) * interval '1 us' $$;

CREATE VIEW jobcache.returns AS
  SELECT jobcache.as_text(coalesce(j.jid, j.name)) AS jid,
         jobcache.as_time(j.started) AS started,
         jobcache.as_text(coalesce(r.minion, r.key)) AS minion,
         jobcache.as_text(r.function) AS function,
         r.succeeded IS NOT NULL AS succeeded,
         coalesce(r.retcode, 0) AS retcode,
         coalesce(r.states_ok, 0) AS states_ok,
         coalesce(r.states_changed, 0) AS states_changed,
         coalesce(r.states_failed, 0) AS states_failed,
         coalesce(r.size, 0) AS size,
         jobcache.as_text(coalesce(r.master_id, r.master)) AS master,
         jobcache.as_time(r.time) AS received
  FROM jobcache.stored_jobs j,
       LATERAL (SELECT * FROM jobcache.stored_facts WHERE job = j.id AND kind = 3 OFFSET 0) r
  WHERE j.space = 0;

CREATE VIEW jobcache.jobs AS
  SELECT jobcache.as_text(coalesce(j.jid, j.name)) AS jid,
         jobcache.as_time(j.started) AS started,
         jobcache.as_text(l.function) AS function,
         jobcache.as_text(l.target) AS target,
         jobcache.as_text(l.target_type) AS target_type,
         jobcache.as_text(l.username) AS username,
         jobcache.as_text(l.origin) AS origin,
         jobcache.as_text(coalesce(l.master_id, l.master)) AS master,
         (SELECT count(*) FROM jobcache.stored_facts WHERE job = j.id AND kind = 3) AS returned,
         (SELECT count(*) FROM jobcache.stored_facts
          WHERE job = j.id AND kind = 3 AND succeeded IS NULL) AS failed
  FROM jobcache.stored_jobs j,
       LATERAL (SELECT * FROM jobcache.stored_facts WHERE job = j.id AND kind = 1 OFFSET 0) l
  WHERE j.space = 0;
