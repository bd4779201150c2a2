"""A reader learns nothing of minions beyond their grant, nor results without `results`."""

import html
import itertools
import json
import random
import re
import time
import urllib.parse

import msgpack
import pytest

from support.redis import Redis
from support.serving import token_grant
from support.stories import Master, a_return, iso, state

INSIDE, OUTSIDE = ["web1", "web2", "web3"], ["db1", "db2"]
WEB = [token_grant("full", ["web*"], results=True), token_grant("outcomes", ["web*"])]
ADMIN = token_grant("admin", ["*"], results=True)
WATCHER = token_grant("watcher", ["*"])
FRAMING = ("Date", "Content-Length", "Transfer-Encoding")
FUNCTIONS = ["state.apply", "state.apply", "state.sls", "cmd.run", "test.ping"]


def result(chance, fun, word):
    """A function's value and retcode, with `word` wherever a minion or a user could put text."""
    if not fun.startswith("state."):
        return chance.choice([(word, 0), (word, 1), ({word: [word]}, 0)])
    if chance.random() < 0.15:
        return [f"Rendering SLS failed: {word}"], 1
    states = {}
    for number, name in enumerate(["motd", "nginx", "users"]):
        ending = chance.choice([True, True, False, None])
        changes = chance.choice([{}, {"diff": word, "stderr": word}])
        (fields,) = state(name, ending, changes, word, chance.randrange(9), number).values()
        states[f"cmd_|-{name}_|-{word}_|-run"] = fields | {"name": word, "__sls__": "base"}
    return states, 2 if any(each["result"] is False for each in states.values()) else 0


def tell_story(url, began, seed, others, word):
    """The same jobs for a `seed`, with the same outcomes on the minions inside. `others` decides
    whether the minions outside answer, when and with what. Gives the jids."""
    own, other = random.Random(seed), random.Random(others)
    master, jids = Master(url, began, step=0), []

    def answer(chance, jid, minion, fun, at, **fields):
        master.now = at + chance.uniform(1, 50)
        said = word if minion in INSIDE else f"{word}{chance.random()}"
        value, retcode = result(chance, fun, said)
        master.cache.save_return(a_return(jid, minion, value, retcode, fun, **fields))

    for number in range(14):
        at = master.now = began + 900 * number
        timed, ahead = (time.strftime("%Y%m%d%H%M%S000000", time.gmtime(at + s)) for s in (0, 3600))
        # The last two kinds start with their first fact, whoever's that is.
        jids.append(jid := [timed, f"deploy-{number}-0", ahead[:-3] + "100"][number % 3])
        fun = own.choice(FUNCTIONS)
        arguments = [] if fun == "state.apply" else [word]
        sent_to = own.choice([INSIDE, INSIDE + OUTSIDE, INSIDE + OUTSIDE, OUTSIDE, ["web1", "db1"]])
        if number % 3 and other.random() < 0.7:  # Before the job's own facts, and other jobs'.
            answer(other, jid, "db2", fun, at - other.choice([100, 1000, 2000]), fun_args=[])
            master.now = at
        if number not in (4, 8, 9, 13):  # Or another master published it.
            target = own.choice([{"tgt": sent_to, "tgt_type": "list"}, {"tgt": "|".join(sent_to)}])
            master.publish(jid, sent_to, fun, arg=arguments, metadata={"why": word}, **target)
        for minion in sent_to:
            if minion in INSIDE and own.random() < 0.9:
                answer(own, jid, minion, fun, at, fun_args=arguments)
        for minion in OUTSIDE:  # Also unasked, and twice.
            for _ in range(other.choice([0, 1, 1, 2])):
                answer(other, jid, minion, fun, at, fun_args=[other.random()])
                master.cache.save_end_time(jid, time.strftime("%Y, %b %d %H:%M:%S.000000"))
        for digit, minion in enumerate(INSIDE + OUTSIDE, 1):
            chance = own if minion in INSIDE else other
            if chance.random() < 0.3:
                fields = {"tgt": minion, "tgt_type": "glob", "schedule": "hourly", "fun_args": []}
                if minion in INSIDE and other.random() < 0.3:  # Two schedules draw one jid.
                    theirs = fields | {"tgt": "db1"}
                    answer(other, f"{jid[:-1]}{digit}", "db1", "state.apply", at - 60, **theirs)
                answer(chance, f"{jid[:-1]}{digit}", minion, "state.apply", at, **fields)
        if other.random() < 0.3:
            killed = f"Signal 9 sent to job {jid} at pid 7"
            master.answer(f"{jid[:-1]}8", "db1", killed, fun="saltutil.kill_job", fun_args=[jid])
        if other.random() < 0.3:
            master.run_runner(f"{jid[:-1]}9", "runner.manage.up", other.random(), name="web_master")
        if number == 8:
            master.now = at + 800
            master.cache.expire(keep="30d")  # So that some answers come from records and digests.
    return jids


