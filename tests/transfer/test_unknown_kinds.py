"""What a later release stores is passed over by readers, and kept and carried by all else."""

import base64
import ctypes
import json
import struct

from support.command import jobcache
from support.moving import export_of, import_into, master_config
from support.stories import Master, objects

JOBS, EVENTS, NOTES = range(3)
CLAIM, UNKNOWN_KIND, UNKNOWN_CODEC = 8, 30, b"\x7f"


def xxh3(data, seed=0):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    function.restype = ctypes.c_uint64
    return function(data, len(data), seed)


def record(space, job, time, kind=UNKNOWN_KIND, summary=UNKNOWN_CODEC + b"?", payload=b""):
    """A line of an export, sealed as docs/architecture.md says."""
    seed = xxh3(struct.pack("<5Q", space, kind, 0, 0, time))
    for name in ("newer", "key", job):
        seed = xxh3(name.encode(), seed)

    def sealed(coded):
        whole = coded and struct.pack("<I", xxh3(coded, seed) % 2**32) + coded
        return {"$bytes": base64.b64encode(whole).decode()}

    fields = dict(space=space, number=kind, job=job, key="key", rank=0, master="newer", time=time)
    return fields | dict(kind="opaque", digest="0" * 16, started=time) | {
        "summary": sealed(summary), "payload": sealed(payload)
    }


def write(path, records):
    path.write_text("".join(json.dumps(line) + "\n" for line in records))
    return path


def opaque_in(url):
    lines = [line for line in objects(export_of(url)) if line.get("master") == "newer"]
    return sorted((line["job"], line["number"], line["summary"], line["payload"]) for line in lines)


def test_unknown_records_list_as_nothing_and_outlast_upkeep_repair_and_a_move(
    url, fresh_url, tmp_path
):
    master = Master(url, keep_jobs_seconds=3600, max_size="1GB")
    master.run("job", {"a": "needle"})
    now = int(master.now * 1e6)
    records = [
        record(JOBS, "job", now, payload=UNKNOWN_CODEC + b"more"),
        record(JOBS, "job", now, CLAIM, summary=b"\x00\x80"),
        record(JOBS, "alone", 1),
        record(EVENTS, "group", 1),
        record(NOTES, "note", 1),
    ]
    import_into(url, write(tmp_path / "newer.jsonl", records))
    given = sorted((r["job"], r["number"], r["summary"], r["payload"]) for r in records)

    cache = master.cache
    assert [job["jid"] for job in cache.jobs(all=True)] == ["job"] and not cache.events()
    assert [job["state"] for job in cache.status("job", "alone")] == ["succeeded", "unknown"]
    assert cache.stats()["jobs"] == 1
    assert cache.upkeep()["finished"] and cache.expire()[-1]["jobs"] == 0
    (report,) = objects(jobcache("--url", url, "--out=json", "verify", "--repair").stdout)
    assert (report["ok"], report["jobs"], report["repairs"]) == (True, 1, [])
    assert opaque_in(url) == given

    copy = fresh_url("sqlite")
    import_into(copy, url)
    assert opaque_in(copy) == given

    master.now += 7200  # The job expires whole.
    assert cache.expire()[-1]["jobs"] == 1
    assert [line[0] for line in opaque_in(url)] == ["alone", "group", "note"]


def test_repairing_a_damaged_job_keeps_its_unknown_records(fresh_url, tmp_path):
    url = fresh_url("sqlite")
    master = Master(url)
    master.run("job", {"a": "needle-in-a", "b": True})
    master.cache.close()
    import_into(url, write(tmp_path / "newer.jsonl", [record(JOBS, "job", int(master.now * 1e6))]))
    before = opaque_in(url)
    with open(url.partition("://")[2], "r+b") as file:
        file.seek(file.read().index(b"needle-in-a"))
        file.write(b"X")
    done = jobcache("--url", url, "verify", "--repair")
    assert done.returncode == 0 and "which is damaged" in done.stdout
    assert opaque_in(url) == before != []


def test_an_edited_record_or_one_that_cannot_be_redacted_is_skipped_by_name(fresh_url, tmp_path):
    edited = record(JOBS, "job", 1) | {"key": "edited"}
    lines = [edited, record(JOBS, "job", 1, payload=b"\x00\xc3")]
    config = master_config(tmp_path, fresh_url("file"), **{"jobcache.redact": ["password"]})
    report = import_into(config, write(tmp_path / "newer.jsonl", lines), status=2)
    assert "checksum" in report["stderr"] and "cannot redact" in report["stderr"]
