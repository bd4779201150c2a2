"""Programs and plugins that were written, or already compiled, for release 1."""

import json
import socket
import sys
import tempfile

from support import installing, plugins
from support.command import output_of
from support.paths import BUILD, COMMAND
from support.stories import Master


def test_a_c_program_compiled_for_release_1_runs_on_todays_library(old_source, old_build, tmp_path):
    program = tmp_path / "in_c"
    output_of(
        *("cc", old_source / "tests/installing/consumer/store_and_read.c", "-o", program),
        *(f"-I{old_source}/core/include", f"-L{old_build}/lib", "-ljobcache"),
    )
    today = {"LD_LIBRARY_PATH": f"{BUILD}/lib"}
    assert f"{BUILD}/lib/libjobcache.so" in output_of("ldd", program, env=today)
    config = json.dumps({"jobcache": {"url": f"file://{tmp_path}/jobs"}})
    assert json.loads(output_of(program, config, env=today))["web01"]["return"] is True


def test_release_1s_consumer_project_builds_on_todays_installation(old_source, installed, tmp_path):
    source = old_source / "tests/installing/consumer"
    output_of("cmake", "-S", source, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={installed}")
    output_of("cmake", "--build", tmp_path)
    installing.assert_consumers_work(tmp_path)


def test_release_1s_python_package_runs_on_todays_library(old_build, tmp_path):
    """As in a master that was upgraded and not yet restarted: it loads the library at first use."""
    url = f"file://{tmp_path}/jobs"
    env = {
        "PYTHONPATH": f"{old_build}/lib/jobcache/python",
        "JOBCACHE_LIBRARY": f"{BUILD}/lib/libjobcache.so",
    }
    mapped = output_of(sys.executable, "-B", "-c", installing.STORE_A_JOB, url, env=env)
    assert env["JOBCACHE_LIBRARY"] in mapped
    assert "succeeded 1  web01" in output_of(COMMAND, "--url", url, "status", "j1")


def test_a_store_compiled_for_release_1_keeps_todays_promises(old_source, tmp_path):
    output_of(
        *("c++", "-std=c++20", "-shared", "-fPIC", f"-I{old_source}/plugins/sdk/include"),
        *(old_source / "plugins/examples/lmdb/lmdb.cpp", "-llmdb", "-o", tmp_path / "lmdb.so"),
    )
    url = f"lmdb://{tmp_path}/jobs"
    status, breaches = plugins.check_plugin(tmp_path, url)
    assert {promise: breach for promise, breach in breaches.items() if breach} == {}
    assert status == 0 and len(breaches) > 40

    master = Master(url, plugin_dirs=[str(tmp_path)])
    master.run("j1", {"web1": True, "web2": "pong"})
    assert [row["return"] for row in master.cache.returns("j1")] == [True, "pong"]


def test_a_sink_compiled_for_release_1_is_sent_returns(old_source, fresh_url, tmp_path):
    source = (old_source / "plugins/examples/syslog/syslog.c").read_text()
    plugins.compile_plugin(tmp_path / "syslog.so", source, old_source / "plugins/sdk/include")
    short = tempfile.TemporaryDirectory()  # A socket's path must be short.
    with short as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(f"{folder}/log")
        syslog.settimeout(60)
        settings = {"mirrors": [f"syslog://{folder}/log"], "plugin_dirs": [str(tmp_path)]}
        master = Master(fresh_url("file"), cachedir=str(tmp_path), timeout=60, **settings)
        master.run("j1", {"web1": True})
        assert syslog.recv(4096).endswith(b"minion=web1 function=test.ping retcode=0 succeeded")
