"""Importing the tables of Salt's pgjsonb returner."""

import gzip
import json
import subprocess

import pytest
from support import replay
from support.command import jobcache
from support.daemon import free_port
from support.moving import import_into, tally
from support.paths import BUILD, COMMAND, DATA
from support.postgres import Postgres

import jobcache as library


@pytest.fixture
def salt_database(fresh_url):
    url = fresh_url("postgres")
    Postgres.sql(url, gzip.decompress((DATA / "pgjsonb-3007.sql.gz").read_bytes()).decode())
    return url


def rows(url, query):
    return json.loads(Postgres.sql(url, f"SELECT json_agg(r) FROM ({query}) r"))


def test_the_recorded_database_gives_its_jobs_returns_and_events(salt_database, fresh_url):
    store = fresh_url("sqlite")
    report = import_into(store, "--from", "pgjsonb", salt_database)
    assert (report["imported"], report["skipped"]) == (tally(67, 77, 269), 0)

    returner = replay.load_returner(store)
    jids = [row["jid"] for row in rows(salt_database, "SELECT jid FROM jids")]
    assert sorted(returner.get_jids()) == sorted(jids)
    for row in rows(salt_database, "SELECT DISTINCT ON (jid, id) * FROM salt_returns"):
        assert returner.get_jid(row["jid"])[row["id"]]["return"] == replay.as_screened(
            row["return"], "return"
        )
    cache = library.Cache(store)
    (first,) = cache.returns("20261225090150516012", "db01")
    assert first["time"] == "2026-12-25T09:01:50.855712Z"
    events = rows(salt_database, "SELECT tag, master_id FROM salt_events")
    assert sorted((e["tag"], e["master"]) for e in cache.events()) == sorted(
        (e["tag"], e["master_id"]) for e in events
    )

    again = import_into(store, "--from", "pgjsonb", salt_database)
    assert (again["imported"], again["already_there"]) == (tally(), tally(67, 77, 269))


def test_archived_rows_and_returns_without_a_load_are_taken_too(salt_database, fresh_url):
    Postgres.sql(
        salt_database,
        """ALTER TABLE salt_returns RENAME TO salt_returns_archive;
           DROP TABLE jids, salt_events;
           INSERT INTO salt_returns_archive VALUES ('f', 'j', '1', 'broken', 't', '{}', NULL)""",
    )
    query = "SELECT count(DISTINCT jid) - 1 FROM salt_returns_archive"
    report = import_into(fresh_url("file"), "--from", "pgjsonb", salt_database, status=1)
    assert report["imported"] == tally(int(Postgres.sql(salt_database, query)), 77)
    assert "the return of 'broken' for job 'j' in salt_returns_archive" in report["stderr"]


def test_a_wrong_source_is_explained_without_its_password(salt_database, fresh_url):
    def refusal(*source):
        done = jobcache("--url", fresh_url("file"), "import", *source)
        assert "hunter2" not in done.stderr
        return done.returncode, done.stderr

    status, message = refusal(salt_database)
    assert status == 2 and "--from pgjsonb" in message
    status, message = refusal("--from", "pgjsonb", fresh_url("postgres"))
    assert status == 2 and "none of Salt's tables" in message
    status, message = refusal("--from", "pgjsonb", f"postgres://a:hunter2@127.0.0.1:{free_port()}/")
    assert status == 5 and "refused" in message
    assert refusal("--from", "mysql", salt_database)[0] == 2


@pytest.mark.parametrize("program", [COMMAND, BUILD / "lib" / "libjobcache.so"], ids=["cli", "lib"])
def test_nothing_but_the_postgres_plugin_needs_libpq_to_start(program):
    needed = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in needed and "libpq" not in needed
