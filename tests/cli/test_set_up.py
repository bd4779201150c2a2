"""Mistakes in a master's set-up are found, and what Salt reads is not refused."""

import grp
import json
import os
import re
import subprocess

import pytest
from support.command import jobcache, output_of
from support.paths import COMMAND, ROOT
from support.replay import load_module
from support.stories import Master, objects

SALT = pytest.mark.skipif("SALT_PYTHON" not in os.environ, reason="SALT_PYTHON is not set")


def case(name):
    return (ROOT / "tests/data/cases" / f"{name}.yaml").read_text()


@pytest.fixture
def etc(tmp_path):
    """etc(files): a configuration with our drop-in and these files."""

    def write(files):
        drop_in = output_of(COMMAND, "-c", tmp_path, "salt-config")
        own = f"root_dir: {tmp_path}\nid: master1\n"
        files = {"master": "", "master.d/0.conf": own, "master.d/jobcache.conf": drop_in} | files
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write


def findings(folder):
    """The problems and the warnings about the configuration, on which both commands agree."""
    checked = jobcache("-c", folder, "salt-config", "--check", "--out=json")
    (check,) = objects(checked.stdout)
    doctor = jobcache("-c", folder, "doctor", "--out=json")
    said = {"ok": [], "warning": [], "problem": []}
    for row in objects(doctor.stdout):
        said[row["status"]] += [row["message"]] * (
            row["check"] == "config" or row["status"] == "problem"
        )
    assert (said["problem"], said["warning"]) == (check["problems"], check["warnings"])
    assert said["ok"] or said["problem"] or said["warning"]
    assert (checked.returncode, doctor.returncode) == ((2, 1) if said["problem"] else (0, 0))
    return "\n".join(said["problem"]), "\n".join(said["warning"])


OURS, REACTOR = "master.d/jobcache.conf", "engines: [{reactor: {}}]"
CANCELLED = [  # The site's files, the setting, the file that loses and the one that wins.
    ({"master.d/engines.conf": case("engines-as-map")}, "engines", "master.d/engines.conf", OURS),
    ({"master.d/reactor.conf": case("engines-as-map")}, "engines", OURS, "master.d/reactor.conf"),
    ({"master": case("engines-as-map")}, "engines", "master", OURS),
    ({"master.d/z.conf": "engines:"}, "engines", OURS, "master.d/z.conf"),
    ({"master": "include: x", "x": REACTOR}, "engines", OURS, "x"),
    ({"master": "include: x", "x": "runner_dirs: [/srv]"}, "runner_dirs", OURS, "x"),
    ({"master": "returner_dirs: [/srv]"}, "returner_dirs", "master", OURS),
    ({"master.d/a.conf": "engines_dirs: /srv"}, "engines_dirs", "master.d/a.conf", OURS),
]


@pytest.mark.parametrize("files, setting, loser, winner", CANCELLED)
def test_a_setting_that_cancels_another_names_both_files(etc, files, setting, loser, winner):
    folder = etc(files)
    sentence = f"{setting} in the file '{loser}' %s replaced by that in '{winner}'"
    assert sentence % "is" in findings(folder)[1]
    (folder / OURS).write_text("")  # As the shell leaves it for `salt-config >`.
    assert sentence % "will be" in jobcache("-c", folder, "salt-config").stderr


def test_our_own_settings_in_master_are_not_lost_without_a_word(etc):
    files = {"master": "jobcache: {redact: [a]}", "master.d/a.conf": "jobcache: {timeout: 3}"}
    assert "jobcache in the file 'master' is replaced" in findings(etc(files))[1]


@pytest.mark.parametrize(
    "files",
    [
        {"master.d/a.conf": REACTOR, "master.d/z.conf": "runner_dirs: [/srv]"},
        {"master.d/z.conf": "engines: {reactor: {}, jobcache: {}}"},
        {"master": "ext_job_cache: ''"},
        {"master": "ext_job_cache: jobcache"},
    ],
)
def test_what_salt_joins_or_ignores_is_no_finding(etc, files):
    assert findings(etc(files)) == ("", "")


