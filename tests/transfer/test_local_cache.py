"""Importing the folders of Salt's local_cache."""

import datetime
import os
import shutil

import msgpack
import pytest
from support import replay
from support.command import jobcache
from support.moving import (
    as_text,
    assert_same,
    everything_in,
    export_of,
    import_into,
    local_job,
    master_config,
    records_of,
    tally,
    unpack_local_cache,
)
from support.stories import objects

import jobcache as library

JID = "20200301120000000001"
START = datetime.datetime(2020, 3, 1, 12, tzinfo=datetime.timezone.utc).timestamp()
LOAD = {"cmd": "publish", "jid": JID, "fun": "test.echo", "arg": ["hi"], "tgt": "*", "user": "ann"}
DONE = {"return": "hi", "retcode": 0, "success": True}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return unpack_local_cache(tmp_path_factory.mktemp("cachedir"))


@pytest.fixture
def store(fresh_url):
    return fresh_url("file")


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_the_recorded_folder_gives_the_answers_of_local_cache(url, recorded):
    (expected,) = replay.read("local_cache-3007.expected.msgpack")
    for jid, load in expected["get_load"].items():
        expected["get_load"][jid] = load = without(load, "key", "token", "return")
        if "kwargs" in load:
            load["kwargs"] = without(load["kwargs"], "token", "password")

    report = import_into(url, recorded)
    assert (report["imported"], report["skipped"]) == (tally(67, 82), 0)
    answers = replay.answers(replay.load_returner(url))
    for function, by_jid in replay.as_screened(expected).items():
        assert sorted(answers[function]) == sorted(by_jid)
        for jid, answer in by_jid.items():
            assert as_text(answers[function][jid]) == as_text(answer), (function, jid)


def test_a_second_import_adds_nothing_and_neither_changes_the_source(store, recorded):
    source = snapshot(recorded)
    import_into(store, recorded)
    first = everything_in(store)
    report = import_into(store, recorded.parent)
    assert (report["imported"], report["already_there"]) == (tally(), tally(67, 82))
    assert_same(everything_in(store), first)
    assert snapshot(recorded) == source


@pytest.mark.parametrize("order", ["abc", "cba"])
def test_three_partial_folders_merge_into_the_complete_job(url, tmp_path, order):
    minions = ["web-a", "web-b", "web-c"]
    local_job(tmp_path / "a", JID, {".load.p": LOAD, ".minions.p": minions, "web-a/return.p": DONE})
    for master in "bc":
        # A master that did not publish the job takes the first return for its load.
        load = {"cmd": "_return", "id": f"web-{master}", "jid": JID, "fun": "test.echo"} | DONE
        files = {".load.p": load, f"web-{master}/return.p": DONE, "web-a/return.p": DONE}
        local_job(tmp_path / master, JID, files)
    for master in order:
        import_into(url, tmp_path / master)

    done = jobcache("--url", url, "--out", "json", "status", JID)
    (status,) = objects(done.stdout)
    assert (done.returncode, status["expected"], status["succeeded"]) == (0, minions, minions)
    assert replay.load_returner(url).get_load(JID) == LOAD | {"Minions": minions}


def test_all_that_is_readable_in_an_untidy_folder_is_taken_and_the_rest_is_named(store, tmp_path):
    jobs = tmp_path / "jobs"
    job = local_job(
        jobs,
        JID,
        {
            ".load.p": LOAD,
            ".minions.p": ["bare", "east"],
            ".minions.east.p": ["far"],
            ".minions.west.p": {"not": "a list"},
            "bare/return.p": {"os": "Debian"},
            "false/return.p": False,
            "far/return.p": DONE,
            "far/out.p": b"\xa9high",
            "latin/return.p": b"\x81\xa6return\xa4caf\xe9",
            os.fsdecode(b"caf\xe9/return.p"): DONE,
            "empty/return.p": b"",
            "cut/return.p": msgpack.packb(DONE)[:-3],
            "unfinished/return.p": None,
            "notes.txt": b"stray",
            "endtime": b"2020, Ma",
        },
    )
    os.mkfifo(job / ".minions.pipe.p")
    local_job(jobs, "no-list", {".load.p": LOAD | {"jid": "no-list"}, "a/return.p": 1}, "md5")
    local_job(jobs, "no-load", {"a/return.p": 2}, "sha512")
    bad = local_job(jobs, "bad-load", {".load.p": b"\x85\xa3fun", "a/return.p": 3}, "sha1")
    local_job(jobs, "no-jid", {"jid": None, ".load.p": LOAD | {"jid": "no-jid"}, "a/return.p": 4})
    nameless = local_job(jobs, "nameless", {"jid": b"", "a/return.p": 5})
    reserved = local_job(jobs, "reserved", {})
    (jobs / "README").write_text("stray")
    (job.parent / "core").write_text("stray")

    report = import_into(store, jobs, status=1)
    named = [line for line in report["stderr"].splitlines() if "skipped" in line]
    reasons = dict(line.removeprefix("jobcache: skipped ").split(": ", 1) for line in named)
    wanted = {
        job / ".minions.west.p": "no list of minions",
        job / ".minions.pipe.p": "not a regular file",
        job / "far/out.p": "cut short",
        job / "empty/return.p": "empty",
        job / "cut/return.p": "cut short",
        job / "unfinished": "no return.p",
        job / "notes.txt": "nothing of that name",
        job / "endtime": "is not like",
        bad / ".load.p": "cut short",
        nameless: "names its job",
        reserved: "no load and no return",
        jobs / "README": "no folder of jobs",
        job.parent / "core": "no job's folder",
    }
    assert sorted(reasons) == sorted(map(str, wanted))
    assert all(why in reasons[str(path)] for path, why in wanted.items()), reasons
    assert (report["imported"], report["skipped"]) == (tally(5, 9), len(wanted))

    lines = records_of(store)
    results = [(x["jid"], x["minion"], x["data"]["return"]) for x in lines if "succeeded" in x]
    assert sorted(results, key=repr) == sorted(
        [
            (JID, "bare", {"os": "Debian"}),
            (JID, "false", False),
            (JID, "far", "hi"),
            (JID, "latin", {"$text": "Y2Fm6Q=="}),
            (JID, {"$bytes": "Y2Fm6Q=="}, "hi"),
            ("no-list", "a", 1),
            ("no-load", "a", 2),
            ("bad-load", "a", 3),
            ("no-jid", "a", 4),
        ],
        key=repr,
    )
    returner = replay.load_returner(store)
    assert returner.get_load(JID)["Minions"] == ["bare", "east", "far"]
    assert returner.get_jids()["no-list"]["User"] == "ann"
    assert library.Cache(store).status(JID)[0]["expected"] == ["bare", "far"]


