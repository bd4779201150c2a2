"""Each fault in a master's set-up is found, and comes with its cure."""

import contextlib
import os
import pwd
import re
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path

import pytest
from support.command import jobcache, run
from support.daemon import free_port
from support.inside import Files
from support.moving import export_of, master_config
from support.paths import BUILD, COMMAND
from support.plugins import altered_file
from support.postgres import Postgres
from support.redis import Redis
from support.stories import Master, a_return, objects

import jobcache as library


class Checkup:
    def __init__(self, done):
        self.status, self.findings = done.returncode, objects(done.stdout)
        assert self.findings, done.stderr

    def said(self, check, status="problem"):
        found = (f for f in self.findings if (f["check"], f["status"]) == (check, status))
        return "\n".join(finding["message"] for finding in found)

    def checks(self, status):
        return {finding["check"] for finding in self.findings if finding["status"] == status}


@pytest.fixture
def doctor(tmp_path):
    def examine(url, **settings):
        config = master_config(tmp_path / "etc", url, **settings)
        return Checkup(jobcache("-c", config, "--out", "json", "doctor"))

    return examine


def used(url, **settings):
    master = Master(url, **({"now": time.time() - 60} | settings))
    master.run("job", {"a": True})
    master.cache.close()
    return url


def test_a_malformed_redact_is_reported_once_with_its_effect(doctor, fresh_url):
    checkup = doctor(fresh_url("file"), **{"jobcache.redact": {"password": True}})
    [line] = [line for line in checkup.said("config").splitlines() if "jobcache.redact" in line]
    assert line.endswith("; nothing is stored until that is mended")


@pytest.mark.parametrize("kind", ["file", "sqlite"])
def test_a_sound_master_passes_every_check_and_its_store_is_unchanged(kind, fresh_url, tmp_path):
    url = used(fresh_url(kind))
    library.Cache(url, cachedir=str(tmp_path / "other")).ask("follow")
    before = export_of(url)
    config = master_config(tmp_path, url)
    (config / "master.d").mkdir()
    (config / "master.d" / "jobcache.conf").write_text(jobcache("salt-config", "-c", config).stdout)
    checkup = Checkup(jobcache("-c", config, "--out", "json", "doctor"))
    assert checkup.status == 0 and "restart it" in checkup.said("spool", "warning")
    engine = library.Cache(url, cachedir=str(config / "cache"))
    engine.ask("ship")
    checkup = Checkup(jobcache("-c", config, "--out", "json", "doctor"))
    assert checkup.status == 0 and not checkup.checks("warning")
    everything = {"config", "plugin", "store", "write", "backend", "clock", "spool", "disk"}
    assert checkup.checks("ok") == everything
    assert "format 3" in checkup.said("store", "ok")
    assert export_of(url) == before


def test_a_trial_write_that_was_left_behind_is_not_exported_and_does_no_harm(tmp_path):
    altered_file(tmp_path / "stuck.so", "table.erase = (void*)pretend", "int pretend() {return 0;}")
    master = Master(f"file://{tmp_path}/jobs")
    master.run("job", {"a": True})
    before = export_of(master.url)
    jobcache("--url", f"stuck://{tmp_path}/jobs", "--plugin-dir", tmp_path, "doctor")
    assert any(b"jobcache doctor" in held for held in Files(tmp_path / "jobs").contents())
    assert export_of(master.url) == before
    assert jobcache("--url", master.url, "verify").returncode == 0


def test_wrong_settings_are_named_and_the_store_is_still_checked(doctor, fresh_url):
    settings = {"master_job_cache": "local_cache", "jobcache.timeuot": 5}
    checkup = doctor(used(fresh_url("file")), **settings)
    assert checkup.status == 1 and "write" in checkup.checks("ok")
    assert "set it to jobcache" in checkup.said("config")
    assert "did you mean 'timeout'" in checkup.said("config")


def test_a_config_that_cannot_be_read_is_a_finding(tmp_path):
    (tmp_path / "master").write_text("jobcache.url: [")
    checkup = Checkup(jobcache("-c", tmp_path, "--out", "json", "doctor"))
    assert checkup.status == 1 and "master" in checkup.said("config")


def test_a_plugin_that_does_not_load_is_named_once(doctor):
    checkup = doctor("mongo://localhost/jobs")
    assert (checkup.status, checkup.checks("problem")) == (1, {"plugin"})
    assert "mongo" in checkup.said("plugin")


def test_a_store_that_does_not_exist_yet_is_tried_out_but_not_created(doctor, tmp_path):
    (tmp_path / "data").mkdir()
    checkup = doctor(f"sqlite://{tmp_path}/data/new/jobs.db")
    assert checkup.status == 0 and "first job creates it" in checkup.said("store", "warning")
    assert "can create it" in checkup.said("write", "ok")
    assert not list((tmp_path / "data").iterdir())


