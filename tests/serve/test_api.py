"""The API follows from the table of questions, and `--server` prints what the master would."""

import json
import re
import select
import shutil
import socket
import subprocess
import time

import pytest

from jobcache import _native
from support.command import clean_environment, jobcache, output_of
from support.daemon import wait_until
from support.paths import COMMAND
from support.redis import Redis
from support.serving import token_grant
from support.stories import Master, objects, state


@pytest.fixture
def follow(tmp_path):
    """follow(server, *words): a running `jobcache --server`, and what it has printed."""
    running = []

    def start(server, *words):
        path = tmp_path / f"printed{len(running)}"
        with open(path, "w") as file:
            command = [COMMAND, "--server", server.url, "--out", "json", *words]
            env = clean_environment(**server.environment())
            running.append(subprocess.Popen(command, stdout=file, env=env))
        return running[-1], lambda: objects(path.read_text())

    yield start
    for process in running:
        process.kill()
        process.wait()


def test_the_command_prints_and_exits_through_a_server_as_on_the_master(url, serve):
    master = Master(url)
    master.run("odd", {"a b/é": {"bytes": b"\xff", 1: 2.0, "$bytes": float("inf")}}, "cmd.run")
    master.publish("deploy", ["web1", "web2", "web3"], "state.apply")
    master.answer("deploy", "web1", state("motd", changes={"diff": "+hi"}))
    master.answer("deploy", "web2", state("motd", False, comment="<broken>"), 2)
    server = serve(url, max_size="1GB")
    for line in [
        "jobs --function state.* --function cmd.* --limit 5",
        "status deploy odd --ignore web3,web2",
        "status nowhere",
        "show odd --out yaml",
        "show deploy",
        "show deploy web2 web3",
        "show nowhere",
        "summary deploy --out json",
        "wait deploy --timeout 0 --returns",
        "wait deploy --ignore web3 --out junit",
        "retry deploy",
        "states --failing",
        "export",
        "jobs --cursor wrong",
    ]:
        there = jobcache("-c", server.log.parent, *line.split())
        here = server.command_line(*line.split())
        assert (here.returncode, here.stdout, here.stderr) == (
            there.returncode,
            there.stdout,
            there.stderr,
        ), line


def test_every_question_that_only_reads_is_served_and_described(master, serve):
    server = serve(master.url)
    paths = json.loads(server.get("/api/v1/openapi.json").text)["paths"]
    for name, question in _native.questions().items():
        if question["writes"]:
            assert server.ask(name).status == 403
            continue
        described = paths.pop(f"/api/v1/{name}")["get"]["parameters"]
        assert [each["name"] for each in described] == [p["name"] for p in question["parameters"]]
        answer = server.ask(name, **{p["name"]: "both" for p in described if p["required"]})
        assert answer.status in (200, 400) and "exit" in answer.end, name
    assert "web says" in server.command_line("report", "both").stdout
    assert server.ask("doctor").status == 403
    refused = server.command_line("expire", "--keep", "1s")
    assert refused.returncode == 2 and "run it on a master" in refused.stderr


def test_rows_are_json_lines_and_the_last_line_has_the_exit_status(master, serve):
    server = serve(master.url)
    answer = server.ask("status", jids=["both", "own"], expect=["x", "y"])
    printed = master.command("status", "both", "own", "--expect", "x,y", "--out", "json")
    assert (answer.status, answer.rows, answer.end) == (200, objects(printed.stdout), {"exit": 3})
    assert server.get("/api/v1/jobs?failed").rows == []
    assert len(server.get("/api/v1/jobs?failed=false").rows) == 2
    assert server.ask("export").rows == objects(master.command("export").stdout)
    assert "has no return" in server.ask("show", jid="own", minions="db1").end["notes"][0]
    for path, status, exit_status, cause in [
        ("show?jid=gone", 404, 4, "there is no job 'gone'"),
        ("jobs?limt=1", 400, 2, "unknown argument 'limt'"),
        ("jobs?limit=1&limit=2", 400, 2, "a whole number"),
        ("show", 400, 2, "'jid' is required"),
        ("nothing", 404, 2, "openapi.json"),
    ]:
        wrong = server.get(f"/api/v1/{path}")
        assert (wrong.status, wrong.end["exit"]) == (status, exit_status)
        assert cause in wrong.end["error"]


