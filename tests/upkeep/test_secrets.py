"""Secrets that no key names: our own, those inside a text, and wrapped functions' results."""

import logging

import pytest

import jobcache
from support.inside import Files, searchable
from support.moving import export_of, import_into
from support.replay import load_returner
from support.stories import a_return

MASK, SECRET = "**********", "Zq7-marked-secret"


def held(master):
    return searchable(Files(master.url.removeprefix("file://")))


def run_on_master(master, jid, function, value, *arguments):
    """Stores a runner's or wheel function's return and its event, as Salt shapes them."""
    data = {"fun": function, "jid": jid, "user": "root", "fun_args": [*arguments]}
    data |= {"return": value, "success": True}
    master.cache.save_return({"jid": jid, "id": "master1", "fun": function, "return": data})
    master.cache.save_events([{"tag": f"salt/run/{jid}/ret", "data": data}])


def a_state(key, changes, result=True, **more):
    fields = {"result": result, "comment": "", "changes": changes, "__run_num__": 0}
    return {key.replace("|", "_|-"): fields | {"name": key.split("|")[2]} | more}


@pytest.mark.parametrize("nested", [False, True])
def test_our_settings_are_masked_by_name_even_where_secrets_are_kept(site, nested):
    def options(password, path, header):
        ours = {"url": f"postgresql://salt:{password}@db/jobs", "timeout": 2}
        ours["mirrors"] = ["file:///copy", {"url": f"https://hooks/{path}", "options": header}]
        flat = {f"jobcache.{name}": value for name, value in ours.items()}
        return ({"jobcache": ours} if nested else flat) | {"site": "https://a/b"}

    master = site(secrets="keep")
    run_on_master(master, "j", "wheel.config.values", options(SECRET, SECRET, {"auth": SECRET}))
    assert master.cache.returns("j")[0]["return"]["return"] == options(MASK, MASK, MASK)
    assert SECRET.encode() not in held(master)


def test_our_urls_are_masked_in_any_text_and_their_parts_garble_nothing(site, tmp_path):
    socket = f"{tmp_path}/redis.sock"
    master = site(mirrors=[f"redis+unix://{socket}?password=salt", f"nosuch://hooks/{SECRET}"])
    text = "salt reads +redis+unix://%s?password=%s\n-nosuch://hooks/%s\n%s"
    master.run("j", {"a": text % (socket, "salt", SECRET, SECRET)})
    assert master.cache.returns("j")[0]["return"] == text % (socket, MASK, MASK, SECRET)


@pytest.mark.parametrize(
    "patterns, sent, stored",
    [
        (r"password=(\S+)", "-a\n+password=x y\n+password=z", "-a\n+password=# y\n+password=#"),
        ([r"-p\w+"], "mysql -px1 db", "mysql # db"),
        (["a=(\\d)|b=(\\d)"], "a=1 b=2", "a=# #"),
        (["ab", "bc", "key=(\\w+)", "key"], "abc key=x", "# #=#"),
        (["x*"], "éxxé", "é#é"),
        ([r"password=(\S+)"], b"password=caf\xe9s ok", b"password=# ok"),
        (["(a+)+$"], "a" * 50000 + "!", None),
    ],
    ids=range(7),
)
def test_redact_text_masks_the_match_or_its_first_group(site, patterns, sent, stored):
    marks = (b"#", MASK.encode()) if isinstance(sent, bytes) else ("#", MASK)
    master = site(redact_text=patterns, secrets="keep")
    stored = [(stored or sent).replace(*marks)]
    master.publish("j", ["m"], arg=[sent])
    master.answer("j", "m", [sent])
    master.cache.save_events([{"tag": "t", "data": {"v": [sent]}}])
    assert master.cache.ask("salt.get_load", jid="j")[0]["arg"] == stored
    assert master.cache.returns("j")[0]["return"] == master.cache.events()[0]["data"]["v"] == stored


def test_redact_text_reaches_diffs_keys_and_tags_and_leaves_the_verdict(site, fresh_url):
    states = a_state("file|c|/etc/c|managed", {"diff": f"+password={SECRET}\n+port=1"})
    for number in range(2):
        states |= a_state("cmd|{0}|{0}|run".format(f"login password={SECRET}{number}"), {}, False)
    master, plain = site(redact_text=[r"password=(\S+)", r"\d{16}"]), site(secrets="keep")
    for each in (master, plain):
        each.run("20261225100000000001", {"a": states}, "state.apply")
        each.cache.save_events([{"tag": f"state_result/password={SECRET}", "data": {}}])
    shown = master.command("show", "20261225100000000001").stdout
    assert f"+password={MASK}\n" in shown and "+port=1" in shown and "2 failed" in shown
    assert len(master.cache.returns("20261225100000000001")[0]["return"]) == 3
    assert SECRET.encode() not in held(master) and SECRET in export_of(plain.url)

    copy = site(redact_text=r"password=(\S+)")
    import_into(copy.folder, plain.url)
    assert MASK in export_of(copy.url) and SECRET not in export_of(copy.url)


