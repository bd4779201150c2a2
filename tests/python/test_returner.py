"""The returner module, called as Salt calls it."""

import os
import re
import tempfile
import time

import msgpack
import pytest
from support.redis import Redis
from support.replay import answers, load_module
from support.stories import a_return

import jobcache

END = "2026, Dec 25 08:45:01.661122"
SECRETS = {"key": "ROOTKEY", "token": "EAUTHTOKEN"}
SECRET_KWARGS = {"token": "KWTOKEN", "password": "KWPASSWORD"}


def publish(returner, minions, fun="test.ping", **fields):
    jid = returner.prep_jid(nocache=fields.pop("nocache", False), passed_jid=None)
    load = {"cmd": "publish", "jid": jid, "fun": fun, "arg": [], "tgt": "*", "user": "ops"}
    returner.save_load(jid, load | fields, minions=minions)
    return jid


def deliver(returner, load):
    returner.prep_jid(False, passed_jid=load["jid"])
    returner.save_load(load["jid"], load)
    return returner.returner(load)


def test_the_three_calls_of_a_return_cost_one_write(opts):
    with Redis() as server:
        returner = load_module("returners", opts | {"jobcache": {"url": server.url, "timeout": 60}})
        jid = publish(returner, ["web01"])
        deliver(returner, a_return(jid, "web01"))
        server.command("CONFIG", "RESETSTAT")
        for number in range(100):
            assert deliver(returner, a_return(jid, f"db{number}"))
        # The server counts this test's own connections too.
        assert 100 <= int(server.info("stats")["total_reads_processed"]) <= 104


def test_the_first_two_calls_of_a_return_touch_nothing(returner, tmp_path):
    assert returner.prep_jid(False, passed_jid="deploy-42") == "deploy-42"
    returner.save_load("deploy-42", a_return("deploy-42", "web01"))
    assert list(tmp_path.iterdir()) == []


def test_a_return_leaves_the_published_load_as_it_was(returner):
    jid = publish(returner, ["web02", "web01"], arg=["x"])
    before = returner.get_load(jid)
    assert deliver(returner, a_return(jid, "web01", user="other")) is True
    assert deliver(returner, a_return(jid, "web01")) is False
    assert returner.get_load(jid) == before
    assert (before["user"], before["arg"], before["Minions"]) == ("ops", ["x"], ["web01", "web02"])


def test_an_unknown_job_is_empty_as_in_local_cache(returner):
    assert returner.get_load("x") == returner.get_jid("x") == {}
    assert returner.get_endtime("x") is False
    assert (returner.get_jids(), returner.get_jids_filter(5)) == ({}, [])


def test_jids_have_salts_form(returner, opts):
    assert re.fullmatch(r"\d{20}", returner.prep_jid())
    unique = load_module("returners", opts | {"unique_jid": True})
    assert re.fullmatch(rf"\d{{20}}_{os.getpid()}", unique.prep_jid())


def test_nocache_at_publish_holds_for_another_process_too(returner, opts):
    jid = publish(returner, ["web01"], nocache=True)
    worker = load_module("returners", opts | {"id": "master2"})
    deliver(worker, a_return(jid, "web01"))
    assert worker.get_jid(jid) == {} and worker.get_load(jid)["fun"] == "test.ping"


def test_a_minions_own_return_is_given_a_jid(returner):
    returner.returner(a_return("req", "web01", "mine"))
    (jid,) = returner.get_jids()
    assert re.fullmatch(r"\d{20}", jid) and returner.get_jid(jid)["web01"]["return"] == "mine"


def test_with_job_cache_off_a_scheduled_job_keeps_its_load_alone(opts):
    returner = load_module("returners", opts | {"job_cache": False})
    returner.save_load(jid := returner.prep_jid(), a_return(jid, "web01"))
    assert returner.get_jid(jid) == {} and returner.get_load(jid)["id"] == "web01"
    assert "return" not in returner.get_load(jid)


def test_a_syndic_adds_its_minions_and_leaves_the_load(returner):
    jid = publish(returner, ["syndic1"])
    returner.save_minions(jid, ["web01"], syndic_id="syndic1")
    returner.save_load(jid, {"cmd": "publish", "fun": "test.ping", "Minions": ["web01", "web02"]})
    assert returner.get_load(jid)["Minions"] == ["syndic1", "web01", "web02"]
    assert returner.get_load(jid)["user"] == "ops"


def test_get_fun_gives_each_minions_latest_return_of_just_that_function(returner):
    for minion, fun, value in [("a", "x.y", 1), ("a", "x.y", 2), ("b", "x.y", 3), ("c", "x.*", 4)]:
        deliver(returner, a_return(publish(returner, [minion], fun), minion, value, fun=fun))
    assert {id: got["return"] for id, got in returner.get_fun("x.y").items()} == {"a": 2, "b": 3}
    assert list(returner.get_fun("x.*")) == ["c"]
    assert returner.get_minions() == ["a", "b", "c"]


def test_text_that_is_no_utf8_reaches_salt_as_bytes(returner):
    returner.returner(a_return("job", "web01", {"name": "caf\udce9"}))
    assert returner.get_jid("job")["web01"]["return"] == {"name": b"caf\xe9"}


