"""The Python package on its own."""

import collections
import datetime
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
from support.command import run
from support.paths import BUILD, ROOT
from support.stories import a_return

import jobcache

VALUES = [
    *(None, True, 0, -1, 1.0, -0.0, float("nan"), float("inf"), 2**64 - 1, -(2**63)),
    *("", "nul\0inside", "snow \N{SNOWMAN}", b"", b"\xff\0\xfe", "not utf-8 \udcff"),
    {"z": 1, "a": 2, 3: "integer key", b"bytes": None, (1, 2): "list key"},
    [[], {}, [[{"deep": []}]]],
    datetime.datetime(2026, 12, 25, 8, 45, 1, 661122),
    msgpack.ExtType(5, b"opaque"),
    msgpack.ExtType(78, b"no date"),
    "compressible " * 1000,
]


@pytest.fixture
def cache(tmp_path):
    with jobcache.Cache(f"file://{tmp_path}/jobs") as cache:
        yield cache


def values_of(cache, jid):
    return {row["minion"]: row["return"] for row in cache.returns(jid)}


def test_every_value_comes_back_the_same(url):
    cache = jobcache.Cache(url)
    cache.save_returns(a_return("job", f"m{i:02}", value) for i, value in enumerate(VALUES))
    assert repr(list(values_of(cache, "job").values())) == repr(VALUES)


def test_what_msgpack_lacks_is_encoded_as_salt_does(cache):
    given = [(1, 2), {3}, 10**20, collections.UserDict(a=1), datetime.date(2026, 1, 2)]
    cache.save_return(a_return("job", "web01", given))
    assert values_of(cache, "job") == {
        "web01": [[1, 2], [3], str(10**20), {"a": 1}, datetime.datetime(2026, 1, 2)]
    }


def test_a_value_without_a_form_is_refused_and_spoils_no_later_write(cache):
    loop = []
    loop.append(loop)
    for value, cause in [(object(), "no form for a object"), (loop, "recursion")]:
        with pytest.raises(jobcache.InvalidError, match=cause):
            cache.save_return(a_return("job", "web01", ["partly packed", value]))
    assert cache.save_return(a_return("job", "web01", "fine"))
    assert values_of(cache, "job") == {"web01": "fine"}


@pytest.mark.parametrize(
    "payload, cause",
    [
        (b"", "is empty"),
        (b"\xc1", "starts no value"),
        (msgpack.packb(a_return("job", "web02"))[:-1], "cut short"),
        (msgpack.packb(a_return("job", "web02")) + b"\0", "goes on after"),
        (b"\xdd\xff\xff\xff\xff", "not valid msgpack"),
        (msgpack.packb([1]), "must be a msgpack map"),
    ],
)
def test_malformed_msgpack_is_named_and_changes_nothing(cache, stored, payload, cause):
    cache.save_return(a_return("job", "web01"))
    before = stored()
    with pytest.raises(jobcache.InvalidError, match=cause):
        cache.save_return(payload)
    with pytest.raises(jobcache.InvalidError, match=cause):
        cache.save_load("job", payload, ["web01"])
    with pytest.raises(jobcache.InvalidError):
        cache.save_returns([a_return("job", "web03"), payload])
    assert stored() == before


def test_a_repeated_return_is_reported_and_the_first_stays(cache):
    assert cache.save_return(a_return("job", "web01", "first"))
    assert not cache.save_return(msgpack.packb(a_return("job", "web01", "second")))
    assert values_of(cache, "job") == {"web01": "first"}


def test_each_failure_has_its_class(cache, dead_url):
    with pytest.raises(jobcache.UnknownJobError, match="nojob"):
        cache.returns("nojob")
    with pytest.raises(jobcache.InvalidError, match="unknown question 'statsu'"):
        cache.ask("statsu")
    with pytest.raises(jobcache.InvalidError, match="unknown argument 'fun'"):
        cache.jobs(fun="test.ping")
    with pytest.raises(jobcache.InvalidError, match="list of ids"):
        cache.save_minions("job", "web01")
    with pytest.raises(jobcache.InvalidError, match="jobcache.timeuot.*timeout"):
        jobcache.Cache(dead_url, timeuot=1)
    with pytest.raises(jobcache.UnavailableError, match="refused"):
        jobcache.Cache(dead_url).jobs()
    cache.close()
    with pytest.raises(jobcache.InvalidError, match="closed"):
        cache.save_return(a_return("job", "web01"))


def test_times_and_durations_may_be_python_values(tmp_path):
    noon = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.timezone.utc)
    cache = jobcache.Cache(f"file://{tmp_path}/jobs", clock=noon.timestamp)
    assert (jid := cache.new_jid()) == "20260101120000000000"
    cache.save_load(jid, {"fun": "test.ping"}, ["web01"])
    minute = datetime.timedelta(minutes=1)
    assert [len(cache.jobs(since=s)) for s in (noon - minute, noon + minute, minute)] == [1, 0, 1]


def test_a_callback_may_use_the_cache_and_may_raise(cache):
    cache.save_returns(a_return("job", minion) for minion in "abc")

    def copy_one(row):
        cache.save_return(a_return("copy", row["minion"]))
        raise KeyError("enough")

    with pytest.raises(KeyError, match="enough"):
        cache.stream("returns", copy_one, jid="job")
    assert values_of(cache, "copy") == {"a": True}


def test_ctrl_c_ends_a_wait(cache):
    cache.save_load("job", {"fun": "test.ping"}, ["web01"])
    ctrl_c = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            cache.wait("job", timeout=60, on_progress=lambda _: ctrl_c.ident or ctrl_c.start())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_threads_and_children_forked_among_them_share_one_cache(url):
    cache = jobcache.Cache(url, timeout=60)

    def work(name):
        jids = [cache.new_jid() for _ in range(10)]
        for number in range(20):
            assert cache.save_return(a_return("job", f"{name}-{number}", name))
        assert values_of(cache, "job")[f"{name}-19"] == name
        return jids

    def child(name):
        if (pid := os.fork()) == 0:
            try:
                signal.alarm(120)
                work(name)
                os._exit(0)
            finally:
                os._exit(1)
        return pid

    jids = work("main")
    with ThreadPoolExecutor(4) as pool:
        threads = pool.map(work, [f"thread{i}" for i in range(4)])
        children = [child(f"child{i}") for i in range(3)]
        jids += [jid for drawn in threads for jid in drawn]
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
    assert len(set(jids)) == 50
    assert len(values_of(cache, "job")) == 8 * 20


def test_the_built_package_finds_its_library_and_a_missing_one_is_named():
    code = "import jobcache; print(jobcache.version())"
    built = run(sys.executable, "-c", code, env={"PYTHONPATH": f"{BUILD}/lib/jobcache/python"})
    assert built.stdout == jobcache.version() + "\n"
    bare = run(sys.executable, "-c", code, env={"PYTHONPATH": f"{ROOT}/saltext/src"})
    assert "libjobcache.so is neither at" in bare.stderr and "JOBCACHE_LIBRARY" in bare.stderr
