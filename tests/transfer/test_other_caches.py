"""Importing what Salt's postgres, postgres_local_cache and salt_cache returners kept."""

import gzip
import json
import random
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
FAILED_RUNS = ["state.apply absent", "state.apply demo"]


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


def random_value(rng, depth=0):
    def text():
        return "".join(rng.choices("a '\"\\\n\t\x00\x7f,)]}:\xe9\u200b\U0001f600\U000e0001", k=5))

    def key():
        return rng.choice([text(), rng.randrange(99)])

    scalars = [text(), rng.randbytes(4), None, True, False, rng.getrandbits(64), -7, 1.0, 1e-09]
    if depth > 3 or depth > 0 and rng.random() < 0.5:
        return rng.choice([*scalars, float("inf")])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice([items, {key(): item for item in items}])


def test_any_value_comes_back_from_its_python_text_and_other_text_stays(fresh_url):
    source, store = fresh_url("postgres"), fresh_url("file")
    Postgres.sql(source, ";".join(case("import-postgres-local-cache")["postgres"][:4]))
    rng = random.Random(1)
    values = [random_value(rng) for _ in range(200)]
    values += ["[INFO] done", "{'cut': 'sho", "[1] + [2]", "['\\ud800']", "[" * 5000, "{1, 2}", "5"]
    rows = [(json.dumps({"return": str(value)}), f"m{n}") for n, value in enumerate(values)]
    insert(source, "salt_returns", *(["now", "test.arg", JID, *row, None] for row in rows))
    import_into(store, "--from", "postgres_local_cache", source)
    found = replay.load_returner(store).get_jid(JID)
    assert [found[minion]["return"] for _, minion in rows] == values


@pytest.mark.parametrize("name", ["postgres-3007", "postgres_local_cache-3007", "salt_cache-3008"])
def test_what_a_real_master_left_gives_the_returns_that_it_received(name, fresh_url, tmp_path):
    """tests/live/record_other_caches.py made these."""
    with tarfile.open(DATA / f"{name}.tar.gz") as archive:
        archive.extractall(tmp_path)
    sent = [json.loads(line) for line in (tmp_path / "returns.jsonl").read_text().splitlines()]
    cache, store, source = name.partition("-")[0], fresh_url("file"), [tmp_path]
    if cache != "salt_cache":
        source = ["--from", cache, fresh_url("postgres")]
        Postgres.sql(source[-1], (tmp_path / "salt.sql").read_text())
        # These two returners fail to store a return of several functions.
        sent = [each for each in sent if isinstance(each["fun"], str)]
    report = import_into(store, *source)
    assert (report["imported"]["jobs"], report["imported"]["returns"]) == (13, len(sent) + 1)
    assert import_into(store, *source)["imported"] == tally()

    returner = replay.load_returner(store)
    for each in sent:
        found = returner.get_jid(each["jid"])[each["id"]]
        assert (found["return"], found["retcode"]) == (each["return"], each["retcode"])
    listed = library.Cache(store).jobs()
    jobs = {" ".join(map(str, job["functions"] + (job["arguments"] or []))): job for job in listed}
    failed = sorted(words for words, job in jobs.items() if job["counts"]["failed"])
    assert failed == ["cmd.run echo no; exit 3", "no.such", *FAILED_RUNS]
    (runner,) = (job for job in jobs.values() if job["origin"] == "runner")
    assert runner["state"] == jobs["test.echo tock"]["state"] == "succeeded"
    assert jobs["test.echo all"]["state"] == "incomplete"  # One of its minions was dead.
    if cache == "salt_cache":  # The others do not keep who was expected, nor end times.
        assert jobs["test.ping"]["state"] == "succeeded"
        assert returner.get_endtime(runner["jid"]).startswith("2026, Dec 31 ")
        assert import_into(store, tmp_path / "jobs")["imported"] == tally()


@pytest.mark.parametrize("database", ["mysql", "postgres"])
def test_an_sql_dump_gets_one_message_with_the_way_in(fresh_url, tmp_path, database):
    dump = case("import-sql-dump")["files"]["salt.sql"].encode()
    if database == "postgres":
        dump = gzip.decompress((DATA / "pgjsonb-3007.sql.gz").read_bytes())
    (tmp_path / "salt.sql").write_bytes(dump)
    done = jobcache("--url", fresh_url("file"), "import", tmp_path / "salt.sql")
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2 and "SQL dump" in message and "SELECT full_ret" in message
