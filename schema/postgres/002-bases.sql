-- State runs share bases. No table changes.
CREATE OR REPLACE FUNCTION jobcache.format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 2';

-- The views grow. What they add lies in columns of stored_facts that format 1 leaves empty:
--
--   kind        minion            origin           target                       target_type
--   1, load     the kind of run
--   2, roster   its syndic                         JSON: its minions
--   3, return                     the kind of run  JSON: its states but the ok  pending states
--   8 and 12    a killed minion

CREATE OR REPLACE VIEW jobcache.returns AS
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
         jobcache.as_time(r.time) AS received,
         -- A return need not repeat its arguments, so those of its job may tell more.
         jobcache.as_text(coalesce(
           (SELECT minion FROM jobcache.stored_facts
            WHERE r.origin IN ('highstate', 'sls')
              AND job = j.id AND kind = 1 AND key = '' AND minion IN ('sls', 'dry')),
           r.origin, 'unknown')) AS kind,
         jobcache.as_text(coalesce(r.target_type, '0'))::bigint AS states_pending
  FROM jobcache.stored_jobs j,
       LATERAL (SELECT * FROM jobcache.stored_facts WHERE job = j.id AND kind = 3 OFFSET 0) r
  WHERE j.space = 0;

CREATE OR REPLACE VIEW jobcache.states AS
  SELECT jobcache.as_text(coalesce(j.jid, j.name)) AS jid,
         jobcache.as_time(j.started) AS started,
         jobcache.as_text(coalesce(r.minion, r.key)) AS minion,
         jobcache.as_time(r.time) AS received,
         state ->> 1 AS id,
         state ->> 2 AS function,
         state ->> 3 AS sls,
         state ->> 0 AS result
  FROM jobcache.stored_jobs j,
       LATERAL (SELECT * FROM jobcache.stored_facts
                WHERE job = j.id AND kind = 3 AND target IS NOT NULL OFFSET 0) r,
       jsonb_array_elements(jobcache.as_text(r.target)::jsonb) state
  WHERE j.space = 0;