def test_a_long_answer_streams_whole(master, serve):
    values = {f"m{number}": f"{number} " * 2000 for number in range(300)}
    master.run("long", values)
    answer = serve(master.url).ask("returns", jid="long")
    assert answer.headers["Transfer-Encoding"] == "chunked" and answer.end == {"exit": 0}
    assert {row["minion"]: row["return"] for row in answer.rows} == values


def test_metrics_has_the_gauges_of_stats_and_minions(master, serve):
    server = serve(master.url, max_size="1GB")
    text = server.get("/metrics").text
    for gauge in ["up 1", "jobs 2", "max_size_bytes 1000000000", "minions 2"]:
        assert f"\njobcache_{gauge}\n" in text
    names = re.findall(r"^# TYPE (\w+)", text, re.M)
    assert len(names) == len(set(names))


def test_wait_outlasts_a_restart_and_gives_each_return_once(master, serve, follow):
    server = serve(master.url, access=[token_grant("ci", ["*"], results=True)])
    server.environment = lambda: {"JOBCACHE_TOKEN": "ci"}
    master.publish("deploy", ["a", "b", "c"])
    master.answer("deploy", "a")
    process, printed = follow(server, "wait", "deploy", "--returns", "--timeout", "2m")
    for count, minion, end in [(1, "b", server.stop), (2, "c", server.kill)]:
        wait_until(lambda: len(printed()) == count, "a return")
        end()
        master.answer("deploy", minion)
        server.start()
    assert process.wait(60) == 0
    assert [row.get("minion") for row in printed()] == ["a", "b", "c", None]

    server.stop()
    gone = jobcache("--server", server.url, "wait", "x", "--timeout", "0", env=server.environment())
    assert gone.returncode == 5 and "does not answer" in gone.stderr


def test_a_request_has_a_time_limit_which_waiting_and_following_outlast(master, serve, follow):
    server = serve(master.url, serve={"request_timeout": "300ms"})
    master.publish("slow", ["a"])
    waiter, _ = follow(server, "wait", "slow")
    _, events = follow(server, "events", "--follow", "--since", "1m")
    master.now = time.time()
    master.cache.save_events([{"tag": "first", "data": {}}])
    cut = server.ask("wait", jids="slow").end
    assert (cut["exit"], cut["again"]) == (5, True) and "request_timeout" in cut["error"]
    wait_until(lambda: server.log.read_text().count("read /api/v1/events") > 1, "a second try")
    master.answer("slow", "a")
    master.cache.save_events([{"tag": "second", "data": {}}])
    assert waiter.wait(60) == 0
    wait_until(lambda: "second" in [event["tag"] for event in events()], "the second event")
    assert [event["tag"] for event in events()] == ["first", "second"]


def test_the_command_keeps_its_token_off_plain_http(master, serve):
    own = serve(master.url).url
    for words, token, cause in [
        (["--server", own.replace("127.0.0.1", "0.0.0.0")], "secret", "only for loopback"),
        (["--server", own], "", "JOBCACHE_TOKEN"),
        (["--server", own, "--url", master.url], "secret", "give only one"),
    ]:
        done = jobcache(*words, "jobs", env={"JOBCACHE_TOKEN": token})
        assert done.returncode == 2 and cause in done.stderr


