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
CREATE INDEX stored_jobs_by_start ON jobcache.stored_jobs (space, started, name)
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

-- Keeps, for each identity, the fact with the lowest (rank, master, digest). Gives a row for each
-- offer that was not simply added: verdict 1 is replaced, 2 kept, 3 dropped. Offers come sorted, so
-- all writers lock in one order. An offer without a payload takes `large`, which is copied less
-- often than an array's element.
CREATE FUNCTION jobcache.put(format integer, power_safe boolean, offers jobcache.offer[], large bytea)
  RETURNS TABLE (place integer, verdict integer, old_rank bigint, old_digest bytea)
  LANGUAGE plpgsql AS $$
DECLARE
  ignored text := jobcache.require_format(format);
  o jobcache.offer;
  job_id bigint;
  job_started bigint;
  looked_for smallint;
  dropping boolean;
  old_master bytea;
  likely_new boolean;
BEGIN
  IF power_safe AND current_setting('synchronous_commit') = 'off' THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  place := -1;
  FOREACH o IN ARRAY offers LOOP
    place := place + 1;
    IF place % 2048 = 2047 THEN
      RAISE INFO 'working';  -- The client gives up on a silent server.
    END IF;

    IF o.name IS NOT NULL THEN
      ignored := pg_advisory_xact_lock_shared(jobcache.lock_key(o.space, o.name));
      looked_for := 0;
      LOOP
        SELECT id, started INTO job_id, job_started FROM jobcache.stored_jobs
          WHERE name = o.name AND space = o.space;
        EXIT WHEN FOUND;
        INSERT INTO jobcache.stored_jobs (started, space, name, jid)
          VALUES (o.started, o.space, o.name, o.jid)
          ON CONFLICT (name, space) DO NOTHING RETURNING id, started INTO job_id, job_started;
        EXIT WHEN FOUND;
      END LOOP;
      IF o.started < job_started THEN
        UPDATE jobcache.stored_jobs SET started = o.started WHERE id = job_id AND started > o.started;
      END IF;
    END IF;

    IF o.unless_kind <> 0 THEN
      IF o.unless_kind <> looked_for THEN
        PERFORM FROM jobcache.stored_facts WHERE job = job_id AND kind = o.unless_kind AND key = '';
        dropping := FOUND;
        looked_for := o.unless_kind;
      END IF;
      IF dropping THEN
        verdict := 3; old_rank := 0; old_digest := '';
        RETURN NEXT;
        CONTINUE;
      END IF;
    END IF;

    -- A fact without a key, such as the load that comes with every return, has usually been offered
    -- before, and then costs only a look-up.
    likely_new := o.key <> '';
    LOOP
      IF likely_new THEN
        INSERT INTO jobcache.stored_facts VALUES (
          job_id, o.time, o.rank, o.kind, o.key, o.master, o.digest, o.summary,
          coalesce(o.payload, large), o.minion, o.master_id, o.function, o.target, o.target_type,
          o.username, o.origin, o.succeeded, o.retcode, o.states_ok, o.states_changed,
          o.states_failed, o.size) ON CONFLICT (job, kind, key) DO NOTHING;
        EXIT WHEN FOUND;
      END IF;
      SELECT rank, master, digest INTO old_rank, old_master, old_digest
        FROM jobcache.stored_facts WHERE job = job_id AND kind = o.kind AND key = o.key;
      likely_new := NOT FOUND;
      CONTINUE WHEN likely_new;

      verdict := 2;
      IF (o.rank, o.master, o.digest) < (old_rank, old_master, old_digest) THEN
        UPDATE jobcache.stored_facts SET
          time = o.time, rank = o.rank, master = o.master, digest = o.digest, summary = o.summary,
          payload = coalesce(o.payload, large), minion = o.minion, master_id = o.master_id,
          function = o.function, target = o.target, target_type = o.target_type,
          username = o.username, origin = o.origin, succeeded = o.succeeded, retcode = o.retcode,
          states_ok = o.states_ok, states_changed = o.states_changed,
          states_failed = o.states_failed, size = o.size
          WHERE job = job_id AND kind = o.kind AND key = o.key
            AND (rank, master, digest) = (old_rank, old_master, old_digest);
        CONTINUE WHEN NOT FOUND;  -- Another writer replaced it first.
        verdict := 1;
      ELSIF (o.key <> '' OR o.rank = old_rank)
          AND current_setting('synchronous_standby_names') <> '' THEN
        -- The incumbent may be of a commit that never reached the standby. Only a transaction that
        -- writes waits for the standby, and a row lock is the least write there is.
        PERFORM FROM jobcache.stored_facts WHERE job = job_id AND kind = o.kind AND key = o.key
          FOR KEY SHARE;
      END IF;
      RETURN NEXT;
      EXIT;
    END LOOP;
  END LOOP;
END $$;

-- Says of each job in turn whether it was erased, and stops early when its time is up.
CREATE FUNCTION jobcache.erase(spaces smallint[], names bytea[], newest bigint[])
  RETURNS SETOF boolean LANGUAGE plpgsql AS $$
DECLARE
  job_id bigint;
BEGIN
  FOR i IN 1 .. cardinality(names) LOOP
    PERFORM pg_advisory_xact_lock(jobcache.lock_key(spaces[i], names[i]));
    DELETE FROM jobcache.stored_jobs j WHERE name = names[i] AND space = spaces[i]
      AND (SELECT true FROM jobcache.stored_facts WHERE job = j.id AND time > newest[i] LIMIT 1)
        IS NULL
      RETURNING id INTO job_id;
    IF FOUND THEN
      INSERT INTO jobcache.erased_jobs VALUES (job_id);
    END IF;
    RETURN NEXT job_id IS NOT NULL;
    EXIT WHEN clock_timestamp() > statement_timestamp() + interval '20 ms';
  END LOOP;
END $$;

-- Deletes facts of erased jobs for a moment, and says whether there may be more. No writer waits
-- for it, and neither does another master's tidying.
CREATE FUNCTION jobcache.tidy() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  job_id bigint;
  deleted integer;
BEGIN
  LOOP
    SELECT id INTO job_id FROM jobcache.erased_jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
      RETURN false;
    END IF;
    DELETE FROM jobcache.stored_facts
      WHERE ctid = ANY (ARRAY(SELECT ctid FROM jobcache.stored_facts WHERE job = job_id LIMIT 1000));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted < 1000 THEN
      DELETE FROM jobcache.erased_jobs WHERE id = job_id;
    END IF;
    IF clock_timestamp() > statement_timestamp() + interval '50 ms' THEN
      RETURN true;
    END IF;
  END LOOP;
END $$;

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