@pytest.mark.parametrize(
    "settings",
    [{"redact_text": [f"({SECRET}"]}, {"redact_text": [[SECRET]]}, {"redact_txt": SECRET}],
)
def test_a_malformed_redact_text_stops_writes_and_is_not_repeated(site, settings, caplog):
    caplog.set_level(logging.DEBUG)
    master = site()
    with pytest.raises(jobcache.InvalidError, match="redact_t.*nothing is stored"):
        load_returner(master.url, jobcache=settings).returner(a_return("j", "a"))
    assert master.jids() == set() and "redact_t" in caplog.text and SECRET not in caplog.text


OUTCOME = [{"function": ["pillar.*", "sdb.*"], "store": "outcome"}]


def test_a_store_rule_matches_behind_runner_and_through_a_calling_function(site):
    master = site(rules=[{"function": "pillar.ls", "store": "everything"}, *OUTCOME])
    run_on_master(master, "1", "runner.sdb.get", SECRET)
    run_on_master(master, "2", "runner.pillar.show_pillar", {"a": SECRET})
    run_on_master(master, "3", "runner.salt.cmd", SECRET, "pillar.items")
    master.answer("4", "a", SECRET, fun="saltutil.runner", fun_args=[{"name": "sdb.get"}])
    run_on_master(master, "5", "runner.pillar.ls", "kept")
    assert SECRET.encode() not in held(master)
    assert [master.cache.returns(jid)[0]["withheld"] for jid in "12345"] == ["by-rule"] * 4 + [None]


def test_a_keep_rule_does_not_match_behind_runner(site):
    master = site(rules=[{"function": "sdb.*", "keep": "1m"}])
    run_on_master(master, "j", "runner.sdb.get", "x")
    assert master.after(7200) == {"j"}


def test_the_extra_events_of_a_withheld_state_run_keep_only_the_outcome(site):
    (failed,) = a_state(f"cmd|a|{SECRET}|run", {"stdout": SECRET}, False, comment=SECRET).values()
    sub = failed | {"jid": "j", "id": "a", "fun": "state.sls", "return": "Error: cmd.run"}
    events = {"cmd.run": failed, "salt/job/j/sub/a/error/state.sls": sub}
    events["salt/job/j/prog/a/0"] = {"id": "a", "data": {"ret": failed, "len": 1}}
    master, other = site(rules=[{"function": "state.*", "store": "outcome"}]), site(rules=OUTCOME)
    for each in (master, other):
        each.cache.save_events({"tag": tag, "data": data} for tag, data in events.items())
    assert SECRET.encode() not in held(master)
    assert master.cache.events(tag="cmd.run")[0]["data"]["result"] is False
    assert {event["tag"]: event["data"] for event in other.cache.events()} == events


def test_a_step_that_calls_a_withheld_function_keeps_only_its_outcome(site):
    answer = {"fun": "runner.sdb.get", "return": SECRET}
    steps = a_state("salt|1|pillar.items|function", {"ret": {"a": SECRET}})
    steps |= a_state("salt|2|sdb.get|runner", {"return": SECRET}, False)
    steps |= a_state("salt|3|all|parallel_runners", {"ret": {"one": answer}})
    inner = a_state("module|4|x|run", {"pillar.get": SECRET}, comment=f"pillar.get: {SECRET}")
    steps |= a_state("salt|5|web|state", {"out": "highstate", "ret": {"a": inner}})
    kept = a_state("salt|6|cmd.run|function", {"ret": {"a": "kept"}})
    master = site(rules=OUTCOME)
    run_on_master(master, "j", "runner.state.orchestrate", {"data": {"master1": steps | kept}})
    step = next(iter(steps.values()))
    master.cache.save_events([{"tag": "salt/job/j/prog/master1/0", "data": {"ret": step}}])
    assert SECRET.encode() not in held(master)
    stored = master.cache.returns("j")[0]["return"]["return"]["data"]["master1"]
    assert [step["result"] for step in stored.values()] == [True, False, True, True, True]
    assert kept.items() <= stored.items()
