"""Past some size, `jobs --minion` and `latest` still give the same answers."""

import random

import pytest

from support.stories import Master, a_return


@pytest.mark.parametrize("fleet", [4, 60], ids=["targets that repeat", "targets that do not"])
def test_jobs_of_a_minion_are_found_however_far_back(url, fleet):
    master, rng, wanted = Master(url), random.Random(fleet), []
    minions = [f"m{number}" for number in range(fleet)]
    for number in range(600):
        jid, expected = f"j{number}", rng.sample(minions, 3)
        master.publish(jid, expected)
        if answered := rng.random() < 0.03:
            master.answer(jid, "m0")
        if answered or "m0" in expected:
            wanted.insert(0, jid)
    rows = master.cache.jobs(minion="m0", limit=0)
    assert [row["jid"] for row in rows] == wanted
    assert master.cache.jobs(minion=["m0", "nobody"], cursor=rows[1]["cursor"]) == rows[2:52]


def test_latest_finds_a_fleets_runs_of_a_function_behind_many_others(url):
    master, rng, wanted = Master(url), random.Random(1), {}
    minions = [f"m{number}" for number in range(300)]
    for number in range(40):
        jid, function = f"j{number}", "state.apply" if number < 36 and number % 2 else "test.ping"
        chosen = rng.sample(minions[5:], 90) if function == "state.apply" else minions
        master.run(jid, dict.fromkeys(chosen, {}), function)
        if function == "state.apply":
            wanted |= dict.fromkeys(chosen, jid)
    master.now += 1  # A late answer to the first state run is the latest, but a repeat is not.
    answered = {row["minion"] for row in master.cache.returns("j1")}
    master.cache.save_returns(a_return("j1", each, {}, fun="state.apply") for each in minions[1:])
    wanted |= dict.fromkeys(set(minions[1:]) - answered, "j1")
    assert {row["minion"]: row["jid"] for row in master.cache.latest(function="state.*")} == wanted
    assert master.cache.latest(function="never.run") == []
