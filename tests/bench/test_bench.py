"""`jobcache bench`: what it reports, what it notices, and that it harms nothing."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest
from jobcache import Cache
from support.command import clean_environment, jobcache, output_of
from support.daemon import descendants, wait_until
from support.paths import BUILD, COMMAND, ROOT

BRIEF = ("--minions", 10, "--duration", "50ms")
REAL_RETURN = {"jid": "real", "id": "web01", "fun": "test.ping", "return": True}


def rows_of(text):
    return {(row["workload"], row["operation"]): row for row in map(json.loads, text.splitlines())}


def jids_in(url):
    with Cache(url) as cache:
        return [job["jid"] for job in cache.jobs(all=True)]


@contextlib.contextmanager
def running_bench(url, workload):
    """A benchmark that has begun to write, and would go on for an hour."""
    words = [COMMAND, "bench", url, "--workload", workload, "--duration", "1h", "--minions", "10"]
    with subprocess.Popen(words, env=clean_environment(), stderr=subprocess.PIPE) as bench:
        try:
            wait_until(lambda: jids_in(url), "the first job")
            yield bench
        finally:
            bench.kill()


def process_named(name, parent):
    for pid in descendants(parent):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                return pid
    return None


def test_every_workload_is_measured_and_nothing_is_left(url):
    rows = rows_of(output_of(COMMAND, "bench", url, *BRIEF, "--out", "json"))
    assert {name for name, _ in rows} == {"ping", "highstate", "scheduled", "reads", "mixed"}
    assert rows["reads", "fill"]["count"] == 200
    assert rows["reads", "latest"]["count"] > 0
    for row in rows.values():
        assert row["lost"] == 0
        assert row["count"] == sum(row["counts"])
        assert row["p50_ms"] <= row["p99_ms"] <= row["max_ms"]
        assert 0 < row["idle_memory"] <= row["peak_memory"]
    assert (rows["ping", "write"]["inodes"] is None) == url.startswith(("postgres", "redis"))
    assert jids_in(url) == []
    output_of(COMMAND, "bench", url, *BRIEF, "--workload", "scheduled", "--batch", 7)


def test_stores_are_shown_side_by_side(fresh_url):
    urls = fresh_url("file"), fresh_url("sqlite")
    title, first, second, _, conclusion = output_of(
        COMMAND, "bench", *urls, *BRIEF, "--workload", "ping"
    ).splitlines()
    assert title.split()[:4] == ["WORKLOAD", "STORE", "PER", "SECOND"]
    assert first.split()[:2] == ["ping", "file"]
    assert second.split()[0] == "sqlite"
    assert " is the fastest at ping. " in conclusion


@pytest.mark.parametrize("workload", ["ping", "scheduled", "reads", "mixed"])
def test_a_lost_write_fails_the_benchmark(workload, lossy_plugin, tmp_path):
    words = ("--workload", workload, "--batch", 10, *BRIEF)
    done = jobcache("bench", f"lossy://{tmp_path}/jobs", "--plugin-dir", lossy_plugin, *words)
    assert done.returncode == 1
    assert "acknowledged returns were lost" in done.stderr
    assert jids_in(f"file://{tmp_path}/jobs") == []


def test_a_store_that_holds_data_is_refused_before_any_is_written_to(url, tmp_path):
    with Cache(url) as cache:
        cache.save_return(REAL_RETURN)
    done = jobcache("bench", f"file://{tmp_path}/first", url, *BRIEF)
    assert (done.returncode, done.stdout) == (2, "")
    assert "holds data" in done.stderr
    assert jids_in(url) == ["real"]
    assert not (tmp_path / "first").exists()


def test_an_interrupted_benchmark_erases_its_own_jobs_and_no_others(fresh_url):
    url = fresh_url("sqlite")
    with running_bench(url, "mixed") as bench:
        with Cache(url, timeout=60) as cache:
            cache.save_return(REAL_RETURN)
        bench.send_signal(signal.SIGINT)
        assert bench.wait(60) == -signal.SIGINT
    assert jids_in(url) == ["real"]


def test_the_mixed_workload_replaces_a_killed_writer(fresh_url):
    with running_bench(fresh_url("sqlite"), "mixed") as bench:
        killed = wait_until(lambda: process_named("writer-0", bench.pid), "a writer")
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: process_named("writer-0", bench.pid) not in (None, killed), "another")


def test_a_crash_is_an_error_and_is_cleaned_up(fresh_url):
    url = fresh_url("sqlite")
    with running_bench(url, "ping") as bench:
        os.kill(wait_until(lambda: process_named("writer-1", bench.pid), "one"), signal.SIGKILL)
        assert bench.wait(60) == 5
        assert b"writer-1 died" in bench.stderr.read()
    assert jids_in(url) == []


@pytest.mark.parametrize(
    "words, message",
    [
        ("--workload pong", "'pong'"),
        ("--writers 0", "--writers takes a number from 1"),
        ("--batch 0", "--batch takes a number from 1"),
        ("--writers 3 --minions 2", "each writer needs a minion"),
        ("--duration 0", "--duration must be over 0"),
        ("--keep 1d", "--keep needs --fleet"),
        ("--fleet --batch 5", "--batch does not go with --fleet"),
        ("--fleet --minions 0", "--minions takes a number from 1"),
        ("--fleet --ping-every 0 --highstate-every 0", "that fleet does nothing"),
        ("--replay /dev/null --ping-every 1m", "--ping-every needs --fleet, and no --replay"),
        ("--replay /dev/null", "holds no returns"),
        ("--compare /dev/null", "is empty"),
        ("--compare /no/such.json", "cannot read /no/such.json"),
        ("--report /no/such.html", "cannot write /no/such.html"),
    ],
)
def test_a_wrong_option_is_named(words, message, tmp_path):
    done = jobcache("bench", f"file://{tmp_path}/jobs", *words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("option", ["--replay", "--compare"])
def test_a_report_never_replaces_a_file_of_another_kind(option, tmp_path):
    url, path = f"file://{tmp_path}/jobs", tmp_path / "mine"
    words = ("bench", url, "--workload", "ping", "--minions", 4, "--duration", "0.1s")
    kept = output_of(COMMAND, *words, "--out", "json", "--report", tmp_path / "page")
    output_of(COMMAND, *words, "--report", tmp_path / "page")
    path.write_text(kept)
    done = jobcache("bench", url, option, path, "--report", path)
    assert (done.returncode, path.read_text()) == (2, kept)
    assert "which is no report" in done.stderr


def test_the_floor_is_given_highstates_of_83_kilobytes(tmp_path):
    program = BUILD / "bin/jobcache-workload"
    output_of(program, "floor", f"file://{tmp_path}", "highstate", "returns=10")
    with open(tmp_path / "floor", "rb") as file:
        returns = list(msgpack.Unpacker(file))
    assert len({each["id"] for each in returns}) == 10
    assert {len(each["return"]) for each in returns} == {300}
    assert (tmp_path / "floor").stat().st_size / 10 == pytest.approx(83_000, rel=0.02)


def test_a_section_of_the_suite_prints_its_figures_beside_their_goals():
    words = (ROOT / "bench/run.py", "payloads", "--backend", "sqlite", "--scale", 0.001)
    paths = {"PYTHONPATH": f"{ROOT}/tests:{BUILD}/lib/jobcache/python", "JOBCACHE_BUILD": BUILD}
    text = output_of(sys.executable, *words, env=paths)
    assert "### A job of 10 highstates\n\n|  | sqlite | goal |\n" in text
    assert re.search(r"^\| `show`: memory \| .*\d MB.* \| ≤ 200 MB \|$", text, re.MULTILINE)