def requests_to(server, token, jids, began):
    """Each question with each of its flags, and each screen, for every job and minion."""
    names = {"jid": jids, "jids": jids, "minion": INSIDE + OUTSIDE}
    more = {"timeout": "0", "grace": "0", "limit": "0", "count": "99", "fun": "state.apply"}
    described = json.loads(server.get("/api/v1/openapi.json", token).text)
    for path, operation in described["paths"].items():
        parameters = operation["get"].get("parameters", [])
        needed = [each["name"] for each in parameters if each["required"]]
        given = {each["name"]: more[each["name"]] for each in parameters if each["name"] in more}
        options = [{}]
        for each in parameters:
            if each["schema"]["type"] == "boolean" and each["name"] != "follow":
                options.append({each["name"]: "true"})
            elif each["name"] in ("grep", "minion", "target") and not each["required"]:
                options += [{each["name"]: text} for text in ("db1", "*db*", "0.", "s3cret")]
            elif each["name"] in ("since", "until"):
                times = [iso(began + 900 * number - 30) for number in (4, 8, 13)]
                options += [{each["name"]: moment, "limit": 2} for moment in times]
        needed = [name for name in needed if name not in given]
        for values in itertools.product(*(names.get(name, ["0"]) for name in needed)):
            chosen = dict(zip(needed, values))
            for option in options:
                query = urllib.parse.urlencode(given | option | ({} if "{" in path else chosen))
                yield f"{path.format(**chosen)}?{query}"


def compare(one, other, token, jids, began):
    """Asserts that two servers answer alike, and gives all that they said. It follows links."""

    def reply(server, path):
        got = server.get(path, token)
        return got.status, [it for it in got.headers.items() if it[0] not in FRAMING], got.text

    paths, said = list(requests_to(one, token, jids, began)), {}
    for path in paths:
        if path in said:
            continue
        for _ in range(4):  # An age may tick between the two.
            first, second = reply(one, path), reply(other, path)
            if first == second:
                break
        assert first[2] == second[2] and first == second, path
        assert first[0] < 500, (path, first)
        said[path] = first[2]
        if len(paths) < 1500:
            paths += map(html.unescape, re.findall(r"<a [^>]*href='(/[^'#]*)", first[2]))
    return said


@pytest.mark.parametrize("seed, kind", [(1, "file"), (2, "sqlite")])
def test_no_byte_of_a_reply_depends_on_what_minions_outside_returned(seed, kind, fresh_url, serve):
    began, servers = int(time.time()) - 4 * 3600, []
    for others in (10 * seed, 10 * seed + 1):
        jids = tell_story(url := fresh_url(kind), began, seed, others, "s3cret")
        servers.append(serve(url, access=[*WEB, ADMIN]))
    assert servers[0].ask("jobs", "admin").rows != servers[1].ask("jobs", "admin").rows

    said = compare(*servers, "full" if seed == 1 else "outcomes", jids, began)
    assert any("web1" in text for path, text in said.items() if "/minions?" in path)
    has_results = [path for path, text in said.items() if "s3cret" in text and "s3cret" not in path]
    assert bool(has_results) == (seed == 1), has_results
    for path, text in said.items():
        assert "db" in path or not re.search(r"\bdb[12]\b|web_master", text), path


