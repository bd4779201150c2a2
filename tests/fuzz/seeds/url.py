"""One URL of each form."""

LONGEST = 300


def seeds():
    yield b"file:///var/cache/salt/job%20cache"
    yield b"redis://salt:s%2Fcret@[::1]:6379/0?prefix=jobs&replicas=1"
    yield b"redis+unix://:secret@/run/redis.sock?db=2"
    yield b"redis+sentinel://one,two:26380,three/mymaster/3"
    yield b"redis+cluster://one:7000,two:7000"
    yield b"rediss://cache"
    yield b"postgresql://salt@db1,db2/jobs?sslmode=require&password=secret&sslpassword=other"
