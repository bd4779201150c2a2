"""One master, configured by `jobcache salt-config` alone, and two minions."""

import json
import re
import shutil

import pytest
import yaml
from support.command import output_of, run
from support.daemon import free_port
from support.paths import ROOT
from support.salt_site import PATIENCE, Master, Site, listens, minion_settings, needs_salt
from support.salt_site import salt_config
from support.salt_story import live_through

import jobcache

pytestmark = needs_salt

RECIPES = (ROOT / "docs/recipes.md").read_text()
PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def master():
    api = {"host": "127.0.0.1", "port": free_port(), "disable_ssl": True, "thread_pool": 4}
    recipe = yaml.safe_load(re.search("```yaml\n(.*?)```", RECIPES, re.S)[1])
    users = recipe["external_auth"]["pam"] | {"ops": [".*", "@runner"]}
    with Site() as site:
        yield Master(
            site,
            "master1",
            salt_config(),
            event_return="jobcache",
            rest_cherrypy=api,
            netapi_enable_clients=recipe["netapi_enable_clients"],
            sharedsecret=PASSWORD,
            external_auth={"sharedsecret": users},
        )


@pytest.fixture(scope="module")
def minions_url(master):
    return f"sqlite://{master.site.folder}/of-minions.db"


@pytest.fixture(scope="module")
def jobs(master, minions_url):
    return live_through(master.site, master, **minion_settings(minions_url))


def test_each_kind_of_job_has_the_right_status(jobs):
    fields = ("origin", "state", "succeeded", "failed", "missing")
    assert {name: tuple(job[field] for field in fields) for name, job in jobs.items()} == {
        "ping": ("published", "succeeded", ["web01", "web02"], [], []),
        "states": ("published", "failed", [], ["web01"], []),
        "dead": ("published", "incomplete", ["web01", "web02"], [], ["dead01"]),
        "several": ("published", "succeeded", ["web02"], [], []),
        "scheduled": ("scheduled", "succeeded", ["web01"], [], []),
        "called": ("salt-call", "succeeded", ["web02"], [], []),
        "runner": ("runner", "succeeded", ["master1"], [], []),
    }


def test_salt_prints_results_and_its_runners_find_them_again(master, jobs):
    assert master.salt("web*", "test.ping") == {"web01": True, "web02": True}
    job = master.runner("jobs.list_job", jobs["dead"]["jid"])
    assert (job["Target"], job["Minions"]) == ("*", ["dead01", "web01", "web02"])
    assert job["Result"]["web02"]["return"]["args"] == [1.0]
    assert job["Result"]["web02"]["return"]["kwargs"]["key"] == "mine"
    assert not list(master.root.glob("cache/master/jobs/*"))


def test_the_runner_answers_as_the_command_does_and_sets_the_exit_status(master, jobs):
    for name, status in [("ping", 0), ("states", 1), ("dead", 3)]:
        done = master.run("salt-run", "--out=json", "jobcache.status", jobs[name]["jid"])
        assert (done.returncode, json.loads(done.stdout)["jobs"]) == (status, [jobs[name]])
    assert master.runner("jobcache.status", jobs["dead"]["jid"], "ignore=dead*")["retcode"] == 0
    assert master.run("salt-run", "jobcache.show", "nojob").returncode == 4


def test_each_other_runner_function_answers(master, jobs):
    ping, dead, states = (jobs[name]["jid"] for name in ("ping", "dead", "states"))
    assert master.runner("jobcache.wait", dead, "timeout=1")["jobs"][0]["missing"] == ["dead01"]
    assert [job["jid"] for job in master.runner("jobcache.active")["jobs"]] == [dead]
    (job,) = master.runner("jobcache.jobs", "metadata={ticket: OPS-*}", "since=2h")["jobs"]
    assert job["jid"] == dead
    (latest,) = master.runner("jobcache.latest", "function=state.*")["returns"]
    assert (latest["jid"], latest["states"]) == (states, {"ok": 0, "changed": 1, "failed": 1})
    assert master.runner("jobcache.summary", ping)["groups"][0]["count"] == 2
    assert master.runner("jobcache.show", ping, "web02")["returns"][0]["return"] is True
    assert master.runner("jobcache.stats")["stats"]["returns"] >= 9


def test_the_runner_answers_about_highstates(master, jobs):
    jid = jobs["states"]["jid"]
    master.wait_until(lambda: len(master.ask("minions")) == 3, "upkeep to read the accepted keys")
    # Its one job is not abandoned yet, so by itself it would not count as silent.
    (dead,) = master.runner("jobcache.minions", "silent=True", "silent_after=1d")["minions"]
    assert (dead["minion"], dead["last_seen"], dead["missed"]) == ("dead01", None, 1)
    (failing,) = master.runner("jobcache.states", "failing=True")["states"]
    assert (failing["minions"], failing["jid"]) == (["web01"], jid)
    rows = master.runner("jobcache.history", "web01", f"state={failing['id']}")["history"]
    assert [(row["jid"], row["result"]) for row in rows] == [(jid, "failed")]
    assert master.runner("jobcache.diff", "web01", jid, jid)["states"] == []