def test_without_results_no_byte_depends_on_arguments_output_or_diffs(fresh_url, serve):
    began, servers = int(time.time()) - 4 * 3600, []
    for word in ("s3cret", "hidd3n"):
        jids = tell_story(url := fresh_url("file"), began, 3, 3, word)
        servers.append(serve(url, access=[WATCHER]))

    def without_stats(server):  # They name the store, and count compressed bytes.
        whole = server.get
        server.get = lambda path, token: whole(re.sub("stats|metrics|health", "jobs", path), token)
        assert not re.search("s3cret|hidd3n", whole("/api/v1/stats", "watcher").text)
        return server

    said = compare(*map(without_stats, servers), "watcher", jids, began)
    assert any("nginx" in text for path, text in said.items() if "/states?" in path)


def test_a_verdict_on_part_of_a_job_says_so_and_does_not_exit_0(url, serve):
    master = Master(url)
    master.run("both", {"web1": True, "db1": True})
    master.run("own", {"web1": True}, tgt="web*")
    master.run("theirs", {"db1": True})
    server = serve(url, access=WEB)
    for command in ["status", "wait"]:
        part = server.command_line(command, "both", token="outcomes")
        assert part.returncode == 3 and "outside your grant" in part.stdout
        assert server.command_line(command, "own", token="outcomes").returncode == 0
    assert server.command_line("status", "own", "--run", token="full").returncode == 3
    hidden, absent = (server.command_line("status", j, token="full") for j in ("theirs", "absent"))
    assert hidden.returncode == 4 and hidden.stderr == absent.stderr.replace("absent", "theirs")
    rows = server.ask("jobs", "full").rows
    assert [(row["jid"], row["state"], row["counts"]["succeeded"]) for row in rows] == [
        ("own", "succeeded", 1),
        ("both", "incomplete", 1),
    ]


def test_a_page_of_jobs_is_full_however_many_lie_between(master, serve):
    for number in range(150):
        master.run(f"j{number}", {"web1" if number % 50 == 0 else "db1": True})
    server, seen, cursor = serve(master.url, access=WEB), [], {}
    while rows := server.ask("jobs", "full", limit=2, **cursor).rows:
        seen.append([row["jid"] for row in rows])
        cursor = {"cursor": rows[-1]["cursor"]}
    assert seen == [["j100", "j50"], ["j0", "own"], ["both"]]


def test_a_job_is_listed_where_it_began_for_the_reader_also_while_the_server_runs(url, serve):
    master = Master(url)
    master.run("first", {"web1": True})
    server = serve(url, access=WEB)

    def listed():
        seen, cursor = [], {}
        while rows := server.ask("jobs", "full", limit=1, **cursor).rows:
            seen.append((rows[0]["jid"], rows[0]["started"]))
            cursor = {"cursor": rows[0]["cursor"]}
        return seen

    began = master.now
    assert listed() == [("first", iso(began))]
    for seconds, minion in [(-500, "db1"), (100, "web1")]:
        master.now = began + seconds
        master.answer("elsewhere", minion)
    assert listed() == [("elsewhere", iso(began + 100)), ("first", iso(began))]
    master.now = began - 100
    master.answer("elsewhere", "web2")
    assert listed() == [("first", iso(began)), ("elsewhere", iso(began - 100))]


def test_a_minions_unanswered_job_is_found_behind_many_others(master, serve):
    master.publish("missed", ["web1", "db1"])
    for number in range(500):
        master.publish(f"j{number}", ["web2", "db1"])
    rows = serve(master.url, access=WEB).ask("jobs", "full", minion="web1").rows
    assert [row["jid"] for row in rows] == ["missed", "own", "both"]


def test_a_wait_tells_of_progress_only_when_the_readers_own_minions_make_some(master, serve):
    master.publish("slow", ["web1", "db1"])
    server = serve(master.url, access=WEB)
    call = msgpack.packb({"jids": ["slow"], "timeout": 0.5})
    kind = "application/vnd.jobcache.call+msgpack"
    reply = server.request("POST", "/api/v1/wait", "full", call, Content_Type=kind)
    assert [row["row"]["type"] for row in reply.rows if "row" in row] == ["progress", "status"]


