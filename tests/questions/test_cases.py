"""Reported cases that a job cache got wrong, as today's masters store them and as format 1 did.

To make the stored copy again, with a build that writes format 1 in JOBCACHE_LIBRARY:

    PYTHONPATH=tests:BUILD/lib/jobcache/python python3 tests/questions/test_cases.py
"""

import json
import shutil
import tempfile

import pytest

from support.paths import DATA
from support.stories import Master, objects, run_command, state

CASES = {path.stem: json.loads(path.read_text()) for path in (DATA / "cases").glob("*.json")}
ARCHIVE = DATA / "cases-format-1.tar.xz"

# The exit status, and what each row must hold.
RIGHT = {
    "latest-hidden-by-dry-run": (0, [{"minion": "a", "succeeded": False, "kind": "highstate"}]),
    "list-target-as-string": (0, [{"targets": ["web1,web2"]}]),
    "nodegroup-unknown-name": (3, [{"missing": ["web2"]}]),
    "orchestrate-high-failed": (1, [{"failed": ["m1"]}]),
    "scheduled-with-returner": (
        0,
        [{"origin": "scheduled", "targets": ["a"], "schedule": "highstate"}],
    ),
    "ssh-error-retcode-0": (1, [{"failed": ["h1"]}]),
    "ssh-summary-ungrouped": (0, [{"minions": ["h1", "h2"], "return": True}]),
}


def as_stored(load):
    """Salt's store_job names a runner's function."""
    return load if "fun" in load else load | {"fun": load["return"]["fun"]}


def store_all(folder):
    for name in RIGHT:
        with Master(f"file://{folder}/{name}").cache as cache:
            for step in CASES[name]["steps"]:
                if step["call"] == "save_load":
                    cache.save_load(step["jid"], step["load"], step["minions"])
                else:
                    cache.save_return(as_stored(step["load"]))

    master = Master(f"file://{folder}/more")
    master.run("real", {"a": state("x", changes={"diff": "+"})}, "state.apply")
    master.run("sls", {"a": state("x")}, "state.apply", arg=["nginx"])
    master.run("dry", {"a": state("x", None)}, "state.apply", arg=["test=True"])
    master.publish("slow", ["a"], "test.sleep")
    master.run("kill", {"a": "Signal 9 sent to job slow at pid 7"}, "saltutil.kill_job")
    inner = {"fun": "runner.manage.up", "fun_args": ["web*"], "return": [], "success": True}
    master.cache.save_return(as_stored({"id": "m", "tgt": "m", "jid": "runner", "return": inner}))
    master.cache.close()


@pytest.fixture(scope="module", params=["today", "format 1"])
def ask(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    store_all(folder) if request.param == "today" else shutil.unpack_archive(ARCHIVE, folder)

    def ask(store, *words):
        done = run_command("--url", f"file://{folder}/{store}", *words, "--out=json")
        return done.returncode, objects(done.stdout)

    return ask


@pytest.mark.parametrize("name", RIGHT)
def test_a_reported_case_gets_its_right_answer(ask, name):
    code, rows = ask(name, *CASES[name]["command"])
    right_code, right_rows = RIGHT[name]
    assert (code, len(rows)) == (right_code, len(right_rows))
    assert [row | right for row, right in zip(rows, right_rows)] == rows


@pytest.mark.parametrize(
    "name, words",
    [
        ("orchestrate-high-failed", "jobs --failed"),
        ("ssh-error-retcode-0", "jobs --failed"),
        ("ssh-error-retcode-0", "latest --failed"),
        ("nodegroup-unknown-name", "jobs --incomplete"),
        ("scheduled-with-returner", "jobs --origin scheduled --target a"),
    ],
)
def test_listings_agree_with_the_verdict(ask, name, words):
    assert len(ask(name, *words.split())[1]) == 1


def test_kinds_kills_and_arguments_are_known_whoever_stored_them(ask):
    assert [row["jid"] for row in ask("more", "latest", "--highstate")[1]] == ["real"]
    code, (dry,) = ask("more", "status", "dry", "--fail-on-changes")
    assert (code, dry["pending"], dry["changed"]) == (1, ["a"], [])
    code, (slow,) = ask("more", "wait", "slow")
    assert (code, slow["killed"]) == (1, ["a"])
    assert ask("more", "jobs", "--origin", "runner")[1][0]["arguments"] == ["web*"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store_all(scratch)
        shutil.make_archive(str(ARCHIVE).removesuffix(".tar.xz"), "xztar", scratch)
