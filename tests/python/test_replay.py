"""The calls that a real master made, against the answers that its local_cache gave."""

import multiprocessing
import random
from pprint import pformat

import pytest
from support import replay

import jobcache

REUSED = "20260101000000000001"
FORK = multiprocessing.get_context("fork")


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


@pytest.fixture(scope="module")
def expected():
    """What local_cache said, but for the differences that docs/salt.md lists."""
    (answers,) = replay.read("calls-3007.expected.msgpack")
    loads = answers["get_load"]
    calls = replay.recorded_calls()
    first = next(c["args"][1] for c in calls if c["call"] == "save_load" and c["args"][0] == REUSED)
    loads[REUSED] |= first
    answers["get_jids"][REUSED] |= {"Function": first["fun"], "Arguments": first["arg"]}
    for jid, end in sorted(call["args"] for call in calls if call["call"] == "update_endtime"):
        answers["get_endtime"][jid] = answers["get_jids"][jid]["EndTime"] = end
    for jid, load in loads.items():
        loads[jid] = without(load, "key", "token", "return")
        if "kwargs" in load:
            loads[jid]["kwargs"] = without(load["kwargs"], "token", "password")
    return replay.as_screened(answers)


def assert_same(answers, expected):
    """But for the _stamp in a load made from a return, which each master sets anew."""
    for function, by_jid in expected.items():
        assert sorted(answers[function]) == sorted(by_jid)
        for jid, answer in by_jid.items():
            got = answers[function][jid]
            if function == "get_load" and answer.get("cmd") != "publish":
                got, answer = without(got, "_stamp"), without(answer, "_stamp")
            # As text, because NaN equals nothing and 1.0 equals 1.
            assert pformat(got, width=10**6) == pformat(answer, width=10**6), (function, jid)


def test_the_recorded_calls_give_the_answers_of_local_cache(any_url, expected):
    returner = replay.load_returner(any_url)
    replay.replay(returner, replay.recorded_calls())
    assert_same(replay.answers(returner), expected)

    jobs = [{"JID": jid} | without(job, "EndTime") for jid, job in expected["get_jids"].items()]
    jobs.sort(key=lambda job: job["JID"])
    unprobed = [job for job in jobs if job["Function"] != "saltutil.find_job"]
    assert returner.get_jids_filter(50) == unprobed[-50:]
    assert returner.get_jids_filter(1000, filter_find_job=False) == jobs


def test_the_replay_script_stores_the_same_from_two_processes(fresh_url, expected):
    url = fresh_url("file")
    assert replay.main(url) == 0
    assert_same(replay.answers(replay.load_returner(url)), expected)


def dealt(calls, rng):
    """Three hands of calls. Each return goes to two masters, which stamp it differently."""
    hands = [[], [], []]
    for call in calls:
        if call["call"] == "returner":
            for master in rng.sample(range(3), 2):
                stamped = call["args"][0] | {"_stamp": f"2026-12-25T09:00:0{master}.000000"}
                hands[master].append(call | {"args": [stamped]})
        elif call["call"] != "event_return":
            hands[rng.randrange(3)].append(call)
    for hand in hands:
        rng.shuffle(hand)
    return hands


def be_master(url, name, hand, barrier, answers):
    returner = replay.load_returner(url, id=name, cluster_id="c", **{"jobcache.timeout": 60})
    barrier.wait()
    replay.replay(returner, hand)
    barrier.wait()
    answers.put(replay.answers(returner))


def test_three_masters_give_identical_and_complete_answers(url, expected):
    calls = replay.recorded_calls()
    barrier, queue = FORK.Barrier(3, timeout=120), FORK.Queue()
    masters = [
        FORK.Process(target=be_master, args=(url, f"master{number}", hand, barrier, queue))
        for number, hand in enumerate(dealt(calls, random.Random(url.partition(":")[0])))
    ]
    for master in masters:
        master.start()
    first, second, third = (queue.get(timeout=180) for _ in masters)
    for master in masters:
        master.join()
    assert repr(first) == repr(second) == repr(third)

    def settled(answers):
        """Without the job whose two publishes now race."""
        return {function: without(by_jid, REUSED) for function, by_jid in answers.items()}

    assert_same(settled(first), settled(expected))
    cache = jobcache.Cache(url)
    statuses = cache.status(*without(expected["get_jids"], REUSED))
    assert [row["jid"] for row in statuses if row["conflicting"] or row["reused"]] == []
    assert cache.status(REUSED)[0]["reused"]
    assert cache.stats()["returns"] == sum(map(len, expected["get_jid"].values()))
