"""Importing and exporting through the command, and all that a store then answers."""

import hashlib
import itertools
import json
import os
import tarfile
from pprint import pformat

import msgpack

import jobcache as library
from support import replay
from support.command import jobcache, output_of
from support.paths import COMMAND, DATA
from support.stories import objects


def unpack_local_cache(folder):
    """The recorded local_cache, as the folder `jobs` in `folder`."""
    with tarfile.open(DATA / "local_cache-3007.tar.gz") as archive:
        archive.extractall(folder)
    return folder / "jobs"


def local_job(jobs, jid, files, hash_type="sha256"):
    """Writes a job's folder. `files` maps a path to bytes, or to a value for msgpack."""
    digest = hashlib.new(hash_type, jid.encode()).hexdigest()
    folder = jobs / digest[:2] / digest[2:]
    for path, content in ({"jid": jid.encode()} | files).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if content is not None:
            packed = content if isinstance(content, bytes) else msgpack.packb(content)
            (folder / path).write_bytes(packed)
    return folder


def import_into(url, *source, status=0):
    """The report, and under "stderr" what was said. `url` may be a master's config folder."""
    done = jobcache("--url" if "://" in str(url) else "-c", url, "--out", "json", "import", *source)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) | {"stderr": done.stderr}


def tally(jobs=0, returns=0, events=0):
    return {"jobs": jobs, "returns": returns, "events": events}


def export_of(url, *filters):
    return output_of(COMMAND, "--url", url, "export", *filters)


def records_of(url, *filters):
    """The lines of an export, parsed, without its first and its last."""
    return objects(export_of(url, *filters))[1:-1]


def as_text(value):
    """For comparing: NaN equals nothing, and 1.0 equals 1."""
    return pformat(value, width=10**6)


def assert_same(one, other):
    """Names the first line that differs. pytest's own diff takes minutes over megabytes."""
    for left, right in itertools.zip_longest(one.split("\n"), other.split("\n"), fillvalue="-"):
        if left != right:
            at = max(len(os.path.commonprefix([left, right])) - 200, 0)
            raise AssertionError(f"\n{left[at:at + 400]}\n{right[at:at + 400]}")


def everything_in(url):
    """Salt's answers and jobcache's own, with every payload."""
    answers = replay.answers(replay.load_returner(url))
    with library.Cache(url, clock=lambda: 2e9) as cache:
        jobs = list(cache.jobs(all=True, limit=0))
        jids = [job["jid"] for job in jobs]
        own = [jobs, list(cache.status(*jids)), list(cache.events()), list(cache.latest(all=True))]
        own += [list(cache.returns(jid)) for jid in jids]
    return "\n".join([repr(answers), *(repr(row) for rows in own for row in rows)])


def master_config(folder, url, **settings):
    """A master's configuration folder. JSON is YAML."""
    config = {"master_job_cache": "jobcache", "cachedir": str(folder / "cache"), "id": "master1"}
    (folder / "cache").mkdir(parents=True, exist_ok=True)
    (folder / "master").write_text(json.dumps(config | {"jobcache.url": url} | settings))
    return folder
