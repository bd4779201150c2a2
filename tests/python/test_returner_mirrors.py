"""returner://NAME through the engine, with a stand-in for Salt's loader. See also live/."""

import ast
import contextlib
import json
import multiprocessing
import os
import signal
import time

import pytest
from support.command import jobcache as command
from support.daemon import descendants, wait_until
from support.replay import load_module
from support.stories import Master, a_return, state

import jobcache
from jobcache.saltext import returner_mirrors

SALT = {
    "config.py": "def minion_config(path): return {'folder': path}",
    "minion.py": """
import runpy

class Returners(dict):
    def missing_fun_string(self, name): return f"'{name}' is not available."

class MasterMinion:
    def __init__(self, opts, **_):
        module = runpy.run_path(opts["folder"] + "/mine.py", {"__opts__": opts}, "mine")
        self.returners = Returners({f"mine.{name}": value for name, value in module.items()})
""",
}
# Each of a return's `faults` is Python, which runs in place of one call.
RETURNER = """
import logging, os, time

def note(*call):
    with open(__opts__["folder"] + "/calls", "a") as file:
        print(repr(call), file=file)

def save_load(jid, load, minions=None): note("save_load", jid, load)
def event_return(events): note("event_return", events)

def returner(ret):
    for number, fault in enumerate(ret.get("faults", [])):
        if not os.path.exists(mark := f"{__opts__['folder']}/{ret['id']}{number}"):
            open(mark, "w").close()
            return exec(fault)
    if ret["id"] == "odd" and not os.path.exists(__opts__["folder"] + "/mended"):
        raise eval(ret["return"])
    note("returner", ret)
"""
SWALLOWS = "try: raise OSError('down')\nexcept OSError: logging.getLogger('mine').critical('lost')"


