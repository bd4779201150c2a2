"""Jobs written as a master would write them, and the command that asks about them."""

import datetime
import json
import subprocess

import jobcache
from support.command import clean_environment
from support.paths import COMMAND

NOON = 1_767_268_800  # 2026-01-01T12:00:00Z


def iso(seconds):
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def state(name, result=True, changes=None, comment="", duration=1.0, number=0):
    fields = {"name": f"/etc/{name}", "result": result, "changes": changes or {}}
    fields |= {"comment": comment, "duration": duration, "__run_num__": number, "__id__": name}
    return {f"file_|-{name}_|-/etc/{name}_|-managed": fields}


def a_return(jid, minion, value=True, retcode=0, fun="test.ping", **fields):
    outcome = {"return": value, "retcode": retcode, "success": retcode == 0}
    return {"cmd": "_return", "jid": jid, "id": minion, "fun": fun} | outcome | fields


class Master:
    """Its clock stands at `now`, which each publish advances by `step` seconds."""

    def __init__(self, url, now=NOON, step=1, **settings):
        self.url, self.now, self.step = url, now, step
        self.cache = jobcache.Cache(url, clock=lambda: self.now, **settings)
        self._functions = {}

    def publish(self, jid, minions, fun="test.ping", **fields):
        self.now += self.step
        self._functions[jid] = fun
        load = {"cmd": "publish", "jid": jid, "fun": fun, "arg": [], "user": "root"}
        self.cache.save_load(jid, load | {"tgt": "*", "tgt_type": "glob"} | fields, minions)

    def answer(self, jid, minion, value=True, retcode=0, **fields):
        fields.setdefault("fun", self._functions.get(jid, "test.ping"))
        self.cache.save_return(a_return(jid, minion, value, retcode, **fields))

    def run(self, jid, values, fun="test.ping", **fields):
        """A job that every minion in `values` answers with its value."""
        self.publish(jid, list(values), fun, **fields)
        self.cache.save_returns(a_return(jid, *item, fun=fun) for item in values.items())

    def run_runner(self, jid, fun, value=True, success=True, name="master1"):
        self.now += self.step
        inner = {"fun": fun, "jid": jid, "user": "root", "return": value, "success": success}
        self.cache.save_return(
            {"id": name, "tgt": name, "jid": jid, "fun": fun, "user": "root", "return": inner}
        )

    def command(self, *words, **environment):
        return run_command("--url", self.url, *words, **environment)


def run_command(*words, **environment):
    return subprocess.run(
        [COMMAND, *words],
        capture_output=True,
        text=True,
        timeout=120,
        env=clean_environment(COLUMNS="100") | environment,
    )


def objects(text):
    """Strictly: Python's own parser would let NaN through."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.split("\n")[:-1]]
