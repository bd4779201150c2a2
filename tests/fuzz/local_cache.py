"""Starts from the jobs of a real local_cache."""

import collections
import tarfile
from pathlib import Path

FOLDERS = "base config events facts health questions storage transfer upkeep".split()
SOURCES = ["core/src/*.cpp", *(f"core/src/{folder}/*.cpp" for folder in FOLDERS)]
FLAGS = ["-lre2", "-lzstd"]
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
