"""Starts from the jobs of a real local_cache."""

import collections
import tarfile

from support.paths import DATA

LONGEST = 2048


def seeds():
    jobs = collections.defaultdict(list)
    with tarfile.open(DATA / "local_cache-3007.tar.gz") as archive:
        for member in archive:
            if member.isfile():
                *job, path = member.name.split("/", 3)
                jobs[job[2]].append(path.encode() + b"\n\xcc" + archive.extractfile(member).read())
    for number, files in enumerate(jobs.values()):
        if number % 5 == 0:
            files.append(b".minions.syndic.p\n\xcd\x91\xa3far")
        yield bytes([number]) + b"\n--\n".join(files)
