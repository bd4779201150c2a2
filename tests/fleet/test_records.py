"""What a minion's record says, rule by rule."""

import contextlib
import json
import sqlite3
import time

import pytest

from support.moving import export_of, import_into
from support.paths import DATA
from support.redis import Redis
from support.relay import Relay
from support.replay import load_returner
from support.stories import Master, iso, objects, state

DAY = 86400


def tell(master, case):
    for step in json.loads((DATA / "cases" / f"{case}.json").read_text())["steps"]:
        master.now += 1
        if step["call"] == "save_load":
            master.cache.save_load(step["jid"], step["load"], step["minions"])
        elif step["call"] == "store_job":
            master.cache.save_return(step["load"])


def ids(master, **query):
    return [row["id"] for row in master.cache.states(**query or {"failing": True})]


def names(rows):
    return [row["minion"] for row in rows]


def scheduled(master, minion, value, schedule="half-hourly"):
    fields = {"fun": "state.apply", "schedule": schedule, "tgt": minion, "tgt_type": "glob"}
    master.answer(master.cache.new_jid(), minion, value, **fields)


@pytest.mark.parametrize(
    "case, failing, pending",
    [
        ("failhard-clears-later-states", ["deploy", "motd"], ["conf"]),
        ("highstate-disabled", ["deploy"], []),
        ("other-saltenv-clears-failure", ["deploy"], []),
        ("root-cause-listed-last", ["zlib", "app1", "app2"], []),
        ("run-request-not-a-run", ["deploy"], ["deploy"]),
    ],
)
def test_a_reported_case_keeps_its_failure_also_after_expiry(master, case, failing, pending):
    tell(master, case)
    for _ in range(2):
        assert (ids(master), ids(master, pending=True)) == (failing, pending)
        assert names(master.cache.minions(failed=True)) == ["a"]
        master.now += DAY
        master.cache.expire(keep="1s")
        assert master.cache.jobs() == []


def test_what_failhard_left_out_is_not_called_removed(master):
    tell(master, "failhard-clears-later-states")
    rows = master.cache.diff("a", "20261225100001000001", "20261225100003000003")
    assert {row["id"]: row["difference"] for row in rows} == {"motd": "ended", "deploy": "not run"}


def test_a_state_that_fails_in_a_dry_run_is_shown_as_such(master):
    tell(master, "dry-run-failure-unseen")
    (row,) = master.cache.states(failing=True)
    assert (row["id"], row["dry"]) == ("conf", True)
    (row,) = master.cache.minions()
    assert (row["failing_since"], row["pending"]) == (None, 1)
    assert "(dry run) no source" in master.command("states", "--failing").stdout


def test_the_slowest_leaves_out_states_that_did_not_run(master):
    tell(master, "slowest-counts-skipped-runs")
    assert [row["duration"] for row in master.cache.states(slowest=True)] == [90000, 20]


def test_an_id_may_hold_salts_separator(master):
    tell(master, "separator-in-id")
    (row,) = master.cache.history("a", state="*")
    assert (row["id"], row["name"]) == ("odd_|-id", "n")


def test_a_failed_deploy_outlasts_highstates_that_never_had_it_and_then_lapses(master):
    master.run("deploy", {"a": state("app", False)}, "state.apply", arg=["app"])
    pillar = [{"__kwarg__": True, "pillar": {"release": 7}}]
    master.run("release", {"a": state("migrate", False)}, "state.apply", arg=pillar)
    for day in range(3):
        master.run(f"good{day}", {"a": state("motd")}, "state.apply")
        assert ids(master) == ["app", "migrate"]
        master.now += 10 * DAY
    assert (ids(master), master.cache.minions(failed=True)) == ([], [])


def test_a_state_that_was_also_tried_alone_goes_when_the_highstate_drops_it(master):
    master.run("whole", {"a": state("app", False)}, "state.apply")
    master.run("alone", {"a": state("app", False)}, "state.apply", arg=["app"])
    master.run("dropped", {"a": state("motd")}, "state.apply")
    assert ids(master) == []


def test_exclude_among_long_arguments_clears_no_failure(master):
    master.run("whole", {"a": state("app", False)}, "state.apply")
    long = [{"__kwarg__": True, "metadata": "x" * 5000, "exclude": "app"}]
    master.run("fewer", {"a": state("motd")}, "state.apply", arg=long)
    assert ids(master) == ["app"]


