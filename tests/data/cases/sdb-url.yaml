osenv:
  driver: env
jobcache.url: sdb://osenv/JC_URL
