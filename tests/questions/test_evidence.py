"""What a verdict rests on, and that every reader gives the same one."""

import json
import random
import shlex
import subprocess
import sys

import pytest

from support.paths import COMMAND, DATA
from support.stories import NOON, Master, a_return, objects, state

QUEUE = ["deploy", {"__kwarg__": True, "queue": True}]
LONG = "x" * 3000


def status(master, jid, **more):
    (row,) = master.cache.status(jid, **more)
    return row


def jid_at(second):
    """A jid drawn so long after NOON."""
    return f"2026010112{second // 60:02}{second % 60:02}000000"


def live_through(master, case):
    for step in json.loads((DATA / "cases" / f"{case}.json").read_text())["steps"]:
        if step["call"] == "save_load":
            master.cache.save_load(step["jid"], step["load"], step["minions"])
        else:
            master.cache.save_return(step["load"])


@pytest.mark.parametrize(
    "function, value",
    [
        ("state.apply", {}),
        ("state.sls", ""),
        ("state.run_request", {}),
        ("transactional_update.apply", True),
        (["test.ping", "state.apply"], {"test.ping": True, "state.apply": {}}),
        (["state.sls", "state.apply"], {"state.sls": state("x")}),
        (["state.sls", "state.apply"], [state("x"), {}]),
    ],
)
def test_a_state_function_without_states_fails(master, function, value):
    master.run("job", {"a": value}, function)
    assert status(master, "job")["failed"] == ["a"]


def test_a_disabled_highstate_is_refused(master):
    live_through(master, "highstate-disabled")
    (answer,) = master.cache.returns("20261225100002000002")
    assert (answer["kind"], answer["succeeded"]) == ("refused", False)


@pytest.mark.parametrize(
    "function, arguments, value, kind",
    [
        ("state.run_request", [], state("x"), "sls"),
        ("state.request", [], state("x"), "dry"),
        ("transactional_update.apply", [], state("x"), "highstate"),
        ("my.wrapper", [], state("x"), "sls"),
        ("my.wrapper", ["test=True"], state("x"), "dry"),
        ("state.apply", ["test=TRUE"], state("x"), "dry"),
        ("state.apply", [{"__kwarg__": True, "Test": True}], state("x"), "dry"),
        ("state.apply", ["test=OFF"], state("x"), "highstate"),
        ("state.apply", [], state("x", None) | state("y"), "highstate"),
        ("state.apply", [], state("x", None) | state("y", None) | state("z", False), "dry"),
        ("state.apply", [{"pillar": {"a": LONG}, "test": True}], state("x"), "dry"),
        ("state.apply", ["web", {"pillar": {"a": LONG}}], state("x"), "sls"),
    ],
)
def test_the_kind_of_a_run_comes_from_its_job_and_its_states(
    master, function, arguments, value, kind
):
    master.run("job", {"a": value}, function, arg=arguments)
    assert master.cache.latest()[0]["kind"] == kind
    assert len(master.cache.latest(highstate=True)) == (kind == "highstate")


def test_a_state_id_may_hold_the_separator(master):
    live_through(master, "separator-in-id")
    (found,) = master.cache.summary("20261225100001000001")[0]["states"]
    assert (found["id"], found["name"]) == ("odd_|-id", "n")


@pytest.mark.parametrize(
    "arguments, in_time, killed",
    [
        (["job"], True, True),
        (["job"], False, False),
        (["job", "second"], True, True),
        ([{"__kwarg__": True, "jid": "job", "state_id": "first"}], True, False),
    ],
)
def test_a_run_that_a_soft_kill_stopped_is_killed(master, fresh_url, arguments, in_time, killed):
    master.publish("job", ["a"], "state.apply")
    steps = [
        lambda: master.publish("kill", ["a"], "state.soft_kill", arg=arguments),
        lambda: master.answer("job", "a", state("first")),
    ]
    for step in steps if in_time else steps[::-1]:
        step()
    row = status(master, "job")
    assert (row["exit_status"], row["killed"]) == ((1, ["a"]) if killed else (0, []))
    assert master.cache.returns("job", "a")[0]["succeeded"] != killed
    assert master.cache.history("a")[0]["succeeded"] != killed
    copy = Master(fresh_url("file"))
    assert copy.command("import", master.url).returncode == 0
    assert status(copy, "job") == row


