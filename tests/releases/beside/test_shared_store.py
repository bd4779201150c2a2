"""A rolling upgrade: a master of release 1 and one of today share the store that the old made."""

import functools
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from releases.answers import assert_covers
from support import replay
from support.command import clean_environment, run
from support.highstates import highstate
from support.paths import COMMAND
from support.stories import a_return, objects

PING = {"cmd": "publish", "fun": "test.ping", "arg": [], "tgt": "*", "user": "root"}


class OldReturner:
    def __init__(self, process):
        self._process = process

    def __getattr__(self, name):
        return functools.partial(self._call, name)

    def _call(self, name, *args, **kwargs):
        pickle.dump((name, args, kwargs), self._process.stdin)
        self._process.stdin.flush()
        answer = pickle.load(self._process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer


@pytest.fixture
def old(old_build, old_source, url):
    env = clean_environment(PYTHONPATH=f"{old_build}/lib/jobcache/python:{old_source}/tests")
    command = [sys.executable, "-B", Path(__file__).with_name("old_master.py"), url]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        returner = OldReturner(child)
        returner.prep_jid()
        assert f"{old_build}/lib/libjobcache.so" in Path(f"/proc/{child.pid}/maps").read_text()
        yield returner
        child.kill()


@pytest.fixture
def new(old, url):
    return replay.load_returner(url, id="new", **{"jobcache.timeout": 60})


@pytest.fixture
def both_say(old_build, url):
    """both_say(status, *words): the rows of release 1's command, which today's must give too."""

    def ask(status, *words):
        programs = (old_build / "bin/jobcache", COMMAND)
        before, now = (run(each, "--url", url, "--out", "json", *words) for each in programs)
        assert (before.returncode, now.returncode) == (status, status), before.stderr + now.stderr
        assert_covers(objects(now.stdout), objects(before.stdout))
        return objects(before.stdout)

    return ask


def test_both_store_a_real_masters_calls_at_once_and_give_the_same_answers(old, new, both_say):
    """They take turns at publishing, and each return reaches both, as in a cluster."""
    calls = replay.recorded_calls()

    def work(returner, turn):
        def is_mine(call):
            jid = replay.jid_of(call) or ""
            return call["call"] == "returner" or sum(jid.encode()) % 2 == turn

        replay.replay(returner, filter(is_mine, calls))

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, (old, new), (0, 1)))

    answers = replay.answers(new)
    assert repr(answers) == repr(replay.answers(old))
    (expected,) = replay.read("calls-3007.expected.msgpack")
    for jid, returns in expected["get_jid"].items():
        assert set(answers["get_jid"][jid]) == set(returns)
    lines = both_say(0, "export")
    assert {line["master"] for line in lines if line["kind"] == "load"} == {"old", "new"}
    assert [line for line in lines if line["kind"] == "conflict" and "minion" in line] == []
    assert both_say(0, "verify")[0]["problems"] == []


def test_each_completes_and_contradicts_the_jobs_of_the_other(old, new, both_say):
    for one, other in [(old, new), (new, old)]:
        jid = one.prep_jid()
        one.save_load(jid, PING | {"jid": jid}, ["a", "b"])
        one.returner(a_return(jid, "a"))
        assert both_say(3, "status", jid)[0]["missing"] == ["b"]
        other.returner(a_return(jid, "b"))
        assert both_say(0, "status", jid)[0]["succeeded"] == ["a", "b"]
        other.returner(a_return(jid, "a", "another"))
        assert both_say(1, "status", jid)[0]["conflicting"] == ["a"]


def test_the_upkeep_of_each_spares_live_jobs_and_erases_the_others_whole(
    old, new, both_say, old_build, url
):
    for program in (old_build / "bin/jobcache", COMMAND):
        for name, master in [("old", old), ("new", new)]:
            master.save_load(name, PING | {"jid": name}, ["a"])
            master.returner(a_return(name, "a"))
        for master in (new, old):
            master.clean_old_jobs()
        assert run(program, "--url", url, "verify", "--repair").returncode == 0
        both_say(0, "status", "old", "new")
        assert run(program, "--url", url, "expire", "--keep", "1ms").returncode == 0
        assert both_say(0, "export") == []
        assert both_say(0, "verify")[0]["problems"] == []


def test_upgrade_waits_for_the_last_old_master_which_then_refuses_the_store(
    old, new, old_build, url
):
    runs = [highstate("web", number, 1, "20260101120000000000") for number in range(2)]
    new.returner(runs[0])
    assert old.get_jid(runs[0]["jid"])[runs[0]["id"]]["return"] == runs[0]["return"]
    old.clean_old_jobs()
    refusal = run(COMMAND, "--url", url, "upgrade")
    assert refusal.returncode == 5 and "master 'old'" in refusal.stderr

    assert run(old_build / "bin/jobcache", "--url", url, "jobs").returncode == 0
    replay.load_returner(url, id="old", keep_jobs_seconds=86400).clean_old_jobs()
    assert run(COMMAND, "--url", url, "upgrade").returncode == 0
    new.returner(runs[1])
    assert len(new.get_jid(runs[0]["jid"])) == 2
    refusal = run(old_build / "bin/jobcache", "--url", url, "jobs")
    assert refusal.returncode != 0 and re.search("format 2.*upgrade jobcache", refusal.stderr)


def test_release_1_refuses_a_store_that_today_made(old_build, url):
    replay.load_returner(url, id="new").prep_jid()
    refusal = run(old_build / "bin/jobcache", "--url", url, "jobs")
    assert refusal.returncode != 0 and re.search("format 2.*upgrade jobcache", refusal.stderr)
