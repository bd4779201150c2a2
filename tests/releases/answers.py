"""All that can be asked of a store, and what it means to give the same answers."""

import json

from support.c_api import ask_in_c
from support.command import jobcache
from support.stories import objects

# Keys that depend on the moment or the server, are opaque, or hold sentences for people.
UNPROMISED = {"age", "backend_bytes", "cursor", "notes", "store"}
# Keys that hold what Salt gave. Nothing may be added inside them.
VERBATIM = {"return", "data", "arguments", "metadata"}

OF_THE_STORE = {
    "jobs": {"all": True, "limit": 0},
    "active": {"all": True},
    "latest": {"function": ["state.*", "cmd.*"]},
    "salt.get_jids": {},
}
OF_A_JOB = ["returns", "summary", "salt.get_load", "salt.get_jid", "salt.get_endtime"]


def ask(config, question, **arguments):
    """Salt's questions answer with one map, in any number of rows."""
    rows = []
    status = ask_in_c(config, question, rows.append, **arguments)
    if question in ("salt.get_jid", "salt.get_jids"):
        rows = [{key: value for row in rows for key, value in row.items()}]
    return {"status": status, "rows": rows}


def answers_of(config):
    """By question."""
    found = {name: ask(config, name, **arguments) for name, arguments in OF_THE_STORE.items()}
    jids = [row["jid"] for row in found["jobs"]["rows"]]
    found["status"] = ask(config, "status", jids=jids)
    found["jobs of a minion"] = ask(config, "jobs", minion="web02")
    for jid in set(jids) - {"fleet"}:  # That one is large, and the export shows it whole.
        found |= {f"{name} {jid}": ask(config, name, jid=jid) for name in OF_A_JOB}
    return found


def contents_of(url):
    """The answers, and every fact. An export has each payload's exact bytes."""
    config = {"jobcache.url": url, "jobcache.timeout": 60}
    exported = jobcache("--url", url, "export")
    assert exported.returncode == 0, exported.stderr
    facts = {"events": ask(config, "events"), "export": objects(exported.stdout)[1:-1]}
    return answers_of(config) | facts


def was_misjudged(row):
    """Format 1 took a schedule with a returner for foreign, and so for incomplete."""
    return isinstance(row, dict) and row.get("jid") == "scheduled" and "origin" in row


def assert_covers(now, before, where=""):
    """`now` is `before`, but that it may have more keys."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before.keys() - UNPROMISED:
            assert key in now, f"{where}/{key} is gone"
            if key in VERBATIM:  # As text, because 1.0 equals 1, and maps in any order are equal.
                assert json.dumps(now[key]) == json.dumps(before[key]), f"{where}/{key}"
            else:
                assert_covers(now[key], before[key], f"{where}/{key}")
    elif isinstance(before, list) and isinstance(now, list):
        now, before = ([row for row in rows if not was_misjudged(row)] for rows in (now, before))
        assert len(now) == len(before), f"{where} has {len(now)} items, and had {len(before)}"
        for index, pair in enumerate(zip(now, before)):
            assert_covers(*pair, f"{where}/{index}")
    else:
        assert repr(now) == repr(before), f"{where} is {now!r}, and was {before!r}"
