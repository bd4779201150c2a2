"""Records what a real master does, for the tests that replay it without Salt.

    SALT_PYTHON=... PYTHONPATH=tests:saltext/src python3 tests/live/record.py FOLDER

writes runs-RELEASE.msgpack.gz, with one map: the `calls` in their order, the `jids` of the runs by
name, and the `answers` that local_cache gave afterwards.
"""

import gzip
import shutil
import sys
from pathlib import Path

import msgpack
from support import salt_runs
from support.command import output_of
from support.salt_site import SALT_PYTHON, Master, Site, salt_config, salt_release
from support.salt_story import live_through

ASK_LOCAL_CACHE = """
import sys
import salt.config, salt.loader, salt.payload
cache = salt.loader.returners(salt.config.master_config(sys.argv[1]), {})
answers = {"get_jids": cache["local_cache.get_jids"]()}
for name in ("get_load", "get_jid", "get_endtime"):
    answers[name] = {jid: cache[f"local_cache.{name}"](jid) for jid in answers["get_jids"]}
print(salt.payload.dumps(answers, use_bin_type=True).hex())
"""


def record(site):
    (site.folder / "returners").mkdir()
    shutil.copy(Path(__file__).with_name("both.py"), site.folder / "returners")
    drop_in = salt_config().replace("master_job_cache: jobcache", "master_job_cache: both")
    calls = site.folder / "calls"
    settings = {"module_dirs": [str(site.folder)], "job_cache_store_endtime": True}
    settings |= {"recording": str(calls), "event_return": "both", **salt_runs.SETTINGS}
    master = Master(site, "master1", drop_in, **settings)
    live_through(site, master)
    jids = salt_runs.run_them(master)
    answers = bytes.fromhex(output_of(SALT_PYTHON, "-c", ASK_LOCAL_CACHE, master.etc / "master"))
    recording = {
        "calls": list(msgpack.Unpacker(calls.open("rb"), strict_map_key=False)),
        "jids": jids,
        "answers": msgpack.unpackb(answers, strict_map_key=False),
    }
    packed = msgpack.packb(recording)
    for path in master.root.glob("cache/master/.*_key"):
        packed = packed.replace(path.read_bytes(), b"x" * path.stat().st_size)
    return packed


if __name__ == "__main__":
    with Site() as site:
        name = f"runs-{salt_release()}.msgpack.gz"
        Path(sys.argv[1], name).write_bytes(gzip.compress(record(site), mtime=0))
