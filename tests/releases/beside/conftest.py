"""For tests that need a build of release 1 beside today's."""

import os
from pathlib import Path

import pytest
from releases.release import extract


@pytest.fixture(scope="session")
def old_build():
    if "JOBCACHE_RELEASE_1" not in os.environ:
        pytest.skip("needs a build of release 1; ./dev test --releases runs it")
    return Path(os.environ["JOBCACHE_RELEASE_1"]).resolve()


@pytest.fixture(scope="session")
def old_source(old_build, tmp_path_factory):
    return extract(tmp_path_factory.mktemp("release-1"))
