"""The store's size over simulated time. JOBCACHE_FULL_SCALE=1 makes the flood a million returns."""

import os
import random

import pytest

from support.inside import inside
from support.stories import a_return, iso, state

MINUTE, HOUR, DAY = 60, 3600, 86400


def jid_at(seconds):
    return "".join(filter(str.isdigit, iso(seconds)))


@pytest.mark.parametrize(
    "jid_age, each_minute", [(0, 200), (2 * HOUR, 1500)], ids=["prompt", "with old jids"]
)
def test_a_flood_of_other_masters_returns_levels_off_and_spares_our_jobs(
    site, shared_server, jid_age, each_minute
):
    minutes = 30
    if os.environ.get("JOBCACHE_FULL_SCALE"):
        minutes, each_minute = 100, 10_000
    master = site(rules=[{"origin": "foreign", "keep": "5m"}])
    store = inside(master.url, shared_server)
    ours, sizes, inodes = set(), [], []
    for _ in range(minutes):
        ours.add(jid := master.cache.new_jid())
        master.run(jid, {"a": True, "b": True})
        for first in range(0, each_minute, 100):
            master.now += MINUTE * 100 / each_minute
            master.cache.save_returns(
                a_return(jid_at(master.now - jid_age - number / 1e4), f"stranger{first + number}")
                for number in range(1, 101)
            )
        sizes.append(store.size())
        inodes.append(len(store.paths()))
        assert master.cache.upkeep(budget=600)["finished"]

    early, late = max(sizes[:15]), max(sizes[15:])
    print(f"at most {max(inodes)} inodes; {early:,} bytes in the first 15 minutes, then {late:,}")
    assert max(inodes) < 200
    assert late < 1.5 * early
    assert master.after(6 * MINUTE) == ours
    assert {row["state"] for row in master.cache.status(*ours)} == {"succeeded"}


def test_a_week_levels_off_and_a_job_kept_for_a_month_pins_no_neighbour(site, url, shared_server):
    master = site(
        url,
        keep_events="6h",
        rules=[
            {"origin": "foreign", "keep": "5m"},
            {"function": "test.ping", "keep": "5m"},
            {"function": "state.*", "outcome": "failed", "keep": "30d"},
        ],
    )
    store, rng = inside(url, shared_server), random.Random(1)
    minions = [f"minion{number}" for number in range(10)]

    def run(function, values):
        master.run(jid := master.cache.new_jid(), values, function)
        return jid

    kept, sizes = set(), []
    for hour in range(7 * 24):
        run("test.ping", dict.fromkeys(minions, True))
        run("cmd.run", {minion: rng.randbytes(rng.choice([900, 9000])) for minion in minions})
        if hour % 3 == 0:
            kept.add(run("state.apply", {"minion1": state("x", False)}))
        run("state.apply", dict.fromkeys(minions, state("x")))
        master.publish(master.cache.new_jid(), ["gone"])
        master.answer(f"foreign{hour}", "stranger", rng.randbytes(9000))
        master.cache.save_events([{"tag": "beacon", "data": {"noise": rng.randbytes(900)}}])
        master.now += HOUR
        assert master.cache.upkeep(budget=600)["finished"]
        if hour % 12 == 11:
            sizes.append(store.size())

    assert max(sizes[7:]) < 1.25 * max(sizes[:7]), sizes
    assert master.after(2 * DAY) == kept
    if not url.startswith("postgres"):  # Which keeps free pages for reuse, as the sizes have shown.
        assert store.size() < sizes[-1] / 4

    assert master.after(30 * DAY) == set()
    assert (master.cache.stats()["jobs"], master.cache.events()) == (0, [])
