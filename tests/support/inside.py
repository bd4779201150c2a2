"""What a store holds as its backend sees it, read without jobcache."""

import contextlib
import ctypes
import sqlite3
from pathlib import Path

from support.postgres import Postgres

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Files:
    """Everything in the folder: a file store, a spool or a mirror."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def paths(self):
        return list(self.folder.rglob("*"))

    def contents(self):
        return [path.read_bytes() for path in self.paths() if path.is_file()]

    def size(self):
        return sum(path.stat().st_size for path in self.paths() if path.is_file())

    def leftovers(self):
        """What is there besides the format marker, the feed and empty structure."""
        return [path.name for path in self.paths() if path.stat().st_size > 4096]


class SqliteFile(Files):
    def __init__(self, path):
        super().__init__(Path(path).parent)
        self._path = path

    def _tables(self):
        with contextlib.closing(sqlite3.connect(self._path)) as database:
            names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            return {name: database.execute(f"SELECT * FROM {name}").fetchall() for name, in names}

    def contents(self):
        rows = sum(self._tables().values(), [])
        return [value for row in rows for value in row if isinstance(value, bytes)]

    def size(self):
        with contextlib.closing(sqlite3.connect(self._path)) as database:
            pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return database.execute(pages).fetchone()[0]

    def leftovers(self):
        return [name for name, rows in self._tables().items() if rows and name != "feed"]


class PostgresSchema:
    def __init__(self, url):
        self._url = url

    def _of_each_table(self, statement):
        return Postgres.sql(
            self._url,
            f"SELECT format($${statement}$$, 'jobcache.' || tablename) FROM pg_tables "
            "WHERE schemaname = 'jobcache' \\gexec",
        )

    def contents(self):
        values = self._of_each_table("SELECT value FROM %s t, json_each_text(to_json(t))")
        return [
            bytes.fromhex(value[2:]) if value.startswith("\\x") else value.encode()
            for value in values.splitlines()
        ]

    def size(self):
        """After the vacuum that the server would have run by itself, had the time been real."""
        self._of_each_table("VACUUM %s")
        return sum(map(int, self._of_each_table("SELECT pg_total_relation_size('%s')").split()))

    def leftovers(self):
        names = self._of_each_table("SELECT '%1$s' FROM %1$s LIMIT 1").split()
        return [name for name in names if name != "jobcache.feed"]


class RedisKeys:
    READS = {b"hash": ["HGETALL"], b"zset": ["ZRANGE", 0, -1], b"string": ["MGET"]}

    def __init__(self, server, url):
        self._server, self._pattern = server, url.partition("prefix=")[2] + "[^0-9]*"

    def keys(self):
        return self._server.command("KEYS", self._pattern)

    def contents(self):
        found = self.keys()
        for key in list(found):
            if key.endswith(b"feed"):
                found += [entry[1][1] for entry in self._server.command("XRANGE", key, "-", "+")]
                continue
            name, *arguments = self.READS[self._server.command("TYPE", key)]
            found += self._server.command(name, key, *arguments)
        return found

    def size(self):
        script = """local sum = 0
            for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
              sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
            end
            return sum"""
        return self._server.command("EVAL", script, 0, self._pattern)

    def leftovers(self):
        return [key for key in self.keys() if not key.endswith((b"format", b"feed"))]


def inside(url, shared_server):
    scheme, _, path = url.partition("://")
    if scheme == "redis":
        return RedisKeys(shared_server("redis"), url)
    if scheme == "postgresql":
        return PostgresSchema(url)
    return SqliteFile(path) if scheme == "sqlite" else Files(path)


def decompressed(data):
    """Every zstd frame that lies anywhere in `data`."""
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_ssize_t
    room = ctypes.create_string_buffer(1 << 20)
    at = -1
    while (at := data.find(ZSTD_MAGIC, at + 1)) >= 0:
        size = zstd.ZSTD_findFrameCompressedSize(data[at:], ctypes.c_size_t(len(data) - at))
        sizes = ctypes.c_size_t(len(room)), ctypes.c_size_t(max(size, 0))
        yield room[:max(zstd.ZSTD_decompress(room, sizes[0], data[at:], sizes[1]), 0)]


def searchable(store):
    """All that it holds, with what was compressed also in the clear."""
    contents = store.contents()
    frames = [frame for data in contents if ZSTD_MAGIC in data for frame in decompressed(data)]
    return b"\n".join(contents + frames)
