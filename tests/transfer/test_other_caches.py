"""Importing what Salt's postgres, postgres_local_cache and salt_cache returners kept."""

import gzip
import json
import tarfile

import pytest
from support import replay
from support.command import jobcache
from support.moving import import_into, tally
from support.paths import DATA
from support.postgres import Postgres
from support.stories import a_return, state

import jobcache as library

JID = "20261225100000000001"
VALUES = {
    "plain": state("x", comment="it's \"fine\"\\\n\x07 True (caf\u00e9)", changes={"old": None}),
    "failing": state("x", False),
}


def case(name):
    return json.loads((DATA / "cases/intake" / f"{name}.json").read_text())


def insert(url, table, *rows):
    def literal(value):
        return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"

    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    Postgres.sql(url, f"INSERT INTO {table} VALUES {values}")


def assert_has_the_run(store):
    found = replay.load_returner(store).get_jid(JID)
    assert {minion: found[minion]["return"] for minion in VALUES} == VALUES
    (status,) = library.Cache(store).status(JID)
    assert (status["succeeded"], status["failed"]) == (["plain"], ["failing"])


def test_the_tables_of_postgres_local_cache_give_their_job(fresh_url):
    source, store = fresh_url("postgres"), fresh_url("file")
    Postgres.sql(source, ";".join(case("import-postgres-local-cache")["postgres"]))
    assert import_into(store, "--from", "pgjsonb", source)["imported"] == tally(1, 1)
    assert replay.load_returner(store).get_jid(JID)["a"]["return"] is True


def test_the_python_text_of_postgres_local_cache_becomes_values_again(fresh_url):
    source, store = fresh_url("postgres"), fresh_url("file")
    Postgres.sql(source, ";".join(case("import-postgres-local-cache")["postgres"][:3]))
    load = ["list", "publish", list(VALUES), "None", "", "root", '["web"]', "state.apply"]
    insert(source, "jids", [JID, "now", *load])
    for minion, value in VALUES.items():
        kept = json.dumps({"return": str(value), "retcode": 0})
        insert(source, "salt_returns", ["now", "state.apply", JID, kept, minion, None])
    import_into(store, "--from", "postgres_local_cache", source)
    assert_has_the_run(store)
    job = replay.load_returner(store).get_jids()[JID]
    assert (job["Target"], job["Arguments"], job["User"]) == (list(VALUES), ["web"], "root")


def test_the_tables_of_the_postgres_returner_are_taken_with_or_without_full_ret(fresh_url):
    source, store = fresh_url("postgres"), fresh_url("file")
    Postgres.sql(
        source,
        """CREATE TABLE jids (jid varchar(20), load text);
           CREATE TABLE salt_returns (fun text, jid text, return text, full_ret text, id text,
                                      success varchar(10), alter_time timestamptz DEFAULT now())""",
    )
    insert(source, "jids", [JID, json.dumps({"fun": "state.apply", "jid": JID, "tgt": "*"})])
    for minion, value in VALUES.items():
        whole = json.dumps(a_return(JID, minion, value, fun="state.apply"))
        row = [json.dumps(value), whole if minion == "plain" else None, minion, "true"]
        insert(source, "salt_returns", ["state.apply", JID, *row])
    assert import_into(store, "--from", "postgres", source)["imported"] == tally(1, 2)
    assert_has_the_run(store)


def test_a_salt_cache_folder_gives_its_jobs_and_who_was_missing(fresh_url, tmp_path):
    with tarfile.open(DATA / "salt_cache-3008.tar.gz") as archive:
        archive.extractall(tmp_path / "cachedir")
    report = import_into(store := fresh_url("file"), tmp_path / "cachedir")
    assert (report["imported"], report["skipped"]) == (tally(5, 5), 0)
    jobs = library.Cache(store).jobs()[::-1]
    assert [(*job["functions"], job["state"]) for job in jobs] == [
        ("test.ping", "succeeded"),
        ("state.apply", "failed"),
        ("test.echo", "succeeded"),
        ("test.echo", "incomplete"),
        ("runner.test.arg", "succeeded"),
    ]
    returner = replay.load_returner(store)
    assert returner.get_jid(jobs[3]["jid"])["web01"]["return"] == "all"
    assert returner.get_endtime(jobs[0]["jid"]) == "2026, Dec 29 23:45:10.628469"
    assert import_into(store, tmp_path / "cachedir/jobs")["imported"] == tally()


@pytest.mark.parametrize("database", ["mysql", "postgres"])
def test_an_sql_dump_gets_one_message_with_the_way_in(fresh_url, tmp_path, database):
    dump = case("import-sql-dump")["files"]["salt.sql"].encode()
    if database == "postgres":
        dump = gzip.decompress((DATA / "pgjsonb-3007.sql.gz").read_bytes())
    (tmp_path / "salt.sql").write_bytes(dump)
    done = jobcache("--url", fresh_url("file"), "import", tmp_path / "salt.sql")
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2 and "SQL dump" in message and "SELECT full_ret" in message
