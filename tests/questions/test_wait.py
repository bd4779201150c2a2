import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import jobcache
from support.paths import COMMAND
from support.redis import Redis
from support.stories import NOON, Master, objects


def at_polls(*steps):
    """An on_progress that takes one step after each poll, so that no test depends on timing."""
    steps = list(steps)
    return lambda _: steps and steps.pop(0)()


def race(writers, reader, seed):
    """Three slices, of one jid or of a jid each, published and answered during the wait."""
    rng = random.Random(seed)
    slices = [[f"m{part}{i}" for i in range(rng.randint(1, 4))] for part in range(3)]
    jids = [f"run{seed}-{part * (seed % 2)}" for part in range(3)]
    minions = sum(slices, [])

    def run_batch():
        for jid, part in zip(jids, slices):
            rng.choice(writers).publish(jid, part)
            for minion in part:
                time.sleep(rng.choice([0, 0, 0.005, 0.02]))
                for writer in rng.sample(writers, rng.randint(1, 2)):
                    writer.answer(jid, minion, minion)

    seen = []
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(run_batch)
        expect = None if seed % 2 else minions
        rows = reader.wait(*jids, expect=expect, grace=100, timeout=100, on_return=seen.append)
        batch.result()
    assert sorted(row["return"] for row in seen) == minions, seed
    assert sum((row["succeeded"] for row in rows), []) == minions, seed
    assert {row["exit_status"] for row in rows} == {0}, seed


def test_batch_slices_racing_with_wait_on_another_master_lose_no_return(url):
    writers = [Master(url, id="master1"), Master(url, id="master2")]
    reader = jobcache.Cache(url, id="master3")
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda seed: race(writers, reader, seed), range(200)))


def test_wait_started_before_the_store_and_the_publish_succeeds(master):
    words = [COMMAND, "--url", master.url, "wait", "j", "--grace=100", "--returns", "--out=json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as waiting:
        time.sleep(0.2)
        master.publish("j", ["a", "b"])
        master.answer("j", "a")
        first = objects(waiting.stdout.readline())  # It streams, even into a pipe.
        master.answer("j", "b")
        rows = first + objects(waiting.stdout.read())
    assert [row.get("minion", row["type"]) for row in rows] == ["a", "b", "status"]
    assert waiting.returncode == 0


def test_a_return_that_arrives_late_with_an_old_time_is_still_streamed(master):
    master.publish("j", ["a", "b"])
    master.answer("j", "b")
    late, seen = Master(master.url, now=NOON - 3600), []
    steps = at_polls(lambda: late.answer("j", "a"))
    master.cache.wait("j", on_return=seen.append, on_progress=steps)
    assert [row["minion"] for row in seen] == ["b", "a"]


def test_at_the_timeout_wait_names_who_is_missing(master):
    master.publish("j", ["here", "gone"])
    master.answer("j", "here")
    done = master.command("wait", "j", "--timeout", "0.05")
    assert (done.returncode, done.stdout.split()[-3:]) == (3, ["missing", "1", "gone"])
    assert "timed out" in done.stderr


def test_after_the_grace_a_job_or_a_list_that_never_came_ends_the_wait(master):
    master.answer("foreign", "a")
    assert master.command("wait", "foreign", "--grace", "50ms").returncode == 3
    assert master.command("wait", "foreign", "--expect", "a").returncode == 0
    assert master.command("wait", "nothing", "--grace", "50ms").returncode == 4


def test_settle_allows_for_minions_that_are_added_late(master):
    master.run("j", {"a": True})
    assert master.cache.wait("j")[0]["succeeded"] == ["a"]
    steps = at_polls(lambda: master.cache.save_minions("j", ["b"]), lambda: master.answer("j", "b"))
    assert master.cache.wait("j", settle=0.3, on_progress=steps)[0]["succeeded"] == ["a", "b"]


def test_a_wait_that_times_out_before_it_has_settled_is_not_green(master):
    master.run("j", {"a": True})
    done = master.command("wait", "j", "--settle=1h", "--timeout=50ms")
    assert done.returncode == 3 and "before the job had settled" in done.stdout
    assert master.cache.wait("j", settle=3600, timeout=0)[0]["state"] == "incomplete"
    assert master.command("wait", "j", "--settle=50ms", "--timeout=1h").returncode == 0
    assert master.command("wait", "j", "--timeout=0").returncode == 0


def test_the_callback_has_a_turn_at_every_poll_and_can_end_the_wait(master):
    master.publish("j", ["a", "b"])
    master.answer("j", "a")
    polls = []

    def count(progress):
        polls.append((progress["returned"], progress["expected"]))
        if len(polls) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        master.cache.wait("j", on_progress=count)
    assert polls == [(1, 2)] * 3


def test_wait_rides_out_an_outage():
    with Redis(durable=True) as server:
        master = Master(server.fresh_url())
        master.publish("j", ["a", "b"])
        master.answer("j", "a")
        seen, outages = [], []
        steps = at_polls(
            server.daemon.kill,
            server.daemon.start,
            lambda: Master(master.url).answer("j", "b"),
        )

        def poll(progress):
            outages.append(progress["outage"])
            steps(progress)

        rows = master.cache.wait("j", on_return=seen.append, on_progress=poll, timeout=100)
        assert (rows[0]["exit_status"], [row["minion"] for row in seen]) == (0, ["a", "b"])
        assert outages[1] and not outages[0] and not outages[-1]

        master.publish("k", ["a"])
        rows = master.cache.wait("k", on_progress=at_polls(server.daemon.kill), timeout=1)
        assert (rows.partial, rows[0]["exit_status"], rows[0]["missing"]) == (True, 5, ["a"])
        with pytest.raises(jobcache.UnavailableError):
            master.cache.wait("k", timeout=0.05)