def test_clean_old_jobs_expires_by_keep_jobs_seconds(returner, opts):
    jid = publish(returner, ["web01"])
    returner.clean_old_jobs()  # At its first round, a store this old would make it doubt its clock.
    jobcache.Cache.from_config(opts, clock=lambda: 1e9).save_return(a_return("old", "web01"))
    returner.clean_old_jobs()
    assert list(returner.get_jids()) == [jid]


# When the cache fails


def test_in_an_outage_a_job_is_published_and_read_from_the_spool(opts, dead_url, caplog):
    returner = load_module("returners", opts | {"jobcache.url": dead_url})
    jid = publish(returner, ["web01"])
    assert returner.get_load(jid)["Minions"] == ["web01"]
    assert deliver(returner, a_return(jid, "web01"))
    returner.update_endtime(jid, END)
    returner.clean_old_jobs()
    assert returner.get_jid(jid)["web01"]["return"] is True and returner.get_endtime(jid) == END
    assert "partial" in caplog.text and "hunter2" not in caplog.text
    assert sum(message.startswith("outage: ") for message in caplog.messages) == 1


@pytest.mark.parametrize("function", ["get_load", "get_jid", "get_endtime"])
def test_what_the_spool_cannot_answer_is_an_error(opts, dead_url, function):
    returner = load_module("returners", opts | {"jobcache.url": dead_url})
    publish(returner, ["web01"])
    with pytest.raises(jobcache.UnavailableError, match="refused"):
        getattr(returner, function)("20260101000000000000")


def test_in_a_syndic_alone_get_load_is_empty_in_an_outage(opts, dead_url, caplog):
    returner = load_module("returners", opts | {"jobcache.url": dead_url, "__role": "syndic"})
    assert returner.get_load("job") == {}
    assert "forwarded without its load" in caplog.text


def test_without_a_spool_only_calls_that_salt_survives_raise(opts, dead_url, caplog):
    settings = {"jobcache": {"url": dead_url, "on_outage": "fail"}}
    returner = load_module("returners", opts | settings)
    raising = [
        lambda: returner.prep_jid(),
        lambda: returner.save_load("job", {"fun": "test.ping"}, ["web01"]),
        lambda: returner.save_minions("job", ["web01"]),
        lambda: returner.returner(a_return("job", "web01")),
    ]
    for call in raising:
        caplog.clear()
        with pytest.raises(jobcache.UnavailableError, match="refused"):
            call()
        assert "refused" in caplog.messages[-1] and "hunter2" not in caplog.text
    quiet = [
        lambda: returner.update_endtime("job", END),
        lambda: returner.save_load("job", {"cmd": "publish", "Minions": ["web01"]}),
    ]
    for call in quiet:
        caplog.clear()
        call()
        assert "refused" in caplog.messages[-1]
    returner.clean_old_jobs()


def test_a_frozen_server_holds_a_publish_far_less_than_salts_patience(opts):
    with Redis() as server:
        settings = {"jobcache.url": server.url, "jobcache.timeout": 0.2}
        returner = load_module("returners", opts | settings)
        server.daemon.freeze()
        start = time.monotonic()
        jid = publish(returner, ["web01"])
        assert returner.get_load(jid)["fun"] == "test.ping"
        assert time.monotonic() - start < 20


# Bad input


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"id": None}, "no 'id'"),
        ({"jid": None}, "no 'jid'"),
        ({"return": None}, "no 'return'"),
        ({"id": ""}, "minion id is empty"),
        ({"id": "x" * 1025}, "1025 bytes.*1024.*max_id_length"),
        ({"jid": "x" * 1025}, "1025 bytes.*1024.*max_id_length"),
        ({"return": object()}, "no form"),
    ],
)
def test_a_bad_return_is_logged_and_changes_nothing(returner, stored, caplog, change, cause):
    jid = publish(returner, ["web01"])
    before = stored()
    load = a_return(jid, "web01") | change
    with pytest.raises(jobcache.InvalidError, match=cause):
        returner.returner({key: value for key, value in load.items() if value is not None})
    assert re.search(cause, caplog.text) and stored() == before