def test_a_minion_cannot_kill_a_job_that_it_never_had(master):
    master.run("job", {"a": True})
    master.run("kill", {"b": "Signal 9 sent to job job at pid 7"}, "saltutil.kill_job")
    assert status(master, "job")["state"] == master.cache.jobs()[1]["state"] == "succeeded"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("retcode", [0, 1])
def test_a_trimmed_failure_conflicts_with_a_good_return_only(url, order, retcode):
    master = Master(url)
    master.publish("job", ["a"], "cmd.run")
    for value, code in [("VALUE_TRIMMED", 1), ("whole", retcode)][::order]:
        master.now += 1
        master.answer("job", "a", value, code)
    row = status(master, "job")
    assert (row["state"], row["conflicting"]) == ("failed", [] if retcode else ["a"])


def test_a_copy_that_is_trimmed_of_its_states_neither_succeeds_nor_fails(master):
    master.publish("job", ["a"], "state.apply")
    master.answer("job", "a", "VALUE_TRIMMED")
    row = status(master, "job")
    assert (row["exit_status"], row["failed"], master.cache.retry("job")) == (3, [], [])
    master.answer("job", "a", state("x"))
    assert status(master, "job")["exit_status"] == 0


def test_a_queued_run_under_a_new_jid_answers_its_job_and_outlives_that_jid(fresh_url):
    master = Master(fresh_url("file"), rules=[{"origin": "foreign", "keep": "5m"}])
    master.publish(jid_at(0), ["a"], "state.apply", arg=["other", QUEUE[1]])
    master.publish(jid_at(1), ["a"], "state.apply", arg=QUEUE)
    assert "queue=True" in status(master, jid_at(1))["notes"][0]
    master.answer(jid_at(2), "a", state("x"), fun="state.apply", fun_args=QUEUE)
    assert jid_at(1) in status(master, jid_at(2))["notes"][0]
    assert [run["jid"] for run in master.cache.history("a")] == [jid_at(1)]
    master.now = NOON + 3600
    master.cache.expire(keep="1d")
    other, row, stray = master.cache.status(jid_at(0), jid_at(1), jid_at(2))
    assert (other["state"], row["state"], stray["state"]) == ("incomplete", "succeeded", "unknown")
    assert row["inferred"] and master.cache.returns(jid_at(1))[0]["queued_as"] == jid_at(2)


@pytest.mark.parametrize("result", [True, False])
def test_a_queued_run_is_told_of_once(fresh_url, tmp_path, result):
    hook = {"url": f"jsonl://{tmp_path}/told.jsonl", "send": ["jobs"]}
    master = Master(fresh_url("file"), cachedir=str(tmp_path), mirrors=[hook])
    master.cache.drain()
    master.publish(jid_at(1), ["a"], "state.apply", arg=QUEUE)
    master.answer(jid_at(2), "a", state("x", result), fun="state.apply", fun_args=QUEUE)
    for _ in range(4):
        master.cache.drain()
        master.now += 3600
    (told,) = objects((tmp_path / "told.jsonl").read_text())
    assert (told["jid"], told["data"]["exit_status"]) == (jid_at(1), 0 if result else 1)


def test_the_reported_queued_run_ends_the_wait(master):
    live_through(master, "queued-run-new-jid")
    assert master.command("wait", "20261225100001000001", "--timeout", "2s").returncode == 0


def test_a_queued_run_that_fits_two_jobs_says_so_and_is_not_retried(fresh_url):
    master = Master(fresh_url("file"), rules=[{"origin": "foreign", "keep": "5m"}])
    for second in (0, 1):
        master.publish(jid_at(second), ["a"], "state.apply", arg=QUEUE)
    master.answer(jid_at(2), "a", state("x"), fun="state.apply", fun_args=QUEUE)
    master.now = NOON + 7200
    master.cache.expire(keep="1d")
    assert "told apart" in status(master, jid_at(2))["notes"][0]
    done = master.command("retry", jid_at(1))
    assert (done.returncode, done.stdout) == (3, "") and jid_at(2) in done.stderr