def test_a_requested_run_is_in_the_history(master):
    tell(master, "run-request-not-a-run")
    assert master.cache.history("a")[0]["jid"] == "20261225100003000003"


def test_a_run_that_the_minion_made_dry_clears_no_failure(master):
    master.run("real", {"a": state("app", False) | state("old", False)}, "state.apply")
    master.run("dry", {"a": state("app", None) | state("old")}, "state.apply")
    assert "app" in ids(master)
    master.run("mixed", {"a": state("app", None) | state("x", changes={"a": 1})}, "state.apply")
    assert ids(master) == ["app"]


def test_a_highstate_that_does_not_render_is_listed_with_its_error_until_one_does(master):
    master.run("broken", {"a": ["Rendering SLS 'base:web' failed"]}, "state.apply")
    (row,) = master.cache.states(failing=True)
    assert (row["subject"], row["jid"], row["since"]) == ("unrendered", "broken", iso(master.now))
    assert row["comment"] == "Rendering SLS 'base:web' failed"
    master.run("typo", {"a": ["No matching sls found for 'wbe'"]}, "state.apply", arg=["wbe"])
    master.run("rendered", {"a": state("x", False)}, "state.apply")
    assert ids(master) == ["x"]


def test_different_errors_of_a_state_are_apart_and_its_names_count_once(master):
    def packages(comment):
        fields = {"__id__": "tools", "result": False, "changes": {}, "comment": comment}
        return {f"pkg_|-tools_|-{name}_|-installed": fields | {"name": name} for name in "pq"}

    comments = {"a": "pid 4711 died on a", "b": "pid 52110 died on b", "c": "disk full"}
    master.run("job", {name: packages(text) for name, text in comments.items()}, "state.apply")
    rows = master.cache.states(failing=True)
    assert [(row["minions"], row["names"]) for row in rows] == [
        (["a", "b"], ["p", "q"]),
        (["c"], ["p", "q"]),
    ]


@pytest.mark.parametrize("arguments", [[], ["web"]])
def test_a_failure_of_which_only_the_outcome_is_stored_is_told(fresh_url, arguments):
    rules = [{"function": "state.*", "store": "outcome"}]
    master = Master(fresh_url("file"), now=time.time() - 60, rules=rules)
    master.run("bad", {"a": state("x", False)}, "state.apply", arg=arguments)
    done = master.command("states", "--failing", "--out", "json")
    assert done.returncode == 3 and "store: outcome" in done.stderr
    (row,) = objects(done.stdout)
    assert (row["subject"], row["minions"]) == ("withheld", ["a"])
    master.run("good", {"a": state("x")}, "state.apply", arg=arguments)
    assert master.command("states", "--failing").returncode == 0 and ids(master) == []


def test_a_mistyped_minion_is_named_as_unknown(master):
    master.run("job", {"web01": state("x")}, "state.apply")
    for words in (["states", "--failing", "--minion", "wbe01"], ["history", "wbe01"]):
        done = master.command(*words)
        assert done.returncode == 3 and "'wbe01' is an unknown minion" in done.stderr


def test_latest_is_the_run_that_was_received_last(master):
    master.publish("queued", ["a"], "state.apply")
    master.run("overtook", {"a": state("x")}, "state.apply")
    master.now += 1
    master.answer("queued", "a", state("x", False))
    assert master.cache.latest()[0]["jid"] == master.cache.history("a")[0]["jid"] == "queued"
    assert master.cache.minions()[0]["highstate"]["jid"] == "queued"


def test_a_state_flaps_after_three_changes_in_a_row(master):
    for number, changes in enumerate([{"n": 1}, {}, {"n": 1}, {"n": 1}, {"n": 1}, {}]):
        master.run(f"job{number}", {"a": state("x", changes=changes)}, "state.apply")
        master.cache.ask("follow")
        rows = [(row["jid"], row["runs"]) for row in master.cache.states(flapping=True)]
        assert rows == ([("job2", 3)] if number == 4 else [])


