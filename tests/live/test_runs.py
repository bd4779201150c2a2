"""Batches, orchestrations and killed jobs. python/test_recorded_runs.py replays the same in CI."""

import json

import pytest
from support import salt_runs
from support.salt_site import PATIENCE, Master, Site, needs_salt, salt_config, salt_release

pytestmark = needs_salt


@pytest.fixture(scope="module")
def master():
    with Site() as site:
        drop_in = salt_config(None, "--jobs-runner")
        master = Master(site, "master1", drop_in, loop_interval=5, **salt_runs.SETTINGS)
        site.minions({"web01": master, "web02": master}, multiprocessing=True)
        master.add_dead_minion("dead01", like="web01")
        yield master


@pytest.fixture(scope="module")
def jids(master):
    return salt_runs.run_them(master)


def test_each_run_has_the_right_verdict(master, jids):
    runs = {name: master.ask("status", "--run", jids[name])[0] for name in salt_runs.VERDICTS}
    found = {name: (run["exit_status"], run["missing"]) for name, run in runs.items()}
    assert found == salt_runs.VERDICTS
    assert master.ask("wait", jids["killed"], "--timeout", PATIENCE)[0]["killed"] == ["web02"]


def test_a_running_orchestration_is_active_and_wait_waits_for_it(master, jids):
    gate = master.root / "gate"
    held = {"held": {"cmd.run": [{"name": f"until [ -e {gate} ]; do sleep 0.1; done"}]}}
    (master.root / "states" / "held.sls").write_text(f"#!json\n{json.dumps(held)}")
    master.start("salt-run", "state.orchestrate", "held")
    (job,) = master.wait_until(lambda: master.ask("active", "--function", "runner.*"), "the start")
    assert master.runner("jobs.list_job", job["jid"])["Arguments"][0] == "held"
    assert master.ask("wait", job["jid"], "--grace", 0, "--timeout", 1)[0]["exit_status"] == 3
    gate.touch()
    assert master.ask("wait", job["jid"], "--timeout", PATIENCE)[0]["exit_status"] == 0
    master.site.daemons.pop().process.wait()


def test_a_batch_in_the_master_is_one_job_and_leaves_no_folder(master, jids):
    if salt_release() < 3008:
        pytest.skip("batches have one jid since Salt 3008")
    jid = master.publish("--batch-size", 1, "--batch-wait", 3, "web*", "test.true")
    (status,) = master.ask("wait", jid, "--timeout", PATIENCE)
    assert (status["succeeded"], status["targets"]) == (["web01", "web02"], ["web*"])
    master.wait_until(lambda: not list(master.root.glob("cache/master/jobs/*/*")), "upkeep")


def test_the_jobs_runner_names_a_silent_minion_and_fails_a_failed_state(master, jids):
    failed = master.finish("web01", "state.single", "test.fail_without_changes", "broken")["jid"]
    assert master.runner("jobs.exit_success", failed) == {"web01": False}
    assert list(master.runner("jobs.last_run", "function=state.single")) == [failed]

    jid = master.publish("-L", "web01,dead01", "test.sleep", PATIENCE)
    (master.etc / "master.d" / "quick.conf").write_text(f"timeout: {salt_runs.WAIT_FOR_THE_DEAD}")
    job = master.runner("jobs.active")[jid]
    (pid,) = job["Running"][0].values()
    assert job["Running"] == [{"web01": pid}, {"dead01": None}] and pid > 0
    assert (job["Function"], job["Outstanding"]) == ("test.sleep", ["dead01", "web01"])
    assert master.errors() == []
