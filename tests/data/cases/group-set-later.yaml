jobcache.group: nogroup