@pytest.mark.parametrize(
    "url, cause",
    [
        ("mongo://salt:hunter2@127.0.0.1/jobs", "mongo"),
        ("file://relative", "absolute"),
        ("broken://x", "broken.so"),
        ("file://{folder}/broken.so/jobs", "Not a directory"),
        (5, "jobcache.url"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_in_the_log(opts, tmp_path, caplog, url, cause):
    (tmp_path / "broken.so").write_text("no library")
    url = url.format(folder=tmp_path) if isinstance(url, str) else url
    settings = {"url": url, "plugin_dirs": [str(tmp_path)], "on_outage": "fail"}
    returner = load_module("returners", opts | {"jobcache": settings})
    with pytest.raises(jobcache.Error, match=cause):
        returner.prep_jid()
    assert cause in caplog.text and "hunter2" not in caplog.text
    returner.update_endtime("job", END)
    returner.clean_old_jobs()


def test_an_unwritable_folder_is_named_in_the_log(caplog):
    with tempfile.TemporaryDirectory() as folder:
        returner = load_module("returners", {"cachedir": folder})
        assert returner.get_jids() == {}
        os.chmod(folder, 0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            with pytest.raises(jobcache.Error, match=f"{folder}.*Permission denied"):
                returner.returner(a_return("job", "web01"))
        finally:
            os.seteuid(user)
        assert "Permission denied" in caplog.text and os.listdir(folder) == []


@pytest.mark.parametrize(
    "setting", [{"jobcache.timeuot": 1}, {"jobcache_url": "x"}, {"jobcache.durability": "high"}]
)
def test_a_wrong_option_is_logged_and_stops_expiry_but_not_storing(opts, caplog, setting):
    jobcache.Cache.from_config(opts, clock=lambda: 1e9).save_return(a_return("old", "web01"))
    returner = load_module("returners", opts | setting)
    jid = publish(returner, ["web01"])
    returner.clean_old_jobs()
    assert set(returner.get_jids()) == {"old", jid}
    assert any(r.levelname == "ERROR" and [*setting][0] in r.message for r in caplog.records)


def test_a_wrong_redact_stops_writes(opts, caplog):
    returner = load_module("returners", opts | {"jobcache.redact": {"password": True}})
    with pytest.raises(jobcache.InvalidError, match="jobcache.redact"):
        returner.returner(a_return("job", "web01"))
    assert "jobcache.redact" in caplog.text and returner.get_jids() == {}


# Privacy and limits


@pytest.mark.parametrize("outage", [False, True])
def test_credentials_reach_neither_store_nor_spool_nor_log(opts, dead_url, stored, caplog, outage):
    opts |= {"jobcache.url": dead_url} if outage else {}
    returner = load_module("returners", opts)
    own = [{"__kwarg__": True, "key": "own-key"}]
    secrets = SECRETS | {"kwargs": SECRET_KWARGS | {"username": "ops"}}
    jid = publish(returner, ["web01"], arg=own, **secrets)
    returner.save_load("forwarded", {"cmd": "publish", "fun": "test.ping"} | secrets)
    deliver(returner, a_return("derived", "web01", {"key": "own-key"}, **secrets))
    refused = {"error": "denied", "data": {"fun": "test.ping"} | secrets}
    returner.event_return([{"tag": "salt/job/1/error", "data": refused}])
    with pytest.raises(jobcache.InvalidError) as error:
        returner.save_load(jid, secrets, [""])

    assert returner.get_load(jid)["arg"] == own
    assert returner.get_load(jid)["kwargs"] == {"username": "ops"}
    assert returner.get_jid("derived")["web01"]["return"] == {"key": "own-key"}
    events = jobcache.Cache.from_config(opts).events()
    assert len(events) == 1
    files = b"".join(stored().values()).decode("latin-1")
    assert "own-key" in files  # Small records are not compressed, so a secret would show.
    seen = repr((answers(returner), events, error.value, caplog.text)) + files
    assert [s for s in (*SECRETS.values(), *SECRET_KWARGS.values(), "hunter2") if s in seen] == []
    assert [path for path in stored() if path.stat().st_mode & 0o077] == []


def test_a_return_over_the_limit_is_refused_but_its_minion_shows_as_returned(opts, caplog):
    opts["jobcache.max_return_size"] = 1000
    returner = load_module("returners", opts)
    jid = publish(returner, ["web01"])
    with pytest.raises(jobcache.InvalidError, match="max_return_size"):
        deliver(returner, a_return(jid, "web01", "x" * 1000, retcode=3))
    assert "max_return_size" in caplog.text
    kept = returner.get_jid(jid)["web01"]
    assert kept["retcode"] == 3 and kept["return"].startswith("[jobcache: not stored")
    assert jobcache.Cache.from_config(opts).status(jid)[0]["failed"] == ["web01"]


def test_an_id_and_nesting_are_taken_up_to_their_limits(returner):
    def nested(levels):
        """A return with so many levels, its own map among them."""
        head = msgpack.packb({"jid": "job", "id": "x" * 1024, "return": None})[:-1]
        return head + b"\x91" * (levels - 1) + b"\xc0"

    cache = jobcache.Cache.from_config(returner.__opts__)
    with pytest.raises(jobcache.InvalidError, match="512 levels.*max_depth"):
        cache.save_return(nested(513))
    assert cache.save_return(nested(512))
    value, depth = returner.get_jid("job")["x" * 1024]["return"], 0
    while value is not None:
        value, depth = value[0], depth + 1
    assert depth == 511


def test_a_module_that_is_loaded_again_keeps_its_one_connection(shared_server, opts):
    opts["jobcache.url"] = shared_server("redis").fresh_url()
    modules = [load_module("returners", opts) for _ in range(20)]
    publish(modules[0], ["web01"])
    before = len(os.listdir("/proc/self/fd"))
    assert all(len(module.get_jids()) == 1 for module in modules)
    assert len(os.listdir("/proc/self/fd")) <= before
