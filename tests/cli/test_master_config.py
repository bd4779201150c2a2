"""The command finds the store that the master would use."""

import json
import os

import pytest
import yaml
from support.command import jobcache, output_of
from support.paths import BUILD, COMMAND

ON = "master_job_cache: jobcache\n"


def at(name):
    return f"jobcache.url: file:///{name}\n"


# The files of a configuration, and the path of the store that Salt would give it.
LAYOUTS = {
    "the default": ({"master": ON}, "/var/cache/salt/master/jobcache"),
    "nested keys": ({"master": ON + "jobcache:\n  url: file:///a\n"}, "/a"),
    "lines that end in CR": ({"master": ("# Ours\n" + ON + at("a")).replace("\n", "\r")}, "/a"),
    "only master.d": ({"master.d/a.conf": ON + at("a")}, "/a"),
    "master.d over master": ({"master": ON + at("m"), "master.d/a.conf": at("a")}, "/a"),
    "the last name in master.d": (
        {"master": ON, "master.d/a.conf": at("a"), "master.d/Z.conf": at("z")},
        "/a",
    ),
    "no other files of master.d": (
        {"master": ON + at("m"), "master.d/a.conf.bak": at("a"), "master.d/.b.conf": at("b")},
        "/m",
    ),
    "include over master.d": (
        {"master": ON + "include: more/*\n", "master.d/z.conf": at("z"), "more/a": at("a")},
        "/a",
    ),
    "includes in the order given": (
        {"master": ON + "include: [z, a, absent]\n", "z": at("z"), "a": at("a")},
        "/a",
    ),
    "an include beside the file that names it": (
        {"master": ON, "master.d/a.conf": at("a") + "include: in/b\n", "master.d/in/b": at("b")},
        "/b",
    ),
    "another default_include": (
        {"master": ON + "default_include: x/*\n", "x/a": at("a"), "master.d/z.conf": at("z")},
        "/a",
    ),
    "maps blended within master.d": (
        {
            "master": ON,
            "master.d/a.conf": "jobcache: {url: 'file:///a'}",
            "master.d/b.conf": "jobcache: {timeout: 3}",
        },
        "/a",
    ),
    "a map of master replaced whole": (
        {
            "master": ON + "cachedir: /c\njobcache: {url: 'file:///m'}",
            "master.d/b.conf": "jobcache: {timeout: 3}",
        },
        "/c/jobcache",
    ),
    "root_dir": ({"master": ON + "root_dir: /r/\n"}, "/r/var/cache/salt/master/jobcache"),
    "root_dir and cachedir": ({"master": ON + "root_dir: /r\ncachedir: /c\n"}, "/r/c/jobcache"),
    "a cachedir under root_dir": (
        {"master": ON + "root_dir: /r\ncachedir: /r/c\n"},
        "/r/c/jobcache",
    ),
    "a relative cachedir": ({"master": ON + "root_dir: /r\ncachedir: c/\n"}, "/r/c/jobcache"),
    "anchors and merge keys": (
        {"master": ON + "x: &x {url: 'file:///x', timeout: 1}\njobcache: {<<: *x, timeout: 2}\n"},
        "/x",
    ),
    "a key over a merged one": (
        {"master": ON + "x: &x {url: 'file:///x'}\njobcache: {url: 'file:///a', <<: [*x]}\n"},
        "/a",
    ),
    "a byte order mark and CRLF": (
        {"master": "\ufeff" + (at("a") + "# note\n" + ON).replace("\n", "\r\n")},
        "/a",
    ),
    "empty files": (
        {"master": "# nothing\n", "master.d/a.conf": "---\n" + ON + at("a"), "master.d/b.conf": ""},
        "/a",
    ),
}

