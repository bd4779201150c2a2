# Example rules for Prometheus, over the gauges of `jobcache minions --out prometheus`.
groups:
  - name: jobcache
    rules:
      # `jobcache states --failing` tells why.
      - alert: SaltHighstatesFail
        expr: jobcache_minions_failing > 0
        for: 15m
      # A minion is silent while it works on a job too, so wait longer than the longest takes.
      - alert: SaltMinionsAreSilent
        expr: jobcache_minions_silent > 0
        for: 1h
      - alert: SaltHighstateIsOld
        expr: jobcache_minion_highstate_age_seconds > 26 * 3600
      # The store is damaged or unreachable, so the other rules may miss something.
      - alert: SaltFleetIsNotKnown
        expr: jobcache_minions_in_doubt > 0 or absent(jobcache_minions)
        for: 15m
