"""What counts as failed, missing, pending or killed, and which run is a minion's latest."""

import shlex
import sqlite3
import subprocess

import pytest

from support.paths import COMMAND
from support.stories import Master, a_return, objects, state

DRY = [{"__kwarg__": True, "test": True}]
BUSY = ['The function "state.apply" is running as PID 7 and was started at noon with jid 1']


def status(master, jid, **more):
    (row,) = master.cache.status(jid, **more)
    return row


@pytest.mark.parametrize(
    "target, missing",
    [
        ("L@a,typo", ["typo"]),
        (["L@a,typo", "or", "db*"], ["typo"]),
        ("( L@a,typo or G@os:Debian ) and not L@b", ["typo"]),
        ("L@a,typo,b and not b*", ["typo"]),
        ("* and not L@typo", []),
        ("a not ( L@typo or L@b )", []),
        ("L@a,b and G@os:Debian", []),  # b may be known, and run something else.
        ("( " * 5000 + "L@a,typo", []),
    ],
    ids=range(8),
)
def test_a_name_that_a_compound_target_surely_means_is_expected(master, target, missing):
    master.run("job", {"a": True}, tgt=target, tgt_type="compound")
    assert status(master, "job")["missing"] == missing
    assert len(master.cache.jobs(minion="typo")) == len(missing)


@pytest.mark.parametrize(
    "function, value",
    [
        ("runner.state.orchestrate_single", {"m": state("x", False)}),
        ("runner.state.orchestrate_high", {"m": ["Rendering failed"]}),
        ("runner.state.orch", {"data": {"m": state("x", False)}}),
        ("runner.state.orchestrate_show_sls", {"m": ["No matching sls found"]}),
        ("runner.manage.up", "\nPassed invalid arguments: up() got an unexpected keyword"),
    ],
)
def test_a_runner_that_salt_calls_a_success_is_judged_by_its_result(master, function, value):
    master.run_runner("job", function, value)
    assert status(master, "job")["state"] == "failed"


@pytest.mark.parametrize(
    "function, value",
    [
        ("test.ping", "ssh: connect to host h port 22: Connection refused"),
        ("state.apply", {"return": ["Rendering failed"], "retcode": 0}),
    ],
)
def test_a_salt_ssh_host_that_ran_nothing_failed(master, function, value):
    master.cache.save_return({"jid": "job", "id": "h", "fun": function, "return": value})
    assert status(master, "job")["failed"] == ["h"]


@pytest.mark.parametrize(
    "function, arguments, value, kind",
    [
        ("state.apply", [], state("x"), "highstate"),
        ("state.apply", ["saltenv=dev", {"test": False}], state("x"), "highstate"),
        ("state.highstate", [], ["Rendering failed"], "highstate"),
        ("state.highstate", [], state("x", None) | state("y", False), "highstate"),
        (["test.ping", "state.apply"], [[], []], {"state.apply": state("x")}, "highstate"),
        ("state.apply", ["nginx"], state("x"), "sls"),
        ("state.apply", [{"__kwarg__": True, "mods": "nginx"}], state("x"), "sls"),
        ("state.apply", DRY, state("x"), "dry"),
        ("state.highstate", [True], state("x", False), "dry"),
        ("state.apply", ["mock=True"], state("x"), "dry"),
        ("state.test", [], state("x"), "dry"),
        ("state.apply", [], state("x", None), "dry"),
        ("state.show_top", [], {"base": ["web"]}, "show"),
        ("state.apply", [], BUSY, "refused"),
        ("cmd.run", ["test=True"], "", "other"),
    ],
)
def test_only_a_real_highstate_is_the_latest_one(master, function, arguments, value, kind):
    master.run("before", {"a": state("x", False)}, "state.highstate")
    master.publish("job", ["a"], function, arg=arguments)
    master.answer("job", "a", value, fun_args=arguments)
    assert master.cache.returns("job")[0]["kind"] == kind
    (latest,) = master.cache.latest(highstate=True)
    assert latest["jid"] == ("job" if kind == "highstate" else "before")


