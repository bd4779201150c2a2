"""Each way to the cache follows from the one table of questions."""

import re

import pytest

import jobcache
from jobcache import _native
from support.command import jobcache as command
from support.paths import ROOT
from support.replay import load_module
from support.stories import Master


def test_the_command_the_runner_and_the_manual_have_every_parameter(tmp_path):
    runner = load_module("runners", {"cachedir": str(tmp_path)})
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("api.md", "reading-salt.md"))
    for name, question in _native.questions().items():
        assert f"`{name}`" in manual
        if not question["command"]:
            continue
        usage = command(question["command"], "--help").stdout
        function = getattr(runner, question["command"], None)
        assert bool(function) == bool(question["runner_key"] and not question["writes"])
        for parameter in question["parameters"]:
            assert parameter["help"] in usage
            assert not function or re.search(f"^{parameter['name']}$", function.__doc__, re.M)


def test_a_program_can_export_import_verify_and_examine(fresh_url, tmp_path):
    master = Master(fresh_url("file"))
    master.run("job", {"a": True})
    lines = tmp_path / "jobs.jsonl"
    lines.write_text("\n".join([*master.cache.export(), "no JSON"]))

    copy = jobcache.Cache(fresh_url("sqlite"))
    report = copy.import_(str(lines))
    assert (report["imported"]["returns"], report["skipped"], report.exit_status) == (1, 1, 1)
    assert copy.status("job")[0]["succeeded"] == ["a"]
    assert copy.verify(repair=True)["ok"]
    assert {"store", "write"} <= {row["check"] for row in copy.doctor() if row["status"] == "ok"}
    with pytest.raises(jobcache.InvalidError, match="no further argument"):
        copy.verify(True, "more")
    assert not hasattr(copy, "verfiy")
