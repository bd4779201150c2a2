"""The examples and the guide, built outside the source tree against an installation alone."""

import os
import queue
import re
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import jobcache
import pytest
import yaml
from support import plugins, salt_site
from support.command import output_of
from support.daemon import wait_until
from support.paths import ROOT
from support.stories import Master, a_return, objects
from support.webhook import Webhook

GUIDE = (ROOT / "docs/plugins.md").read_text()


def the_block(language, words, page=GUIDE):
    blocks = re.findall(f"^```{language}\n(.*?)^```$", page, re.M | re.S)
    (block,) = [block for block in blocks if words in block]
    return block


class Syslog:
    """Stands where a syslog daemon would, from start() on."""

    def __init__(self, folder):
        self.path = f"{folder}/log"
        self.lines = queue.SimpleQueue()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.reader = threading.Thread(target=self._read, daemon=True)

    def start(self):
        self.socket.bind(self.path)
        self.reader.start()

    def _read(self):
        while line := self.socket.recv(4096):
            self.lines.put(line.decode(errors="replace"))

    def next(self):
        return self.lines.get(timeout=60)


@pytest.fixture
def syslog():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        daemon = Syslog(folder)
        with daemon.socket:
            yield daemon
            daemon.socket.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def syslog_master(installed, syslog, fresh_url, tmp_path):
    """Its plugin is built by the guide's pkg-config line."""
    source = plugins.copy_example("syslog", tmp_path)
    env = {"PKG_CONFIG_PATH": f"{installed}/lib/pkgconfig"}
    output_of("bash", "-ec", the_block("sh", "pkg-config"), cwd=source, env=env)
    settings = {"mirrors": [f"syslog://{syslog.path}"], "plugin_dirs": [str(source)]}
    return lambda **more: Master(fresh_url("file"), cachedir=str(tmp_path), **settings, **more)


def test_the_guide_leads_from_an_empty_folder_to_a_master_that_uses_the_plugin(installed, tmp_path):
    prefix = shutil.copytree(installed, tmp_path / "prefix")
    steps = the_block("sh", "new-plugin pager").replace("/tmp/", f"{tmp_path}/")
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    said = output_of("bash", "-ec", steps + the_block("sh", "--install"), cwd=tmp_path, env=env)
    assert the_block("text", "Promises of a sink") in said
    source = (tmp_path / "pager/pager.c").read_text()
    assert "".join(the_block("c", "deliver").split()) in "".join(source.split())

    config = yaml.safe_load(the_block("yaml", "pager:").replace("/var/log/salt", str(tmp_path)))
    config |= {"cachedir": str(tmp_path), "jobcache.plugin_dirs": [f"{prefix}/lib/jobcache"]}
    cache = jobcache.Cache.from_config(config)
    cache.save_return(a_return("j1", "from-a-master", retcode=1))
    assert cache.drain(60)["finished"]
    assert "salt: test.ping on from-a-master: failed" in (tmp_path / "failures.txt").read_text()


def test_the_guides_webhook_is_told_of_a_failed_job_alone(fresh_url, tmp_path):
    example = the_block("yaml", "send: [jobs]", (ROOT / "docs/mirrors.md").read_text())
    (mirror,) = yaml.safe_load(example)["jobcache.mirrors"]
    with Webhook() as hook:
        mirrors = [mirror | {"url": hook.url}]
        master = Master(fresh_url("file"), mirrors=mirrors, cachedir=str(tmp_path), timeout=60)
        master.run("fine", {"web1": True})
        master.publish("j1", ["web1"])
        master.answer("j1", "web1", "no room", retcode=1)
        master.now += 60
        wait_until(lambda: master.cache.drain(60) and hook.posts, "the alert", seconds=20)
    text = "test.ping on *: failed (job j1, by root)\n  web1: no room"
    assert hook.messages() == [{"text": f"```\n{text}\n```"}]


def test_the_syslog_sink_keeps_the_promises_of_a_sink(syslog_master, syslog, tmp_path):
    syslog.start()
    status, breaches = plugins.check_plugin(tmp_path / "syslog", f"syslog://{syslog.path}")
    assert (status, len(breaches)) == (0, 7)


def test_the_syslog_sink_sends_one_line_a_return(syslog_master, syslog):
    syslog.start()
    master = syslog_master(timeout=60)
    master.publish("j1", ["web1"])
    master.answer("j1", "web1")
    master.answer("j1", "web2\n<0>forged", retcode=2)
    master.cache.drain()
    assert [syslog.next(), syslog.next()] == [
        "<30>jobcache: jid=j1 minion=web1 function=test.ping retcode=0 succeeded",
        "<28>jobcache: jid=j1 minion=web2?<0>forged function=test.ping retcode=2 failed",
    ]


def test_the_syslog_sink_catches_up_once_the_daemon_is_there(syslog_master, syslog):
    master = syslog_master()
    master.answer("j1", "web1")
    syslog.start()
    assert master.cache.drain(60)["finished"]
    assert "minion=web1" in syslog.next()


def test_the_lmdb_store_keeps_every_promise_and_serves_a_master(installed, tmp_path):
    build = plugins.build_project(plugins.copy_example("lmdb", tmp_path), installed)
    url = f"lmdb://{tmp_path}/jobs"
    status, breaches = plugins.check_plugin(build, url)
    assert {promise: breach for promise, breach in breaches.items() if breach} == {}
    assert status == 0 and len(breaches) > 45

    master = Master(url, plugin_dirs=[str(build)])
    master.run("j1", {"web1": True, "web2": "pong"})
    command = [installed / "bin/jobcache", "--plugin-dir", build, "--url", url]
    assert "pong" in output_of(*command, "show", "j1")
    assert [row["minion"] for row in master.cache.latest()] == ["web1", "web2"]

    exported = output_of("nm", "--dynamic", "--defined-only", "-j", build / "lmdb.so")
    assert exported.split() == ["jobcache_plugin_entry"]
    assert "libstdc++" not in output_of("readelf", "--dynamic", build / "lmdb.so")


def test_the_examples_are_installed_where_the_guide_links_to_them(installed):
    links = re.findall(r"\]\((\.\./plugins/examples/[^)]+)\)", GUIDE)
    assert links
    for link in links:
        assert Path(installed / "share/doc/jobcache/docs" / link).exists()


@salt_site.needs_salt
def test_a_salt_master_runs_on_the_lmdb_store_with_both_sinks(installed, syslog, tmp_path):
    sources = [plugins.copy_example(name, tmp_path) for name in ("lmdb", "syslog")]
    settings = {
        "jobcache.plugin_dirs": [str(plugins.build_project(each, installed)) for each in sources],
        "jobcache.mirrors": [f"syslog://{syslog.path}", f"jsonl://{tmp_path}/jobs.jsonl"],
        "jobcache.url": f"lmdb://{tmp_path}/jobs",
    }
    syslog.start()
    with salt_site.Site() as site:
        master = salt_site.Master(site, "master1", salt_site.salt_config(), **settings)
        site.minions({"web1": master})
        jid = master.finish("web1", "test.ping")["jid"]
        assert master.runner("jobs.lookup_jid", jid) == {"web1": True}
        wait_until(lambda: master.ask("stats")[0]["spools"][2]["facts"] == 0, "the engine")
        assert syslog.next().endswith(f"{jid} minion=web1 function=test.ping retcode=0 succeeded")
        rows = objects((tmp_path / "jobs.jsonl").read_text())
        assert [row["kind"] for row in rows if row["jid"] == jid] == ["load", "return"]
        assert (tmp_path / "jobs/data.mdb").is_file() and master.errors() == []
