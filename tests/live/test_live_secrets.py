"""Each kind of secret, planted through a real master that has no privacy setting."""

import json

from support.command import jobcache, output_of
from support.inside import Files, searchable
from support.salt_site import PATIENCE, SALT_PYTHON, Master, needs_salt, salt_config

pytestmark = needs_salt

STATES = {
    "write": {"file.managed": [{"name": "FOLDER/conf"}, {"contents": "password={{ pillar.db }}"}]},
    "fail": {"cmd.run": [{"name": "echo https://ann:{{ pillar.db }}@example.com; false"}]},
}
STEPS = """
read: {salt.function: [{name: state.show_sls}, {tgt: web01}, {arg: [both]}]}
show: {salt.runner: [{name: pillar.show_pillar}, {minion: web01}]}
"""
# The client's two ways to read a job's results from the cache, once they are there.
CLIENT = """
import sys, time, salt.client
client = salt.client.LocalClient(sys.argv[1])
for read in (client.get_full_returns, lambda *words: list(client.get_cli_returns(*words))):
    jid = client.run_job("web01", "cmd.run", ["echo token=hunter2"], listen=True)["jid"]
    while not client.get_cache_returns(jid):
        time.sleep(0.1)
    print(read(jid, ["web01"], 60))
"""


def test_salt_gets_its_secrets_and_no_store_spool_sink_log_or_report_does(site):
    down = f"redis+unix://{site.folder}/none.sock?password=hunter2"
    ours = {"mirrors": [down, f"jsonl://{site.folder}/sink/all.jsonl"]}
    settings = {"event_return": "jobcache", "state_events": True, "jobcache": ours}
    master = Master(site, "master1", salt_config(), peer={".*": ["state.show_sls"]}, **settings)
    for name, text in {
        "pillar/top.sls": "base: {'*': [db]}",
        "pillar/db.sls": "db: hunter2",
        "states/both.sls": json.dumps(STATES).replace("FOLDER", str(site.folder)),
        "states/steps.sls": STEPS,
    }.items():
        (master.root / name).write_text(text)
    (site.folder / "conf").write_text("old\n")
    (site.folder / "sink").mkdir(exist_ok=True)
    site.minions({"web01": master})

    for words in [
        'salt web01 state.sls both pillar={"other":"hunter2"}',
        "salt web01 state.show_sls both",
        "salt web01 test.arg db_password=hunter2",
        "salt web01 publish.publish web01 state.show_sls both timeout=60",
        "salt-run state.orchestrate steps",
        "salt-run salt.cmd saltutil.wheel config.values",
    ]:
        assert "hunter2" in master.run(*words.split()).stdout, words
    master.salt("web01", "hashutil.hmac_compute", "text", "hunter2")
    key = master.run("salt-run", "salt.cmd", "saltutil.wheel", "key.gen", "id_=new").stdout
    assert "PRIVATE KEY" in key
    printed = output_of(SALT_PYTHON, "-c", CLIENT, master.etc / "master", timeout=PATIENCE)
    assert printed.count("token=hunter2") == 2 and "***" not in printed
    hook = {"headers": {"X-Auth-Token": "hunter2", "Cookie": "session_id=hunter2"}}
    master.runner("event.send", "last", json.dumps(hook))
    sink = site.folder / "sink/all.jsonl"
    master.wait_until(lambda: sink.exists() and '"tag":"last"' in sink.read_text(), "the sink")

    (jid,) = (job["jid"] for job in master.ask("jobs", "--function=state.sls"))
    assert master.ask("status", jid)[0]["failed"] == ["web01"]
    places = {"report": jobcache("-c", master.etc, "report", jid).stdout.encode()}
    for folder in ("cache/master/jobcache", "cache/master/jobcache-spool", "../sink"):
        places[folder] = searchable(Files(master.root / folder))
    assert all(b"**********" in held for held in places.values())
    for name, held in places.items():
        assert b"hunter2" not in held and b"PRIVATE KEY" not in held, name
    ours = [line for line in master.log().splitlines() if "[jobcache" in line]  # Salt logs states.
    assert ours and "hunter2" not in str(ours)

    # Salt fires an event for the failed state, which does not name the job.
    assert master.ask("events", "--tag=cmd.run")
    print(jobcache("-c", master.etc, "erase", jid).stdout)
    left = str(master.ask("events"))
    assert jid not in left and "cmd.run" not in [row["tag"] for row in master.ask("events")]
    assert master.ask("events", "--tag=last") and not master.ask("jobs", "--function=state.sls")