@pytest.mark.parametrize(
    "text, problem",
    [
        (case("ext-job-cache-left-on"), "ext_job_cache is 'redis', so Salt gives jobcache no"),
        ("disable_returners: [jobcache]", "disable_returners"),
        ("returner_dirs: /srv", "must be a list"),
        ("jobcahce.url: file:///srv/jobs", "unknown option 'jobcahce.url'"),
        ("JobCache: {redact: [a]}", "nothing is stored"),
        ("job_cache: {url: 'file:///srv/jobs'}", "unknown option 'job_cache'"),
        ("jobcache.url: mongo://db", "mongo"),
        ("jobcache.mirrors: [{url: 'file:///srv/a', when: {user: a}}]", "are for sinks"),
        ("jobcache.mirrors: ['returner://a/b']", "just the name"),
    ],
)
def test_a_setting_that_keeps_returns_from_us_is_a_problem(etc, text, problem):
    assert problem in findings(etc({"master.d/z.conf": text}))[0]


@pytest.mark.parametrize(
    "text, warning",
    [
        (case("event-return-misspelt"), "no returner 'JOBCACHE', so event_return stores no event"),
        ("event_return: [mine, jobcache.]", "did you mean 'jobcache'"),
        ("jobcache.mirrors: ['returner://mien']", "no returner 'mien'"),
        ("jobcache.mirrors: ['returner://mine', 'returner://syslog']", ""),
    ],
)
def test_a_returner_that_salt_does_not_have_is_named(etc, tmp_path, text, warning):
    files = {"master.d/z.conf": f"{text}\nreturner_dirs: [{tmp_path}/own]"}
    problems, warnings = findings(etc(files | {"own/a.py": "__virtualname__ = 'mine'"}))
    assert not problems and warning in warnings and warnings.count("no returner") == bool(warning)


READ = [
    case("question-mark-in-flow-list").encode(),
    b"a: [http://x/?b, c:d]\n",
    b"\xef\xbb\xbfa: 1\r\nb: caf\xc3\xa9\r\n",
    b"%YAML 1.1\n---\na: !!python/unicode b\n...\n",
]
REFUSED = {
    b"a: 1\n# caf\xe9\n": "line 2: this is not UTF-8",
    "a: 1\n".encode("utf-16"): "not UTF-8",
    "a: 1\n".encode("utf-16-le"): "control characters",
    b"a: 1\nb: \x1b[0m\n": "line 2: control characters",
    b"a: {{ pillar.a }}\n": "template",
    b"a: &x 1\nb: &x 2\n": "twice",
    b"```yaml\na: 1\n```\n": "remove the ```",
    b"a: @b\n": "line 1",
    b"a: %b\n": "line 1",
    b"a: !site [b]\n": "needs quotes",
}


@pytest.mark.parametrize("text", READ)
def test_a_file_that_salt_reads_is_not_refused(etc, text):
    assert findings(etc({"master": text})) == ("", "")


@pytest.mark.parametrize("text", REFUSED)
def test_a_file_that_salt_cannot_read_is_a_problem(etc, text):
    problems, _ = findings(etc({"master.d/site.conf": text}))
    assert "site.conf" in problems and REFUSED[text] in problems


@SALT
def test_salt_itself_reads_and_refuses_those_files(tmp_path):
    script = """if True:
        import sys, salt.config
        for path in sys.argv[1:]:
            try:
                print(bool(salt.config._read_conf_file(path)))
            except Exception:
                print(False)
    """
    paths = [tmp_path / str(number) for number in range(len(READ) + len(REFUSED))]
    for path, text in zip(paths, [*READ, *REFUSED]):
        path.write_bytes(text)
    verdicts = output_of(os.environ["SALT_PYTHON"], "-c", script, *paths).split()
    assert verdicts == ["True"] * len(READ) + ["False"] * len(REFUSED)