def test_a_forged_return_does_not_open_another_teams_job(master, serve):
    master.run("theirs", {"db1": True}, "cmd.run", arg=["db secret"])
    master.answer("theirs", "web1", "forged")
    server = serve(master.url, access=WEB)
    for question in ["job", "salt.get_load", "returns"]:
        assert "db secret" not in server.ask(question, "full", jid="theirs").text
    assert "an argument" in server.ask("job", "full", jid="both").text


def test_a_readers_grants_add_up_and_results_stay_with_their_minions(master, serve):
    access = [token_grant("team", ["web*"], results=True), token_grant("team", ["db*"])]
    server = serve(master.url, access=access)
    db, web = server.ask("returns", "team", jid="both").rows
    assert web["return"] == "web says" and "not in your grant" in db["return"]
    assert server.command_line("status", "both", token="team").returncode == 0


def test_what_cannot_be_limited_needs_a_wider_grant(master, serve):
    master.run_runner("runner", "runner.manage.up", name="web_master")
    server = serve(master.url, access=[*WEB, WATCHER, ADMIN])
    for question, allowed in [("stats", 2), ("events", 1), ("export", 1)]:
        statuses = [server.ask(question, token).status for token in ("admin", "watcher", "full")]
        assert statuses == [200] * allowed + [403] * (3 - allowed), question
    assert server.ask("status", "full", jids="runner").end["exit"] == 4
    assert server.ask("status", "watcher", jids="runner").end["exit"] == 0
    gauges = server.get("/metrics", "outcomes").text
    assert "\njobcache_minions 1\n" in gauges and "jobcache_jobs" not in gauges


def test_retry_gives_no_command_without_its_arguments(master, serve):
    master.publish("deploy", ["web1"], "state.apply", arg=["nginx"])
    server = serve(master.url, access=WEB)
    assert "nginx" in server.command_line("retry", "deploy", token="full").stdout
    withheld = server.command_line("retry", "deploy", token="outcomes")
    assert withheld.returncode != 0 and "salt" not in withheld.stdout


def test_a_minion_is_remembered_past_its_jobs_with_its_errors_only_for_results(fresh_url, serve):
    master = Master(fresh_url("file"), time.time() - 7200)
    for minion in ["web1", "db1"]:
        master.publish(minion, [minion], "state.apply")
        (key, fields), = state("nginx", False, comment="s3cret").items()
        single = state("typed s3cret", False)  # As from state.single: it has no sls.
        master.answer(minion, minion, {key: fields | {"__sls__": "web"}} | single, 2)
    master.now += 3600
    assert master.cache.expire(keep="1m")[-1]["jobs"] == 2
    server = serve(master.url, access=WEB)
    for token in ["full", "outcomes"]:
        failing = server.ask("states", token, failing="true")
        assert [row["minions"] for row in failing.rows] == [["web1"], ["web1"]]
        assert "nginx" in failing.text and ("s3cret" in failing.text) == (token == "full")


def test_a_record_that_a_full_store_could_not_take_is_granted_like_any_other(serve, tmp_path):
    with Redis() as redis:
        master = Master(redis.url, time.time() - 7200, cachedir=str(tmp_path))
        master.run("first", {"web1": True})
        master.cache.ask("follow")
        failed = state("nginx", False, comment="s3cret")
        master.run("job", {"web1": failed, "db1": failed}, "state.apply")
        redis.command("CONFIG", "SET", "maxmemory", 1)
        master.now += 3600
        master.cache.expire(keep="1m")
        redis.command("CONFIG", "SET", "maxmemory", 0)
        master.cache.drain()
        server = serve(redis.url, access=WEB)
        for token in ["full", "outcomes"]:
            failing = server.ask("states", token, failing="true")
            assert [row["minions"] for row in failing.rows] == [["web1"]]
            assert ("s3cret" in failing.text) == (token == "full")
