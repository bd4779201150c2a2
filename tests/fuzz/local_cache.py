"""Starts from the jobs of a real local_cache."""

import collections
import tarfile
from pathlib import Path

SOURCES = [
    "core/src/base/*.cpp",
    "core/src/facts/*.cpp",
    "core/src/events/intake.cpp",
    "core/src/transfer/importer.cpp",
    "core/src/transfer/line_*.cpp",
    "core/src/transfer/local_job.cpp",
]
# The events' intake also holds a function that writes to a cache, which is never called here.
FLAGS = ["-lzstd", "-no-pie", "-Wl,--unresolved-symbols=ignore-in-object-files"]
OPTIONS = ["-max_len=2048"]


def seeds():
    jobs = collections.defaultdict(list)
    with tarfile.open(Path(__file__).parents[1] / "data" / "local_cache-3007.tar.gz") as archive:
        for member in archive:
            if member.isfile():
                *job, path = member.name.split("/", 3)
                jobs[job[2]].append(path.encode() + b"\n\xcc" + archive.extractfile(member).read())
    for number, files in enumerate(jobs.values()):
        if number % 5 == 0:
            files.append(b".minions.syndic.p\n\xcd\x91\xa3far")
        yield bytes([number]) + b"\n--\n".join(files)