def test_a_resource_answers_under_its_own_id_and_the_excused_are_not_awaited(master, fresh_url):
    master.cache.save_roster("job", [], excused=["host"])
    master.publish("job", ["r1", "r2"], tgt=["host", "r1", "r2"], tgt_type="list")
    for resource in ("r1", "r2"):
        master.answer("job", "host", resource, resource_id=resource)
    row = status(master, "job")
    assert (row["state"], row["succeeded"]) == ("succeeded", ["r1", "r2"])
    copy = Master(fresh_url("file"))
    words = [COMMAND, "--url", copy.url, "import", "-"]
    subprocess.run(words, input=master.command("export").stdout, text=True, check=True)
    assert status(copy, "job") == row


def test_a_minion_without_cached_data_is_expected_and_the_cure_is_named(master):
    master.cache.save_roster("job", [], dropped=["b"], uncached=True)
    master.run("job", {"a": True}, tgt="os:Debian", tgt_type="grain")
    row = status(master, "job")
    assert row["missing"] == ["b"] and "saltutil.refresh_grains" in row["notes"][0]


def test_long_arguments_show_as_cut_and_show_gives_them(master):
    arguments = [LONG, {"__kwarg__": True, "metadata": {"ticket": "CHG-1"}}]
    master.run("long", {"a": ""}, "cmd.run", arg=arguments)
    master.run("short", {"a": ""}, "cmd.run", arg=arguments[1:])
    assert [job["arguments_cut"] for job in master.cache.jobs()] == [False, True]
    assert "[arguments cut]" in master.command("status", "long").stdout
    assert LONG in master.command("show", "long").stdout
    (row,) = objects(master.command("show", "long", "--arguments", "--out=json").stdout)
    assert row["arguments"] == arguments
    assert len(master.cache.jobs(metadata={"ticket": "CHG-*"})) == 2
    (found,) = master.cache.ask("salt.get_jids", metadata={"ticket": "CHG-1"})
    assert sorted(found) == ["long", "short"]


def test_wait_can_fail_at_the_first_failure(master):
    master.publish("job", ["a", "b"])
    assert master.command("wait", "job", "--fail-fast", "--timeout=0").returncode == 3
    master.answer("job", "a", retcode=1)
    done = master.command("wait", "job", "--fail-fast", "--out=json")
    assert (done.returncode, objects(done.stdout)[0]["missing"]) == (1, ["b"])
    assert master.command("wait", "job", "--fail-fast", "--ignore=a", "--timeout=0").returncode == 3


def test_retry_covers_a_whole_batch_in_slices_of_its_size(master):
    master.run("ping", dict.fromkeys("abcd", True), tgt="web*")
    for minion, retcode in (("a", 0), ("b", 1)):
        master.publish(minion, [minion], "cmd.run", arg=["deploy"], tgt=[minion], tgt_type="list")
        master.answer(minion, minion, "", retcode)
    assert master.command("retry", "b").stdout == "salt -L b cmd.run deploy\n"
    words = shlex.split(master.command("retry", "a", "--run").stdout)
    assert words == ["salt", "-L", "b,c,d", "cmd.run", "deploy", "--batch-size=1"]


def test_an_orchestration_says_that_it_has_steps_and_retries_them(master):
    master.publish("step", ["a", "b"], "cmd.run", arg=["deploy"])
    master.answer("step", "a")
    steps = {"salt_|-go_|-cmd.run_|-function": {"result": True, "__jid__": "step"}}
    master.run_runner("orch", "runner.state.orchestrate", {"data": {"master1": steps}})
    assert "--run" in status(master, "orch")["notes"][0]
    assert status(master, "orch", run=True)["notes"] == []
    assert master.command("retry", "orch", "--run").stdout == "salt -L b cmd.run deploy\n"


def test_failures_with_different_error_output_are_different_groups(master):
    def failure(text):
        return state("x", False, {"stderr": text}, "Command failed")

    errors = {"a": "disk full", "b": "disk full", "c": "no route"}
    master.run("job", {minion: failure(text) for minion, text in errors.items()}, "state.apply")
    assert [group["minions"] for group in master.cache.summary("job")] == [["a", "b"], ["c"]]
    lines = [line.strip() for line in master.command("summary", "job").stdout.splitlines()]
    assert [line for line in lines if line in errors.values()] == ["disk full", "no route"]


