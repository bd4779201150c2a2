"""What `jobcache new-plugin` writes builds, and passes its check, by its own README."""

import os
import re

import pytest
from support import plugins
from support.command import jobcache, output_of


def new_project(folder, prefix, kind, language):
    """Its folder, and what its README's commands say, short of installing it."""
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    env |= {"CFLAGS": plugins.WARNINGS, "CXXFLAGS": plugins.WARNINGS}
    words = ["new-plugin", "my-own", "--kind", kind, "--language", language]
    output_of(prefix / "bin/jobcache", *words, cwd=folder)
    project = folder / "my-own"
    assert not any(re.search("@[A-Z]+@", file.read_text()) for file in project.iterdir())
    script = re.search("```sh\n(.*?)cmake --install", (project / "README.md").read_text(), re.S)[1]
    return project, output_of("bash", "-ec", script, cwd=project, env=env)


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_a_new_sink_is_sent_failures_of_every_kind(installed, tmp_path, language):
    project, said = new_project(tmp_path, installed, "sink", language)
    assert "Promises of a sink: 6 kept, 0 broken, 1 skipped." in said
    failures = (project / "build/failures.txt").read_text()
    for alert in [
        "cmd.run on web2: failed (job check-plugin, by deploy)\n  sh: 1: deploy: not found\n",
        "state.highstate on web4: failed (job check-plugin, by deploy)\n  web: Port 80 is in use\n",
        "test.ping on web*: incomplete, 1 failed (job check-plugin, by deploy)\n"
        "  no answer: web3\n  web2: no such module\n",
    ]:
        assert alert in failures
    assert "on web3" not in failures and "\x1b" not in failures

    words = ["check-plugin", "--plugin-dir", project / "build", f"my-own://{tmp_path}/more"]
    assert jobcache(*words, "--only", "finished", "--option", "prefix=> ").returncode == 0
    assert (tmp_path / "more").read_text().startswith("> test.ping")
    done = jobcache(*words, "--option", "prefx=a")
    assert done.returncode == 2 and "'prefx': the my-own plugin takes prefix" in done.stderr


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_a_new_store_keeps_every_promise_but_those_of_slots_that_it_lacks(
    installed, tmp_path, language
):
    _, said = new_project(tmp_path, installed, "store", language)
    assert int(re.search(r"Promises of a store: (\d+) kept, 0 broken", said)[1]) > 45
    assert "kept    without may create no store is made" in said
    lacking = set(re.findall("skipped .*: the plugin has no (.*) slot", said))
    assert lacking >= {"history", "tidy", "examine", "describe"}


def test_a_new_returner_passes_its_own_tests(tmp_path):
    assert jobcache("new-plugin", "my-own", "--language", "python", cwd=tmp_path).returncode == 0
    project = tmp_path / "my-own"
    assert not any("@NAME@" in file.read_text() for file in project.rglob("*.*"))
    script = re.search("```sh\n(.*?)```", (project / "README.md").read_text(), re.S)[1]
    assert "Ran 2 tests" in output_of("sh", "-c", f"2>&1 {script}", cwd=project)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["../up"], "only a-z"),
        (["https"], "the http plugin's"),
        (["taken"], "it exists"),
        (["new", "--kind", "drain"], "sink or store"),
        (["new", "--language", "go"], "--language must be"),
        (["new", "--language", "python", "--kind", "store"], "must be c or cpp"),
    ],
)
def test_wrong_use_is_named_and_writes_nothing(tmp_path, words, cause):
    (tmp_path / "taken").mkdir()
    done = jobcache("new-plugin", *words, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]
