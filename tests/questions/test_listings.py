"""jobs, active and latest."""

import datetime

import pytest

from support.stories import NOON, Master, iso, objects, state


def jids(rows):
    return [row["jid"] for row in rows]


def probe(master, jid, watched, answers):
    master.run(jid, answers, "saltutil.find_job", arg=[watched])


def outstanding(master):
    (job,) = master.cache.active()
    return [tuple(minion.values()) for minion in job["outstanding"]]


def test_a_busy_minion_that_answers_no_probe_stays_in_active(master):
    master.publish("j", ["busy", "done", "lost", "slow"], "state.apply")
    master.answer("j", "done")
    master.publish("p", ["busy", "lost", "slow"], "saltutil.find_job", arg=["j"])
    master.answer("p", "slow", {"jid": "j", "pid": 77})
    master.answer("p", "lost", {})
    assert outstanding(master) == [
        ("busy", "silent", None, None),
        ("lost", "not-running", None, None),
        ("slow", "running", 77, iso(master.now)),
    ]
    lines = [line.split() for line in master.command("active").stdout.splitlines()]
    assert ["silent", "busy"] in lines and lines[2][:4] == ["running", "slow", "pid", "77"]


def test_active_follows_the_newest_word_from_either_kind_of_probe(master):
    master.publish("j", ["a"])
    probe(master, "p1", "j", {"a": {"jid": "j", "pid": 7}})
    master.run("p2", {"a": [{"jid": "k", "pid": 1}, {"jid": "j", "pid": 8}]}, "saltutil.running")
    seen = iso(master.now)
    probe(master, "p3", "another", {"a": {}})
    assert outstanding(master) == [("a", "running", 8, seen)]
    master.run("p4", {"a": []}, "saltutil.running")
    assert outstanding(master) == [("a", "not-running", 8, seen)]
    master.answer("j", "a")
    assert master.cache.active() == []


def test_no_bookkeeping_name_ever_appears_as_a_minion(master):
    jid = master.cache.new_jid()
    master.publish(jid, ["a", "b", "syndic1"])
    master.cache.save_minions(jid, ["c"], syndic="syndic1")
    master.answer(jid, "a")
    master.answer(jid, "a", "differs")
    master.publish(jid, ["a"], "cmd.run")
    master.cache.save_end_time(jid, "2026, Jan 01 12:00:09.000000")
    master.run_runner("r", "runner.manage.up")
    (row,) = master.cache.status(jid)
    assert row["succeeded"] + row["failed"] + row["missing"] == row["expected"] == ["a", "b", "c"]
    assert [minion for minion, *_ in outstanding(master)] == ["b", "c"]
    assert [row["minion"] for row in master.cache.latest(all=True)] == ["a"]
    assert [row["minions"] for row in master.cache.summary(jid)] == [["a"], ["b", "c"]]
    for name in ("master1", "syndic1"):
        assert master.cache.jobs(minion=name, all=True) == []


def test_probes_and_queries_of_the_job_cache_are_hidden_unless_all(master):
    master.run("real", {"a": True})
    probe(master, "probe", "real", {"a": {}})
    master.run_runner("query", "runner.jobs.lookup_jid")
    master.run_runner("ours", "runner.jobcache.status")
    assert jids(master.cache.jobs()) == jids(master.cache.latest()) == ["real"]
    assert jids(master.cache.jobs(all=True)) == ["ours", "query", "probe", "real"]
    assert jids(master.cache.latest(all=True)) == ["probe"]


def test_pages_do_not_shift_when_jobs_are_written_between_them(master):
    written = []
    for number in range(7):
        master.now += 1
        written.insert(0, master.cache.new_jid() if number % 2 else f"jöb {number}")
        master.run(written[0], {"a": True})
    first = master.command("jobs", "--limit", "3")
    master.run("newer", {"a": True})
    rest = master.command("jobs", "--cursor", first.stderr.split()[-1], "--out", "json")
    assert all(jid in first.stdout for jid in written[:3])
    assert jids(objects(rest.stdout)) == written[3:]


@pytest.mark.parametrize(
    "moment",
    [
        "90m",
        "2026-01-01T13:30",
        "2026-01-01T14:30:00+01:00",
        "2026, Jan 01 13:30:00.000000",
        datetime.datetime.fromtimestamp(NOON + 5400, datetime.timezone.utc),
    ],
)
def test_since_and_until_take_an_age_an_iso_time_or_salts_form(master, moment):
    master.step = 3600
    for jid in ("13h", "14h", "15h"):
        master.run(jid, {"a": True})
    assert jids(master.cache.jobs(since=moment)) == ["15h", "14h"]
    assert jids(master.cache.jobs(until=moment)) == ["13h"]


def test_each_option_of_the_command_reaches_its_filter(master):
    master.run("plain", {"web[1]": True})
    metadata = {"metadata": {"ticket": "CHG-7", "try": 2}}
    master.publish("odd", ["b", "c"], "cmd.run", tgt="db*", user="ann", kwargs=metadata)
    master.answer("odd", "b", "no", 1)
    for words in ["--function cmd.*", "--target db?", "--minion c", "--user a*", "--failed",
                  "--incomplete", "--metadata ticket=CHG-* --metadata try=2", "--metadata try",
                  f"--since {iso(master.now)}", "--limit 1"]:
        assert jids(objects(master.command("jobs", *words.split(), "--out=json").stdout)) == ["odd"]
    for words in ["--minion web[1]", f"--until {iso(master.now - 1)}"]:
        done = master.command("jobs", *words.split(), "--out=json")
        assert jids(objects(done.stdout)) == ["plain"]


def test_a_job_of_which_only_the_minions_are_known_is_listed(master):
    master.cache.save_minions("j", ["a"], syndic="syndic1")
    assert jids(master.cache.jobs()) == jids(master.cache.jobs(minion="a")) == ["j"]
    assert jids(master.cache.active()) == ["j"]


def test_jobs_of_a_minion_keep_their_order_when_old_jobs_are_answered_last(url):
    master = Master(url)
    names = [f"j{number}" for number in range(150)]
    for jid in names:
        master.publish(jid, ["other"])
    for jid in reversed(names):
        master.now += 1
        master.answer(jid, "a")
    assert jids(master.cache.jobs(minion="a", limit=3)) == ["j149", "j148", "j147"]
    assert jids(master.cache.latest()) == ["j0"]


def test_latest_filters_choose_among_the_latest_runs_only(master):
    broken = state("x", False) | state("y", changes={"diff": "+"}) | state("z")
    master.run("old", {"mended": broken, "stale": broken}, "state.apply")
    master.now += 7200
    master.run("new", {"mended": state("x")}, "state.apply")
    master.run("ping", {"mended": True, "stale": True})
    (row,) = master.cache.latest(function="state.*", failed=True)
    assert (row["minion"], row["age"]) == ("stale", 7202)
    assert row["states"] == {"ok": 1, "changed": 1, "failed": 1}
    assert master.cache.latest(function="state.*", older_than="2h") == [row]
    assert master.cache.latest(failed=True) == master.cache.latest(older_than="2h") == []
    table = master.command("latest", "--function", "state.*", "--failed").stdout.splitlines()
    assert [line.split()[:4] for line in table[1:]] == [["stale", "failed", "1", "1"]]