def test_a_dry_run_is_pending_everywhere_and_drift_can_fail_it(master):
    states = state("x", None, {"diff": "+"}) | state("y", True, {"diff": "+"}) | state("z")
    master.publish("dry", ["a"], "state.apply", arg=DRY)
    master.answer("dry", "a", states, fun_args=DRY)
    master.run("real", {"b": state("x", changes={"diff": "+"})}, "state.apply")
    master.run("clean", {"b": state("x")}, "state.apply")

    assert master.cache.latest()[0]["states"] == {"ok": 1, "changed": 0, "failed": 0, "pending": 2}
    assert [each["result"] for each in master.cache.summary("dry")[0]["states"]] == ["pending"] * 2
    for command in ("show", "summary", "status"):
        text = master.command(command, "dry").stdout
        assert "pending" in text and "  changed" not in text
    assert "PENDING" in master.command("latest").stdout
    assert master.command("status", "dry", "real").returncode == 0
    for jid, code in {"dry": 1, "real": 1, "clean": 0}.items():
        assert master.command("wait", jid, "--fail-on-changes").returncode == code


def test_a_killed_minion_has_failed_and_is_not_waited_for(url, fresh_url):
    master = Master(url)
    master.publish("job", ["a", "b", "c", "d"], "test.sleep")
    master.answer("job", "c")
    said = {minion: "Signal 9 sent to job job at pid 7" for minion in "ac"}
    master.run("kill", said | {"b": ""}, "saltutil.kill_job")
    master.run("stop", {"b": "Signal 19 sent to job job at pid 7"}, "saltutil.signal_job")
    master.run("all", {"d": ["Signal 15 sent to job job at pid 7"]}, "saltutil.term_all_jobs")
    assert status(master, "job")["missing"] == ["b"]
    master.answer("job", "b")

    (row,) = master.cache.wait("job")
    assert (row["state"], row["killed"], row["failed"]) == ("failed", ["a", "d"], ["a", "d"])
    assert "killed" in master.command("status", "job").stdout
    assert master.cache.summary("job")[-1]["outcome"] == "killed"
    assert master.cache.jobs(failed=True)[0]["counts"]["failed"] == 2
    assert master.cache.active() == []
    copy = Master(fresh_url("file"))
    assert copy.command("import", url).returncode == 0
    assert status(copy, "job") == row


@pytest.mark.parametrize("order", [1, -1])
def test_a_whole_return_beats_a_trimmed_copy_without_a_conflict(url, order):
    master = Master(url)
    master.publish("job", ["a"], "cmd.run_all")
    for output in ["x" * 2000, "VALUE_TRIMMED"][::order]:
        master.now += 1
        master.answer("job", "a", {"stdout": output})
    assert master.cache.returns("job")[0]["return"] == {"stdout": "x" * 2000}
    assert status(master, "job")["state"] == "succeeded"
    master.answer("job", "a", {"stdout": "another"})
    assert status(master, "job")["conflicting"] == ["a"]


@pytest.mark.parametrize("kind", [1, 2, 3, 5])
def test_a_job_with_a_damaged_record_never_succeeds(tmp_path, kind):
    master = Master(f"sqlite://{tmp_path}/jobs.db")
    master.run("job", {"a": True})
    if kind == 5:
        master.answer("job", "a", "differs")
    (tmp_path / "backup").write_text(master.command("export").stdout)
    master.cache.close()
    with sqlite3.connect(tmp_path / "jobs.db") as database:
        database.execute("UPDATE facts SET summary = x'0102030400c0' WHERE kind = ?", [kind])
    database.close()
    master = Master(master.url)
    master.run("sound", {"a": True})

    row, sound = master.cache.status("job", "sound", expect="a")
    assert (row["state"], row["damaged"], sound["state"]) == ("incomplete", True, "succeeded")
    assert any("damaged" in note for note in row["notes"])
    assert [job["jid"] for job in master.cache.jobs(incomplete=True)] == ["job"]
    if kind in (2, 5):
        master.command("verify", "--repair")
        assert status(master, "job", expect="a")["state"] != "succeeded"
        master.command("import", tmp_path / "backup")
        assert not status(master, "job")["damaged"]


