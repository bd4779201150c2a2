"""Records what a real master leaves in one of Salt's own job caches, for the tests of `import`.

    SALT_PYTHON=... PYTHONPATH=tests python3 tests/live/record_other_caches.py FOLDER CACHE

writes CACHE-RELEASE.tar.gz. It holds `salt.sql` or the folder `jobs`, and `returns.jsonl`: each
return as it passed over the master's event bus.
"""

import io
import json
import re
import sys
import tarfile
from pathlib import Path

from support.command import output_of
from support.postgres import SUPERUSER, Postgres, program
from support.salt_site import SALT_PYTHON, Master, Minion, Site, salt_release
from support.salt_story import SCHEDULE, STATES

AWKWARD_STATE = r"""
awkward:
  test.configurable_test_state:
    - comment: "it's \"fine\"\\\n\a True (caf\u00e9 \u200b \U0001F600 \U000E0001)"
"""
PUBLISH = """
import sys, salt.client
client = salt.client.get_local_client(sys.argv[1])
for target, function, arguments, more in [
    ("web*", "test.ping", [], {}),
    ("web01", "state.apply", ["demo"], {}),
    ("web01", "state.apply", ["awkward"], {}),
    ("web01", "state.apply", ["absent"], {}),
    (["web01", "web02"], "test.arg_clean", [1.5, None, "a'b"], {"tgt_type": "list"}),
    ("web02", "test.arg_clean", [], {"kwarg": {"key": [1, {"b": False}]}}),
    ("web02", ["test.ping", "test.echo"], [[], ["hello"]], {}),
    ("web02", "cmd.run", ["echo no; exit 3"], {}),
    ("web02", "test.false", [], {}),
    ("web02", "no.such", [], {}),
    ("*", "test.echo", ["all"], {"metadata": {"ticket": "OPS-1"}}),
]:
    jid = client.run_job(target, function, arguments, listen=True, **more)["jid"]
    for _ in range(2 if target in ("web*", "*", ["web01", "web02"]) else 1):
        assert client.event.get_event(wait=200, tag=f"salt/job/{jid}/ret/")
"""


def prepare_database(server, cache):
    """Makes the tables as the returner's documentation says. Gives the master's settings."""
    manual = output_of(SALT_PYTHON, "-c", f"import salt.returners.{cache} as m; print(m.__doc__)")
    server.sql(server.url(), re.search(r"-U salt << EOF(.*?)EOF", manual, re.DOTALL)[1])
    prefix = "returner.postgres" if cache == "postgres" else "master_job_cache.postgres"
    given = {"host": "127.0.0.1", "port": server.port, "db": "postgres", "user": SUPERUSER}
    return {f"{prefix}.{key}": value for key, value in (given | {"passwd": ""}).items()}


def record(site, server, cache):
    """The files, by name."""
    bus = site.folder / "bus"
    settings = {"master_job_cache": cache, "job_cache_store_endtime": True}
    settings |= {"event_return": ["rawfile_json"], "rawfile_json.filename": str(bus)}
    settings |= {"event_return_whitelist": ["salt/job/*/ret/*"]}
    if cache != "salt_cache":
        settings |= prepare_database(server, cache) | {"event_return": ["rawfile_json", cache]}
    master = Master(site, "master1", "", **settings)
    minions = [Minion(site, "web01", master, schedule=SCHEDULE), Minion(site, "web02", master)]
    for minion in minions:
        minion.wait_until_ready()
    master.add_dead_minion("dead01", like="web01")
    (master.root / "states/demo.sls").write_text(STATES)
    (master.root / "states/awkward.sls").write_text(AWKWARD_STATE)
    output_of(SALT_PYTHON, "-c", PUBLISH, master.etc / "master", timeout=600)
    master.runner("test.arg", "given")
    master.wait_until(lambda: "tock" in bus.read_text(), "the scheduled job")

    returns = (json.dumps(json.loads(line)["data"]) for line in bus.read_text().splitlines())
    files = {"returns.jsonl": "\n".join(returns).encode()}
    if cache == "salt_cache":
        root = master.root / "cache/master"
        for path in root.glob("jobs/**/*.p"):
            files[str(path.relative_to(root))] = path.read_bytes()
    else:
        dump = output_of(program("pg_dump"), "--no-owner", server.url())
        files["salt.sql"] = re.sub(r"\n\\(un)?restrict .*", "", dump).encode()  # For an older psql.
    for key in master.root.glob("cache/master/.*_key"):
        hidden = (key.read_bytes(), b"x" * key.stat().st_size)
        files = {name: data.replace(*hidden) for name, data in files.items()}
    return files


def main(folder, cache):
    with Postgres() as server, Site() as site:
        files = record(site, server, cache)
    with tarfile.open(Path(folder, f"{cache}-{salt_release()}.tar.gz"), "w:gz") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
