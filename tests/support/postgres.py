"""Real PostgreSQL servers, standbys and poolers on loopback, each in a temporary folder."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .daemon import Daemon, free_port, wait_until

SUPERUSER = "jobcache"


def program(name):
    """The newest installed one. Debian keeps the server's programs off the PATH."""
    found = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    path = max(found, key=lambda path: float(path.parts[-3]), default=None)
    path = path or shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if not path:
        raise RuntimeError(f"{name} is missing; install the packages postgresql and pgbouncer")
    return str(path)


class _Server:
    """Has `.folder`, `.port` and `.daemon` while entered. Neither server agrees to run as root."""

    def __init__(self):
        self.folder = self.port = self.daemon = None
        self._account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self.folder = self._own(Path(tempfile.mkdtemp(prefix="jobcache-postgres-")))
        self.port = free_port()
        try:
            command, stop_signal = self._set_up()
            self.daemon = Daemon(
                command, self.folder / "log", self._ready, stop_signal, cwd="/", **self._account
            )
            self.daemon.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.daemon:
            self.daemon.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database="postgres", user=SUPERUSER):
        """`user` may be "name:password"."""
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def write(self, name, text):
        """Makes a file that only the server may read, and returns its path."""
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o600)
        return self._own(path)

    @staticmethod
    def sql(url, text):
        """Runs statements with psql. Gives their rows, one a line, with | between the columns."""
        command = [program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url]
        environment = {**os.environ, "PGCLIENTENCODING": "UTF8"}
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", env=environment
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def _own(self, path):
        if self._account:
            os.chown(path, self._account["user"], self._account["group"])
        return path

    def _run(self, name, *arguments):
        command = [program(name), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd="/", **self._account)
        if done.returncode != 0:
            raise RuntimeError(f"{name} failed:\n{done.stdout}{done.stderr}")

    def _ready(self):
        return subprocess.run([program("pg_isready"), "-q", "-d", self.url()]).returncode == 0


class Postgres(_Server):
    """A server whose superuser needs no password, while every other role does.

    It skips fsync unless `durable`. `settings` go into postgresql.conf.
    """

    def __init__(self, durable=False, **settings):
        super().__init__()
        self._databases = itertools.count(1)
        self._settings = {"fsync": "on" if durable else "off", **settings}

    def fresh_url(self):
        """The URL of a new, empty database."""
        name = f"store{next(self._databases)}"
        self.sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def configure(self, **settings):
        """Changes settings that need no restart, and waits until new connections have them."""
        for name, value in settings.items():
            self.sql(self.url(), f"ALTER SYSTEM SET {name} = '{value}'")
        loaded = "SELECT pg_conf_load_time()"
        before = self.sql(self.url(), loaded)
        self.sql(self.url(), "SELECT pg_reload_conf()")
        wait_until(lambda: self.sql(self.url(), loaded) != before, "the new settings")

    def _make_data(self, data):
        self._run("initdb", "--no-sync", "--locale=C", "-E", "UTF8", "-U", SUPERUSER, data)

    def _set_up(self):
        data = self.folder / "data"
        self._make_data(data)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            # These leave nothing behind in /dev/shm when the server is killed.
            "dynamic_shared_memory_type": "mmap",
            **self._settings,
        }
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        self.write("data/postgresql.conf", "".join(lines))
        self.write(
            "data/pg_hba.conf",
            f"host all,replication {SUPERUSER} 127.0.0.1/32 trust\n"
            "host all all 127.0.0.1/32 scram-sha-256\n",
        )
        return [program("postgres"), "-D", data], signal.SIGINT


class Standby(Postgres):
    """A streaming copy of `primary`. If `synchronous`, the primary's commits wait for it."""

    def __init__(self, primary, synchronous=True, **settings):
        super().__init__(**{**primary._settings, **settings})
        self._primary, self._synchronous = primary, synchronous
        self._databases = primary._databases

    def __enter__(self):
        super().__enter__()
        try:
            if self._synchronous:
                self._primary.configure(synchronous_standby_names="*")
            state = "sync" if self._synchronous else "async"
            query = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
            wait_until(lambda: self.sql(self._primary.url(), query) == state, "replication")
        except BaseException:
            self.__exit__()
            raise
        return self

    def promote(self):
        self.sql(self.url(), "SELECT pg_promote()")

    def _make_data(self, data):
        source = self._primary.url()
        self._run("pg_basebackup", "--no-sync", "-R", "-c", "fast", "-d", source, "-D", data)


class PgBouncer(_Server):
    """A pooler in transaction mode, which deals transactions round its server connections."""

    def __init__(self, server):
        super().__init__()
        self._server = server

    def pooled(self, url):
        """The URL that reaches the same database through the pooler."""
        return url.replace(f":{self._server.port}/", f":{self.port}/")

    def fresh_url(self):
        return self.pooled(self._server.fresh_url())

    def _set_up(self):
        users = self.write("users", f'"{SUPERUSER}" ""\n')
        config = self.write(
            "pgbouncer.ini",
            f"[databases]\n* = host=127.0.0.1 port={self._server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n",
        )
        return [program("pgbouncer"), config], signal.SIGTERM


def url_of_all(url, *servers):
    """`url`, with these servers as its hosts."""
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
    return f"{url[:url.index('@')]}@{hosts}{url[url.rindex('/'):]}"


def as_user(url, user):
    """`url`, for another user, which may be "name:password"."""
    return url.replace(f"//{SUPERUSER}@", f"//{user}@")
