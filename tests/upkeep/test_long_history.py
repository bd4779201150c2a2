"""Upkeep on stores so large that it goes by their digests, and reads only some of their jobs."""

import random

import pytest

from support.redis import Redis
from support.stories import NOON, Master, a_return, iso

MINUTE, HOUR, DAY = 60, 3600, 86400
RULES = [
    {"function": "cmd.*", "outcome": "failed", "keep": "3d"},
    {"function": "pkg.*", "outcome": "succeeded", "keep": "2d"},
]


def scheduled(time, fun="cmd.run", retcode=0):
    jid = "".join(filter(str.isdigit, iso(time)))
    return a_return(jid, "web1", retcode=retcode, fun=fun, schedule="often", tgt="web1")


def write_at(url, runs):
    """Each return is received at its time, by a master that does no upkeep."""
    writer = Master(url)
    for writer.now, load in runs:
        writer.cache.save_return(load)


@pytest.mark.parametrize("seed", range(2))
def test_each_job_goes_on_time_however_late_it_arrived_among_those_kept_longer(site, seed):
    master, rng, due = site(keep_jobs_seconds=6 * HOUR, rules=RULES), random.Random(seed), {}
    master.after(0)
    for count in (1200, 40, 40, 40, 40, 40):
        runs = []
        for _ in range(count):
            time = master.now - rng.uniform(0, 3 * DAY)
            fun, failed = rng.choice(["cmd.run", "pkg.upgrade"]), rng.random() < 0.8
            runs.append((time, scheduled(time, fun, int(failed))))
            keep = {("cmd.run", True): 3 * DAY, ("pkg.upgrade", False): 2 * DAY}
            due[runs[-1][1]["jid"]] = time + keep.get((fun, failed), 6 * HOUR)
        write_at(master.url, runs)
        master.after(HOUR + 1)
        for _ in range(3):
            assert master.after(17 * MINUTE) == {jid for jid in due if due[jid] >= master.now}


def test_a_sweep_costs_the_same_however_many_jobs_a_rule_keeps(site):
    with Redis() as server:

        def commands_of_a_sweep(jobs):
            master = site(server.fresh_url(), keep_jobs_seconds=HOUR, rules=RULES)
            times = [NOON - DAY + number for number in range(jobs)]
            write_at(master.url, [(time, scheduled(time, retcode=1)) for time in times])
            assert len(master.after(MINUTE)) == jobs
            master.now += HOUR + 1
            server.command("CONFIG", "RESETSTAT")
            assert master.cache.upkeep()["finished"]
            return int(server.info("stats")["total_commands_processed"])

        assert commands_of_a_sweep(200) == commands_of_a_sweep(1000)


def test_max_size_drops_from_a_large_store_what_reading_every_job_would(site):
    master = site(keep_jobs_seconds=0)
    master.publish("unfinished", ["a"])
    for _ in range(26):
        master.now += MINUTE
        master.cache.save_returns(scheduled(master.now - n / 10) for n in range(1, 501))
    master.after(MINUTE)
    cap = master.cache.stats()["size"] * 99 // 100
    capped = site(master.url, now=master.now, keep_jobs_seconds=0, max_size=cap)
    doomed = capped.cache.expire(dry_run=True)[:-1]
    assert 100 < len(doomed) < 200
    assert capped.cache.expire()[:-1] == doomed