@pytest.fixture
def mirrored(tmp_path, fresh_url, monkeypatch):
    """mirrored(mirror): a master with its engine running. `calls()` are those of the returner."""
    (tmp_path / "salt").mkdir()
    for name, text in (SALT | {"__init__.py": ""}).items():
        (tmp_path / "salt" / name).write_text(text)
    (tmp_path / "mine.py").write_text(RETURNER)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    engines = []

    def calls():
        return [*map(ast.literal_eval, (tmp_path / "calls").read_text().split("\n")[:-1])]

    def make(mirror, **settings):
        settings |= {"mirrors": [mirror], "url": fresh_url("file")}
        opts = {"id": "one", "cachedir": str(tmp_path)}
        # By any older clock, the engine would take a half-answered job for abandoned.
        master = Master(now=time.time(), **settings, **opts)
        master.calls = calls
        master.answered = lambda: [call[1]["id"] for call in calls() if call[0] == "returner"]
        master.spool = lambda: master.cache.stats()["spools"][1]
        opts |= {"__role": "minion", "conf_file": str(tmp_path), "jobcache": settings}
        start = load_module("engines", opts).start
        engines.append(multiprocessing.get_context("fork").Process(target=start, args=[0.01]))
        engines[-1].start()
        return master

    yield make
    for engine in engines:
        for pid in [engine.pid, *descendants(engine.pid)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        engine.join()


def test_a_returner_is_called_with_the_shapes_of_salt_and_without_secrets(mirrored):
    one = mirrored("returner://mine", redact=["said"])
    one.publish("job", ["web01"], "cmd.run", key="the root key")
    one.answer("job", "web01", {"said": "hunter2", "bytes": b"\xff", "$bytes": 1})
    scheduled = {"jid": "tick", "id": "web02", "fun": "test.ping", "tgt": "web02", "schedule": "s"}
    one.cache.save_return(scheduled | {"return": True})
    one.cache.save_events([{"tag": "salt/auth", "data": {"act": "accept"}}])
    wait_until(lambda: len(one.calls()) == 5, "the calls")
    load, answer, *rest = one.calls()
    assert load[:2] == ("save_load", "job") and load[2]["tgt"] == "*" and "key" not in load[2]
    value = answer[1]["return"]
    assert answer == ("returner", a_return("job", "web01", value, fun="cmd.run", fun_args=[]))
    assert "hunter2" not in value["said"] and (value["bytes"], value["$bytes"]) == (b"\xff", 1)
    assert rest == [
        ("save_load", "tick", scheduled),
        ("returner", scheduled | {"return": True, "success": True, "retcode": 0, "fun_args": []}),
        ("event_return", [{"tag": "salt/auth", "data": {"act": "accept"}}]),
    ]


def test_a_minion_cannot_set_the_returners_options(mirrored):
    master = mirrored("returner://mine")
    master.answer("j", "a", tgt="a", ret_kwargs={"filename": "/chosen"}, ret_config="other")
    wait_until(master.answered, "the return")
    assert "ret_kwargs" not in repr(master.calls()) and "ret_config" not in repr(master.calls())


def test_a_finished_job_comes_as_one_return_from_the_master(mirrored):
    one = mirrored({"url": "returner://mine", "send": ["jobs"]})
    one.publish("job", ["web01", "web02"])
    one.answer("job", "web01")
    time.sleep(0.5)  # For the engine to see the job half answered.
    one.answer("job", "web02", "boom", retcode=1)
    ((_, job),) = wait_until(one.calls, "the call")
    assert (job["id"], job["fun"], job["retcode"], job["success"]) == ("one", "test.ping", 1, False)
    assert job["return"]["failed"] == ["web02"]


@pytest.mark.parametrize("fault", ["raise OSError", SWALLOWS, "os._exit(0)", "time.sleep(600)"])
def test_after_a_fault_each_return_arrives_once_and_in_order(mirrored, fault):
    one = mirrored({"url": "returner://mine", "options": {"timeout": 1}})
    for minion, faults in {"a": [], "b": [fault], "c": []}.items():
        one.answer("job", minion, faults=faults)
    wait_until(lambda: "c" in one.answered(), "the last return")
    assert one.answered() == ["a", "b", "c"]


def test_while_a_returner_hangs_the_store_gets_its_writes(mirrored, tmp_path):
    one = mirrored("returner://mine", write_behind="always")
    one.answer("job", "a", faults=["time.sleep(600)"])
    wait_until((tmp_path / "a0").exists, "the call")
    one.answer("job", "b")
    peer = jobcache.Cache(one.url)
    wait_until(lambda: peer.status("job")[0]["succeeded"] == ["a", "b"], "the store", seconds=30)
    assert one.answered() == []


@pytest.mark.parametrize("error", ["KeyError", "OSError"])
def test_a_return_that_the_returner_cannot_take_is_kept_and_holds_up_no_other(
    mirrored, tmp_path, monkeypatch, error
):
    if error == "OSError":
        monkeypatch.setattr(returner_mirrors, "_SECONDS_BEFORE_PASSING_OVER", 0.1)
    one = mirrored("returner://mine")
    one.answer("job", "odd", error)
    one.answer("job", "plain")
    assert wait_until(one.answered, "the next return") == ["plain"]
    (tmp_path / "mended").touch()
    wait_until(lambda: one.answered() == ["plain", "odd"], "the return that was held")


def test_a_wrong_name_is_told_and_costs_the_store_nothing(mirrored):
    one = mirrored("returner://mien")
    one.run("job", {"web01": True})
    assert "'mien.returner' is not available" in wait_until(lambda: one.spool()["outage"], "why")
    assert one.cache.status("job")[0]["exit_status"] == 0 and one.spool()["facts"] == 2


@pytest.mark.parametrize(
    "mirror, cause",
    [
        ("returner://mine", None),
        ("returner://mine/more", "as in returner://mine"),
        ("returner://jobcache", "another Salt returner"),
        ({"url": "returner://mine", "options": {"timeout": "soon"}}, "'timeout'"),
        ({"url": "returner://mine", "options": {"timeuot": 1}}, "'timeuot'"),
    ],
)
def test_doctor_names_a_wrong_url_or_option(tmp_path, mirror, cause):
    config = {"master_job_cache": "jobcache", "cachedir": str(tmp_path)}
    (tmp_path / "master").write_text(json.dumps(config | {"jobcache.mirrors": [mirror]}))
    done = command("-c", tmp_path, "doctor", "--out", "json")
    assert cause in done.stdout and done.returncode != 0 if cause else done.returncode == 0


def test_a_returner_is_told_of_a_minion_that_starts_to_fail(mirrored):
    one = mirrored({"url": "returner://mine", "send": ["minions"]})
    one.answer("run", "web01", state("nginx", False), 2, fun="state.highstate", tgt="web01")
    wait_until(one.calls, "the call")
    ((_, told),) = one.calls()
    assert (told["id"], told["fun"], told["success"]) == ("web01", "jobcache.minions", False)
    assert (told["return"]["change"], told["return"]["causes"][0]["id"]) == ("failing", "nginx")