def times_of_returns(url):
    return {x["minion"]: x["time"] for x in records_of(url) if x["kind"] == "return"}


def test_a_return_keeps_the_time_of_its_file(store, tmp_path):
    job = local_job(tmp_path, JID, {".load.p": LOAD, "a/return.p": DONE, "b/return.p": DONE})
    for path, seconds in {".load.p": 0, "a/return.p": 2, "b/return.p": 3 * 86400}.items():
        os.utime(job / path, (START + seconds,) * 2)
    import_into(store, tmp_path)
    assert times_of_returns(store) == {
        "a": "2020-03-01T12:00:02.000000Z",
        "b": "2020-03-04T12:00:00.000000Z",
    }
    assert library.Cache(store).jobs()[0]["started"] == "2020-03-01T12:00:00.000001Z"


@pytest.mark.parametrize(
    "end, time", [(None, "12:00:00.000001"), (b"2020, Mar 01 12:00:09.000000", "12:00:09.000000")]
)
def test_a_folder_copied_without_its_times_still_has_its_age(store, tmp_path, end, time):
    local_job(tmp_path, JID, {".load.p": LOAD, "a/return.p": DONE, "endtime": end})
    import_into(store, tmp_path)
    assert times_of_returns(store) == {"a": f"2020-03-01T{time}Z"}


def test_the_warning_names_the_rules_if_they_may_be_what_expires_the_jobs(store, tmp_path):
    local_job(tmp_path / "jobs", JID, {".load.p": LOAD, "a/return.p": DONE})
    rules = {"jobcache.rules": [{"function": "*", "keep": "5m"}]}
    config = master_config(tmp_path / "ruled", store, keep_jobs_seconds=0, **rules)
    assert "the keep of their rules" in import_into(config, tmp_path / "jobs")["stderr"]


def test_it_warns_only_if_the_retention_would_expire_the_jobs_at_once(store, tmp_path):
    local_job(tmp_path / "jobs", JID, {".load.p": LOAD, "a/return.p": DONE})
    forever = master_config(tmp_path / "forever", store, keep_jobs_seconds=0)
    assert import_into(forever, tmp_path / "jobs")["stderr"] == ""
    brief = master_config(tmp_path / "brief", store)
    warning = import_into(brief, tmp_path / "jobs")["stderr"]
    assert "1 of the jobs" in warning and "keep_jobs_seconds" in warning
    assert jobcache("-c", brief, "expire").returncode == 0
    assert export_of(store, "--since", "2000-01-01") == ""


def test_credentials_and_redacted_values_never_reach_the_store(store, tmp_path):
    load = LOAD | {"key": "SECRET", "kwargs": {"token": "SECRET"}, "arg": ["password=SECRET"]}
    result = {"return": {"db_password": "SECRET", "port": 5432}}
    local_job(tmp_path / "jobs", JID, {".load.p": load, "a/return.p": result})
    config = master_config(tmp_path / "etc", store, **{"jobcache.redact": ["*password*"]})
    import_into(config, tmp_path / "jobs")
    exported = export_of(store)
    assert "SECRET" not in exported and '"port":5432' in exported


def test_a_folder_without_jobs_is_refused_unless_it_is_an_empty_cache(store, tmp_path):
    (tmp_path / "minions").mkdir()
    done = jobcache("--url", store, "import", tmp_path)
    assert done.returncode == 2 and "holds no local_cache jobs" in done.stderr
    (tmp_path / "jobs").mkdir()
    assert import_into(store, tmp_path)["imported"] == tally()
    shutil.rmtree(tmp_path / "jobs")
    done = jobcache("--url", store, "import", tmp_path / "jobs")
    assert done.returncode == 2 and "No such file" in done.stderr
