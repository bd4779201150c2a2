"""What is particular to a store in an SQLite file: formats, access, room, locks and forks."""

import contextlib
import fcntl
import multiprocessing
import os
import pwd
import random
import resource
import shutil
import signal
import struct
import sys
import tempfile
from pathlib import Path

import jobcache
import pytest
from support.command import output_of
from support.paths import COMMAND
from support.sqlite import sql
from support.stories import Master, a_return

FORK = multiprocessing.get_context("fork")


def in_a_child(work):
    child = FORK.Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


def minions(url, jid="job"):
    with jobcache.Cache(url, timeout=30) as cache:
        return [row["minion"] for row in cache.returns(jid)]


def store(url, minion, jid="job"):
    with jobcache.Cache(url, timeout=30) as cache:
        cache.save_return(a_return(jid, minion))


def test_a_newer_format_is_refused_also_by_a_cache_that_is_open(url, path):
    master = Master(url)
    master.answer("job", "web1")
    sql(path, "PRAGMA user_version = 99")
    for call in (lambda: master.answer("job", "web2"), master.cache.jobs, Master(url).cache.jobs):
        with pytest.raises(jobcache.Error, match="format 99.*upgrade jobcache"):
            call()
    sql(path, "PRAGMA user_version = 3")
    assert minions(url) == ["web1"]


@pytest.mark.parametrize("version", [0, 1])
def test_the_database_of_another_program_is_left_as_it_was(url, path, version):
    sql(path, f"CREATE TABLE recipes (name); PRAGMA user_version = {version};")
    before = path.read_bytes()
    with pytest.raises(jobcache.Error, match="another program's database"):
        store(url, "web1")
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_is_no_database_is_left_as_it_was(url, path):
    path.write_text("Dear diary,\n" * 100)
    with pytest.raises(jobcache.Error, match="not an SQLite database"):
        store(url, "web1")
    assert path.read_text() == "Dear diary,\n" * 100
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_in_place_of_the_file_is_named(url, path):
    path.mkdir()
    with pytest.raises(jobcache.InvalidError, match="name the database file itself"):
        store(url, "web1")


def test_reading_creates_no_file(url, path):
    assert jobcache.Cache(url).jobs() == []
    assert list(path.parent.iterdir()) == []


def test_the_printed_schema_makes_a_store(url, path):
    sql(path, output_of(COMMAND, "schema", "sqlite"))
    store(url, "web1")
    assert minions(url) == ["web1"]
    assert sql(path, "SELECT * FROM pragma_auto_vacuum, pragma_journal_mode") == "2|wal"


def test_a_backup_of_a_store_in_use_is_a_store(url, path):
    master = Master(url)
    master.answer("job", "web1")
    sql(path, f"VACUUM INTO '{path}.copy'")
    store(f"{url}.copy", "web2")
    assert minions(f"{url}.copy") == ["web1", "web2"]
    assert sql(f"{path}.copy", "SELECT * FROM pragma_auto_vacuum, pragma_journal_mode") == "2|wal"


@pytest.mark.parametrize("pattern", ["jobs.db*", "jobs.db"])
def test_a_store_that_was_removed_under_a_master_is_made_again(url, path, pattern):
    workers = [Master(url), Master(url)]
    for worker in workers:
        worker.answer("before", "web1")
    for file in path.parent.glob(pattern):
        file.unlink()
    # Not by a fork, before which the workers would close their files.
    store_one = f"import jobcache; jobcache.Cache({url!r}).save_return({a_return('job', 'new')})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output_of(sys.executable, "-c", store_one, env=environment)
    for number, worker in enumerate(workers):
        worker.answer("job", f"web{number}")
    assert minions(url) == ["new", "web0", "web1"]
    assert [job["jid"] for job in Master(url).cache.jobs()] == ["job"]


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
        os.chmod(folder, 0o755)


def leave_root():
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)


