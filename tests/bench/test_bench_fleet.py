"""`jobcache bench --fleet` and `--replay`: whether a store holds, and in how much room."""

import gzip
import json
import re
import signal
import subprocess

import pytest
from jobcache import Cache
from support.command import clean_environment, jobcache
from support.daemon import wait_until
from support.full_retention import full_room
from support.moving import master_config, unpack_local_cache
from support.paths import COMMAND, DATA
from support.postgres import Postgres
from support.redis import Redis
from support.relay import Relay

SMALL = ("--fleet", "--minions", 10, "--keep", "1h")
SECRET = "topsecret"


def answer(*words, status=0, **options):
    done = jobcache("bench", *words, "--out", "json", **options)
    assert done.returncode == status, done.stdout + done.stderr
    paced = json.loads(done.stdout.splitlines()[0])
    assert paced["holds"] == (status == 0)
    return paced


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_answer_is_whether_it_holds_what_gives_out_first_and_the_disk_to_buy(fresh_url):
    done = jobcache("bench", fresh_url("sqlite"), *SMALL)
    assert done.returncode == 0
    _, figures, _, conclusion = done.stdout.splitlines()
    assert figures.startswith("fleet ")
    verdict, limit, disk, visibility = conclusion.split(". ")
    assert verdict == "The store sqlite holds 10 minions"
    assert limit.startswith(("At about ", "Somewhere beyond ")) and " minions " in limit
    assert disk.startswith("Give it 1.0 GiB of disk: ") and "kept for 1h" in disk
    assert visibility.startswith("A highstate's 10 returns arrive over ")


@pytest.mark.parametrize("kind", ["file", "sqlite", "postgres", "redis"])
def test_the_room_is_within_a_quarter_of_a_full_retentions(kind, fresh_url, shared_server):
    server = shared_server(kind) if kind in ("postgres", "redis") else None
    size = 40 if server else 80  # Logs, reserves and empty pages must not outweigh jobs.
    fleet = ("--minions", size, "--highstate-every", "1h", "--ping-every", "20m", "--keep", "10h")
    forecast = answer(fresh_url(kind), "--fleet", *fleet)["room_bytes"]
    every = {"highstate": 3600, "ping": 1200}
    real = full_room(fresh_url(kind), server, size, every, 36_000, retentions=1.3, batch=size)
    assert forecast == pytest.approx(real, rel=0.25)


def test_the_fleet_is_that_of_the_masters_configuration(fresh_url, tmp_path):
    keys = tmp_path / "pki/minions"
    keys.mkdir(parents=True)
    for number in range(7):
        (keys / f"web{number}").touch()
    apply = {"function": "salt.execute", "args": ["*", "state.apply"], "minutes": 30}
    settings = {
        "pki_dir": str(keys.parent),
        "worker_threads": 3,
        "keep_jobs_seconds": 7200,
        "schedule": {"apply": apply},
        "jobcache.rules": [{"function": "test.ping", "keep": "5m"}],
    }
    config = master_config(tmp_path, f"file://{tmp_path}/real", **settings)
    row = answer(fresh_url("file"), "--fleet", "-c", config, "--ping-every", "1m")
    wanted = {"minions": 7, "writers": 3, "keep": 7200, "highstate_every": 1800, "ping_every": 60}
    assert wanted.items() <= row["options"].items()
    assert (row["count"], len(row["counts"])) == (14, 3)
    assert "kept for 2h" in row["answer"] and row["buy_bytes"] >= 2 * row["room_bytes"]
    assert not (tmp_path / "real").exists()


def test_a_larger_fleet_is_taken_to_answer_at_the_pace_at_which_it_would_be_played(fresh_url):
    """So a store that is faster than that pace never has the limit `burst`."""
    row = answer(fresh_url("file"), *SMALL, "--highstate-every", 0, "--ping-every", "1d")
    assert row["limit"] != "burst" and "Somewhere beyond 100,000 minions" in row["answer"]


def test_a_lost_write_never_holds(lossy_plugin, tmp_path):
    words = (f"lossy://{tmp_path}/jobs", "--plugin-dir", lossy_plugin, "--highstate-every", 0)
    row = answer(*words, *SMALL, status=1)
    assert row["lost"] > 0
    assert "does not hold 10 minions: it lost" in row["answer"]


