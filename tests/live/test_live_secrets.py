"""What a real master would store of its own settings, and of functions that a rule withholds."""

from support.inside import Files, searchable
from support.salt_site import Master, needs_salt, salt_config

pytestmark = needs_salt

STATES = """
write:
  file.managed: [{{name: {folder}/conf}}, {{contents: 'password={{{{ pillar.db }}}}'}}]
"""
FAILING = "fail: {cmd.run: [{name: 'cat %s; false'}]}"
STEPS = """
read: {salt.function: [{name: pillar.items}, {tgt: web01}]}
show: {salt.runner: [{name: pillar.show_pillar}, {minion: web01}]}
"""


def test_no_secret_reaches_the_store(site):
    mirror = f"redis+unix://{site.folder}/none.sock?password=hunter2"
    rules = [{"function": ["pillar.*", "state.sls"], "store": "outcome"}]
    ours = {"mirrors": [mirror], "redact_text": [r"\+password=(\S+)"], "rules": rules}
    settings = {"event_return": "jobcache", "state_events": True, "jobcache": ours}
    master = Master(site, "master1", salt_config(), **settings)
    for name, text in {
        "pillar/top.sls": "base: {'*': [db]}",
        "pillar/db.sls": "db: hunter2",
        "states/write.sls": STATES.format(folder=site.folder),
        "states/fail.sls": FAILING % f"{site.folder}/conf",
        "states/steps.sls": STEPS,
    }.items():
        (master.root / name).write_text(text)
    (site.folder / "conf").write_text("old\n")
    site.minions({"web01": master})

    for words in [
        "salt web01 state.apply write",
        "salt web01 state.sls fail",
        "salt-run pillar.show_pillar web01",
        "salt-run state.orchestrate steps",
        "salt-run salt.cmd saltutil.wheel config.values",
    ]:
        assert "hunter2" in master.run(*words.split()).stdout, words
    master.salt("web01", "event.send", "last")
    master.wait_until(lambda: master.ask("events", "--tag=last"), "the last event")
    assert master.ask("events", "--tag=cmd.run")[0]["data"]["result"] is False
    held = searchable(Files(master.root / "cache/master/jobcache"))
    assert b"password=***" in held and b"hunter2" not in held
