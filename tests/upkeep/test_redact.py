import logging

import msgpack
import pytest

import jobcache
from support.inside import Files, inside, searchable
from support.replay import answers, load_returner, recorded_calls, replay
from support.stories import a_return, state

MASK, SECRET = "**********", "Zq7-marked-secret"
GLOBS = ["pillar", "*password*"]


@pytest.mark.parametrize(
    "sent, stored",
    [
        ({"__kwarg__": True, "pillar": {"db": "x"}}, {"__kwarg__": True, "pillar": MASK}),
        ({"users": [{"Password": 7, "name": "x"}]}, {"users": [{"Password": MASK, "name": "x"}]}),
        ({b"db_password": None, 1: 2}, {b"db_password": MASK, 1: 2}),
        ("db_password=a=b", f"db_password={MASK}"),
        (b"pillar={}", f"pillar={MASK}".encode()),
        ('profile={"db": {"password": "x"}}', f"profile={MASK}"),
        ("mysql -px", None),
        ("password", None),
        ("saltenv=password", None),
        ({"pillarenv": "base", "note": "password"}, None),
    ],
    ids=str,
)
def test_a_matching_key_is_masked_in_arguments_returns_and_events(site, sent, stored):
    master, stored = site(redact=GLOBS, secrets="keep"), [stored or sent]
    master.publish("published", ["a"], arg=[sent])
    master.answer("foreign", "a", [sent], fun_args=[sent])
    master.cache.save_events([{"tag": "t", "data": {"arg": [sent]}}])
    assert [row["arguments"] for row in master.cache.jobs()] == [stored, stored]
    assert master.cache.ask("salt.get_load", jid="published")[0]["arg"] == stored
    assert master.cache.returns("foreign")[0]["return"] == stored
    assert master.cache.events()[0]["data"] == {"arg": stored}


def test_arguments_that_are_one_text_are_masked_too(site):
    master = site(redact=GLOBS)
    master.publish("j", ["a"], arg="password=x")
    assert master.cache.ask("salt.get_load", jid="j")[0]["arg"] == f"password={MASK}"


def test_all_other_bytes_stay_as_they_were(site):
    def value(secret):
        # Encodings that no encoder would choose, and a key that comes twice.
        wide_map, wide_one, wide_text = b"\xde\0\5", b"\xcd\0\1", b"\xd9\1x"
        single = b"\xca?\x80\0\0"
        return b"".join(
            [wide_map, wide_text, wide_one, b"\xa8password", msgpack.packb(secret)]
            + [b"\1", single, b"\1\xd4\5\xff", b"\xa1z\xa2\xff\xfe"]
        )

    master = site(redact=GLOBS)
    master.cache.save_return(b"\x83\xa3jid\xa1j\xa2id\xa1a\xa6return" + value({"x": [SECRET]}))
    master.cache._unpack = bytes
    assert master.cache.returns("j")[0].endswith(value(MASK))


def test_a_real_masters_jobs_differ_only_where_a_key_matches(site):
    def masked(value):
        if isinstance(value, dict):
            return {k: MASK if k == "pillar" else masked(item) for k, item in value.items()}
        return [masked(item) for item in value] if isinstance(value, list) else value

    plain = load_returner(site().url, jobcache={"secrets": "keep"})
    redacting = load_returner(site().url, jobcache={"redact": "pillar", "secrets": "keep"})
    for returner in (plain, redacting):
        replay(returner, recorded_calls())
    for name in ("get_load", "get_jid"):
        expected = answers(plain)[name]
        assert repr(answers(redacting)[name]) == repr(masked(expected))
    assert "demo-pillar-pw" in repr(answers(plain))


def test_no_glob_can_change_which_job_it_is_or_how_it_ended(site):
    master = site(redact=["*"])
    functions = ["shadow.set_password", "state.apply"]
    retcodes, successes = dict(zip(functions, [0, 2])), dict(zip(functions, [True, False]))
    master.publish("j", ["a", "b"], functions, tgt=["a", "b"], tgt_type="list")
    master.cache.save_return(a_return("j", "a", fun=functions) | {"retcode": retcodes,
                                                                  "success": successes})
    master.answer("j", "b", state("password", False), fun="state.apply")
    assert master.cache.status("j")[0]["failed"] == ["a", "b"]
    (stored,) = master.cache.ask("salt.get_jid", jid="j")
    assert (stored["a"]["retcode"], stored["a"]["success"]) == (retcodes, successes)
    assert list(master.cache.returns("j", "b")[0]["return"]) == list(state("password"))


def test_a_repeat_of_a_redacted_return_is_no_conflict(site):
    master = site(redact=GLOBS)
    for _ in range(2):
        master.run("j", {"a": {"password": SECRET}}, arg=["password=" + SECRET])
    assert master.cache.status("j")[0]["exit_status"] == 0


