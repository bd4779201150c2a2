"""How the PostgreSQL backend reaches its server: passwords, TLS, several hosts and poolers."""

import concurrent.futures
import random
import socket

import jobcache
import pytest
from support.command import output_of
from support.daemon import free_port, wait_until
from support.postgres import PgBouncer, Postgres, Standby, as_user, url_of_all
from support.relay import Relay
from support.steady import SteadyWriter
from support.stories import Master, a_return


def round_trip(url, minion="web1", **settings):
    with jobcache.Cache(url, **{"timeout": 30, **settings}) as cache:
        assert cache.save_return(a_return("job", minion, "pong"))
        assert [row["return"] for row in cache.returns("job", minion)] == ["pong"]


def refusal(url, **settings):
    with pytest.raises(jobcache.UnavailableError) as caught:
        round_trip(url, **settings)
    return str(caught.value)


def test_a_worker_keeps_one_connection_and_a_return_takes_one_round_trip(server, url):
    with Relay(server.port) as relay:
        master = Master(relay.relayed(url), timeout=30)
        master.publish("job", [f"web{n}" for n in range(20)])
        before = relay.round_trips
        for n in range(20):
            master.answer("job", f"web{n}")
            master.answer("job", f"web{n}")
            master.answer(f"unpublished{n}", "db1")
        assert relay.round_trips - before == 60
        master.cache.save_returns(a_return("batch", f"web{n}") for n in range(100))
        assert relay.round_trips - before == 61
        assert len(master.cache.status("job")[0]["succeeded"]) == 20
        assert relay.connections == 1


def test_a_server_that_is_down_gets_one_cause_and_one_cure(tmp_path):
    cure = "; check the server and the URL"
    over_tcp = refusal(f"postgresql://salt@127.0.0.1:{free_port()}/jobs")
    assert over_tcp.endswith("Connection refused" + cure)
    by_socket = refusal("postgresql://salt@/jobs?host=" + str(tmp_path)[:80])
    assert by_socket.endswith("No such file or directory" + cure)


def test_a_password_may_come_from_pgpass(server, url, role, tmp_path, monkeypatch):
    server.sql(url, f"GRANT CREATE ON DATABASE {url.rpartition('/')[2]} TO {role}")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "wants a password" in refusal(as_user(url, role))
    (tmp_path / ".pgpass").touch(0o600)
    (tmp_path / ".pgpass").write_text(f"127.0.0.1:{server.port}:*:{role}:sesame\n")
    round_trip(as_user(url, role))


def test_a_wrong_password_is_named_but_not_shown(url, role):
    message = refusal(as_user(url, f"{role}:hunter2"))
    assert "wrong password" in message and "hunter2" not in message


def test_a_missing_database_is_named(server):
    assert '"nowhere" does not exist; create it' in refusal(server.url("nowhere"))


@pytest.mark.parametrize("query", ["sslmode=maybe", "colour=red"])
def test_a_wrong_parameter_is_an_error_and_not_an_outage(url, query, tmp_path):
    with pytest.raises(jobcache.InvalidError, match=query.partition("=")[0]):
        round_trip(f"{url}?{query}", spool_dir=str(tmp_path))


def certificate(stem):
    key, crt = stem.with_suffix(".key"), stem.with_suffix(".crt")
    output_of(
        *"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(),
        *("-subj", "/CN=127.0.0.1", "-keyout", key, "-out", crt),
    )
    return key, crt