def test_a_slow_store_is_timed_from_when_writes_were_due_and_no_spool_hides_it(tmp_path):
    settings = {"timeout": 0.2, "jobcache.write_behind": "always"}
    config = master_config(tmp_path, f"file://{tmp_path}/real", **settings)
    fleet = ("--fleet", "--minions", 40, "--writers", 1, "--highstate-every", 0, "--keep", "1m")
    with Redis() as server, Relay(server.port, delay=0.01) as relay:
        row = answer(relay.relayed(server.url), "-c", config, *fleet, status=1)
    assert row["max_ms"] > 300  # 40 writes of 10 ms each, all due within 40 ms.
    assert row["headroom"] < 1
    assert "waited longer than Salt's timeout" in row["answer"]
    assert not any((tmp_path / "cache").iterdir())


@pytest.fixture
def history(tmp_path):
    """An hour of four minions. The busiest moment has a highstate, and one scheduled job each."""
    minions = [f"{SECRET}{number}" for number in range(4)]
    state = {"result": True, "changes": {}, "comment": "", "__sls__": SECRET}
    states = {f"file_|-{SECRET}_|-/{n}_|-managed": state | {"__run_num__": n} for n in range(12)}
    now = 1_700_000_000
    with Cache(f"file://{tmp_path}/source", clock=lambda: now) as cache:
        for function, value in (("test.ping", True), ("state.apply", states)):
            now += 3600
            jid = cache.new_jid()
            cache.save_load(jid, {"cmd": "publish", "fun": function, "user": SECRET}, minions)
            for minion in minions:
                cache.save_return({"jid": jid, "id": minion, "fun": function, "return": value})
        for minion in minions:
            scheduled = {"fun": "mine.update", "schedule": SECRET, "return": SECRET}
            cache.save_return({"jid": cache.new_jid(), "id": minion, **scheduled})
    return tmp_path / "source"


@pytest.mark.parametrize("minions", [2, 4, 22])
def test_a_replay_is_of_the_busiest_stretch_scaled_to_the_minions(minions, history, fresh_url):
    words = () if minions == 4 else ("--minions", minions)
    row = answer(fresh_url("file"), "--replay", f"file://{history}", *words)
    assert (row["workload"], row["count"], row["lost"]) == ("replay", 2 * minions, 0)
    assert f"A highstate's {minions} returns" in row["answer"]
    assert "1h of history" in row["answer"]


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_replay_changes_no_source_and_leaves_nothing_of_it(backend, history, tmp_path):
    before, work = contents(history), tmp_path / "work"
    work.mkdir()
    words = ("--replay", f"file://{history}", "--report", work / "page", "--out", "json")
    done = jobcache("bench", f"{backend}://{work}/jobs", *words, env={"TMPDIR": str(work)})
    assert done.returncode == 0
    assert contents(history) == before
    assert SECRET not in done.stdout + done.stderr and str(history) not in done.stdout
    assert not list(work.glob("jobcache-bench-*"))
    for path, left in contents(work).items():
        # The store's feed may still name the minions.
        assert not re.search(SECRET.encode() + rb"(?![0-3])", left), path
        assert b"\x28\xb5\x2f\xfd" not in left, path  # Nor anything that zstd has packed.


def test_an_interrupt_removes_the_copy_of_the_source(tmp_path):
    words = [COMMAND, "bench", f"file://{tmp_path}/jobs", "--replay", "-"]
    environment = clean_environment(TMPDIR=str(tmp_path))
    with subprocess.Popen(words, env=environment, stdin=subprocess.PIPE) as bench:
        wait_until(lambda: list(tmp_path.iterdir()), "the copy")
        bench.send_signal(signal.SIGINT)
    assert bench.returncode == -signal.SIGINT
    assert list(tmp_path.iterdir()) == []


def test_salts_own_caches_can_be_replayed(fresh_url, tmp_path):
    database = fresh_url("postgres")
    Postgres.sql(database, gzip.decompress((DATA / "pgjsonb-3007.sql.gz").read_bytes()).decode())
    for source in ([unpack_local_cache(tmp_path)], [database, "--from", "pgjsonb"]):
        row = answer(fresh_url("file"), "--replay", *source, "--duration", "100ms")
        assert row["count"] > 0 and row["room_bytes"] > 0
