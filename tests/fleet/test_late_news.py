"""News that comes after what followed it, and perhaps after that has expired."""

import itertools
import multiprocessing

import pytest

from support.moving import export_of, import_into, records_of
from support.redis import Redis
from support.stories import NOON, Master, iso, state

DAY = 86400
MINION_RECORD, LAST_STATES = 17, 21


def at(master, seconds, write, *arguments, **fields):
    """Writes what a master received so long after noon."""
    now, master.now, master.step = master.now, NOON + seconds, 0
    getattr(master, write)(*arguments, **fields)
    master.now = max(now, master.now)


def highstate(master, seconds, value, **fields):
    at(master, seconds, "run", f"at{seconds}", {"a": value}, "state.apply", **fields)


def soft_kill(master, seconds, jid, *before):
    at(master, seconds, "publish", f"kill {jid}", ["a"], "state.soft_kill", arg=[jid, *before])


def follow(master):
    master.cache.ask("follow")


def expire(master):
    master.now += 100
    master.cache.expire(keep="1s")


def failing(master):
    return {row["id"]: row["jid"] for row in master.cache.states(failing=True)}


@pytest.mark.parametrize("between", [lambda master: None, follow, expire])
@pytest.mark.parametrize("before", [[], ["app"]])
def test_a_soft_kill_clears_nothing_in_whatever_order_it_comes(fresh_url, between, before):
    news = [
        lambda master: highstate(master, 10, state("motd", False) | state("app", False)),
        lambda master: soft_kill(master, 19, "at20", *before),
        lambda master: highstate(master, 20, state("motd")),
    ]
    for order in itertools.permutations(news):
        master = Master(fresh_url("file"))
        highstate(master, 0, state("motd") | state("app"))
        for tell in order:
            tell(master)
            between(master)
        assert failing(master) == {"app": "at10"}
        (row,) = master.cache.minions()
        assert (row["last_good"], row["failing_since"]) == (iso(NOON), iso(NOON + 10))
        assert (row["highstate"]["jid"], row["highstate"]["succeeded"]) == ("at20", False)


def test_several_late_kills_each_take_their_run_back(fresh_url):
    master = Master(fresh_url("file"))
    highstate(master, 0, state("app", False, comment="why"))
    for seconds in (10, 20, 30, 40):
        highstate(master, seconds, state("motd"))
        expire(master)
    for seconds in (20, 40, 10, 30):
        assert failing(master) == {}
        soft_kill(master, seconds - 1, f"at{seconds}")
        follow(master)
    (row,) = master.cache.states(failing=True)
    assert (row["id"], row["jid"], row["comment"]) == ("app", "at0", "why")


def test_erase_reaches_the_words_that_a_kill_could_bring_back(fresh_url):
    master = Master(fresh_url("file"))
    highstate(master, 0, state("app", False, comment="hunter2"))
    highstate(master, 10, state("motd"))
    assert master.command("erase", "at0").returncode == 0
    soft_kill(master, 9, "at10")
    assert [row["comment"] for row in master.cache.states(failing=True)] == ["[jobcache: erased]"]


@pytest.mark.parametrize("later", [[], ["app"], ["api"], ["api", "api", "web", "web", "web"]])
def test_a_late_failure_is_mended_by_a_highstate_that_has_expired(url, fresh_url, tmp_path, later):
    master = Master(url)
    for number, name in enumerate(["app", *later], 1):
        highstate(master, 10 * number, state(name))
        expire(master)
    assert master.cache.jobs() == []
    (tmp_path / "export").write_text(export_of(url))
    import_into(copy := fresh_url("file"), tmp_path / "export")
    for each in (master, Master(copy, now=master.now)):
        highstate(each, 0, state("app", False) | state("deploy", False), arg=["app"])
        assert failing(each) == {"deploy": "at0"}
        follow(each)
        assert failing(each) == {"deploy": "at0"}


