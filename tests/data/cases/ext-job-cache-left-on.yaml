ext_job_cache: redis
redis.host: 127.0.0.1
redis.port: 24379
