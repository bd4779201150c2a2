"""The ways of installing that build the last commit anew, which takes minutes."""

import os

import pytest
from support import installing
from support.command import output_of
from support.paths import ROOT

pytestmark = pytest.mark.skipif(
    "JOBCACHE_TEST_PACKAGING" not in os.environ, reason="slow; ./dev test --packaging runs it"
)


@pytest.fixture
def commit():
    return output_of("git", "-C", ROOT, "rev-parse", "HEAD").strip()


def test_pip_installs_from_a_git_url(commit, tmp_path):
    python = installing.make_environment(tmp_path)
    installing.pip_install(python, f"git+{ROOT.as_uri()}@{commit}")
    url = f"sqlite://{tmp_path}/jobs.db"
    installing.assert_stores_and_reads(python, tmp_path / "bin/jobcache", url, tmp_path)


def test_programs_use_the_core_by_fetchcontent(commit, tmp_path):
    installing.build_consumer(tmp_path, f"-DFROM_GIT={ROOT.as_uri()}", f"-DGIT_TAG={commit}")
    installing.assert_consumers_work(tmp_path)
    assert not list(tmp_path.glob("_deps/*/bin/jobcache")), "only the libraries are built"
