"""The `jobs` runner without Salt. live/test_like_local_cache.py compares it with Salt's own."""

import sys
import time
import types

import pytest
from support.replay import load_module
from support.stories import Master, state

# Stands for Salt's runner: each function says that it was called.
STOCK = """
import datetime, types
DATEUTIL_SUPPORT = True
dateutil_parser = types.SimpleNamespace(parse=datetime.datetime.fromisoformat)
def list_jobs(**arguments): return "Salt's list_jobs"
def last_run(**arguments): return "Salt's last_run"
def exit_success(jid, ext_source): return "Salt's exit_success"
def print_job(jid, ext_source=None): return {jid: __opts__["id"]}
def active(display_progress): return {"busy": {"Running": [{"web01": 7}], "Returned": []}}
def _format_jid_instance(jid, load): return {"Function": load["fun"]}
"""
PING, STATES, LISTED = (f"2026010112000{second}000000" for second in range(3))


@pytest.fixture
def master(opts):
    master = Master(f"file://{opts['cachedir']}/jobcache", now=time.time() - 60)
    master.run(PING, {"web01": True, "web02": ""}, kwargs={"metadata": {"ticket": "A", "try": 1}})
    master.publish(STATES, ["web01", "web02", "web03"], "state.apply", tgt="web*")
    master.answer(STATES, "web01", state("nginx", False), retcode=2)
    master.answer(STATES, "web02", state("nginx"))
    master.run(LISTED, {"db01": 1}, ["test.ping", "pkg.install"], tgt=["db01", "db02"])
    return master


@pytest.fixture
def jobs(master, opts, monkeypatch):
    stock = types.ModuleType("salt.runners.jobs")
    exec(STOCK, vars(stock))
    monkeypatch.setitem(sys.modules, stock.__name__, stock)
    return load_module("jobs_runner", opts | {"master_job_cache": "jobcache"}, "jobs")


@pytest.mark.parametrize(
    "filters, found",
    [
        ({}, [PING, STATES, LISTED]),
        ({"search_function": "state.*, pkg.install"}, [STATES, LISTED]),
        ({"search_function": ["test.*"], "search_target": "db02"}, [LISTED]),
        ({"search_target": "web01"}, []),
        ({"search_metadata": {"ticket": "B", "try": 1}}, [PING]),
        ({"search_metadata": {"ticket": "*", "try": "1"}}, []),
        ({"start_time": "2026-01-01 12:00:01"}, [STATES, LISTED]),
        ({"start_time": "2026-01-01", "end_time": "2026-01-01T13:00:01+01:00"}, [PING, STATES]),
    ],
)
def test_list_jobs_filters_by_the_rules_of_salt(jobs, returner, filters, found):
    every = returner.get_jids()
    assert jobs.list_jobs(**filters) == {jid: every[jid] for jid in found}
    assert list(jobs.list_jobs(outputter="yaml", **filters)) == ["outputter", "data"]


def test_last_run_prints_the_newest_match(jobs):
    assert jobs.last_run() == {LISTED: "master1"}
    assert jobs.last_run(metadata={"ticket": "A"}, function="test.*") == {PING: "master1"}
    assert jobs.last_run(target="nobody") is False


def test_exit_success_goes_by_the_verdict_and_not_by_whether_the_return_is_truthy(jobs, master):
    assert jobs.exit_success(int(PING)) == {"web01": True, "web02": True}
    assert jobs.exit_success(STATES) == {"web01": False, "web02": True, "web03": False}
    assert jobs.exit_success("nojob") == {}
    master.publish(PING, ["web01"], "cmd.run")
    assert jobs.exit_success(PING) == {"web01": False, "web02": False}


def test_active_adds_the_minions_that_did_not_answer_salts_question(jobs, master):
    master.publish("busy", ["web01", "web02"])
    assert jobs.active() == {
        "busy": {
            "Running": [{"web01": 7}, {"web02": None}],
            "Returned": [],
            "Outstanding": ["web01", "web02"],
        },
        STATES: {
            "Function": "state.apply",
            "Running": [{"web03": None}],
            "Returned": ["web02", "web01"],
            "Outstanding": ["web03"],
        },
    }


def test_another_job_cache_is_left_to_salt(jobs):
    assert jobs.list_jobs(ext_source="redis") == "Salt's list_jobs"
    assert jobs.list_jobs(search_metadata={"nested": {"a": 1}}) == "Salt's list_jobs"
    jobs.__opts__["ext_job_cache"] = "redis"
    assert (jobs.last_run(), jobs.exit_success(PING)) == ("Salt's last_run", "Salt's exit_success")
    assert list(jobs.active()) == ["busy"]
