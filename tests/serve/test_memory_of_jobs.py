"""What a server keeps in memory changes no page, and spares the store."""

import random
import re
import time

import pytest

from support.redis import Redis
from support.serving import token_grant
from support.stories import Master, a_return, state

ACCESS = [token_grant("web", ["web*"], True), token_grant("admin", ["*"], True)]
FLEET = [f"{role}{number:03}" for role in ("db", "web") for number in range(300)]
SCREENS = ["/", "/failures", "/minions?show=failing", "/jobs", "/jobs?failed=true", "/health"]


def a_run(chance, jid, minion):
    ending = chance.choice([True] * 6 + [False, False, None])
    said = chance.choice(["no disk", "no unit", "no unit"]) if ending is False else ""
    states = state("motd", changes=chance.choice([{}, {"diff": "+1"}]))
    states |= state("nginx", ending, comment=said, number=1)
    return a_return(jid, minion, states, 2 if ending is False else 0, "state.apply")


def gist(page):
    """Less the examples beneath each finding, which are the first that came, and the gauges."""
    page = re.sub(r"</summary>.*?</details>", "", page, flags=re.S)
    return re.sub(r"<b>[^<]*</b>follower|[0-9.]+ [KM]iB", "", page).replace("><", ">\n<")


def surprise(master, chance, jid, answered):
    """Anything but a return that was awaited."""
    kind, minion = chance.randrange(5), chance.choice(answered)
    if kind == 0:
        master.answer(jid, minion, "a second opinion", 1)
    elif kind == 1:
        master.answer(jid, "web-unasked", state("motd"))
    elif kind == 2:
        killed = f"Signal 9 sent to job {jid} at pid 7"
        master.answer(f"kill-{jid}", "web299", killed, fun="saltutil.kill_job", fun_args=[jid])
    elif kind == 3:
        master.cache.save_minions(jid, chance.choice([["web-late"], ["web299"]]))
    else:
        master.now -= 40  # An earlier copy takes the first one's place.
        master.cache.save_return(a_run(chance, jid, minion))
        master.now += 40


def test_a_server_that_followed_each_step_shows_what_a_new_one_does(url, serve):
    chance = random.Random(url.partition(":")[0])
    master = Master(url, time.time() - 900)
    master.run("first", dict.fromkeys(FLEET, state("nginx")), "state.apply")
    following = serve(url, access=ACCESS)

    def pages(server, jid):
        paths = [(path, who) for path in [*SCREENS, f"/jobs/{jid}"] for who in ("admin", "web")]
        return {each: gist(server.get(*each).text) for each in paths}

    for jid in ["plain", "odd"]:
        master.publish(jid, FLEET, "state.apply")
        order, done = chance.sample(FLEET[:-1], len(FLEET) - 1), 0
        for count in [0, 1, 30, 1, 200, 5]:
            master.now += 7
            master.cache.save_returns(a_run(chance, jid, m) for m in order[done:done + count])
            done += count
            if jid == "odd" and count in (30, 200):
                surprise(master, chance, jid, order[:done])
            if count == 200:
                master.cache.expire(keep="1d")
            shown = pages(following, jid)
        assert "missing" in shown[f"/jobs/{jid}", "web"] and "nginx" in shown["/failures", "web"]
        for each, page in pages(serve(url, access=ACCESS), jid).items():
            assert shown[each] == page, each


def test_a_job_that_has_filled_in_is_shown_as_a_report_shows_it_and_goes_when_it_expires(
    fresh_url, serve
):
    master, chance = Master(fresh_url("file"), time.time() - 900), random.Random(1)
    master.publish("j", FLEET, "state.apply")
    following = serve(master.url)
    for part in (FLEET[300:], FLEET[1:300], FLEET[:1]):
        assert "Incomplete" in following.get("/jobs/j").text and "j'" in following.get("/jobs").text
        master.cache.save_returns(a_run(chance, "j", minion) for minion in part)
    assert following.get("/jobs/j").text == serve(master.url).get("/jobs/j").text
    master.now += 600
    master.cache.expire(keep="1m")
    assert following.get("/jobs/j").status == 404 and "No job" in following.get("/jobs").text


@pytest.mark.parametrize("path", ["/jobs/j", "/jobs", "/", "/health"])
def test_a_return_costs_a_page_a_small_part_of_its_job(path, serve):
    fleet, chance = [f"m{number:04}" for number in range(3000)], random.Random(1)
    with Redis() as redis:
        master = Master(redis.url, time.time() - 60)
        master.publish("j", fleet, "state.apply")
        master.cache.save_returns(a_run(chance, "j", minion) for minion in fleet[3:])
        master.cache.expire(keep="1d")
        server = serve(master.url)

        def bytes_read():
            before = int(redis.info("stats")["total_net_output_bytes"])
            assert server.get(path).status == 200
            return int(redis.info("stats")["total_net_output_bytes"]) - before

        master.cache.save_return(a_run(chance, "j", fleet[0]))
        first = bytes_read()
        master.cache.expire(keep="1d")
        master.cache.save_return(a_run(chance, "j", fleet[1]))
        assert bytes_read() < first / 10


def test_returns_that_were_seen_in_the_spool_are_not_news_once_they_are_shipped(serve, tmp_path):
    states = {key: fields for n in range(40) for key, fields in state(f"s{n}", number=n).items()}
    fleet = [f"m{number:04}" for number in range(3000)]
    with Redis() as redis:
        server = serve(redis.url)
        master = Master(redis.url, time.time() - 60, cachedir=str(tmp_path / "server0/cache"))
        master.publish("j", fleet, "state.apply")
        master.cache.save_returns(a_return("j", m, states, 0, "state.apply") for m in fleet[2:])

        def bytes_read(missing):
            before = int(redis.info("stats")["total_net_output_bytes"])
            assert f"{missing} of 3,000 minions missing" in server.get("/jobs/j").text
            return int(redis.info("stats")["total_net_output_bytes"]) - before

        first = bytes_read(2)
        redis.command("CONFIG", "SET", "maxmemory", 1)
        master.answer("j", fleet[0], states)
        redis.command("CONFIG", "SET", "maxmemory", 0)
        bytes_read(1)
        assert master.cache.drain()["drained"] > 0
        assert bytes_read(1) < first / 10