def test_tls_is_used_and_the_certificate_checked(tmp_path, monkeypatch):
    key, crt = certificate(tmp_path / "server")
    _, other = certificate(tmp_path / "other")
    with Postgres() as server:
        url = server.fresh_url() + "?sslmode=verify-full&sslrootcert="
        assert "does not support SSL" in refusal(f"{url}{crt}")
        server.configure(
            ssl_key_file=server.write("key", key.read_text()),
            ssl_cert_file=server.write("crt", crt.read_text()),
            ssl="on",
        )
        assert "certificate verify failed" in refusal(f"{url}{other}")
        assert "certificate verify failed" in refusal(f"{url}system")
        monkeypatch.setenv("SSL_CERT_FILE", str(crt))
        round_trip(f"{url}system", "web0")
        by_name = url.replace("127.0.0.1", "localhost").replace("sslmode=verify-full&", "")
        assert "does not match host name" in refusal(f"{by_name}system")

        with jobcache.Cache(f"{url}{crt}", timeout=30) as cache:
            many_records = random.Random(1).randbytes(3_000_000)
            cache.save_return(a_return("job", "web1", many_records))
            assert cache.returns("job", "web1")[0]["return"] == many_records
            encrypted = (
                "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
                "WHERE application_name = 'jobcache'"
            )
            assert server.sql(server.url(), encrypted) == "t"


def test_hosts_that_are_closed_or_silent_are_passed_over(server, url):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        hosts = "".join(f"127.0.0.1:{each.getsockname()[1]}," for each in (closed, silent))
        round_trip(url.replace("@", f"@{hosts}"))


def test_many_workers_share_a_pooler_in_transaction_mode(server, url):
    def work(worker):
        master = Master(pooler.pooled(url), timeout=30, keep_jobs_seconds=60)
        for job in range(5):
            master.answer(f"job{job}", f"web{worker}")
            assert f"web{worker}" in master.cache.status(f"job{job}")[0]["succeeded"]
        return master

    with PgBouncer(server) as pooler, concurrent.futures.ThreadPoolExecutor(6) as threads:
        master, *_ = threads.map(work, range(6))
        assert master.cache.stats()["returns"] == 30
        assert len(master.cache.latest()) == 6
        master.now += 3600
        master.cache.expire()
        assert master.cache.jobs() == []

        # The pool's other clients find its server connections as they were.
        leaked = "SELECT current_setting('enable_seqscan'), count(*) FROM pg_prepared_statements;"
        assert set(server.sql(pooler.pooled(url), leaked * 6).split()) == {"on|0"}


def test_behind_a_pooler_a_stricter_isolation_level_is_refused_with_its_cure(server, url):
    name = url.rpartition("/")[2]
    server.sql(url, f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")
    round_trip(url)
    with PgBouncer(server) as pooler:
        assert "ALTER ROLE jobcache SET default_transaction" in refusal(pooler.pooled(url))


def test_no_acknowledged_return_is_lost_when_a_synchronous_standby_is_promoted(tmp_path):
    with Postgres() as primary:
        other, url = primary.fresh_url(), primary.fresh_url()
        with Standby(primary) as standby:
            round_trip(url_of_all(other, standby, primary))  # A standby is passed over.
            url = url_of_all(url, primary, standby)
            jobcache.Cache(url, timeout=30).new_jid()
            with SteadyWriter(url, tmp_path) as master:
                stored = "SELECT count(*) FROM jobcache.returns"
                wait_until(lambda: int(primary.sql(url_of_all(url, primary), stored)) > 100, "load")
                primary.daemon.kill()
                master.advance()
                standby.promote()
                master.advance()
            master.verify()


def test_a_repeat_is_not_acknowledged_while_the_standby_lacks_the_first():
    with Postgres() as primary:
        url = primary.fresh_url()
        round_trip(url)
        primary.configure(synchronous_standby_names="absent")
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

        def is_held_up():
            try:
                return not jobcache.Cache(url, timeout=0.3).new_jid()
            except jobcache.UnavailableError:
                return primary.sql(url, f"SELECT count(*) {waiting}") != "0"

        wait_until(is_held_up, "the setting to take effect")

        def is_stored_on_the_primary_alone():
            with pytest.raises(jobcache.UnavailableError):
                jobcache.Cache(url, timeout=0.3).save_return(a_return("job", "web2"))
            primary.sql(url, f"SELECT pg_terminate_backend(pid, 10000) {waiting}")
            return jobcache.Cache(url, timeout=30).returns("job", "web2")

        wait_until(is_stored_on_the_primary_alone, "the first write")
        with pytest.raises(jobcache.UnavailableError):
            jobcache.Cache(url, timeout=0.5).save_return(a_return("job", "web2"))