def test_wait_covers_the_slices_of_a_batch_run(master, jobs):
    done = master.run("salt", "-b", "1", "web*", "test.fib", "5")
    assert done.returncode == 0, done.stderr
    jids = [job["jid"] for job in master.ask("jobs", "--function", "test.fib")]
    rows = master.ask("wait", *jids, "--returns", "--timeout", PATIENCE)
    assert sorted(row["minion"] for row in rows if row["type"] == "return") == ["web01", "web02"]
    assert {row["state"] for row in rows if row["type"] == "status"} == {"succeeded"}


def test_a_minion_stores_its_own_return_on_request(master, jobs, minions_url):
    jid = master.publish("--return", "jobcache", "web*", "test.echo", "twice")
    cache = jobcache.Cache(minions_url)
    (status,) = cache.wait(jid, expect=["web01", "web02"], grace=PATIENCE, timeout=PATIENCE)
    assert status["succeeded"] == ["web01", "web02"]
    read_by_web01 = master.salt("web01", "ret.get_jid", "jobcache", f"'{jid}'")["web01"]
    assert read_by_web01["web02"]["return"] == "twice"


def test_events_are_stored(master, jobs):
    tag = f"salt/job/{jobs['ping']['jid']}/ret/web01"
    (event,) = master.wait_until(lambda: master.ask("events", "--tag", tag), "the event")
    assert (event["data"]["fun"], event["data"]["return"]) == ("test.ping", True)


@pytest.fixture(scope="module")
def api_user(master):
    """The environment in which pepper reaches this master."""
    if not shutil.which("salt-pepper"):
        pytest.skip("salt-pepper is not installed")
    port = master.settings["rest_cherrypy"]["port"]
    master.start("salt-api")
    master.wait_until(lambda: listens("127.0.0.1", port), "salt-api")
    return {
        "HOME": str(master.root),
        "no_proxy": "127.0.0.1",
        "SALTAPI_URL": f"http://127.0.0.1:{port}/",
        "SALTAPI_EAUTH": "sharedsecret",
        "SALTAPI_USER": "ops",
        "SALTAPI_PASS": PASSWORD,
    }


def test_pepper_reaches_the_runner_through_salt_api_and_leaves_no_credentials(
    master, jobs, api_user
):
    def pepper(*words):
        printed = output_of("salt-pepper", *words, env=api_user, timeout=2 * PATIENCE)
        return json.loads(printed)["return"][0]

    jid = pepper("--client=local_async", "web*", "test.ping")["jid"]
    wait = {"client": "runner", "fun": "jobcache.wait", "kwarg": {"jid": jid, "timeout": "4m"}}
    answer = pepper("--json", json.dumps([wait]))
    assert (answer["retcode"], answer["jobs"][0]["succeeded"]) == (0, ["web01", "web02"])
    assert pepper("--client=runner", "jobcache.status", f"jid={jid}") == answer
    (job,) = pepper("--client=runner", "jobcache.jobs", "limit=1", "all=False")["jobs"]
    assert (job["jid"], job["user"]) == (jid, "ops")
    by_user = {"client": "runner", "fun": "jobcache.jobs", "kwarg": {"user": "ops"}}
    assert pepper("--json", json.dumps([by_user]))["jobs"] == [job]
    wait["kwarg"] = {"jid": jobs["dead"]["jid"], "timeout": 0.1}
    assert pepper("--json", json.dumps([wait]))["retcode"] == 3

    login = ("-a", "sharedsecret", "--username", "ops", "--password", PASSWORD)
    jids = [jid, master.finish(*login, "web01", "test.ping")["jid"]]
    master.wait_until(lambda: master.ask("events", "--tag", f"*/{jids[1]}/ret/*"), "the event")
    cache = jobcache.Cache(cachedir=str(master.root / "cache/master"))
    kept = repr([cache.events(), *(cache.ask("salt.get_load", jid=jid) for jid in jids)])
    secrets = [path.read_text() for path in master.root.glob("cache/master/.*_key")]
    tokens = [path.name for path in master.root.glob("cache/master/tokens/*")]
    assert secrets and tokens
    assert [secret for secret in (PASSWORD, *secrets, *tokens) if secret in kept] == []


def test_the_remote_gate_of_the_manual_exits_with_the_verdict(master, jobs, api_user):
    blocks = re.findall(r"```sh\n(.*?)```", RECIPES, re.S)
    (script,) = [block for block in blocks if "salt-pepper" in block]

    def gate(state, script=script, **changed):
        (master.root / "states" / "web.sls").write_text(f"web: test.{state}")
        return run("sh", "-c", script, env=api_user | changed, timeout=2 * PATIENCE).returncode

    assert gate("succeed_with_changes", SALTAPI_USER="ci") == 0
    assert gate("fail_without_changes", SALTAPI_USER="ci") == 1
    assert gate("nop", script.replace("web*", "*").replace("4m", "1")) == 3
    assert gate("nop", script.replace("web*", "nobody")) == 2
    assert gate("nop", SALTAPI_PASS="wrong") == 2
    assert gate("nop", script.replace("jobcache.wait", "jobcache.absent")) == 5


def test_the_masters_log_has_no_error_of_ours(master, jobs):
    assert master.errors() == []
    assert master.ask("salt-config", "--check") == [{"ok": True, "problems": [], "warnings": []}]
