# Rules for Prometheus, over `jobcache minions --out prometheus` and `jobcache stats --out prometheus`.
# They expect both files to be written every few minutes; see guide.md.
groups:
  - name: jobcache
    rules:
      - alert: SaltHighstatesFail
        expr: jobcache_minion_failing == 1
        annotations:
          summary: "{{ $labels.minion }} fails. `jobcache states --failing` tells why."
      - alert: SaltMinionsAreSilent
        expr: jobcache_minion_silent == 1
        annotations:
          summary: "{{ $labels.minion }} has stopped answering."
      - alert: SaltHighstateIsOld
        expr: time() - jobcache_minion_highstate_timestamp_seconds > 26 * 3600
        annotations:
          summary: "{{ $labels.minion }} has had no highstate for over 26 hours."
      - alert: SaltFleetIsNotKnown
        expr: jobcache_minions_in_doubt > 0 or absent(jobcache_minions)
        for: 15m
        annotations:
          summary: The store is damaged or unreachable, so the rules on minions may miss something.

      - alert: JobcacheFiguresAreStale
        expr: >
          time() - jobcache_stats_timestamp_seconds > 900
          or time() - jobcache_minions_timestamp_seconds > 900
          or absent(jobcache_stats_timestamp_seconds)
        for: 5m
        annotations:
          summary: The files of figures are no longer written, so the other rules see the past.
      - alert: JobcacheStoreIsDown
        expr: jobcache_up == 0
        for: 5m
        annotations:
          summary: The store does not answer, and writes wait in the spool. Run `jobcache doctor`.
      - alert: JobcacheSpoolGrows
        expr: >
          time() - jobcache_spool_oldest_timestamp_seconds > 900
          or jobcache_spool_bytes > 0.5 * jobcache_spool_cap_bytes
        for: 5m
        annotations:
          summary: "Writes for {{ $labels.store }} pile up in the spool. Run `jobcache doctor`."
      - alert: JobcacheFactsWereRejected
        expr: jobcache_spool_rejected > 0
        annotations:
          summary: "{{ $labels.store }} refused some writes. Mend that, and run `jobcache drain --rejected`."
      - alert: JobcacheFollowerLags
        expr: jobcache_follower_lag_seconds > 600
        for: 5m
        annotations:
          summary: Messages about minions are late. See that the jobcache engine runs.
