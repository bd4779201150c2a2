"""What only PostgreSQL's feed has to cope with: commits out of order, and other servers."""

import os
import signal
import subprocess

from support.daemon import wait_until
from support.postgres import Postgres, Standby, program
from support.stories import Master

CAUGHT_UP, TOO_OLD = "0", "2"


def feed(url, cursor=""):
    """The jobs that changed, the next cursor, and how the page ended."""
    query = f"SELECT convert_from(name, 'UTF8'), started FROM jobcache.changes('{cursor}', 100)"
    *changes, last = [line.split("|") for line in Postgres.sql(url, query).splitlines()]
    return {job for job, _ in changes}, *last


def test_a_write_that_commits_late_is_not_missed_and_holds_up_no_other(url):
    master = Master(url, timeout=30)
    master.answer("before", "web1")
    _, cursor, _ = feed(url)
    psql = [program("psql"), "-XqAt", "-d", url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as slow:
        insert = "INSERT INTO jobcache.feed (space, kind, name, key) VALUES (0, 1, 'late', '')"
        print(f"BEGIN; {insert}; SELECT 'begun';", file=slow.stdin, flush=True)
        assert slow.stdout.readline() == "begun\n"
        master.answer("prompt", "web1")
        jobs, cursor, end = feed(url, cursor)
        assert (jobs, end) == ({"prompt"}, CAUGHT_UP)
        jobs, cursor, end = feed(url, cursor)
        assert (jobs, end) == (set(), CAUGHT_UP)
        slow.communicate("COMMIT;")
    assert feed(url, cursor)[::2] == ({"late"}, CAUGHT_UP)


def test_a_cursor_is_too_old_for_a_restored_dump(server, url):
    Master(url, timeout=30).answer("job", "web1")
    _, cursor, _ = feed(url)
    dump = subprocess.check_output([program("pg_dump"), "-d", url], text=True)
    server.sql(url, "DROP SCHEMA jobcache CASCADE;" + dump)
    _, cursor, end = feed(url, cursor)
    assert end == TOO_OLD
    Master(url, timeout=30).answer("after", "web1")
    assert feed(url, cursor)[::2] == ({"after"}, CAUGHT_UP)


def test_a_cursor_is_too_old_after_a_crash_that_the_postmaster_outlives():
    with Postgres(synchronous_commit="off") as server:
        url = server.url()
        Master(url, timeout=30).answer("job", "web1")
        server.sql(url, "CHECKPOINT")
        Master(url, timeout=30).answer("perhaps lost", "web1")
        _, cursor, _ = feed(url)
        writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
        os.kill(int(server.sql(url, writer)), signal.SIGKILL)
        log = server.daemon.log
        wait_until(lambda: log.read_text().count("ready to accept connections") == 2, "recovery")
        for number in range(10):  # They take the ids of any commits that were lost.
            Master(url, timeout=30).answer(f"after{number}", "web1")
        assert feed(url, cursor)[2] == TOO_OLD


def test_a_cursor_is_too_old_after_a_failover():
    with Postgres() as primary:
        Master(primary.url(), timeout=30).answer("job", "web1")
        with Standby(primary, synchronous=False) as standby:
            _, cursor, _ = feed(primary.url())
            standby.promote()
            Master(standby.url(), timeout=30).answer("after", "web1")
            assert feed(standby.url(), cursor)[2] == TOO_OLD
