"""What each released format stored opens whole. record.py tells what the archives hold."""

import base64
import json
import shutil
from pathlib import Path

import jobcache
import pytest
from releases.answers import answers_of, ask, assert_covers, contents_of
from releases.record import ALERTS, MIRRORS, UNUSUAL, master_config
from support.command import jobcache as command
from support.highstates import highstate
from support.paths import DATA
from support.postgres import Postgres, as_user
from support.redis import Redis
from support.steady import drain_fully
from support.stories import Master, objects


@pytest.fixture(scope="module", params=[1, 2])
def old_format(request):
    return request.param


@pytest.fixture(scope="module")
def archive(old_format, tmp_path_factory):
    """Unpacked. Tests work on copies."""
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(DATA / f"format-{old_format}.tar.xz", folder)
    return folder


@pytest.fixture(scope="module")
def recorded(archive):
    return json.loads((archive / "answers.json").read_text())


@pytest.fixture(params=["file", "sqlite", "postgres", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def old_store(kind, archive, shared_server, tmp_path):
    if kind == "postgres":
        server = shared_server(kind)
        server.sql(url := server.fresh_url(), (archive / "postgres.sql").read_text())
        yield url
    elif kind == "redis":
        shutil.copy(archive / "redis.rdb", tmp_path / "dump.rdb")
        with Redis(f"dir {tmp_path}") as server:
            yield server.url
    else:
        shutil.copytree(archive / kind, tmp_path / kind)
        yield f"file://{tmp_path}/file" if kind == "file" else f"sqlite://{tmp_path}/sqlite/jobs.db"


@pytest.fixture
def cachedir(archive, tmp_path, monkeypatch):
    """A master's, with its spools. The mirrors are in the folder `mirrors`, once that is one."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mirrors").write_text("in the way")
    return shutil.copytree(archive / "cachedir", tmp_path / "cachedir")


def assert_sound(url):
    done = command("--url", url, "verify")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_store_gives_the_same_answers_and_bytes(old_store, kind, recorded):
    found = contents_of(old_store) | {"stats": ask({"jobcache.url": old_store}, "stats")}
    assert_covers(found, recorded[kind])
    exact = [base64.b64decode(line["msgpack"]) for line in found["export"] if "msgpack" in line]
    assert UNUSUAL in exact
    assert_sound(old_store)


def test_a_store_takes_more_returns_knows_its_own_and_expires(old_store):
    master = Master(old_store, timeout=60)
    master.now += 60
    assert not master.cache.save_return(UNUSUAL)
    master.answer("syndic", "far02")
    assert [row["state"] for row in master.cache.status("syndic", "odd")] == ["succeeded"] * 2
    assert_sound(old_store)
    assert command("--url", old_store, "expire", "--keep", "1s").returncode == 0
    assert command("--url", old_store, "jobs", "--all", "--out", "json").stdout == ""


def test_a_spool_answers_and_is_counted_while_its_store_is_down(cachedir, recorded, tmp_path):
    config = master_config(f"redis+unix://{tmp_path}/no-server", cachedir)
    with jobcache.Cache.from_config(config) as cache, pytest.raises(jobcache.UnavailableError):
        cache.drain()  # Which takes the oldest kind of spool into the queue.
    assert not list(cachedir.rglob("waiting"))
    assert_covers(answers_of(config), recorded["spool"]["waiting"])

    def counts(spools):
        return [(spool["mirror"], spool["facts"], spool["rejected"]) for spool in spools]

    assert counts(ask(config, "stats")["rows"][0]["spools"]) == counts(recorded["spool"]["spools"])


def test_spools_drain_to_the_store_and_the_mirrors(cachedir, recorded, fresh_url, tmp_path):
    url, expected = fresh_url("sqlite"), recorded["spool"]
    (tmp_path / "mirrors").unlink()
    (tmp_path / "mirrors").mkdir()
    with jobcache.Cache.from_config(master_config(url, cachedir)) as cache:
        drain_fully(cache)
        spools = cache.stats()["spools"]
    assert [(spool["facts"], spool["rejected"]) for spool in spools] == [(0, 1), (0, 0), (0, 0)]
    assert_covers(contents_of(url), expected["drained"])
    assert_covers(contents_of(MIRRORS[0]), expected["mirror"])

    def in_order(lines):
        names = ("kind", "jid", "minion", "time")
        return sorted(lines, key=lambda line: [line.get(name, "") for name in names])

    lines = objects((tmp_path / "mirrors/lines.jsonl").read_text())
    filled = [{key: line[key] for key in line if line[key] != ""} for line in expected["lines"]]
    assert_covers(in_order(lines), in_order(filled))

    aside = f"file://{cachedir}/jobcache-spool/store/rejected"
    assert command("--url", url, "import", aside).returncode == 0
    assert jobcache.Cache(url).returns("rejected")[0]["return"] == "set aside"


@pytest.mark.parametrize("old_format", [2], indirect=True)
def test_jobs_that_a_master_still_had_to_tell_of_are_told(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(archive / "watching", tmp_path / "master"))
    Path("mirrors").mkdir()
    config = master_config(f"file://{Path.cwd()}/store", Path.cwd() / "cachedir", [ALERTS])
    with jobcache.Cache.from_config(config) as cache:
        drain_fully(cache)
    told = objects(Path("mirrors/alerts.jsonl").read_text())
    states = sorted((line["jid"], line["data"]["state"]) for line in told)
    assert states == [("abandoned", "incomplete"), ("failed", "failed")]


def rows_of(url, *words):
    return objects(command("--url", url, "--out", "json", *words).stdout)


def test_reading_leaves_the_format_and_upgrade_rewrites_nothing(old_store, old_format):
    before = rows_of(old_store, "export"), rows_of(old_store, "stats")[0]["stored_bytes"]
    assert "not tried" in command("--url", old_store, "doctor").stdout
    assert rows_of(old_store, "upgrade") == [{"format": 3, "format_before": old_format}]
    assert (rows_of(old_store, "export"), rows_of(old_store, "stats")[0]["stored_bytes"]) == before
    assert_sound(old_store)


def test_the_first_write_raises_the_format(old_store):
    with jobcache.Cache(old_store) as cache:
        load = highstate("web", 0, 1, "new")
        cache.save_return(load)
        assert cache.returns(load["jid"])[0]["return"] == load["return"]
    assert rows_of(old_store, "upgrade") == [{"format": 3, "format_before": 3}]
    assert_sound(old_store)


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_role_that_may_not_migrate_spools_until_the_owner_has(old_store, tmp_path, caplog):
    role = "salt_" + old_store.rpartition("/")[2]
    Postgres.sql(
        old_store,
        f"CREATE ROLE {role} LOGIN PASSWORD 'sesame'; GRANT USAGE ON SCHEMA jobcache TO {role};"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA jobcache TO {role}",
    )
    master = Master(as_user(old_store, f"{role}:sesame"), timeout=60, cachedir=str(tmp_path))
    master.run("new", {"web1": True})
    assert "`jobcache --url URL upgrade` with the URL of the role that owns" in caplog.text
    assert command("--url", old_store, "status", "new").returncode == 4
    assert command("--url", old_store, "upgrade").returncode == 0
    drain_fully(master.cache)
    assert command("--url", old_store, "status", "new").returncode == 0