def test_a_long_failure_keeps_its_start_or_says_that_it_is_not_known(master):
    began = master.now
    for number in range(30):
        master.run(f"job{number}", {"a": state("x", False)}, "state.apply")
        master.now += 1
    (row,) = master.cache.states(failing=True)
    assert (row["jid"], row["runs"], row["since_exact"]) == ("job0", 30, True)
    master.cache.ask("follow")
    late = Master(master.url, now=began + 10.5, step=0)
    late.run("late", {"a": state("x")}, "state.apply")
    (row,) = master.cache.states(failing=True)
    assert not row["since_exact"] and row["since"] > iso(late.now)
    assert ">" in master.command("states", "--failing").stdout


def test_a_minion_is_silent_once_a_job_is_over_or_abandoned_and_until_it_answers(master):
    master.run("seen", dict.fromkeys("abc", True))
    master.publish("slow", ["a", "b", "c"], "cmd.run")
    master.now += 5
    master.publish("probe", ["b", "c"], "saltutil.find_job")
    master.answer("probe", "b", {"jid": "slow", "pid": 7})
    assert master.cache.minions(silent=True) == []
    master.now += 60
    assert names(master.cache.minions(silent=True)) == ["c"]
    master.now += 3600
    assert names(master.cache.minions(silent=True)) == ["a", "c"]
    master.now += 400 * DAY
    master.cache.expire(keep="1s")
    master.run("back", {"a": True})
    (row,) = master.cache.minions(silent=True)
    assert (row["minion"], row["missed"]) == ("c", 1)


def test_a_minion_is_silent_after_three_of_its_usual_runs(master):
    for _ in range(4):
        master.now += 1800
        scheduled(master, "a", state("x"))
        master.now += 1
        scheduled(master, "a", state("x"), "at the same time")
    master.now += 3 * 1800
    assert master.cache.minions(silent=True) == []
    master.now += 1000
    assert names(master.cache.minions(silent=True)) == ["a"]


def test_a_deleted_key_retires_its_minion_unless_the_master_never_had_it(fresh_url, tmp_path):
    master = Master(fresh_url("file"), now=time.time() - 60, id="one")

    def upkeep(name, *keys):
        folder = tmp_path / f"{name}{len(keys)}" / "minions"
        folder.mkdir(parents=True, exist_ok=True)
        for key in keys:
            (folder / key).touch()
        opts = {"id": name, "pki_dir": str(folder.parent), "cachedir": str(tmp_path / name)}
        load_returner(master.url, keep_jobs_seconds=10**9, **opts).clean_old_jobs()
        return names(master.cache.minions())

    tell(master, "deleted-minion-stays")
    assert upkeep("two") == ["new", "old"]
    assert upkeep("one", "new", "unused") == ["new", "unused"]
    assert (ids(master), names(master.cache.latest())) == ([], ["new"])
    gauges = master.command("minions", "--out", "prometheus").stdout.splitlines()
    assert {"jobcache_minions 2", "jobcache_minions_failing 0"} <= set(gauges)
    assert upkeep("one", "new") == ["new"]
    master.now = time.time() + 1
    master.run("back", {"old": True})
    assert upkeep("one", "new") == ["new", "old"]


def test_forget_retires_a_minion_or_dismisses_a_failure(master):
    master.run("job", {"a": state("x", False) | state("y", False), "b": state("x")}, "state.apply")
    assert master.command("forget", "b").returncode == 0
    assert master.command("forget", "a", "--state", "/etc/x").returncode == 0
    assert (names(master.cache.minions()), ids(master)) == (["a"], ["y"])
    assert master.command("forget", "a", "--state", "*").returncode == 0
    assert master.cache.minions(failed=True) == []
    wrong = [["forget", "c"], ["forget", "a", "--state", "*"]]
    assert [master.command(*words).returncode for words in wrong] == [2, 2]
    master.now = time.time() + 1
    master.run("again", {"a": state("x", False), "b": state("x")}, "state.apply")
    assert names(master.cache.minions()) == ["a", "b"]
    assert [row["jid"] for row in master.cache.states(failing=True)] == ["again"]


