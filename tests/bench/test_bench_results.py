"""What `jobcache bench` gives to keep: its rows, their comparison, and the page."""

import datetime
import json
import re
import socket

import pytest
from support.command import jobcache, output_of
from support.paths import COMMAND

PING = ("--workload", "ping", "--minions", 10, "--duration", "100ms")
OLD_ROW = {
    "store": "file:///var/tmp/bench",
    "workload": "ping",
    "operation": "write",
    "count": 3,
    "counts": [2, 1],
    "seconds": 3.0,
    "per_second": 1.0,
    "p50_ms": 0.02,
    "p99_ms": 0.09,
    "max_ms": 4.1,
    "bytes_per_return": 252,
    "inodes": None,
    "idle_memory": 5607424,
    "peak_memory": 7446528,
    "retries": 0,
    "restarts": 0,
    "lost": 0,
}


@pytest.fixture
def compare(fresh_url, tmp_path):
    def run(rows, *words):
        old = tmp_path / "old.json"
        old.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return jobcache("bench", fresh_url("file"), *PING, "--compare", old, *words)

    return run


def test_a_row_says_what_ran_where_and_when(fresh_url):
    row = json.loads(output_of(COMMAND, "bench", fresh_url("file"), *PING, "--out", "json"))
    assert row.keys() > OLD_ROW.keys()
    assert f"jobcache {row['version']}\n" == output_of(COMMAND, "--version")
    assert row["host"] == socket.gethostname()
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(row["time"])
    assert 0 <= age.total_seconds() < 3600
    wanted = {"minions": 10, "writers": 2, "batch": 1, "duration": 0.1, "durability": "process"}
    assert row["options"] == wanted


@pytest.mark.parametrize("rate, word", [(0.1, "faster"), (1e9, "slower")])
def test_the_results_of_an_older_version_can_be_compared_with(rate, word, compare):
    other = OLD_ROW | {"store": "sqlite:///a.db", "per_second": 1 / rate}
    done = compare([other, OLD_ROW | {"per_second": rate}])
    assert done.returncode == 0
    *_, row, _, _, _, conclusion = done.stdout.splitlines()
    change, noise, meaning = row.split()[-3:]
    assert meaning == word and abs(int(change[:-1])) > int(noise[:-1])
    assert conclusion == f"Against the earlier run, 1 of 1 rates are {word}."


def test_a_run_that_had_to_wait_for_a_processor_makes_no_later_one_faster(compare):
    (first,) = map(json.loads, compare([OLD_ROW], "--out", "json").stdout.splitlines())
    crowded = first | {"per_second": first["per_second"] / 20, "held_up": 0.99}
    compared = json.loads(compare([crowded], "--out", "json").stdout)["compared"]
    assert compared["change"] > 0 and not compared["beyond_noise"]


def test_a_report_replaces_no_other_page(fresh_url, tmp_path):
    (page := tmp_path / "index.html").write_text("<!doctype html><title>Mine</title>")
    done = jobcache("bench", fresh_url("file"), *PING, "--report", page)
    assert done.returncode == 2 and "Mine" in page.read_text()


def test_a_change_within_the_noise_is_called_so_and_other_options_are_named(compare):
    old = OLD_ROW | {"per_second": 1000, "noise": 1e6, "options": {"writers": 8}}
    done = compare([old], "--out", "json")
    row = json.loads(done.stdout)
    assert row["compared"]["change"] == pytest.approx(row["per_second"] / 1000 - 1, abs=0.002)
    assert row["compared"]["beyond_noise"] is False
    assert "differs in store, writers" in done.stderr


def test_a_file_of_something_else_is_refused(compare):
    done = compare([OLD_ROW, {"jid": "1"}])
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 2: this is no result" in done.stderr


def test_the_page_draws_each_store_and_fetches_nothing(tmp_path):
    urls = f"file://{tmp_path}/a", f"file://{tmp_path}/<b>"
    output_of(COMMAND, "bench", *urls, *PING, "--report", tmp_path / "bench.html")
    page = (tmp_path / "bench.html").read_text()
    assert "is the fastest at ping" in page
    assert page.count("<rect ") == 2
    assert len(re.findall(r"<circle [^>]*><title>[^<]*, p99: [\d.]+ ms", page)) == 2
    assert "/&#60;b&#62;" in page and "/<b>" not in page
    assert not re.search(r"src=|url\(|@import|https?:|\b(nan|inf)\b", page)