def test_a_healthy_minions_record_does_not_grow_with_its_states_or_its_history(fresh_url):
    master, states = Master(fresh_url("file")), {}
    for number in range(300):
        states |= state(f"state{number}", number != 7)
    highstate(master, 0, states)
    for number in range(1, 40):
        highstate(master, 1800 * number, states | state("state7"))
        master.cache.expire(keep="2h")
    (note,) = [line for line in records_of(master.url) if line["kind"] == "opaque"]
    assert note["number"] == MINION_RECORD and len(str(note["summary"])) < 400


def test_a_job_stays_while_neither_the_store_nor_a_spool_has_room_for_its_news():
    with Redis() as redis:
        master = Master(redis.url)  # It has no spool.
        highstate(master, 0, state("x", False))
        follow(master)
        highstate(master, 10, state("y", False))
        redis.command("CONFIG", "SET", "maxmemory", 1)
        master.now += DAY
        master.cache.expire(keep="1h")
        other = Master(redis.url, now=master.now)
        assert [job["jid"] for job in other.cache.jobs()] == ["at10"]
        redis.command("CONFIG", "SET", "maxmemory", 0)
        other.cache.expire(keep="1h")
        assert (other.cache.jobs(), failing(other)) == ([], {"x": "at0", "y": "at10"})


def remembered(master, kind):
    return {line["key"] for line in records_of(master.url) if line.get("number") == kind}


def test_a_minion_that_left_long_ago_is_deleted_once_no_job_can_bring_it_back(any_url):
    master = Master(any_url)
    staying = {f"web{number}" for number in range(20)}
    leaving = {f"cloud{number}" for number in range(200)}
    master.run("good", dict.fromkeys(staying | leaving, state("x")), "state.apply")
    master.run("bad", dict.fromkeys(staying, state("x", False)), "state.apply")
    master.cache.ask("accepted_keys", minions=sorted(staying | leaving))
    master.now += 1
    master.cache.ask("accepted_keys", minions=sorted(staying))
    master.cache.ask("forget", minion="web0")  # Its key would list it again.
    master.now += 29 * DAY
    master.cache.expire(keep="40d")
    master.now += 2 * DAY
    master.cache.expire(keep="40d")
    assert remembered(master, MINION_RECORD) == staying | leaving
    before = master.cache.states(failing=True)

    master.cache.expire(keep="1d")
    assert master.cache.states(failing=True) == before
    master.now += 3600
    follow(master)
    assert remembered(master, MINION_RECORD) == remembered(master, LAST_STATES) == staying
    assert master.cache.states(failing=True) == before and before[0]["count"] == 19
    master.run("back", {"cloud7": True, "web1": state("x")}, "state.apply")
    follow(master)
    assert master.cache.minions("cloud*")[0]["minion"] == "cloud7"
    assert master.cache.states(failing=True)[0]["count"] == 18


def test_a_kill_while_records_are_deleted_loses_none_of_the_others(fresh_url):
    master = Master(fresh_url("file"))
    staying = [f"web{number}" for number in range(100)]
    leaving = [f"cloud{number}" for number in range(300)]
    master.run("bad", dict.fromkeys(staying + leaving, state("x", False)), "state.apply")
    for keys in (staying + leaving, staying):
        master.now += 1
        master.cache.ask("accepted_keys", minions=keys)
    expire(master)
    master.now += 31 * DAY
    for milliseconds in itertools.count(20, 7):
        child = multiprocessing.get_context("fork").Process(
            target=master.cache.expire, kwargs={"keep": "1d"}
        )
        child.start()
        child.join(milliseconds / 1000)
        child.kill()
        child.join()
        assert len(master.cache.minions(failed=True)) == len(staying)
        if child.exitcode == 0:
            break
    master.now += 3600
    follow(master)
    assert remembered(master, MINION_RECORD) == set(staying)
    assert len(master.cache.minions(failed=True)) == len(staying)
