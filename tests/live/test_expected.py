"""Where Salt's own list of minions, or its jid, is not what comes back."""

import json
import shutil

import pytest
from support.command import run
from support.salt_site import PATIENCE, SALT_PYTHON, Master, Site, needs_salt
from support.salt_site import salt_config, salt_release

pytestmark = needs_salt

RESOURCES = ["thing1", "thing2"]


def write_sls(path, data):
    path.write_text(f"#!json\n{json.dumps(data)}")


@pytest.fixture(scope="module")
def master():
    with Site() as site:
        master = Master(site, "master1", salt_config())
        if salt_release() >= 3008:
            write_sls(master.root / "pillar/top.sls", {"base": {"host01": ["things"]}})
            things = {"resources": {"dummy": {"resource_ids": RESOURCES}}}
            write_sls(master.root / "pillar/things.sls", things)
        minions = {"web01": master, "host01": master}
        site.minions(minions, multiprocessing=True, grains={"role": "web"})
        yield master


def held(master, name):
    """An sls that runs until the file that this gives exists."""
    gate = master.root / name
    wait = {"cmd.run": [{"name": f"touch {gate}.began; until [ -e {gate} ]; do sleep 0.1; done"}]}
    write_sls(master.root / f"states/{name}.sls", {"wait": wait, "then": "test.nop"})
    jid = master.publish("web01", "state.apply", name)
    master.wait_until(gate.with_suffix(".began").exists, "the run")
    return jid, gate


def test_a_queued_run_answers_the_job_that_was_published(master):
    write_sls(master.root / "states/deploy.sls", {"deploy": "test.succeed_with_changes"})
    _, gate = held(master, "first")
    jid = master.publish("web01", "state.apply", "deploy", "queue=True")
    cache = master.site.folder / "web01/cache"
    master.wait_until(lambda: list(cache.rglob("queued_*")), "the queue")
    gate.touch()
    (status,) = master.ask("wait", jid, "--timeout", PATIENCE)
    assert (status["exit_status"], status["changed"]) == (0, ["web01"])
    assert status["inferred"] == bool(master.ask("show", jid)[0]["queued_as"])
    assert master.ask("retry", jid) == []


def test_a_soft_kill_and_a_disabled_highstate_fail(master):
    jid, gate = held(master, "stopped")
    master.finish("web01", "state.soft_kill", jid)
    gate.touch()
    (status,) = master.ask("wait", jid, "--timeout", PATIENCE)
    assert (status["exit_status"], status["killed"]) == (1, ["web01"])
    master.finish("web01", "state.disable", "highstate")
    assert master.finish("web01", "state.highstate")["failed"] == ["web01"]


def test_a_batch_is_whole_from_its_first_slice_though_its_file_is_late(master):
    folder = master.root / "cache/master/jobs"
    shutil.rmtree(folder, ignore_errors=True)
    folder.touch()  # No file can be made in it.
    gate = master.root / "slice"
    command = f"mkdir {gate}.first || until [ -e {gate} ]; do sleep 0.1; done"
    words = ("--batch-size=1", "--batch-wait=3", "-L", "web01,host01", "cmd.shell", command)
    master.start("salt", *words)

    def answered():
        jobs = master.ask("jobs", "--function", "cmd.shell")
        return [job["jid"] for job in jobs if job["counts"]["succeeded"]]

    (jid,) = master.wait_until(answered, "the first slice")
    whole = [] if salt_release() >= 3008 else ["--run"]
    (status,) = master.ask("status", jid, *whole)
    assert (status["exit_status"], len(status["missing"])) == (3, 1)
    batch = master.site.daemons.pop()
    gate.touch()
    assert master.ask("wait", jid, *whole, "--timeout", PATIENCE)[0]["exit_status"] == 0
    batch.process.wait()
    folder.unlink()


def test_resources_are_awaited_for_what_they_answer(master):
    if salt_release() < 3008 or run(SALT_PYTHON, "-c", "import xxhash").returncode:
        pytest.skip("resources need Salt 3008, and xxhash")

    def succeeded(*words):
        (status,) = master.ask("wait", master.publish(*words), "--timeout", 30)
        assert status["missing"] == []
        return status["succeeded"] + status["failed"]

    master.wait_until(lambda: "thing2" in succeeded("host*", "test.ping"), "the resources")
    assert succeeded("host*", "state.single", "test.nop", "x") == RESOURCES
    assert succeeded("-L", "host01,thing1", "state.single", "test.nop", "x") == ["thing1"]
    assert succeeded("host01", "state.single", "test.nop", "x") == ["host01"]
    assert succeeded("host*", "saltutil.sync_modules") == ["host01"]


@pytest.mark.parametrize("target", [["-G", "role:web"], ["-C", "G@role:web and *01"]])
def test_a_minion_without_cached_grains_is_expected(master, target):
    cache = master.root / "cache/master"
    for path in (cache / "grains/web01.p", cache / "minions/web01/data.p"):
        path.unlink(missing_ok=True)
    gate = master.root / f"grains{target[0]}"
    jid = master.publish(*target, "cmd.shell", f"until [ -e {gate} ]; do sleep 0.1; done")
    (status,) = master.ask("status", jid)
    gate.touch()
    assert {"host01", "web01"} <= set(status["missing"])
    assert "saltutil.refresh_grains" in status["notes"][0]
    assert master.errors() == []