@pytest.mark.parametrize("text", [case("sdb-url"), "jobcache: {redact: ['sdb://vault/keys']}"])
def test_an_sdb_value_is_left_to_salt_and_never_guessed(etc, text):
    folder = etc({"master": text})
    problems, warnings = findings(folder)
    assert not problems and "not looked up" in warnings and "salt-run jobcache.doctor" in warnings
    done = jobcache("-c", folder, "expire")
    assert done.returncode == 2 and "not looked up" in done.stderr and "--url" in done.stderr


def test_a_mirror_in_sdb_does_not_keep_the_command_from_the_store(etc, fresh_url):
    master = Master(fresh_url("file"))
    master.run("job", {"a": True})
    folder = etc({"master": f"jobcache: {{url: '{master.url}', mirrors: ['sdb://vault/hook']}}"})
    done = jobcache("-c", folder, "status", "job")
    assert done.returncode == 0 and "mirrors are left out" in done.stderr


@pytest.mark.parametrize("kind", ["file", "sqlite"])
def test_a_group_that_was_set_later_comes_with_commands_that_work(etc, fresh_url, kind):
    url = fresh_url(kind)
    Master(url).run("job", {"a": True})
    own_group = "nogroup" if os.geteuid() == 0 else grp.getgrgid(os.getegid()).gr_name
    setting = case("group-set-later").replace("nogroup", own_group)
    folder = etc({"master": f"jobcache.url: {url}\n{setting}"})

    def problems():
        rows = objects(jobcache("-c", folder, "doctor", "--out=json").stdout)
        return [r["message"] for r in rows if (r["check"], r["status"]) == ("group", "problem")]

    (problem,) = problems()
    subprocess.run(re.search("`(chgrp .*)`", problem)[1], shell=True, check=True)
    assert problems() == []


def test_the_runner_checks_the_options_that_it_is_given(tmp_path):
    def doctor(**more):
        opts = {"cachedir": str(tmp_path), "master_job_cache": "jobcache"} | more
        answer = load_module("runners", opts).doctor()
        return answer["retcode"], "\n".join(row["message"] for row in answer["findings"])

    for options, retcode, words in [
        ({"engines": [{"reactor": {}, "jobcache": {}}]}, 0, "engines does not list jobcache"),
        ({"ext_job_cache": "redis"}, 1, "ext_job_cache is 'redis'"),
        ({"jobcache.url": None}, 0, "the look-up found nothing"),
        ({"jobcache.url": "sdb://none/x"}, 1, "check its sdb profile"),
        ({"jobcahce.url": "file:///srv"}, 1, "unknown option 'jobcahce.url'"),
        ({"event_return": "JOBCACHE"}, 0, "no returner 'JOBCACHE'"),
        ({"jobcache.timeuot": 1}, 1, "did you mean 'timeout'"),
    ]:
        found = doctor(**options)
        assert found[0] == retcode and words in found[1]


@SALT
def test_salt_run_doctor_sees_the_store_behind_an_sdb_value(etc, fresh_url):
    master = Master(fresh_url("sqlite"))
    master.run("job", {"a": True})
    user = output_of("id", "-un").strip()
    folder = etc({"master": case("sdb-url") + f"user: {user}\n"})
    (folder / "var/cache/salt/master/proc").mkdir(parents=True)  # As a master of 3008 does.
    script = folder / "run"
    script.write_text("import salt.scripts\nsalt.scripts.salt_run()\n")
    words = [os.environ["SALT_PYTHON"], script, "-c", folder, "--out=json", "jobcache.doctor"]
    answer = json.loads(output_of(*words, env={"JC_URL": master.url}))
    said = {row["check"]: row["message"] for row in answer["findings"] if row["status"] == "ok"}
    assert answer["retcode"] == 0 and master.url in said["store"] and "config" in said
