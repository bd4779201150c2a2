"""Finding damage, and repairing it without deleting anything."""

import base64
import contextlib
import re
import sqlite3
from pathlib import Path

import pytest
from support import replay
from support.command import jobcache
from support.moving import export_of, import_into, records_of
from support.postgres import Postgres
from support.stories import Master, objects

MARK, ROTTEN = b"needle-in-b", b"needle-in-X"


def verify(url, *words, **options):
    done = jobcache("--url", url, "--out", "json", "verify", *words, **options)
    assert done.returncode in (0, 1), done.stderr
    (report,) = objects(done.stdout)
    assert report["ok"] == (done.returncode == 0) == (not report["problems"])
    return report


def kinds_in(lines):
    return [(line["kind"], line.get("minion") or line.get("key")) for line in lines]


def fill(url):
    master = Master(url)
    master.run("hit", {minion: f"needle-in-{minion}" for minion in "abc"})
    master.run("spared", {"a": True})
    master.cache.save_events([{"tag": "t", "data": {}}])
    master.cache.close()


def path_of(url):
    return Path(url.partition("://")[2])


def in_sqlite(url, script):
    with contextlib.closing(sqlite3.connect(path_of(url))) as database:
        database.executescript(script)


@pytest.fixture
def rot(shared_server):
    """rot(url): changes one byte of b's return, behind the store's back."""

    def change(url):
        if url.startswith("postgres"):
            at = f"position('{MARK.decode()}' IN payload)"
            change = f"payload = overlay(payload PLACING '{ROTTEN.decode()}' FROM {at})"
            Postgres.sql(url, f"UPDATE jobcache.stored_facts SET {change} WHERE {at} > 0")
        elif url.startswith("redis"):
            server = shared_server("redis")
            for key in server.command("KEYS", url.partition("prefix=")[2] + ":*:job:*"):
                fields = server.command("HGETALL", key)
                for name, value in zip(fields[::2], fields[1::2]):
                    server.command("HSET", key, name, value.replace(MARK, ROTTEN))
        else:
            for file in path_of(url).parent.rglob("*"):
                if file.is_file() and MARK in file.read_bytes():
                    file.write_bytes(file.read_bytes().replace(MARK, ROTTEN))

    return change


def test_a_sound_store_passes_and_a_repair_leaves_it_as_it_is(url):
    fill(url)
    before = export_of(url)
    for words in ([], ["--repair"]):
        report = verify(url, *words)
        assert (report["ok"], report["jobs"], report["repairs"]) == (True, 2, [])
    assert export_of(url) == before


def test_one_changed_byte_is_found_set_aside_and_mended_from_a_backup(url, rot, tmp_path):
    fill(url)
    backup = tmp_path / "backup"
    backup.write_text(export_of(url))
    hit = [("load", None), ("minions", None), ("return", "a"), ("return", "c"), ("loss", "b")]
    rot(url)

    problems = verify(url)["problems"]
    assert problems and all("verify --repair" in problem for problem in problems)
    done = jobcache("--url", url, "export")
    assert done.returncode == 1 and "skipped" in done.stderr
    assert kinds_in(objects(done.stdout)[1:6]) == hit

    report = verify(url, "--repair", cwd=tmp_path)
    assert report["ok"] and verify(url)["ok"]
    assert kinds_in(records_of(url)[:5]) == hit
    (aside,) = map(Path, re.findall(r"/\S+(?:jsonl|damaged)$", "\n".join(report["repairs"]), re.M))
    kept = aside.read_bytes()
    if aside.suffix == ".jsonl":
        (line,) = [line for line in objects(kept.decode()) if line["kind"] == "damaged"]
        kept = base64.b64decode(line["payload"]["$bytes"])
    assert ROTTEN in kept and aside.stat().st_mode & 0o077 == 0

    assert import_into(url, backup)["imported"]["returns"] == 1
    assert export_of(url, "--since", "2020-01-01") == backup.read_text()


def test_the_file_of_a_repair_holds_the_rest_of_the_job(fresh_url, rot):
    url, other = fresh_url("sqlite"), fresh_url("file")
    fill(url)
    rot(url)
    repair, _ = verify(url, "--repair")["repairs"]
    assert "damaged" in import_into(other, repair.split()[-1], status=1)["stderr"]
    assert records_of(other)[:5] == records_of(url)[:5]


def test_a_move_takes_all_but_the_damaged_record_and_names_it(fresh_url, rot):
    url = fresh_url("sqlite")
    fill(url)
    rot(url)
    report = import_into(fresh_url("file"), url, status=1)
    assert (report["imported"]["returns"], report["skipped"]) == (3, 1)
    assert "the return of 'b' for job 'hit'" in report["stderr"]


def test_a_ruined_page_costs_a_move_only_the_jobs_on_it(fresh_url):
    url = fresh_url("sqlite")
    master = Master(url)
    for job in range(100):
        master.run(f"job{job}", {"a": f"value-of-{job}"})
    master.cache.close()
    in_sqlite(url, "PRAGMA wal_checkpoint(TRUNCATE)")
    content = path_of(url).read_bytes()
    size = int.from_bytes(content[16:18], "big")
    with open(path_of(url), "r+b") as file:
        for found in re.finditer(b"value-of-50", content):
            file.seek(found.start() // size * size)
            file.write(bytes(size))

    assert not verify(url)["ok"]
    report = import_into(fresh_url("file"), url, status=1)
    assert "is damaged" in report["stderr"] and 40 < report["imported"]["returns"] < 100


def test_a_lost_load_is_derived_from_the_first_return(fresh_url):
    url = fresh_url("sqlite")
    fill(url)
    job = "SELECT id FROM jobs WHERE name = CAST('hit' AS BLOB)"
    in_sqlite(url, f"DELETE FROM facts WHERE kind = 1 AND job = ({job})")
    assert "job 'hit' has lost its load" in verify(url)["problems"][0]
    assert verify(url, "--repair")["ok"]
    assert replay.load_returner(url).get_jids()["hit"]["Function"] == "test.ping"


def test_an_index_that_disagrees_with_the_data_is_rebuilt(fresh_url, shared_server):
    url, server = fresh_url("redis"), shared_server("redis")
    fill(url)
    before = export_of(url)
    server.command("DEL", *server.command("KEYS", url.partition("prefix=")[2] + ":*:starts*"))
    assert export_of(url) == "" and not verify(url)["ok"]
    report = verify(url, "--repair")
    assert report["ok"] and report["repairs"]
    assert export_of(url, "--since", "2020-01-01") == before


def test_what_cannot_be_repaired_stays_a_problem(fresh_url):
    url = fresh_url("sqlite")
    fill(url)
    in_sqlite(url, "DELETE FROM jobs WHERE name = CAST('hit' AS BLOB)")
    report = verify(url, "--repair")
    (problem,) = report["problems"]
    assert "belong to no job" in problem and "jobcache import" in problem
    assert report["repairs"] == []


def test_a_store_that_is_not_there_is_not_called_sound(fresh_url):
    done = jobcache("--url", fresh_url("file"), "verify")
    assert done.returncode == 2 and "there is no job cache" in done.stderr