def test_no_damage_to_a_conflict_in_a_log_turns_its_job_green_or_harms_another(tmp_path):
    master = Master(f"file://{tmp_path}/jobs")
    master.run("job1", {"a": "first"})
    (log,) = (tmp_path / "jobs").glob("*.log")
    begin = log.stat().st_size
    master.answer("job1", "a", "second")
    end = log.stat().st_size
    master.run("job2", {"a": True})
    master.cache.close()
    sound = log.read_bytes()
    assert end > begin
    for at in range(begin, end):
        log.write_bytes(sound[:at] + bytes([sound[at] ^ 3]) + sound[at + 1:])
        with Master(master.url).cache as cache:
            one, other = cache.status("job1", "job2")
        assert (one["state"], one["damaged"], other["state"]) == ("incomplete", True, "succeeded")


def test_a_run_dated_in_the_future_hides_no_later_one(master):
    master.now += 365 * 86400
    for number in range(40):
        master.run(f"ahead{number}", {"a": True, "b": True})
    master.now -= 365 * 86400
    master.run("later", {"a": True})
    assert [row["jid"] for row in master.cache.latest()] == ["later", "ahead39"]


def test_jobs_are_listed_by_origin_with_their_schedule(master):
    master.run("published", {"a": True})
    master.cache.save_return(a_return("nightly", "a", schedule="backup", tgt="a", tgt_type="glob"))
    assert [job["jid"] for job in master.cache.jobs(origin="published")] == ["published"]
    assert "backup" in master.command("jobs", "--origin", "scheduled").stdout
    done = master.command("jobs", "--origin", "schedule")
    assert done.returncode == 2 and "scheduled" in done.stderr


def test_retry_quotes_for_the_shell_and_for_salt(master):
    named = {"__kwarg__": True, "env": {"v": "1"}, "stdin": "a\nb", "timeout": 1e20}
    arguments = ["echo 'it' $(id); ls *", "007", "true", "-n", "#1", named]
    master.publish("job", ["a", "b", "c"], "cmd.run", arg=arguments)
    master.answer("job", "a")
    master.answer("job", "b", retcode=1)
    done = master.command("retry", "job")
    assert done.returncode == 0
    assert shlex.split(done.stdout) == [
        *["salt", "-L", "b,c", "cmd.run", arguments[0], '"007"', '"true"', '"-n"', '"\\u00231"'],
        *['env={"v":"1"}', 'stdin="a\\nb"', "timeout=1.0e+20"],
    ]


def test_retry_prints_no_command_that_would_be_wrong(fresh_url):
    master = Master(fresh_url("file"), redact=["password"])
    master.publish("secret", ["a"], "user.add", arg=["password=x"])
    master.publish("comma", ["a,b"])
    master.run("fine", {"a": True})
    master.run_runner("runner", "runner.manage.up", success=False)
    cases = [("secret", 2, "redacted"), ("comma", 2, "a,b"), ("runner", 2, "master")]
    for jid, code, why in [*cases, ("fine", 0, "no minion"), ("absent", 4, "no job")]:
        done = master.command("retry", jid)
        assert (done.returncode, done.stdout) == (code, "") and why in done.stderr


@pytest.mark.parametrize("form", ["table", "yaml", "json"])
def test_what_show_prints_of_a_deep_return_does_not_grow_with_its_depth(master, form):
    value = [0] * 20_000
    for _ in range(250):
        value = {"k": [value]}
    master.run("deep", {"a": value})
    words = [COMMAND, "--url", master.url, "show", "deep", f"--out={form}"]
    printed = subprocess.run(words, capture_output=True, check=True).stdout
    assert printed.count(b"0") >= 20_000 and len(printed) < 100_000
    assert form != "json" or objects(printed.decode())
