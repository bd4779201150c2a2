"""A reader written from docs/file-format.md alone, and the system calls behind durability."""

import ctypes
import io
import re
import struct
import sys

import pytest
from support.command import output_of
from support.paths import BUILD

import jobcache

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64
MINIONS = [f"web{number}" for number in range(3000)]
RETURN = 3


def checksum(data, seed=0):
    return XXH3(data, len(data), seed % 2**64)


class Fields(io.BytesIO):
    def number(self):
        byte = self.read(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | self.number() << 7

    def delta(self, base):
        folded = self.number()
        return base + (folded >> 1 ^ -(folded & 1))

    def text(self):
        return self.read(self.number())


def numbers_in(path):
    return [int(part, 16) for part in path.stem.split("-")]


def frames(folder):
    """Yields each frame's position, size and fields."""
    previous = None
    for path in sorted(folder.glob("*.log")):
        (base, salt), data, offset = numbers_in(path), path.read_bytes(), 0
        assert previous is None or salt == checksum(previous.name.encode())
        previous = path
        while offset < len(data):
            header = data[offset:offset + 20]
            header_sum, fields_size, payload_size, *sums = struct.unpack("<5I", header)
            assert header_sum == checksum(header[4:], salt + base + offset) % 2**32
            size = 20 + fields_size + payload_size
            body = data[offset + 20:offset + size]
            assert sums == [checksum(x) % 2**32 for x in (body[:fields_size], body[fields_size:])]
            yield base + offset, size, Fields(body[:fields_size])
            offset += size


def facts(folder):
    """{(space, job, kind, key): (position, size, time)}"""
    births, found = {}, {}
    for at, size, fields in frames(folder):
        tag = fields.read(1)[0]
        if tag == 4:
            continue
        job = tag >> 4 & 7, fields.text()
        birth, start, _ = at - fields.number(), fields.number(), fields.text()
        births[job] = float("inf") if tag & 15 == 3 else birth
        if tag & 15 == 1:
            kind, key, _ = fields.read(1)[0], fields.text(), fields.text()
            found[(*job, kind, key)] = at, size, fields.delta(start)
    return {name: entry for name, entry in found.items() if entry[0] >= births[name[:2]]}


class Run:
    def __init__(self, path):
        (self.start, self.end), self.data = numbers_in(path), path.read_bytes()
        (size,) = struct.unpack("<I", self.data[-4:])
        footer = Fields(self.page(len(self.data) - 12 - size, size))
        offset, size, height, filter_at, filter_size = (footer.number() for _ in range(5))
        self.entries = dict(self.walk(offset, size, height))
        self.filter = b"".join(
            self.page(filter_at + done // 4096 * 4104, min(4096, filter_size - done))
            for done in range(0, filter_size, 4096)
        )

    def page(self, offset, size):
        page = self.data[offset:offset + size]
        seed = self.start + (self.end << 24) + offset
        assert struct.unpack_from("<Q", self.data, offset + size)[0] == checksum(page, seed)
        return page

    def walk(self, offset, size, height):
        block, key, entry = Fields(self.page(offset, size)), b"", (0, 0, 0)
        while block.tell() < size:
            entry = tuple(block.delta(before) for before in entry)
            key = key[:block.number()] + block.text()
            yield from [(key, entry)] if height == 1 else self.walk(*entry[:2], height - 1)

    def may_hold(self, key):
        hashed = checksum(key)
        line = (hashed >> 32) * (len(self.filter) // 64) >> 32
        bits = int.from_bytes(self.filter[line * 64:line * 64 + 64], "little")
        mixed = hashed * 0x9E3779B97F4A7C15 % 2**64
        return all(bits >> (mixed >> 1 + 9 * probe & 511) & 1 for probe in range(7))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, now = tmp_path_factory.mktemp("store"), [1_800_000_000]
    with jobcache.Cache(f"file://{path}", clock=lambda: now[0]) as cache:
        for jid, minions in [("expired", MINIONS[:9]), ("one", MINIONS), ("two", MINIONS)]:
            now[0] += 3600
            for minion in minions:
                cache.save_return({"jid": jid, "id": minion, "fun": "test.ping", "return": True})
        cache.expire(keep=5400)
    return path


def test_the_documented_log_holds_exactly_the_stored_returns(folder):
    assert len(list(folder.glob("*.log"))) > 1
    returns = {(job, key) for space, job, kind, key in facts(folder) if kind == RETURN}
    assert returns == {(jid, minion.encode()) for jid in (b"one", b"two") for minion in MINIONS}


def test_the_documented_index_leads_to_each_fact(folder):
    runs, checked = [Run(path) for path in folder.glob("*.idx")], 0
    for (space, job, kind, key), entry in facts(folder).items():
        name = bytes([space, len(job), *job, kind, *key])
        for run in runs:
            if run.start <= entry[0] < run.end:
                assert run.entries[name] == entry and run.may_hold(name)
                checked += 1
    assert checked > len(MINIONS)


def test_minions_records_have_a_log_of_their_own_and_so_move_no_job(tmp_path):
    with jobcache.Cache(f"file://{tmp_path}", keep_jobs_seconds=0) as cache:
        for jid in range(12):
            ping = {"jid": f"j{jid}", "fun": "test.ping", "return": True}
            cache.save_returns(ping | {"id": minion} for minion in MINIONS[:300])
            assert cache.upkeep()["finished"]
    assert numbers_in(min(tmp_path.glob("*.log")))[0] == 1
    assert not min(tmp_path.glob("*.log.notes")).name.startswith(f"{1:016x}")
    assert not [job for _, job, _, _ in facts(tmp_path) if job.startswith(b"jobcache: ")]


@pytest.mark.parametrize("durability", ["process", "power"])
def test_only_power_durability_syncs_a_write_before_it_returns(tmp_path, durability):
    script = f"""
import os, jobcache
cache = jobcache.Cache("file://{tmp_path}/jobs", durability="{durability}")
for minion in "abb":
    cache.save_return(dict(jid="1", id=minion, fun="test.ping", **{{"return": True}}))
    os.getppid()
"""
    calls = "pwrite64,fdatasync,fsync,getppid"
    command = ["strace", "-o", tmp_path / "trace", "-e", calls, sys.executable, "-c", script]
    output_of(*command, env={"PYTHONPATH": str(BUILD / "lib" / "jobcache" / "python")})
    trace = " ".join(re.findall(r"^(\w+)\(", (tmp_path / "trace").read_text(), re.M))
    writes = [part.split() for part in trace[trace.index("pwrite64"):].split("getppid")[:3]]
    # A repeat appends nothing, but the first writer may have died before it could sync.
    assert writes == {
        "process": [["pwrite64"], ["pwrite64"], []],
        "power": [["pwrite64", "fdatasync", "fsync"], ["pwrite64", "fdatasync"], ["fdatasync"]],
    }[durability]
