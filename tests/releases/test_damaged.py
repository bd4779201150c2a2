"""Doubt that bc4e04e put on record still holds, here and after a repair or a move.

In each file store of the archive, the job "hit" has lost the return that made it fail. A later job,
"other", succeeded. The release could tell the record (named), only its job (counted), or nothing;
then it repaired the store (unknown), indexed the damage (indexed) or tidied it away (tidied).
"""

import tarfile

import pytest
from support.command import jobcache
from support.paths import DATA

import jobcache as library


def states(url):
    with library.Cache(url) as cache:
        return [row["state"] for row in cache.status("hit", "other")]


@pytest.mark.parametrize("name", ["named", "counted", "unknown", "indexed", "tidied"])
def test_a_job_that_the_release_doubted_stays_in_doubt(name, fresh_url, tmp_path):
    with tarfile.open(DATA / "format-2-damaged.tar.xz") as archive:
        archive.extractall(tmp_path)
    url, copy = f"file://{tmp_path}/{name}", fresh_url("sqlite")
    known = name in ("named", "counted")
    before = ["incomplete", "succeeded" if known else "incomplete"]
    assert states(url) == before
    jobcache("--url", copy, "import", url)
    assert jobcache("--url", url, "verify", "--repair").returncode == 0
    assert states(url) == states(copy) == before
    assert [len(library.Cache(each).jobs(all=True)) for each in (url, copy)] == [2, 2]
    if known:
        jobcache("--url", url, "import", tmp_path / "backup.jsonl")
        assert states(url) == ["failed", "succeeded"]