def tell_secrets(master):
    """Each by another way in, numbered; `padding` gets a payload compressed."""
    secrets = (f"{SECRET}-{number:02}".encode() for number in range(99))
    told = []

    def secret():
        told.append(next(secrets))
        return told[-1].decode()

    for jid, padding in [("small", ""), ("large", "compressible " * 999)]:
        kwargs = {"password": secret(), "token": secret(), "metadata": {"db_password": secret()}}
        arguments = [f"password={secret()}", {"pillar": {"a": secret()}}, padding]
        master.publish(jid, ["a"], arg=arguments, key=secret(), token=secret(), kwargs=kwargs)
        master.answer(jid, "a", {"password": secret(), "padding": padding})
        master.answer(jid, "a", {"password": secret(), "differs": True})
        master.answer(jid, "b", secret() + padding, fun="pillar.get")
        master.answer(f"foreign {jid}", "a", fun_args=[{"pillar": secret()}, padding])
        master.cache.save_load(
            f"syndic {jid}", {"fun": "x", "arg": [f"pillar={secret()}", padding], "Minions": ["c"]}
        )
        refused = {"fun": "x", "key": secret(), "kwargs": {"token": secret()}, "arg": [padding]}
        events = [
            {"error": "refused", "load": refused},
            {"deep": [{"PASSWORD": secret()}], "padding": padding},
            a_return(jid, "b", secret() + padding, fun="pillar.get"),
        ]
        master.cache.save_events({"tag": "t", "data": data} for data in events)
    for wrong in [{"jid": "no id"}, a_return("j", "a" * 9999), a_return("j", "huge", "x" * 99999)]:
        with pytest.raises(jobcache.InvalidError) as refusal:
            master.cache.save_return(wrong | {"fun_args": [{"password": secret()}]})
        assert SECRET not in str(refusal.value)
    return told


PRIVATE = {"redact": GLOBS, "rules": [{"function": "pillar.*", "store": "outcome"}]}


def test_a_marked_secret_is_in_no_store_spool_mirror_or_log(
    site, url, dead_url, fresh_url, shared_server, tmp_path_factory, caplog
):
    caplog.set_level(logging.DEBUG)
    mirror, log = fresh_url("file"), tmp_path_factory.mktemp("sink")
    mirrors = [mirror, f"jsonl://{log}/jobs.jsonl", dead_url]
    master = site(url, mirrors=mirrors, max_return_size=50000, **PRIVATE)
    cut_off = site(dead_url, max_return_size=50000, **PRIVATE)
    for each in (master, cut_off):
        tell_secrets(each)
        each.cache.upkeep()
    spools = [Files(each.folder / "jobcache-spool") for each in (master, cut_off)]
    for place in [inside(url, shared_server), inside(mirror, shared_server), Files(log), *spools]:
        held = searchable(place)
        assert SECRET.encode() not in held
        assert MASK.encode() in held and b"compressible " * 999 in held
    assert caplog.text and SECRET not in caplog.text


def test_with_secrets_kept_the_same_search_finds_all_but_credentials(site, url, shared_server):
    told = tell_secrets(site(url, max_return_size=50000, secrets="keep"))
    held = searchable(inside(url, shared_server))
    credentials, conflicting = {0, 1, 5, 6, 12, 13}, {7, 8}
    for first in (0, 16):
        absent = {number for number in range(16) if told[first + number] not in held}
        assert absent - conflicting == credentials


@pytest.mark.parametrize(
    "key", ["jobcache.redcat", "jobcache.redacted", "jobcache.Redact", "jobcache_redact"]
)
def test_a_misspelt_redact_stops_writes_too(site, key):
    master = site()
    returner = load_returner(master.url, **{key: GLOBS})
    with pytest.raises(jobcache.InvalidError, match=f"{key}.*nothing is stored"):
        returner.returner(a_return("j", "a", {"password": SECRET}))
    assert master.jids() == set()


@pytest.mark.parametrize("key, value", [("retain", "7d"), ("mirors", ["file:///srv/copy"])])
def test_another_unknown_setting_stops_no_write(site, key, value):
    master = site()
    assert load_returner(master.url, jobcache={key: value}).returner(a_return("j", "a"))
    assert master.jids() == {"j"}


def test_a_malformed_redact_stops_writes_rather_than_let_a_secret_through(site):
    master = site()
    returner = load_returner(master.url, jobcache={"redact": {"password": True}})
    with pytest.raises(jobcache.InvalidError, match="jobcache.redact"):
        returner.returner(a_return("j", "a", {"password": SECRET}))
    returner.event_return([{"tag": "t", "data": {"password": SECRET}}])
    assert master.jids() == set() and master.cache.events() == []
