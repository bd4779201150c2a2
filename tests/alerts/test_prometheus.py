"""promtool tries each rule of docs/alerts.yml on what the command really prints."""

import json
import time

import pytest
import yaml
from support.command import jobcache as command
from support.command import output_of
from support.paths import ROOT
from support.stories import state

RULES = ROOT / "docs/alerts.yml"
HOUR = 3600
ALERTS = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}


def highstate(master, minion, succeeds=True):
    value, retcode = state("nginx", succeeds), 0 if succeeds else 2
    jid = f"{minion}{master.now}"
    master.answer(jid, minion, value, retcode, fun="state.highstate", tgt=minion)


@pytest.fixture
def assert_firing(tmp_path, store):
    """Half an hour of the same figures must fire these alerts, with these labels, and no other."""

    def check(expected, mirrors=(), url=store, renewed=True):
        config = {"cachedir": str(tmp_path / "one"), "jobcache.url": url}
        (tmp_path / "master").write_text(json.dumps(config | {"jobcache.mirrors": mirrors}))
        printed = "".join(
            command("-c", tmp_path, asked, "--out", "prometheus").stdout
            for asked in ("stats", "minions")
        )
        series = []
        for line in printed.splitlines():
            if not line.startswith("#"):
                name, value = line.rsplit(" ", 1)
                # promtool's clock starts at 0.
                value = int(value) - (int(time.time()) if "_timestamp_" in name else 0)
                step = 60 if renewed and name.endswith("s_timestamp_seconds") else 0
                series.append({"series": name, "values": f"{value}+{step}x30"})
        firing = [
            {"labels": f'{{alertname="{name}",{labels}}}', "value": 1} for name, labels in expected
        ]
        query = 'count by (alertname, minion, store) (ALERTS{alertstate="firing"})'
        asked = {"expr": query, "eval_time": "30m", "exp_samples": firing}
        test = {"interval": "1m", "input_series": series, "promql_expr_test": [asked]}
        plan = {"rule_files": [str(RULES)], "tests": [test]}
        (tmp_path / "test.yml").write_text(json.dumps(plan))
        output_of("promtool", "test", "rules", tmp_path / "test.yml")

    return check


def test_each_rule_is_tried_here():
    source = (ROOT / "tests/alerts/test_prometheus.py").read_text()
    assert len(ALERTS) == 9 and all(f'"{name}"' in source for name in ALERTS)


def test_all_is_quiet_until_the_files_are_no_longer_written(master, assert_firing):
    one = master(None, now=time.time() - 60)
    highstate(one, "web1")
    assert_firing([])
    assert_firing([("JobcacheFiguresAreStale", "")], renewed=False)


def test_alerts_name_the_minions_also_when_their_jobs_have_expired(master, assert_firing):
    one = master(None, now=time.time() - 27 * HOUR, keep_jobs_seconds=24 * HOUR)
    highstate(one, "old")
    one.cache.upkeep()
    one.now += 2 * HOUR
    highstate(one, "broken", succeeds=False)
    highstate(one, "gone")
    one.publish("job", ["gone"], "cmd.run")
    one.now = time.time()
    assert one.cache.expire()[-1]["jobs"] == 4
    expected = {"SaltHighstatesFail": "broken", "SaltMinionsAreSilent": "gone"}
    expected["SaltHighstateIsOld"] = "old"
    assert_firing([(name, f'minion="{minion}"') for name, minion in expected.items()])


def test_a_store_that_is_down_and_its_spool_are_noticed(master, assert_firing):
    down = "redis+unix:///nonexistent/socket"
    highstate(master(None, url=down, now=time.time()), "web1")
    expected = [("JobcacheStoreIsDown", ""), ("SaltFleetIsNotKnown", "")]
    assert_firing([*expected, ("JobcacheSpoolGrows", f'store="{down}"')], url=down)


def test_what_was_set_aside_is_noticed(master, ship, hook, assert_firing):
    mirror = {"url": hook.url, "name": "pager"}
    hook.answer = lambda body: 400 if '"bad"' in body else 200
    one = master(mirror, now=time.time())
    for minion in ("bad", "good"):
        highstate(one, minion)
    ship(one)
    assert_firing([("JobcacheFactsWereRejected", 'store="pager"')], [mirror])


def test_a_follower_that_lags_is_noticed(master, assert_firing):
    one = master(None, now=time.time() - HOUR, keep_jobs_seconds=24 * HOUR)
    highstate(one, "web1")
    one.cache.upkeep()
    one.now += 60
    highstate(one, "web1")
    assert_firing([("JobcacheFollowerLags", "")])
