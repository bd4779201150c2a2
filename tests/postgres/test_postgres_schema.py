"""The PostgreSQL schema: who makes it, its format, its views and its room."""

import multiprocessing
import re

import jobcache
import pytest
from support.command import output_of
from support.paths import COMMAND
from support.postgres import as_user
from support.stories import Master, a_return, state


def test_a_role_without_ddl_works_once_the_printed_schema_and_grants_are_run(server, url, role):
    master = Master(as_user(url, f"{role}:sesame"), timeout=30, keep_jobs_seconds=60)
    with pytest.raises(jobcache.UnavailableError, match="jobcache schema postgres"):
        master.answer("job", "web1")

    schema = output_of(COMMAND, "schema", "postgres")
    server.sql(url, schema)
    with pytest.raises(jobcache.UnavailableError, match="the grants"):
        master.answer("job", "web1")

    server.sql(url, "".join(re.findall(r"--   (GRANT .*)", schema)).replace("the_role", role))
    master.run("job", {"web1": True})
    server.sql(url, schema)  # A second run changes nothing.
    assert master.cache.status("job")[0]["succeeded"] == ["web1"]
    assert master.cache.stats()["returns"] == 1
    master.now += 3600
    master.cache.expire()
    assert server.sql(url, "SELECT count(*) FROM jobcache.stored_facts WHERE kind = 3") == "0"


def test_a_role_that_owns_only_an_empty_schema_fills_it(server, url, role):
    server.sql(url, f"CREATE SCHEMA jobcache AUTHORIZATION {role}")
    master = Master(as_user(url, f"{role}:sesame"), timeout=30)
    master.run("job", {"web1": True})
    assert master.cache.status("job")[0]["succeeded"] == ["web1"]


def test_reading_creates_no_schema(server, url):
    assert jobcache.Cache(url, timeout=30).jobs() == []
    assert server.sql(url, "SELECT to_regnamespace('jobcache')") == ""


def store_one(url, barrier, number):
    cache = jobcache.Cache(url, timeout=60)
    barrier.wait()
    cache.save_return(a_return("job", f"web{number}"))


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_many_processes_may_create_the_schema_at_once(server, url, isolation):
    name = url.rpartition("/")[2]
    server.sql(url, f"ALTER DATABASE {name} SET default_transaction_isolation = '{isolation}'")
    fork = multiprocessing.get_context("fork")
    barrier = fork.Barrier(12)
    workers = [fork.Process(target=store_one, args=(url, barrier, n)) for n in range(12)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 12
    assert server.sql(url, "SELECT returned FROM jobcache.jobs") == "12"


def test_a_newer_format_is_refused_also_on_a_connection_that_is_open(server, url):
    writer, reader = Master(url, timeout=30), Master(url, timeout=30)
    writer.answer("job", "web1")
    reader.cache.jobs()
    server.sql(
        url,
        "CREATE OR REPLACE FUNCTION jobcache.format() RETURNS integer LANGUAGE sql IMMUTABLE "
        "AS 'SELECT 99'",
    )
    newcomer = Master(url, timeout=30)
    for call in (lambda: writer.answer("job", "web2"), reader.cache.jobs, newcomer.cache.jobs) * 2:
        with pytest.raises(jobcache.Error, match="format 99.*upgrade jobcache"):
            call()
    assert server.sql(url, "SELECT minion FROM jobcache.returns") == "web1"


def test_a_schema_that_was_dropped_is_made_again(server, url):
    master = Master(url, timeout=30)
    master.answer("before", "web1")
    server.sql(url, "DROP SCHEMA jobcache CASCADE")
    master.answer("after", "web1")
    assert server.sql(url, "SELECT jid FROM jobcache.jobs") == "after"


def test_the_views_show_jobs_and_outcomes_to_a_role_that_may_read_only_them(server, url, role):
    master = Master(url, timeout=30, id="master1")
    master.publish("deploy", ["web1", "wéb2", "dead"], "state.apply", user="ops", tgt="w*")
    master.now += 0.25
    master.answer("deploy", "web1", state("a") | state("b", changes={"diff": "x"}))
    master.answer("deploy", "wéb2", state("a", result=False), retcode=2)
    master.cache.save_events([{"tag": "salt/auth", "data": {}}])
    master.cache.new_jid()

    server.sql(url, f"GRANT USAGE ON SCHEMA jobcache TO {role}")
    server.sql(url, f"GRANT SELECT ON jobcache.jobs, jobcache.returns TO {role}")

    def rows(query):
        return server.sql(as_user(url, f"{role}:sesame"), f"SET timezone = 'UTC'; {query}")

    assert rows("SELECT * FROM jobcache.jobs") == (
        "deploy|2026-01-01 12:00:01+00|state.apply|w*|glob|ops|published|master1|2|1"
    )
    columns = "minion, function, succeeded, retcode, states_ok, states_changed, states_failed"
    assert rows(f"SELECT {columns} FROM jobcache.returns ORDER BY retcode").split() == [
        "web1|state.apply|t|0|1|1|0",
        "wéb2|state.apply|f|2|0|0|1",
    ]
    columns = "jid, started, received, master, size > 100"
    assert rows(f"SELECT DISTINCT {columns} FROM jobcache.returns") == (
        "deploy|2026-01-01 12:00:01+00|2026-01-01 12:00:01.25+00|master1|t"
    )
    with pytest.raises(RuntimeError, match="permission denied"):
        rows("SELECT payload FROM jobcache.stored_facts")


def test_names_that_are_not_text_do_not_break_the_views(server, url):
    Master(url, timeout=30).answer("a\0b", b"\xff", fun="c\0d")
    row = server.sql(url, "SELECT jid, minion, function FROM jobcache.returns")
    assert row == r"a\x00b|\xff|c\x00d"


def test_the_room_of_expired_jobs_is_used_again(server, url):
    master = Master(url, timeout=30, keep_jobs_seconds=60)
    sizes = []
    for day in range(6):
        master.run(f"day{day}", {f"web{n}": True for n in range(2000)})
        master.now += 86400
        master.cache.expire()
        server.sql(url, "VACUUM (TRUNCATE false) jobcache.stored_facts")  # As autovacuum would.
        sizes.append(int(server.sql(url, "SELECT pg_total_relation_size('jobcache.stored_facts')")))
    assert sizes[-1] <= 1.2 * sizes[2]
