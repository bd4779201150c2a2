CREATE OR REPLACE FUNCTION jobcache.format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 3';

-- The latest changes to jobs and events. They go by the id of their transaction, since a snapshot
-- tells which of those have ended, while the numbers of a sequence commit in any order. With a
-- `kind` of 0, the job no longer starts at `started`.
CREATE TABLE jobcache.feed (
  xid     xid8 NOT NULL DEFAULT pg_current_xact_id(),
  started bigint,
  space   smallint NOT NULL,
  kind    smallint NOT NULL,
  name    bytea NOT NULL,
  key     bytea
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX feed_by_xid ON jobcache.feed (xid);
-- A cursor is good for as long as an older row is left. This one is about nothing.
INSERT INTO jobcache.feed (xid, space, kind, name) VALUES ('0', 2, 0, '');

-- The second copies of bases. Being a table of its own, it shares no block with the first.
CREATE TABLE jobcache.spares (
  name  bytea PRIMARY KEY,
  bytes bytea NOT NULL
);

-- Whoever may use the facts may use these two likewise.
DECLARE
  statement text;
BEGIN
  FOR statement IN
    SELECT concat('GRANT ', privilege_type, ' ON jobcache.feed, jobcache.spares TO ',
                  coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = 'jobcache.stored_facts'::regclass
  LOOP
    EXECUTE statement;
  END LOOP;
END;

-- Stores of earlier formats have their own of these, and of the view `missing`.
DROP FUNCTION IF EXISTS jobcache.put, jobcache.erase, jobcache.tidy;

-- Keeps, for each identity, the fact with the lowest (rank, master, digest). Gives a row for each
-- offer that was not simply added: verdict 1 is replaced, 2 kept, 3 dropped. Offers come sorted, so
-- all writers lock in one order. An offer without a payload takes `large`, which is copied less
-- often than an array's element. An offer whose kind has its bit in `guarded` never replaces a fact
-- with another digest.
CREATE FUNCTION jobcache.put(format integer, power_safe boolean, offers jobcache.offer[], large bytea,
                             guarded bigint)
  RETURNS TABLE (place integer, verdict integer, old_rank bigint, old_digest bytea)
  LANGUAGE plpgsql AS $$
DECLARE
  ignored text := jobcache.require_format(format);
  o jobcache.offer;
  job_id bigint;
  job_space smallint;
  job_name bytea;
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
      job_space := o.space;
      job_name := o.name;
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
        SELECT started INTO job_started FROM jobcache.stored_jobs WHERE id = job_id FOR NO KEY UPDATE;
        UPDATE jobcache.stored_jobs SET started = o.started WHERE id = job_id AND started > o.started;
        IF FOUND AND job_space <> 2 THEN
          INSERT INTO jobcache.feed (space, kind, name, started)
            VALUES (job_space, 0, job_name, job_started);
        END IF;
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
        verdict := 0;
        EXIT WHEN FOUND;
      END IF;
      SELECT rank, master, digest INTO old_rank, old_master, old_digest
        FROM jobcache.stored_facts WHERE job = job_id AND kind = o.kind AND key = o.key;
      likely_new := NOT FOUND;
      CONTINUE WHEN likely_new;

      verdict := 2;
      IF (o.rank, o.master, o.digest) < (old_rank, old_master, old_digest)
          AND (o.digest = old_digest OR (guarded >> o.kind) & 1 = 0) THEN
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
    IF verdict < 2 AND job_space <> 2 THEN
      INSERT INTO jobcache.feed (space, kind, name, key) VALUES (job_space, o.kind, job_name, o.key);
    END IF;
  END LOOP;
END $$;

-- Says of each job in turn whether it was erased, and stops early when its time is up.
CREATE FUNCTION jobcache.erase(spaces smallint[], names bytea[], newest bigint[])
  RETURNS SETOF boolean LANGUAGE plpgsql AS $$
DECLARE
  job_id bigint;
  job_started bigint;
BEGIN
  FOR i IN 1 .. cardinality(names) LOOP
    PERFORM pg_advisory_xact_lock(jobcache.lock_key(spaces[i], names[i]));
    DELETE FROM jobcache.stored_jobs j WHERE name = names[i] AND space = spaces[i]
      AND (SELECT true FROM jobcache.stored_facts WHERE job = j.id AND time > newest[i] LIMIT 1)
        IS NULL
      RETURNING id, started INTO job_id, job_started;
    IF FOUND THEN
      INSERT INTO jobcache.erased_jobs VALUES (job_id);
      INSERT INTO jobcache.feed (space, kind, name, started)
        SELECT spaces[i], 0, names[i], job_started WHERE spaces[i] <> 2;
    END IF;
    RETURN NEXT job_id IS NOT NULL;
    EXIT WHEN clock_timestamp() > statement_timestamp() + interval '20 ms';
  END LOOP;
END $$;

-- Deletes facts of erased jobs for a moment, then the oldest of the feed, and says whether there may
-- be more. No writer waits for it. It goes by key: in a partitioned table a ctid names several rows.
CREATE FUNCTION jobcache.tidy() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  job_id bigint;
  page_end record;
  deleted integer;
  kept xid8;
BEGIN
  LOOP
    SELECT id INTO job_id FROM jobcache.erased_jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
    EXIT WHEN NOT FOUND;
    SELECT kind, key INTO page_end FROM (
      SELECT kind, key FROM jobcache.stored_facts WHERE job = job_id ORDER BY kind, key LIMIT 1000
    ) page ORDER BY kind DESC, key DESC LIMIT 1;
    DELETE FROM jobcache.stored_facts
      WHERE job = job_id AND (kind, key) <= (page_end.kind, page_end.key);
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted < 1000 THEN
      DELETE FROM jobcache.erased_jobs WHERE id = job_id;
    END IF;
    IF clock_timestamp() > statement_timestamp() + interval '50 ms' THEN
      RETURN true;
    END IF;
  END LOOP;
  -- Rows from the future came with a dump of another server.
  DELETE FROM jobcache.feed WHERE xid >= pg_snapshot_xmax(pg_current_snapshot());
  -- The newest 10,000 rows stay, and one that is older than every open transaction.
  SELECT xid INTO kept FROM jobcache.feed WHERE xid < pg_snapshot_xmin(pg_current_snapshot())
    ORDER BY xid DESC OFFSET 10000 LIMIT 1;
  DELETE FROM jobcache.feed WHERE xid < kept AND xid <= (
    SELECT xid FROM (SELECT xid FROM jobcache.feed ORDER BY xid LIMIT 10000) oldest
    ORDER BY xid DESC LIMIT 1);
  GET DIAGNOSTICS deleted = ROW_COUNT;
  RETURN deleted >= 10000;
END $$;

-- The changes since a cursor, and last a row with no kind: in `name` the next cursor, in `started` a
-- jobcache_feed_end. A cursor is the server's history, the first transaction that has not been read,
-- and those before it that had not ended then. Being STABLE, all of this sees one snapshot.
CREATE FUNCTION jobcache.changes(given text, most bigint)
  RETURNS TABLE (space smallint, kind smallint, name bytea, key bytea, started bigint)
  LANGUAGE plpgsql STABLE AS $$
DECLARE
  now pg_snapshot := pg_current_snapshot();
  -- A failover, or any way to restore a backup, changes one of these. So does a crash, which may
  -- lose commits and reuses their ids: the postmaster can outlive it, but the statistics begin anew.
  history text := md5(concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()),
    pg_is_in_recovery(), 'jobcache.feed'::regclass::oid,
    (SELECT oid FROM pg_database WHERE datname = current_database())));
  unread xid8;
  pending xid8[];
  stop xid8 := pg_snapshot_xmax(now);
  ending bigint := 2;