SCALARS = {
    **dict.fromkeys(["yes", "On", "TRUE"], True),
    **dict.fromkeys(["no", "off", "False"], False),
    **dict.fromkeys(["~", "null"], None),
    **{text: text for text in ["y", "yEs", "1e3", "089", "5m", "2026-01-02", "1.2.3", "0o7"]},
    **{"'yes'": "yes", '"60"': "60", "!!str 60": "60", "'~'": "~", "!!int '7'": 7},
    **{"86_400": 86400, "0600": 600, "0x1f": 31, "0b11": 3, "-5": -5, "1:30": 90, "00": 0},
    **{"1.5": 1.5, "1.0e+3": 1000.0, ".5": 0.5, "1:30.5": 90.5},
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def check(folder):
    done = jobcache("-c", folder, "salt-config", "--check", "--out", "json")
    findings = json.loads(done.stdout)
    assert done.returncode == (0 if findings["ok"] else 2)
    return findings


def store_of(*words, **options):
    return output_of(COMMAND, "salt-config", "--check", *words, **options).split()[-1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_store_is_the_one_that_salt_would_use(layout, tmp_path):
    files, path = LAYOUTS[layout]
    assert store_of("-c", write(tmp_path, files)) == f"file://{path}"


@pytest.mark.parametrize("text", SCALARS)
def test_scalars_have_the_types_that_salt_gives_them(text, tmp_path):
    (problem,) = check(write(tmp_path, {"master": f"cachedir:\n- {text}\n"}))["problems"]
    (value,) = json.loads(problem.partition(", not ")[2])
    assert (value, type(value)) == (SCALARS[text], type(SCALARS[text]))


@pytest.mark.skipif("SALT_PYTHON" not in os.environ, reason="SALT_PYTHON is not set")
def test_salt_itself_agrees_with_these_layouts_and_scalars(tmp_path):
    script = """if True:
        import json, sys, salt.config, salt.utils.yaml
        def url(folder):
            opts = salt.config.master_config(folder + "/master")
            given = opts.get("jobcache.url") or opts.get("jobcache", {}).get("url")
            return given or f"file://{opts['cachedir']}/jobcache"
        folders, scalars = json.loads(sys.argv[1])
        print(json.dumps([[*map(url, folders)], [*map(salt.utils.yaml.safe_load, scalars)]]))
    """
    folders = []
    for number, (files, _) in enumerate(LAYOUTS.values()):
        named = files | {"master": files.get("master", "") + "\nid: spares-a-lookup\n"}
        folders.append(str(write(tmp_path / str(number), named)))
    asked = json.dumps([folders, list(SCALARS)])
    urls, values = json.loads(output_of(os.environ["SALT_PYTHON"], "-c", script, asked))
    assert urls == [f"file://{path}" for _, path in LAYOUTS.values()]
    assert list(map(repr, values)) == list(map(repr, SCALARS.values()))


@pytest.mark.parametrize(
    "text, message",
    [
        ("a: 1\nb: 2\na: 3\n", "line 3: the key 'a' is there twice"),
        ("a: 1\nb: [\n", "line 3"),
        ("a: 1\nb: 'open\nc: 2\n", "line"),
        ("a: 1\n---\nb: 2\n", "line 2: a second document"),
        ("just words\n", "expected settings"),
        (",\n", "line 1"),
        ("a:\n\tb: 1\n\tc: 2\n", "indent with spaces, not tabs"),
        ("a:\u00a01\nb: 2\n", "no-break space"),
        ("a: *nowhere\n", "line 1"),
        ("a: &a [*a]\n", "inside its own anchor"),
        ("a: !secret\n", "needs quotes"),
        ("a: " + "[" * 5000, "line 1"),
        ("0: &a0 x\n" + "".join(f"{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "too"),
        ("include: bad.conf\n", "includes itself"),
    ],
    ids=lambda text: repr(text[:16]),
)
def test_a_malformed_file_is_named_with_its_fault(text, message, tmp_path):
    done = jobcache("-c", write(tmp_path, {"master": ON, "master.d/bad.conf": text}), "drain")
    assert done.returncode == 2
    assert "master.d/bad.conf" in done.stderr
    assert message in done.stderr


def test_options_come_before_the_environment(tmp_path):
    folder = write(tmp_path, {"master": ON + at("config")})
    env = {"JOBCACHE_URL": "file:///variable", "SALT_CONFIG_DIR": str(folder)}
    assert store_of("--url", "file:///option", env=env) == "file:///option"
    assert store_of("-c", folder, env=env) == "file:///config"
    assert store_of(env=env) == "file:///variable"
    assert store_of(env={"SALT_CONFIG_DIR": str(folder)}) == "file:///config"


def test_what_salt_config_prints_passes_its_own_check(tmp_path):
    url = f"sqlite://{tmp_path}/it's: a.db"
    text = output_of(COMMAND, "salt-config", "--url", url)
    settings = yaml.safe_load(text)
    assert (settings["master_job_cache"], settings["jobcache.url"]) == ("jobcache", url)
    assert settings["engines"] == [{"jobcache": {}}]
    assert settings["runner_dirs"] == [f"{BUILD}/lib/jobcache/python/jobcache/saltext/runners"]
    findings = check(write(tmp_path, {"master.d/jobcache.conf": text}))
    assert findings == {"ok": True, "problems": [], "warnings": []}


def test_the_check_names_every_problem_at_once(tmp_path):
    text = """
        jobcache.timeot: 3
        jobcache.mirrors: ['nosuch://x']
        returner_dirs: [/gone/jobcache/saltext/returners]
    """
    problems = "\n".join(check(write(tmp_path, {"master": text}))["problems"])
    for word in ("timeot", "nosuch", "/gone/jobcache", "master_job_cache is 'local_cache'"):
        assert word in problems


def test_a_wrong_setting_stops_other_commands(tmp_path):
    done = jobcache("-c", write(tmp_path, {"master": "jobcache.timeot: 3"}), "drain")
    assert done.returncode == 2
    assert "timeot" in done.stderr


def test_the_operator_is_warned_that_master_d_would_replace_their_engines(tmp_path):
    done = jobcache("-c", write(tmp_path, {"master": "engines: [{reactor: {}}]"}), "salt-config")
    assert "engines in the file 'master' will be replaced" in done.stderr
    (warning,) = check(write(tmp_path, {"master.d/jobcache.conf": done.stdout}))["warnings"]
    assert "engines in the file 'master' is replaced" in warning
