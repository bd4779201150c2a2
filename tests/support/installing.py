"""What the tests of every way of installing have in common."""

import json
import os
import sys
from pathlib import Path

import msgpack

from support.command import output_of
from support.paths import ROOT

CONSUMER = ROOT / "tests/installing/consumer"
PIP = ["-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"]

STORE_A_JOB = """
import sys, jobcache
cache = jobcache.Cache(sys.argv[1])
cache.save_load("j1", {"jid": "j1", "fun": "test.ping", "arg": [], "tgt": "*"}, ["web01"])
cache.save_return({"jid": "j1", "id": "web01", "fun": "test.ping", "return": True, "retcode": 0})
print(open("/proc/self/maps").read())
"""


def assert_stores_and_reads(python, command, url, inside, env=None):
    """Python stores a job, using only libraries `inside` a folder, and the command reads it."""
    mapped = output_of(python, "-c", STORE_A_JOB, url, env=env, cwd="/").split()
    libraries = {path for path in mapped if "jobcache" in path and path.endswith(".so")}
    assert len(libraries) >= 2, "the library and a plugin"
    assert all(Path(path).is_relative_to(inside) for path in libraries), libraries
    status = json.loads(output_of(command, "--url", url, "--out", "json", "status", "j1", cwd="/"))
    assert status["succeeded"] == ["web01"]


def make_environment(folder, python=sys.executable):
    """Gives the python of a new virtual environment, which has only pip and a borrowed msgpack."""
    output_of(python, "-m", "venv", folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    source = Path(msgpack.__file__).parent
    for path in [source, *source.parent.glob("msgpack-*-info")]:
        (packages / path.name).symlink_to(path)
    return folder / "bin/python"


def pip_install(python, what):
    output_of(python, *PIP, "install", "--no-index", what, cwd="/")


def build_consumer(folder, *arguments):
    output_of("cmake", "-S", CONSUMER, "-B", folder, "-G", "Ninja", *arguments)
    output_of("cmake", "--build", folder, "--parallel", len(os.sched_getaffinity(0)))


def assert_c_consumer_works(program, store):
    config = json.dumps({"jobcache": {"url": f"file://{store}"}})
    assert json.loads(output_of(program, config))["web01"]["return"] is True


def assert_consumers_work(folder):
    assert output_of(folder / "in_cxx", f"sqlite://{folder}/jobs.db") == "web01 succeeded\n"
    assert_c_consumer_works(folder / "in_c", folder / "jobs")
