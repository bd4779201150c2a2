"""Batches and orchestrations, judged whole."""

import pytest

from support.stories import Master, objects, state

WEB = ["a", "b", "c"]


def ping(master, jid, minions=WEB, dead=(), **fields):
    master.publish(jid, [*minions, *dead], **{"tgt": "web*"} | fields)
    for minion in minions:
        master.answer(jid, minion)


def slices(master, *jids, fun="cmd.run", **fields):
    """The first letter of each jid is its minion."""
    for jid in jids:
        master.run(jid, {jid[0]: state("x")}, fun, tgt=[jid[0]], tgt_type="list", **fields)


def run_of(master, jid, **more):
    (row,) = master.cache.status(jid, run=True, **more)
    return row


def members(row):
    return [job["jid"] for job in row["jobs"]]


def step(name, jid=None, function="state", result=True, **fields):
    fields |= {"result": result, "changes": {}} | ({"__jid__": jid} if jid else {})
    return {f"salt_|-{name}_|-{name}_|-{function}": fields}


def begin(master, jid, **arguments):
    master.now += 1
    load = {"id": "m", "tgt": "m", "fun": "runner.state.orchestrate", "arg": [jid, arguments]}
    master.cache.save_load(jid, load)


def end(master, jid, steps):
    master.run_runner(jid, "runner.state.orchestrate", {"data": {"m": steps}, "retcode": 0})


def test_a_batch_is_inferred_from_its_ping_and_held_to_it(master):
    ping(master, "ping")
    slices(master, "a1", "b1")
    assert run_of(master, "a1")["missing"] == ["c"]
    polls = []

    def go_on(progress):
        polls.append(progress)
        if len(polls) == 3:
            slices(master, "c1")

    (row,) = master.cache.wait("a1", run=True, on_progress=go_on)
    assert (row["state"], row["run"], row["inferred"]) == ("succeeded", "batch", True)
    assert (members(row), row["targets"], row["succeeded"]) == (["a1", "b1", "c1"], ["web*"], WEB)
    assert master.cache.status("ping", "c1", run=True) == [row]
    assert [group["minions"] for group in master.cache.summary("b1", run=True)] == [WEB]
    text = master.command("status", "b1", "--run").stdout
    assert "inferred" in text and "c1" in text


def test_a_minion_that_the_ping_found_dead_is_missing_but_not_waited_for(master):
    ping(master, "ping", dead=["d"])
    master.now += 600
    slices(master, "a1", "b1", "c1")
    (row,) = master.cache.wait("a1", run=True, grace=0)
    assert (row["state"], row["missing"]) == ("incomplete", ["d"])
    assert run_of(master, "a1", ignore="d")["state"] == "succeeded"
    assert master.command("summary", "a1", "--run").returncode == 3
    assert master.command("status", "a1").returncode == 0


def test_batches_that_follow_each_other_and_stray_pings_are_told_apart(master):
    ping(master, "halted")
    slices(master, "a1")
    ping(master, "again")
    slices(master, "c2")
    slices(master, "a-other", user="ann")
    slices(master, "a-else", arg=["else"])
    slices(master, "a2")
    ping(master, "monitor", dead=["d"], tgt="*")
    slices(master, "b2")
    assert run_of(master, "a1")["missing"] == ["b", "c"]
    row = run_of(master, "a2")
    assert (row["state"], members(row)) == ("succeeded", ["c2", "a2", "b2"])


def test_a_list_job_long_after_a_ping_is_no_batch(master):
    ping(master, "ping")
    master.now += 600
    slices(master, "a1")
    row = run_of(master, "a1")
    assert (row["state"], row["run"], row["jobs"]) == ("succeeded", "job", [])


@pytest.mark.parametrize(
    "story", ["P Q a1 a2 b1 b2 c1 c2", "P a1 Q a2 b1 b2 c1 c2", "P a1 a2 b1 c1"]
)
def test_batches_that_cannot_be_told_apart_do_not_succeed(master, story):
    jids = story.split()
    for jid in jids:
        ping(master, jid) if jid.isupper() else slices(master, jid)
    for row in [run_of(master, jid) for jid in jids]:
        assert row["state"] == "incomplete" and "told apart" in row["notes"][0]


def test_a_slice_whose_ping_may_have_expired_does_not_pass_for_its_batch(fresh_url):
    master = Master(fresh_url("file"), rules=[{"function": "test.ping", "keep": "5m"}])
    slices(master, "a1")
    assert run_of(master, "a1")["state"] == "succeeded"
    master.now += 301
    assert "expired" in run_of(master, "a1")["notes"][0]