@pytest.mark.parametrize("writer", ["open", "closed", "closed, with the database alone copied"])
def test_reading_needs_no_write_access(public_folder, writer):
    url = f"sqlite://{public_folder}/jobs.db"
    master = Master(url)
    master.answer("job", "web1")
    if writer != "open":
        master.cache.close()
    if "alone" in writer:
        for file in public_folder.glob("jobs.db-*"):
            file.unlink()
    files = sorted(public_folder.iterdir())
    for file in files:
        file.chmod(0o444)
    public_folder.chmod(0o555)
    cache = jobcache.Cache(url)

    def read():
        leave_root()
        assert cache.status("job")[0]["succeeded"] == ["web1"]
        with pytest.raises(jobcache.Error, match="cannot write .*jobs.db: Permission denied"):
            cache.save_return(a_return("job", "web2"))
        assert len(cache.jobs()) == 1

    in_a_child(read)
    assert sorted(public_folder.iterdir()) == files


def test_the_owner_can_go_on_writing_whatever_root_has_created(public_folder):
    if os.geteuid() == 0:
        shutil.chown(public_folder, "nobody")
    cache = jobcache.Cache(f"sqlite://{public_folder}/new/jobs.db")
    cache.save_return(a_return("job", "web1"))

    def write():
        leave_root()
        cache.save_return(a_return("job", "web2"))

    in_a_child(write)
    assert len(cache.returns("job")) == 2
    owners = {(file.stat().st_uid, file.stat().st_mode & 0o77) for file in public_folder.rglob("*")}
    assert owners == {(public_folder.stat().st_uid, 0)}


def test_expiry_gives_the_room_back(url, path):
    def size():
        return sum(file.stat().st_size for file in path.parent.iterdir())

    master, noise = Master(url, keep_jobs_seconds=60), random.Random(1)
    master.run("large", {f"web{n}": noise.randbytes(20_000) for n in range(300)})
    for job in range(20):
        master.run(f"small{job}", {f"web{n}": True for n in range(300)})
    assert size() > 6_000_000
    master.now += 3600
    master.cache.expire()
    assert size() < 200_000
    left = ["facts WHERE kind < 10", "history", "backlog", "blobs", "erased"]
    counts = ", ".join(f"(SELECT count(*) FROM {rows})" for rows in left)
    assert sql(path, f"SELECT {counts}") == "0|0|0|0|0"


def test_a_full_disk_is_named_and_harms_nothing(url):
    store(url, "web1")

    def overfill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
        cache = jobcache.Cache(url)
        with pytest.raises(jobcache.Error, match="the disk is full"):
            cache.save_return(a_return("job", "huge", random.Random(1).randbytes(500_000)))
        cache.save_return(a_return("job", "web2"))

    in_a_child(overfill)
    assert minions(url) == ["web1", "web2"]


def test_a_writer_that_is_stuck_holds_up_others_only_until_their_deadline(url, path):
    store(url, "web1")
    with open(f"{path}-lock", "r+b") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 1, 0))
        with pytest.raises(jobcache.UnavailableError, match="look for a stopped process"):
            jobcache.Cache(url, timeout=0.1).save_return(a_return("job", "web2"))
        assert minions(url) == ["web1"]


def test_children_forked_after_first_use_lose_nothing_when_the_parent_closes(url, path):
    cache = jobcache.Cache(url, timeout=60)
    cache.save_return(a_return("job", "parent"))
    halfway = FORK.Barrier(5, timeout=60)

    def work(worker):
        for n in range(50):
            if n == 25:
                halfway.wait()
                halfway.wait()
            cache.save_return(a_return("job", f"web{worker}-{n}"))
        os._exit(0)

    with contextlib.ExitStack() as stack:
        for worker in range(4):
            child = FORK.Process(target=work, args=[worker])
            child.start()
            stack.callback(child.join)
        halfway.wait()
        cache.save_return(a_return("job", "parent again"))
        cache.close()
        halfway.wait()
    assert len(minions(url)) == 202
    assert sql(path, "PRAGMA integrity_check") == "ok"
