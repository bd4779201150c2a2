"""The commands expire and stats."""

import re
import time

import pytest

from support.stories import iso, objects, run_command

HOUR, DAY = 3600, 86400


@pytest.fixture
def aged(site, url):
    master = site(url, now=int(time.time()) - 2 * DAY, rules=[{"function": "test.*", "keep": "5m"}])
    master.run("old", {"a": ""}, "cmd.run")
    master.cache.save_events([{"tag": "t", "data": {}}])
    master.now += 2 * DAY - HOUR
    master.run("ping", {"a": True})
    master.run("young", {"a": ""}, "cmd.run")
    return master


def test_a_dry_run_shows_what_would_go_and_by_which_rule_and_changes_nothing(aged):
    before = aged.cache.stats()
    table = [line.split() for line in aged.command("expire", "--dry-run").stdout.splitlines()]
    assert [row[:2] + row[-2:] for row in table[1:3]] == [
        ["old", "cmd.run", "keep", "(1d)"],
        ["ping", "test.ping", "1", "(5m)"],
    ]
    assert " ".join(table[-1]).startswith("Would erase 2 jobs and 1 event (")
    *jobs, totals = objects(aged.command("expire", "--dry-run", "--out=json").stdout)
    assert jobs[1] == {
        "jid": "ping",
        "function": "test.ping",
        "started": iso(aged.now),
        "updated": iso(aged.now),
        "reason": "rule 1",
        "keep": 300,
    }
    assert aged.cache.stats() == before

    assert objects(aged.command("expire", "--out=json").stdout) == [
        *jobs,
        totals | {"dry_run": False},
    ]
    assert aged.jids() == {"young"}
    assert aged.cache.stats()["size"] == before["size"] - totals["size"]


@pytest.mark.parametrize("url", ["file"], indirect=True)
def test_keep_stands_in_for_the_fallback_and_is_required_with_a_bare_url(aged):
    done = run_command("--url", aged.url, "expire")
    assert done.returncode == 2 and "--keep" in done.stderr
    assert aged.command("expire", "--keep=forever").returncode == 0
    assert aged.jids() == {"old", "young"}
    assert "Erased 1 job and" in run_command("--url", aged.url, "expire", "--keep=2h").stdout
    assert aged.jids() == {"young"}


def gauges(text):
    """By name and labels. Fails on whatever Prometheus' text format does not allow."""
    values, typed = {}, set()
    for line in text.splitlines():
        if heading := re.fullmatch(r"# (HELP|TYPE) (\w+) .+", line):
            assert heading.groups() not in typed
            typed.add(heading.groups())
        else:
            sample = re.fullmatch(r'((\w+)(?:\{\w+="(?:[^"\\]|\\["\\n])*"\})?) (\d+)', line)
            assert sample and ("TYPE", sample[2]) in typed and sample[1] not in values, line
            values[sample[1]] = int(sample[3])
    return values


def test_stats_counts_what_is_stored_in_every_format(site, url):
    master = site(url, max_size="1GiB")
    master.run("big", {"a": "compressible " * 9999, "b": ""}, "cmd.run")
    master.run("ping", {"a": True})
    master.answer("ping", "a")
    master.answer("ping", "a", "differs")
    for jid, function in enumerate(['odd"\\\n', 'odd"\\\\n']):
        master.run(str(jid), {"a": True}, function)
    master.cache.new_jid()
    master.cache.save_events([{"tag": "t", "data": {}}])

    (stats,) = objects(master.command("stats", "--out=json").stdout)
    assert stats == master.cache.stats() | {"backend_bytes": stats["backend_bytes"]}
    assert [stats[key] for key in ("jobs", "returns", "events", "conflicts")] == [4, 5, 1, 1]
    assert stats["payload_bytes"] > 129_987 > 10 * stats["size"] > 10 * stats["stored_bytes"]
    assert stats["backend_bytes"] > 0 and stats["oldest"] == iso(master.now)
    largest = stats["functions"][0]
    assert (largest["function"], largest["jobs"], largest["returns"]) == ("cmd.run", 1, 2)

    values = gauges(master.command("stats", "--out=prometheus").stdout)
    for key in ("jobs", "returns", "events", "conflicts", "payload_bytes", "stored_bytes"):
        assert values[f"jobcache_{key}"] == stats[key]
    assert values['jobcache_function_size_bytes{function="cmd.run"}'] == largest["size"]
    assert (values["jobcache_up"], values["jobcache_max_size_bytes"]) == (1, 1 << 30)
    assert re.search(r"^Returns +5\n(.*\n)*cmd.run +1 +2 ", master.command("stats").stdout, re.M)


def test_in_an_outage_stats_still_tells_the_spools_backlog_and_age(site, dead_url):
    master = site(dead_url, now=time.time() - HOUR)
    master.run("j", {"a": True, "b": True})
    done = master.command("stats", "--out=json")
    (stats,) = objects(done.stdout)
    assert (done.returncode, stats["partial"], stats["jobs"]) == (5, True, None)
    (spool,) = stats["spools"]
    assert spool["facts"] == 4 and spool["bytes"] > 0 and HOUR <= spool["age"] < 2 * HOUR

    values = gauges(master.command("stats", "--out=prometheus").stdout)
    assert values["jobcache_up"] == 0 and "jobcache_jobs" not in values
    assert values[f'jobcache_spool_facts{{store="{dead_url}"}}'] == 4
    assert "SPOOL FOR" in master.command("stats").stdout


def test_prometheus_is_told_of_an_outage_even_where_there_is_no_spool(dead_url):
    done = run_command("--url", dead_url, "stats", "--out=prometheus")
    values = gauges(done.stdout)
    assert values.pop("jobcache_stats_timestamp_seconds") == pytest.approx(time.time(), abs=600)
    assert (done.returncode, values) == (5, {"jobcache_up": 0}) and done.stderr