@pytest.mark.parametrize("roster_first", [True, False])
def test_a_batch_with_one_jid_is_whole_without_any_option(fresh_url, roster_first):
    rules = [{"function": "test.ping", "keep": "1m"}]
    master = Master(fresh_url("file"), rules=rules, keep_jobs_seconds=86400, abandon_after="1m")
    ping(master, "ping", dead=["d"], tgt="os:Debian", tgt_type="grain")
    master.now += 1

    def run_slice(minion):
        master.run("batch", {minion: "done"}, "cmd.run", tgt=[minion], tgt_type="list")

    def tell():
        master.cache.save_roster("batch", WEB, batch_target="os:Debian")

    for each in [tell, lambda: run_slice("a")][:: 1 if roster_first else -1]:
        each()
    assert master.cache.wait("batch", timeout=0.05)[0]["missing"] == ["b", "c", "d"]
    (job,) = master.cache.jobs(target="os:*", function="cmd.run")
    assert (job["targets"], job["target_type"]) == (["os:Debian"], "grain")
    assert master.cache.jobs(target="a") == []

    run_slice("b"), run_slice("c")
    master.now += 3600
    assert master.cache.expire()[0]["jid"] == "ping"
    (row,) = master.cache.wait("batch", grace=0)
    assert (row["missing"], row["run"], row["inferred"]) == (["d"], "batch", False)
    copy = Master(fresh_url("file"))
    with open(lines := copy.url.removeprefix("file://") + ".jsonl", "w") as file:
        file.write(master.command("export").stdout)
    assert copy.command("import", lines).returncode == 0
    assert copy.cache.status("batch") == [row]


def test_a_nested_orchestration_is_one_tree_from_any_of_its_jobs(master):
    begin(master, "outer")
    master.run("first", dict.fromkeys(WEB, {}), "state.sls")
    begin(master, "inner", orchestration_jid="outer")
    master.publish("second", ["a", "d"], "cmd.run")
    master.answer("second", "a")
    master.run("unrelated", {"a": True}, "cmd.run")
    end(master, "inner", step("cmd.run", "second", "function"))

    (job,) = master.cache.active(origin="runner")
    assert (job["jid"], job["outstanding"][0]["state"]) == ("outer", "running")
    assert "not running" not in master.command("active").stdout
    assert master.cache.wait("outer", timeout=0.05, grace=0)[0]["state"] == "incomplete"
    for jid in ("first", "inner"):
        assert "has not ended" in run_of(master, jid)["notes"][0]
    end(master, "outer", step("web", "first") | step("nested", "inner", "runner"))

    assert master.cache.status("outer")[0]["state"] == "succeeded"
    (row,) = master.cache.wait("second", "first", "outer", run=True, grace=0)
    assert (row["jid"], row["state"], row["missing"]) == ("outer", "incomplete", ["d"])
    assert [(job["step"], members(job)) for job in row["jobs"]] == [
        ("web", []),
        ("nested", ["second"]),
    ]
    assert run_of(master, "unrelated")["state"] == "succeeded"
    done = master.command("summary", "outer", "--run", "--out=json")
    missing = objects(done.stdout)[-1]
    assert (done.returncode, missing["jid"], missing["minions"]) == (3, "second", ["d"])
    assert "second" in master.command("status", "first", "--run").stdout


def test_the_batches_of_steps_are_found_though_salt_names_none(master):
    begin(master, "orch")
    ping(master, "ping1")
    slices(master, "a1", "b1", "c1", fun="state.sls", arg=["one"])
    ping(master, "ping2", dead=["d"])
    slices(master, "a2", "b2", "c2", fun="state.sls", arg=["two"])
    skipped = step("three", __state_ran__=False, __run_num__=2)
    end(master, "orch", step("one", __run_num__=0) | step("two", __run_num__=1) | skipped)
    row = run_of(master, "b1")
    assert [(job["step"], job["state"]) for job in row["jobs"]] == [
        ("one", "succeeded"),
        ("two", "incomplete"),
    ]
    assert (row["missing"], row["notes"]) == (["d"], [])


@pytest.mark.parametrize("jid", [None, "expired"])
def test_an_orchestration_with_a_step_that_left_no_job_is_incomplete(master, jid):
    end(master, "orch", step("web", jid))
    assert run_of(master, "orch")["state"] == "incomplete"