def test_a_summary_groups_huge_results_without_reading_them(master):
    size = 20_000_000
    master.run("job", {"a": "x" * size, "b": "x" * size, "c": "y" * size}, "cmd.run")
    groups = master.cache.summary("job")
    assert [(each["minions"], each["left_out"] // size) for each in groups] == [
        (["a", "b"], 1),
        (["c"], 1),
    ]
    peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    peak += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"

    def kilobytes(command):
        words = [sys.executable, "-c", peak, COMMAND, "--url", master.url, command, "job"]
        return int(subprocess.run(words, capture_output=True, check=True).stdout.split()[-1])

    assert kilobytes("summary") < kilobytes("status") + size / 1024


def a_history(master, rng, jid):
    """One job, with a few of the things that have a say in a verdict, in any order."""
    function = rng.choice(["test.ping", "state.apply"])
    good = state("x") if function == "state.apply" else True
    killed = f"Signal 9 sent to job {jid} at pid 7"

    def answer(minion, value=good, retcode=0):
        return lambda: master.cache.save_return(a_return(jid, minion, value, retcode, function))

    usual = [lambda: master.publish(jid, ["a", "b"], function), answer("a"), answer("b")]
    odd = [
        answer("b", retcode=1),
        answer("b", {}),
        answer("b", "VALUE_TRIMMED", rng.randrange(2)),
        answer("stranger", retcode=rng.randrange(2)),
        lambda: master.publish(jid, ["a"], "cmd.run"),
        lambda: master.cache.save_minions(jid, ["c"]),
        lambda: master.cache.save_roster(jid, [], excused=["b"]),
        lambda: master.cache.save_roster(jid, [], syndics="awaited"),
        lambda: master.cache.save_roster(jid, ["a", "b"], "*"),
        lambda: master.cache.set_nocache(jid),
        lambda: master.run(f"k{jid}", {rng.choice("bz"): killed}, "saltutil.kill_job"),
        lambda: master.publish(f"s{jid}", ["b"], "state.soft_kill", arg=[jid, rng.choice("xy")]),
    ]
    steps = [step for step in usual if rng.random() < 0.9] + rng.sample(odd, rng.randrange(3))
    rng.shuffle(steps)
    for step in steps:
        master.now += 1
        step()


def test_every_reader_gives_the_same_verdict(url, tmp_path):
    hook = {"url": f"jsonl://{tmp_path}/told.jsonl", "send": ["jobs"]}
    master = Master(url, cachedir=str(tmp_path), mirrors=[hook], abandon_after=1)
    master.cache.drain()
    rng = random.Random(23)
    for number in range(120):
        a_history(master, rng, f"job{number}")
    master.run("ping", {"a": True, "dead": True})
    listed = {job["jid"]: job for job in master.cache.jobs(limit=0, all=True)}
    statuses = master.cache.status(*listed)
    assert {row["state"] for row in statuses} == {"succeeded", "failed", "incomplete"}
    for _ in range(3):
        master.now += 60
        master.cache.drain()
    told = {line["jid"]: line["data"] for line in objects((tmp_path / "told.jsonl").read_text())}
    assert len(told) > 60
    for row in statuses:
        jid, counts = row["jid"], listed[row["jid"]]["counts"]
        assert listed[jid]["state"] == told.get(jid, row)["state"] == row["state"], jid
        grouped = {"succeeded": [], "failed": [], "missing": []}
        for group in master.cache.summary(jid):
            grouped[group["outcome"].replace("killed", "failed")] += group["minions"]
        for outcome, minions in grouped.items():
            assert (sorted(minions), len(minions)) == (row[outcome], counts[outcome]), jid
    for _ in range(2):  # From the jobs, and then from what upkeep has noted of them.
        found = {job["jid"] for job in master.cache.jobs(limit=0, all=True, incomplete=True)}
        assert found == {r["jid"] for r in statuses if r["exit_status"] == 3 and not r["nocache"]}
        found = {job["jid"] for job in master.cache.jobs(limit=0, all=True, failed=True)}
        assert found == {row["jid"] for row in statuses if row["failed"]}
        master.cache.upkeep()
    waited = master.cache.wait(*listed, timeout=0)
    assert [row["state"] for row in waited] == [row["state"] for row in statuses]