BEGIN
  IF given ~ ('^' || history || ' [0-9]{1,19} [{]([0-9]{1,19}(,[0-9]{1,19})*)?[}]$') THEN
    unread := split_part(given, ' ', 2);
    pending := split_part(given, ' ', 3);
  END IF;
  IF unread <= stop AND
      (SELECT xid FROM jobcache.feed ORDER BY xid LIMIT 1) < coalesce(pending[1], unread) THEN
    stop := least(stop, (SELECT xid::text::bigint + 1 FROM jobcache.feed WHERE xid >= unread
                         ORDER BY xid OFFSET most - 1 LIMIT 1)::text::xid8);
    ending := (stop < pg_snapshot_xmax(now))::integer;
    RETURN QUERY SELECT f.space, f.kind, f.name, f.key, f.started FROM jobcache.feed f
      WHERE xid = ANY (pending) AND f.space <> 2;
    RETURN QUERY SELECT f.space, f.kind, f.name, f.key, f.started FROM jobcache.feed f
      WHERE xid >= unread AND xid < stop AND f.space <> 2;
  END IF;
  pending := ARRAY(SELECT xid FROM pg_snapshot_xip(now) xid WHERE xid < stop ORDER BY xid);
  name := concat_ws(' ', history, stop, pending)::bytea;
  started := ending;
  RETURN NEXT;
END $$;

CREATE OR REPLACE VIEW jobcache.missing AS
  SELECT jobcache.as_text(coalesce(j.jid, j.name)) AS jid,
         jobcache.as_time(j.started) AS started,
         m.minion
  FROM jobcache.stored_jobs j, LATERAL (
    WITH rosters AS (
      SELECT jobcache.as_text(minion) AS syndic, target FROM jobcache.stored_facts
      WHERE job = j.id AND kind = 2
    ), listed AS (
      SELECT syndic, jsonb_array_elements_text(jobcache.as_text(target)::jsonb) AS minion
      FROM rosters WHERE target IS NOT NULL
    )
    -- A syndic's key makes it match targets, but it answers only if a minion shares its id.
    SELECT minion FROM listed
    EXCEPT SELECT syndic FROM rosters
    UNION SELECT minion FROM listed WHERE syndic <> ''
    EXCEPT SELECT jobcache.as_text(coalesce(minion, key)) FROM jobcache.stored_facts
      WHERE job = j.id AND kind IN (3, 8, 12)
    -- It is not known who should answer.
    UNION ALL SELECT NULL FROM jobcache.stored_facts
      WHERE job = j.id AND kind = 1 AND origin IN ('published', 'foreign')
        AND (SELECT bool_and(target IS NOT NULL) FROM rosters) IS NOT true
  ) m
  WHERE j.space = 0;