def test_an_import_merges_the_records_of_two_stores(master, fresh_url, tmp_path):
    other = Master(fresh_url("file"), now=master.now + 10)
    master.run("bad", {"a": state("x", False) | state("y", False)}, "state.apply")
    other.run("mend", {"a": state("x")}, "state.apply", arg=["x"])
    for each in (master, other):
        each.now += 100
        each.cache.expire(keep="1s")
        (tmp_path / str(each.now)).write_text(export_of(each.url))
    import_into(master.url, tmp_path / str(other.now))
    import_into(other.url, tmp_path / str(master.now))
    assert ids(master) == ids(other) == ["y"]


def test_a_failure_that_waits_in_the_spool_is_seen_on_its_master(shared_server, tmp_path):
    redis = shared_server("redis")
    with Relay(redis.port) as relay:
        url = relay.relayed(redis.fresh_url())
    master = Master(url, cachedir=str(tmp_path))
    master.run("job", {"a": state("x", False)}, "state.apply")
    rows = master.cache.states(failing=True)
    assert ([row["id"] for row in rows], rows.exit_status) == (["x"], 5)


def test_a_damaged_record_is_reported_and_made_again_from_the_jobs(tmp_path):
    master = Master(f"sqlite://{tmp_path}/jobs.db", now=time.time() - 60)
    master.run("bad", {"a": state("x", False)}, "state.apply")
    master.cache.ask("follow")
    master.cache.close()

    def spoil():
        with contextlib.closing(sqlite3.connect(tmp_path / "jobs.db")) as database:
            database.executescript("UPDATE facts SET summary = x'0102030400c0' WHERE kind = 17")

    spoil()
    assert master.command("states", "--failing").returncode == 3
    assert master.command("verify").returncode == 1
    assert master.command("verify", "--repair").returncode == 0
    done = master.command("states", "--failing", "--out", "json")
    assert [row["id"] for row in objects(done.stdout)] == ["x"] and done.returncode == 3

    spoil()  # The follower does the same when it next has news of that minion.
    master = Master(master.url, now=time.time() + 1)
    master.run("ping", {"a": True})
    master.cache.ask("follow")
    assert ids(master) == ["x"] and master.cache.minions().exit_status == 3
    master.run("good", {"a": state("x")}, "state.apply")
    assert master.cache.minions().exit_status == 0


def test_a_store_that_is_too_full_for_the_records_expires_and_forgets_nothing(tmp_path):
    with Redis() as redis:
        master = Master(redis.url, cachedir=str(tmp_path))
        master.run("old", {"a": state("x", False)}, "state.apply")
        master.cache.ask("follow")
        master.run("new", {"a": state("y", False)}, "state.apply")
        redis.command("CONFIG", "SET", "maxmemory", 1)
        master.now += DAY
        master.cache.expire(keep="1h")
        assert (master.cache.jobs(), ids(master)) == ([], ["x", "y"])
        redis.command("CONFIG", "SET", "maxmemory", 0)
        master.cache.drain()
        master.cache.ask("follow")
        assert ids(Master(redis.url, now=master.now)) == ["x", "y"]
        assert "parked" not in export_of(redis.url)


def test_a_minion_whose_schedule_was_deleted_is_not_silent_for_that(master):
    for _ in range(4):
        master.now += 1800
        for minion in "ab":
            scheduled(master, minion, state("x"))
    master.run("delete", {"a": {"result": True}}, "schedule.delete")
    master.now += DAY
    assert [row["minion"] for row in master.cache.minions(silent=True)] == ["b"]


def test_diff_goes_back_to_a_whole_highstate_of_the_same_environment(master):
    master.run("good", {"a": state("x") | state("y")}, "state.apply")
    master.run("fewer", {"a": state("y")}, "state.apply", arg=["exclude=x"])
    master.run("dev", {"a": state("z")}, "state.apply", arg=["saltenv=dev"])
    master.run("bad", {"a": state("x", False) | state("y")}, "state.apply")
    assert [(row["id"], row["before"]["jid"]) for row in master.cache.diff("a")] == [("x", "good")]


@pytest.mark.parametrize("command", ["minions", "diff"])
def test_a_mistyped_minion_is_named(master, command):
    master.run("job", {"web01": state("x")}, "state.apply")
    assert "'wbe01' is an unknown minion" in master.command(command, "wbe01").stderr
    assert "unknown" not in master.command(command, "web01").stderr