def test_headers_and_bodies_have_limits(master, serve):
    server = serve(master.url)
    assert server.get("/api/v1/jobs", X_Long="a" * 33_000).status == 431
    assert server.request("POST", "/sign-in", Content_Length="9000").status == 413
    assert server.request("POST", "/api/v1/jobs", "", Content_Length="9000").status == 413
    assert server.request("POST", "/api/v1/jobs", Content_Length="9000000").status == 413
    assert server.request("DELETE", "/api/v1/jobs").status == 405
    assert server.ask("jobs").status == 200


def test_idle_and_greedy_clients_hold_up_no_other(master, serve):
    server = serve(master.url, access=[token_grant(n, ["*"], True) for n in ("greedy", "modest")])
    master.publish("slow", ["a"])
    greedy = {"Authorization": "Bearer greedy"}
    held = [server.connect() for _ in range(64 + 520)]
    for connection in held[:64]:
        connection.request("GET", "/api/v1/wait?jids=slow", None, greedy)
    waits = [connection.getresponse() for connection in held[:64]]
    for connection in held[64:]:
        connection.connect()
    assert server.ask("jobs", "modest").status == 200
    assert server.ask("jobs", "greedy").status == 429
    assert select.select([each.sock for each in held[64:]], [], [], 60)[0]  # Some were closed.
    master.answer("slow", "a")
    assert [objects(each.read().decode())[-1] for each in waits] == [{"exit": 0}] * 64
    wait_until(lambda: server.ask("jobs", "greedy").status == 200, "a free turn")
    for connection in held:
        connection.close()


def test_a_request_that_trickles_in_is_cut_off(master, serve):
    connection = serve(master.url, serve={"request_timeout": "200ms"}).connect()
    connection.connect()
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sock.sendall(b"GET / HTTP/1.1\r\nSlow: ")
    with pytest.raises(ConnectionError):
        wait_until(lambda: connection.sock.sendall(b"a"), "the server to hang up")


def test_replies_say_when_the_store_is_away_and_back(serve):
    with Redis() as redis:
        master = Master(redis.fresh_url())
        master.run("job", {"a": True})
        server = serve(master.url, timeout="200ms")
        assert "Jobcache-Store" not in server.get("/").headers
        redis.daemon.freeze()
        wait_until(lambda: server.get("/").headers["Jobcache-Store"] == "away", "the outage")
        assert (server.ask("jobs").status, server.command_line("jobs").returncode) == (503, 5)
        assert "\njobcache_up 0\n" in server.get("/metrics").text
        redis.daemon.thaw()
        wait_until(lambda: "Jobcache-Store" not in server.get("/").headers, "its end")


def test_an_outage_names_the_store_only_to_a_grant_of_all_minions(serve):
    with Redis() as redis:
        master = Master(redis.fresh_url())
        master.run("job", {"web1": True})
        access = [token_grant("web", ["web*"], True), token_grant("all", ["*"], False)]
        server = serve(master.url, access=access, timeout="200ms")
    assert "redis://" in server.get("/api/v1/jobs", "all").text
    questions = ["jobs", "minions", "status?jids=job", "wait?jids=job&timeout=1s"]
    for path in ["/", "/jobs", "/jobs/job", "/metrics", *(f"/api/v1/{it}" for it in questions)]:
        assert "redis://" not in server.get(path, "web").text, path


def test_only_serving_needs_the_http_libraries_and_the_unit_is_off(installed, master, tmp_path):
    unit = installed / "lib/systemd/system/jobcache-serve.service"
    assert "ExecStart=/usr/bin/jobcache serve" in unit.read_text()
    assert not list(installed.rglob("*.wants"))
    assert not re.search("curl|microhttpd|gnutls", output_of("ldd", COMMAND))
    output_of(installed / "bin/jobcache", "new-token", "ci")

    (tmp_path / "bin").mkdir()
    shutil.copy(installed / "bin/jobcache", tmp_path / "bin")
    bare = subprocess.run([tmp_path / "bin/jobcache", "new-token", "ci"], capture_output=True)
    assert bare.returncode == 2 and b"needs libmicrohttpd" in bare.stderr
