"""The frame of the command: options, help, errors and exit statuses."""

import json
import os
import re
import shlex
import subprocess

import pytest
import yaml
from support.command import jobcache, output_of
from support.paths import BUILD, COMMAND, ROOT


@pytest.fixture(scope="module")
def commands():
    listing = jobcache("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\S+)", listing, re.MULTILINE)


def test_the_version_is_the_projects():
    version = re.search(r"jobcache VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert output_of(COMMAND, "--version") == f"jobcache {version}\n"


def test_every_command_has_help_with_examples_and_is_in_the_manual(commands):
    assert {"plugins", "schema", "drain", "salt-config"} <= set(commands)
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name in commands:
        text = output_of(COMMAND, name, "--help")
        assert f"Usage: jobcache {name} " in text
        assert re.search(rf"jobcache .*\b{name}\b", text.partition("\nExamples:\n")[2]), name
        assert output_of(COMMAND, "help", name) == text
        assert f"`{name}" in manual or f"jobcache {name}" in manual


def test_every_example_uses_only_options_that_exist(commands):
    for name in commands:
        examples = output_of(COMMAND, name, "-h").partition("\nExamples:\n")[2]
        for example in re.findall(r"^  jobcache ([^|>&;#$\\\n]*)", examples, re.MULTILINE):
            done = jobcache("--help", *shlex.split(example.rstrip('"')))
            assert "unknown" not in done.stderr, example


def test_without_a_command_the_help_is_an_error():
    done = jobcache()
    assert (done.returncode, done.stdout) == (2, "")
    assert "Usage:" in done.stderr


@pytest.mark.parametrize(
    "words, message",
    [
        ("plugns", "unknown command 'plugns'; did you mean 'plugins'?"),
        ("salt-config --chek", "unknown option '--chek'; did you mean '--check'?"),
        ("--ur x plugins", "unknown option '--ur'"),
        ("plugins extra", "unexpected argument 'extra'"),
        ("schema", "NAME is required"),
        ("plugins --out", "--out"),
        ("plugins --out xml", "--out takes table, json or yaml, not 'xml'"),
        ("plugins --out prometheus", "not 'prometheus'"),
        ("--url file:///a drain --url file:///b", "--url may be given only once"),
        ("--url file:///a -c /nowhere drain", "not both"),
        ("--url '' drain", "--url is empty"),
        ("plugins --plugin-dir /nowhere", "/nowhere is not a folder"),
        ("-c /nowhere drain", "--url"),
        ("--url file:///a drain", "-c"),
        ("schema file", "no schema"),
        ("schema nosuch", "nosuch"),
        ("salt-config --url nosuch://x", "nosuch"),
    ],
)
def test_wrong_usage_is_named_and_exits_2(words, message):
    done = jobcache(*shlex.split(words))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("words", ["URL plugins", "plugins URL", "plugins --ulr=URL"])
def test_a_misplaced_url_is_not_repeated_with_its_password(words):
    done = jobcache(*words.replace("URL", "redis://:hunter2@127.0.0.1").split())
    assert done.returncode == 2
    assert "hunter2" not in done.stderr


def test_global_options_work_before_and_after_the_command():
    before = output_of(COMMAND, "--out", "json", "plugins")
    assert before == output_of(COMMAND, "plugins", "--out=json")
    assert before.startswith("{")


@pytest.mark.parametrize("words", [["[a,b]"], ["plugins"], ["++"], ["--", "--out"], ["--", "--"]])
def test_no_argument_has_a_meaning_of_its_own(words):
    assert f"unexpected argument '{words[-1]}'" in jobcache("plugins", *words).stderr


def test_a_closed_pipe_ends_the_command_without_a_word():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([COMMAND, "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "No space left" in done.stderr


def test_plugins_lists_the_backends_and_says_why_one_is_broken(tmp_path):
    (tmp_path / "torn.so").write_text("not a shared object")
    done = jobcache("plugins", "--plugin-dir", tmp_path, "--out", "json")
    rows = {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 1
    for name in ("file", "sqlite", "postgres", "redis"):
        assert (rows[name]["kind"], rows[name]["error"]) == ("store", None)
        assert rows[name]["path"] == f"{BUILD}/lib/jobcache/{name}.so"
    assert rows["jsonl"]["kind"] == "sink"
    assert f"{tmp_path}/torn.so" in rows["torn"]["error"]
    assert rows["torn"]["error"] in jobcache("plugins", "--plugin-dir", tmp_path).stdout


def test_schema_prints_a_backends_statements():
    sql = output_of(COMMAND, "schema", "postgres")
    assert "create table" in sql.lower()
    as_yaml = output_of(COMMAND, "schema", "postgresql", "--out", "yaml")
    assert yaml.safe_load(as_yaml) == {"name": "postgres", "schema": sql}
