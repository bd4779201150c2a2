"""rediss:// and its kin. The conformance suite runs over TLS too, behind sentinels."""

import os
import signal

import pytest
from support.certificates import Certificates
from support.redis import Cluster, Redis
from support.stories import Master, a_return, run_command

import jobcache


@pytest.fixture(scope="module")
def secure(certificates):
    with Redis(tls=certificates) as server:
        yield server


@pytest.fixture(scope="module")
def for_localhost(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("other"), "DNS:localhost")


def store(url, value=True, timeout=30):
    cache = jobcache.Cache(url, timeout=timeout)
    cache.save_return(a_return("job", "a", value))
    return cache.returns("job")


def refusal(url, **settings):
    with pytest.raises(jobcache.UnavailableError) as error:
        store(url, **settings)
    return str(error.value)


def test_a_large_return_travels_both_ways(secure):
    value = os.urandom(5_000_000)
    assert store(secure.fresh_url(), value)[0]["return"] == value


def test_a_cluster_is_followed_over_tls(certificates):
    with Cluster(tls=certificates) as cluster:
        master = Master(cluster.fresh_url(), timeout=30)
        for number in range(30):
            master.run(f"job{number}", {"a": True})
        assert len(master.cache.jobs(limit=100)) == 30
        assert all(node.command("DBSIZE") > 2 for node in cluster.nodes)


def test_a_wrong_ca_is_refused_by_name_before_the_password_is_sent(secure, for_localhost):
    secure.command("CONFIG", "RESETSTAT")
    for query in ("", f"?ssl_ca_certs={for_localhost.ca}"):
        message = refusal(f"rediss://:hunter2@{secure.address}{query}")
        assert f"the certificate of Redis at {secure.address} is refused" in message
        assert "ssl_ca_certs" in message.partition("refused")[2] and "hunter2" not in message
    assert "cmdstat_hello" not in secure.info("commandstats")
    assert store(f"rediss://{secure.address}?ssl_cert_reqs=none&prefix=unchecked")


def test_the_systems_cas_serve_by_default(secure, certificates):
    store(f"{secure.url}&prefix=system")
    words = "--url", f"rediss://{secure.address}?prefix=system", "jobs"
    assert run_command(*words, SSL_CERT_FILE=str(certificates.ca)).returncode == 0
    assert run_command(*words).returncode == 5


def test_the_host_name_or_address_must_be_the_certificates(secure, for_localhost):
    assert "hostname mismatch" in refusal(secure.url.replace("127.0.0.1", "localhost"))
    with Redis(tls=for_localhost) as named:
        assert "IP address mismatch" in refusal(named.url)
        assert store(named.url.replace("127.0.0.1", "localhost"))
        assert store(named.url + "&ssl_check_hostname=False")


def test_a_server_may_ask_for_our_certificate(certificates, for_localhost):
    with Redis("tls-auth-clients yes", tls=certificates) as strict:
        assert "Redis at" in refusal(strict.url)
        url = strict.url + f"&ssl_certfile={certificates.certificate}&ssl_keyfile="
        assert "as ssl_keyfile: key values mismatch" in refusal(f"{url}{for_localhost.key}")
        assert "cannot use /none as ssl_keyfile: No such file" in refusal(f"{url}/none")
        assert store(f"{url}{certificates.key}")


def test_the_wrong_scheme_for_a_port_is_named(secure, shared_server):
    assert "rediss://" in refusal(f"redis://{secure.address}")
    assert "tls-port" in refusal(f"rediss://{shared_server('redis').address}", timeout=0.3)


def test_a_frozen_server_costs_one_timeout_and_a_dead_one_raises_no_signal(certificates):
    signals = []
    before = signal.signal(signal.SIGPIPE, lambda *_: signals.append("SIGPIPE"))
    with Redis(tls=certificates) as redis:
        cache = jobcache.Cache(redis.url, timeout=0.5)
        cache.save_return(a_return("job", "a"))
        redis.daemon.freeze()
        for cause in ("no answer from", "no TLS handshake"):
            with pytest.raises(jobcache.UnavailableError, match=cause):
                cache.save_return(a_return("job", "b"))
        redis.daemon.thaw()
        cache.save_return(a_return("job", "b"))
        redis.daemon.kill()
        redis.daemon.start()
        assert cache.save_return(a_return("job", "c", os.urandom(1_000_000)))
    signal.signal(signal.SIGPIPE, before)
    assert not signals