def test_an_outage_shows_with_its_backlog_and_without_the_password(doctor, tmp_path):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    with library.Cache(url, cachedir=str(tmp_path / "etc" / "cache")) as cache:
        cache.save_return(a_return("job", "a"))
    checkup = doctor(url)
    assert checkup.status == 5 and "refused" in checkup.said("store")
    assert "2 records" in checkup.said("spool") and "jobcache drain" in checkup.said("spool")
    assert "hunter2" not in repr(checkup.findings)


def test_a_newer_format_asks_for_an_upgrade(doctor, fresh_url):
    url = used(fresh_url("sqlite"))
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite://"))) as database:
        database.execute("PRAGMA user_version = 99")
    assert "upgrade jobcache" in doctor(url).said("store")


def test_a_master_whose_clock_is_ahead_is_noticed(doctor, fresh_url):
    checkup = doctor(used(fresh_url("file"), now=time.time() + 7200))
    assert checkup.status == 1 and "NTP" in checkup.said("clock")


def test_the_clock_is_compared_with_the_servers(doctor, fresh_url):
    url = fresh_url("postgres")
    checkup = doctor(url, **{"jobcache.timeout": 60})
    assert "agrees with the server's" in checkup.said("clock", "ok")
    assert "write" in checkup.checks("ok") and "fsync off" in checkup.said("backend")

    Postgres.sql(
        url,
        f"""CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz
              RETURN pg_catalog.clock_timestamp() + interval '150 minutes';
            ALTER DATABASE {url.rpartition("/")[2]} SET search_path = public, pg_catalog""",
    )
    checkup = doctor(url, **{"jobcache.timeout": 60})
    assert re.search(r"clock is 2h \d+m behind the server's.*NTP", checkup.said("clock"))


def test_eviction_and_missing_persistence_in_redis_are_found_before_the_first_job(doctor):
    with Redis("maxmemory 100mb", "maxmemory-policy allkeys-lru") as server:
        checkup = doctor(server.url, **{"jobcache.timeout": 60})
        assert checkup.status == 1
        assert "noeviction" in checkup.said("backend")
        assert "appendonly yes" in checkup.said("backend")
        server.command("CONFIG", "SET", "maxmemory-policy", "noeviction", "appendonly", "yes")
        assert doctor(server.url, **{"jobcache.timeout": 60}).status == 0


@pytest.mark.parametrize("exists", [True, False])
def test_a_cluster_with_a_store_that_only_this_master_sees_is_a_problem(doctor, fresh_url, exists):
    url = used(fresh_url("sqlite")) if exists else fresh_url("sqlite")
    checkup = doctor(url, cluster_id="prod")
    assert checkup.status == 1 and "give all masters one jobcache.url" in checkup.said("cluster")


def test_a_cluster_whose_server_is_named_by_loopback_is_told_so(doctor, fresh_url):
    checkup = doctor(fresh_url("postgres"), cluster_id="prod", **{"jobcache.timeout": 60})
    assert "cluster" in checkup.checks("warning") | checkup.checks("problem")


@pytest.fixture
def open_folder():
    """One that any user may enter, with a copy of the command and the file plugin."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ["bin/jobcache", "lib/jobcache/file.so"]:
            (folder / part).parent.mkdir(parents=True)
            shutil.copy(BUILD / part, folder / part)
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o755)
        yield folder


def test_access_is_checked_for_the_user_that_the_master_runs_as(open_folder):
    store = open_folder / "jobs"
    url = used(f"file://{store}")

    def doctor(user="nobody"):
        config = master_config(open_folder / "etc", url, user=user)
        return Checkup(run(open_folder / "bin/jobcache", "-c", config, "--out", "json", "doctor"))

    assert "there is no user" in doctor("no-such-user").said("user")
    if os.geteuid() != 0:
        assert "run this as root" in doctor("root").said("user", "warning")
        return
    checkup = doctor()
    assert checkup.status == 1 and "Permission denied" in checkup.said("store")
    assert "user nobody may not write" in checkup.said("spool")

    for path in [store, *store.rglob("*")]:
        os.chown(path, pwd.getpwnam("nobody").pw_uid, -1)
    assert "user nobody can write" in doctor().said("write", "ok")
    for path in store.rglob("*"):
        path.chmod(0o400)
    assert "Permission denied" in doctor().said("write")

    (open_folder / "lib").chmod(0o700)
    checkup = doctor()
    assert "user nobody may not read" in checkup.said("plugin")
    assert checkup.checks("problem") == {"plugin"}


def test_a_disk_that_is_nearly_full_is_a_problem(tmp_path):
    mount = f"mount -t tmpfs -o size=8m none {tmp_path}"
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if run(*in_namespace, mount).returncode != 0:
        pytest.skip("a small filesystem cannot be mounted here")
    command = f"{COMMAND} --url sqlite://{tmp_path}/jobs.db --out json doctor"
    checkup = Checkup(run(*in_namespace, f"{mount} && {command}"))
    assert checkup.status == 1 and "only 8" in checkup.said("disk")
