"""`format: text`: people get fewer posts about minions than programs do, and in order."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.alerting import highstate, run
from support.stories import state

MINUTE, HOUR = 60, 3600


@pytest.fixture
def chat(master, ship, hook):
    """A master, and a call that lets time pass and gives the posts."""
    one = master({"url": hook.url, "send": ["minions"], "options": {"format": "text"}})

    def posts_after(seconds):
        ship(one)
        one.now += seconds
        ship(one)
        lines, hook.posts[:] = hook.messages(), []
        return [line["text"].strip("`\n") for line in lines]

    return one, posts_after


def test_in_chat_300_minions_that_break_for_one_cause_make_one_post(chat):
    one, posts_after = chat
    for first in range(0, 300, 100):
        one.cache.save_returns(highstate(f"web{n:03}", "nginx") for n in range(first, first + 100))
        assert posts_after(5) == []
    run(one, "db1", "nginx", comment="the disk is full")
    many, other = posts_after(15)
    assert many.startswith("300 minions: failing") and "nginx: no such package" in many
    assert "web000, web001" in many and " more\n" in many
    assert other.startswith("db1: failing") and "the disk is full" in other

    for straggler in ("late1", "late2"):
        run(one, straggler, "nginx")
        assert posts_after(MINUTE) == []
    (late,) = posts_after(10 * MINUTE)
    assert "for the same cause as before\n  late1, late2\n  nginx" in late


def test_in_chat_a_cause_that_has_hit_one_minion_holds_nothing_back(chat):
    one, posts_after = chat
    for minion, failing in [("a", ["nginx"]), ("a", ["ntp"]), ("a", ["nginx", "ntp"])]:
        run(one, minion, *failing)
        assert len(posts_after(15)) == 1
    run(one, "b", "nginx")
    (post,) = posts_after(15)
    assert post.startswith("b: failing") and "no such package" in post


def test_in_chat_a_minion_that_flaps_is_damped_and_said_to(chat):
    one, posts_after = chat
    posts = []
    for number in range(9):
        run(one, "web1", *["nginx"] * (1 - number % 2))
        posts += posts_after(30 * MINUTE)
    assert [post.split()[1] for post in posts] == ["failing", "recovered"] * 2
    assert ["flapping" in post for post in posts] == [False, False, False, True]

    (steady,) = posts_after(2 * HOUR)
    assert steady.startswith("web1: failing") and "no longer flapping" in steady


def test_in_chat_a_minion_that_comes_back_failing_is_not_shown_as_fine_meanwhile(chat):
    one, posts_after = chat
    run(one, "web2")
    one.publish("ping", ["web2"])
    assert [post.split()[1] for post in posts_after(2 * MINUTE) + posts_after(15)] == ["silent"]
    run(one, "web0", "nginx")
    run(one, "web1", "nginx")
    assert len(posts_after(15)) == 1
    run(one, "web2", "nginx")
    assert [post.split()[1] for post in posts_after(15)] == ["back", "failing"]


def test_in_chat_a_late_failure_and_a_master_that_is_away_are_named(chat, master):
    one, posts_after = chat
    two = master(None, "two")
    run(two, "theirs")
    two.cache.ask("follow")
    one.now += MINUTE
    run(one, "ours")
    assert posts_after(0) == []
    run(two, "ours", "nginx")
    failing, recovered = posts_after(15)
    assert "learnt from a return that came late\n  nginx: no such package" in failing
    assert recovered.startswith("ours: recovered (job run")

    one.publish("ping", ["theirs"])
    (silent,) = posts_after(5 * MINUTE) + posts_after(HOUR) + posts_after(15)
    assert silent.startswith("theirs: silent") and "master two is cut off" in silent


def test_in_chat_erase_takes_a_states_id_out_of_a_post_that_is_held(chat):
    one, posts_after = chat
    for minion, posts in [("web0", 1), ("web1", 1), ("web2", 0)]:
        one.answer(minion, minion, state("hunter2", False), 2, fun="state.single", tgt=minion)
        assert len(posts_after(15)) == posts
    one.cache.ask("erase", jids=["web2"])
    (post,) = posts_after(10 * MINUTE)
    assert post.startswith("web2: failing") and "hunter2" not in post


def test_in_chat_a_damped_recovery_is_not_posted_after_a_later_failure(chat):
    one, posts_after = chat
    for number in range(6):
        run(one, "web1", *["nginx"] * (1 - number % 2))
    run(one, "web1", "ntp")
    posts = posts_after(MINUTE) + posts_after(3 * HOUR)
    assert [post.split()[1] for post in posts] == ["failing", "recovered"] * 2 + ["failing"]


def test_held_posts_are_counted_and_outlast_upkeep_and_drain_sends_them(master, hook):
    mirror = {"url": hook.url, "send": ["minions"], "options": {"format": "text"}}
    one = master(mirror, keep_jobs_seconds=HOUR)
    for minion in ("web0", "web1", "web2"):
        run(one, minion, "nginx")
        one.cache.upkeep()
    for number in range(5):
        run(one, "db1", *["ntp"] * (1 - number % 2))
    one.cache.upkeep()
    assert len(hook.messages()) == 6 and one.cache.stats()["spools"][1]["facts"] == 2
    assert one.cache.drain()["finished"]
    flapping, late = (line["text"] for line in hook.messages()[6:])
    assert "db1: failing" in flapping and "still flapping" in flapping and "web2: failing" in late
    assert one.cache.stats()["spools"][1]["facts"] == 0


def test_drain_beside_an_engine_waits_until_that_has_sent_what_was_gathering(master, ship, hook):
    mirror = {"url": hook.url, "send": ["minions"], "options": {"format": "text"}}
    engine, command = master(mirror), master(mirror)
    run(engine, "web1", "nginx")
    ship(engine)
    assert hook.messages() == []
    with ThreadPoolExecutor(1) as pool:
        drained = pool.submit(command.cache.drain, 60)
        while not drained.done():
            ship(engine)
    assert drained.result()["finished"] and len(hook.messages()) == 1


def test_upkeep_beside_an_engine_does_not_split_a_post(chat):
    one, posts_after = chat
    for minion in ("web1", "web2"):
        run(one, minion, "nginx")
        assert posts_after(1) == []
        one.cache.upkeep()
    assert [post.split(":")[0] for post in posts_after(15)] == ["2 minions"]
