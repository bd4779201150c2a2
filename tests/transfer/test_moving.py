"""Moving between backends, directly and through an export."""

import json
import os
import re
import subprocess

import msgpack
import pytest
from support import replay
from support.command import clean_environment, jobcache
from support.daemon import free_port, wait_until
from support.moving import (
    assert_same,
    everything_in,
    export_of,
    import_into,
    master_config,
    records_of,
    tally,
    unpack_local_cache,
)
from support.paths import COMMAND
from support.steady import SteadyWriter
from support.stories import NOON, Master, a_return, iso, objects, state

import jobcache as library

ODD = {
    "bytes": b"\x00\xff",
    "numbers": [float("nan"), float("inf"), -0.0, 1.0, 1e300, 2**64 - 1, -(2**63)],
    "keys": {1: "one", None: 2, b"raw": 3, 1.5: 4},
    "ext": [msgpack.ExtType(78, b"20260101T12:00:00.000005"), msgpack.ExtType(5, b"\x01")],
    "like a tag": [{"$bytes": "AA=="}, {"$map": []}],
    "text": "a\0b\r\n\u2028\x85",
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A file store with the recorded calls and a record of every kind."""
    url = f"file://{tmp_path_factory.mktemp('history')}/jobs"
    replay.replay(replay.load_returner(url), replay.recorded_calls())
    master = Master(url, rules=[{"function": "state.*", "store": "outcome"}])
    master.publish("odd", ["a", "b", "east"], tgt="a,b,east,typo", tgt_type="list")
    master.cache.save_minions("odd", ["far"], syndic="east")
    master.answer("odd", "a", ODD)
    master.now += 1
    master.answer("odd", "a", "a conflict")
    master.cache.save_return(msgpack.packb(a_return("odd", "b", 0.5), use_single_float=True))
    master.run("withheld", {"a": state("x") | state("y", False)}, "state.apply")
    master.run("large", {f"m{n}": os.urandom(1 << 20) for n in range(5)})
    return url


def test_a_history_survives_every_backend_and_an_export(history, fresh_url, tmp_path):
    answers, lines = everything_in(history), export_of(history)
    source = history
    for kind in ["sqlite", "postgres", "redis"]:
        store = fresh_url(kind)
        import_into(store, source)
        source = store
    assert_same(everything_in(source), answers)
    (tmp_path / "export").write_text(export_of(source))
    last = fresh_url("file")
    import_into(last, tmp_path / "export")
    assert_same(everything_in(last), answers)
    assert_same(export_of(last), lines)

    kinds = {"load", "minions", "return", "event", "conflict", "end_time", "nocache"}
    assert {line["kind"] for line in objects(lines)[1:-1]} == kinds
    assert import_into(last, history)["imported"] == tally()
    assert_same(export_of(last), lines)  # No repeat became a conflict.


def test_an_import_killed_halfway_and_run_again_ends_the_same(url, fresh_url, tmp_path):
    source = fresh_url("file")
    master = Master(source)
    for job in range(10):
        master.run(f"job{job}", {f"m{n}": [job, n] for n in range(250)})
    lines = export_of(source)

    def stored():
        done = jobcache("--url", url, "export")
        return done.stdout.count("\n") if done.returncode == 0 else 0

    # It cannot finish first: half of its input is held back.
    command = [COMMAND, "--url", url, "import", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=clean_environment()) as process:
        process.stdin.write(lines[: len(lines) // 2].encode())
        process.stdin.flush()
        wait_until(stored, "the first batch")
        process.kill()
    assert 0 < stored() < lines.count("\n")

    (tmp_path / "export").write_text(lines)
    report = import_into(url, tmp_path / "export")
    new, old = report["imported"]["returns"], report["already_there"]["returns"]
    assert new > 0 and old > 0 and new + old == 2500
    assert_same(export_of(url), lines)


def test_an_export_spells_what_json_lacks_as_documented(history):
    lines = records_of(history, "--target", "a,b,east,typo")
    line = next(line for line in lines if line["kind"] == "return")
    assert {key: line[key] for key in ["jid", "minion", "function", "succeeded", "time"]} == {
        "jid": "odd",
        "minion": "a",
        "function": "test.ping",
        "succeeded": True,
        "time": iso(NOON + 1),
    }
    value = line["data"]["return"]
    assert value["bytes"] == {"$bytes": "AP8="}
    assert value["numbers"][:2] == [{"$float": "nan"}, {"$float": "inf"}]
    assert value["keys"]["$map"][0] == [1, "one"]
    assert value["ext"][1] == {"$ext": [5, "AQ=="]}


def test_an_export_takes_the_filters_of_jobs(fresh_url):
    master = Master(fresh_url("sqlite"), step=3600)
    master.run("one", {"web01": True})
    master.cache.save_events([{"tag": "early", "data": {}}])
    master.publish("two", ["db01"], "cmd.run")
    master.answer("two", "db01", "no", 1)
    master.run("probe", {"db01": {}}, "saltutil.find_job")
    master.cache.save_events([{"tag": "late", "data": {}}])

    def names(*filters):
        lines = records_of(master.url, *filters)
        return list(dict.fromkeys(line.get("jid") or line["tag"] for line in lines))

    assert names() == ["one", "two", "probe", "early", "late"]
    assert names("--failed") == names("--function", "cmd.*") == ["two"]
    assert names("--minion", "db01") == ["two", "probe"]
    assert names("--since", iso(NOON + 7200)) == ["two", "probe", "late"]
    assert names("--until", iso(NOON + 3600)) == ["one", "early"]


def test_an_edited_line_is_imported_as_edited(history, fresh_url, tmp_path):
    lines = records_of(history, "--target", "a,b,east,typo")
    (line,) = [line for line in lines if "msgpack" in line]
    line["data"]["return"] = "edited"
    (tmp_path / "line").write_text(json.dumps(line))
    store = fresh_url("file")
    assert import_into(store, tmp_path / "line")["imported"] == tally(1, 1)
    assert replay.load_returner(store).get_jid("odd")["b"]["return"] == "edited"


def test_a_move_applies_the_redaction_of_the_new_store(fresh_url, tmp_path):
    master = Master(fresh_url("file"))
    master.run("job", {"a": {"password": "SECRET"}}, arg=["password=SECRET"])
    master.cache.save_events([{"tag": "t", "data": {"password": "SECRET"}}])
    store = fresh_url("file")
    config = master_config(tmp_path, store, **{"jobcache.redact": ["password"]})
    assert import_into(config, master.url)["imported"] == tally(1, 1, 1)
    assert export_of(store) == export_of(master.url).replace("SECRET", "*" * 10)


def test_the_lines_of_a_jsonl_mirror_can_be_imported(fresh_url, tmp_path):
    sink = f"jsonl://{tmp_path}/jobs.jsonl"
    master = Master(fresh_url("file"), cachedir=str(tmp_path), mirrors=[sink])
    master.run("job", {"a": 1, "b": 2})
    master.cache.drain()
    store = fresh_url("file")
    assert import_into(store, tmp_path / "jobs.jsonl")["imported"] == tally(1, 2)
    assert list(library.Cache(store).returns("job")) == list(master.cache.returns("job"))


def test_a_source_that_is_missing_or_the_store_itself_is_refused(history, fresh_url, tmp_path):
    done = jobcache("--url", history, "import", history)
    assert done.returncode == 2 and "the store itself" in done.stderr
    done = jobcache("--url", fresh_url("file"), "import", f"sqlite://{tmp_path}/typo.db")
    assert done.returncode == 2 and "there is no job cache" in done.stderr
    assert not list(tmp_path.iterdir())


def test_an_import_and_a_verify_run_beside_a_live_master(fresh_url, tmp_path):
    store = fresh_url("file")
    with SteadyWriter(store, tmp_path, timeout=30) as master:
        master.advance()
        report = import_into(store, unpack_local_cache(tmp_path / "old"))
        assert jobcache("--url", store, "verify").returncode == 0
        master.advance()
    assert report["imported"] == tally(67, 82)
    assert not master.refused
    assert library.Cache(store).stats()["returns"] == len(master.acknowledged) + 82


def test_an_export_says_that_it_lacks_what_waits_in_the_spool(history, tmp_path):
    config = master_config(tmp_path, history)
    down = f"redis://127.0.0.1:{free_port()}"
    with library.Cache(down, cachedir=str(config / "cache")) as cache:
        cache.save_return(a_return("waiting", "a"))
    done = jobcache("-c", config, "export", "--user", "nobody")
    assert done.returncode == 1 and "jobcache drain" in done.stderr


def test_progress_is_shown_on_a_terminal(history, fresh_url):
    ours, theirs = os.openpty()
    command = [COMMAND, "--url", fresh_url("file"), "import", history]
    environment = clean_environment(TERM="xterm")
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert re.search(rb"Jobs: \d+ +Returns and events: \d+", terminal.read(4096))


def test_a_return_with_a_key_named_minions_gains_no_list_of_minions(fresh_url, tmp_path):
    master = Master(fresh_url("file"))
    master.answer("job", "a", Minions=["b"])
    (tmp_path / "export").write_text(export_of(master.url))
    store = fresh_url("file")
    import_into(store, tmp_path / "export")
    assert export_of(store) == export_of(master.url)
