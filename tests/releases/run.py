"""Holds today's build to what release 1 promised: run.py [PYTEST_ARG...]

JOBCACHE_BUILD names today's build. JOBCACHE_RELEASE_1 names a finished build of release 1; without
it one is made, once, in build/release-1.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from releases.excuses import mistakes
from releases.release import COMMIT, extract
from support.paths import BUILD, ROOT
from support.surroundings import make_ordinary

# Release 1's tests of the command, the Python package, the Salt modules and the SDK. The others
# test its backends' insides, or its build.
SUITES = ["cli", "python", "live", "questions", "transfer", "upkeep", "outages", "plugins"]

# The old tests read these for the version, the commands and the keys that exist. They read the
# other pages for recipes, which must still work as they were written.
TODAYS = ["saltext", "CMakeLists.txt", "docs/commands.md", "docs/api.md"]

NO_TESTS = 5  # pytest's exit status when -k leaves none.


def build_release():
    """Unoptimised, since it only has to be right."""
    source = ROOT / "build" / "release-1"
    if not (source / "build/CMakeCache.txt").exists():
        extract(source)
        flags = ["-DCMAKE_CXX_FLAGS_RELEASE=-O0", "-DJOBCACHE_TESTS=OFF", "--log-level=WARNING"]
        subprocess.run(["cmake", "--preset", "release", *flags], cwd=source, check=True)
    targets = ["jobcache", "jobcache_c", "jobcache_python", "jobcache_returners"]
    subprocess.run(["cmake", "--build", source / "build", "--target", *targets], check=True)
    return source / "build"


def lay_out_old_tests(folder):
    """The tree has nothing of the old product that a test could run by accident."""
    extract(folder, "tests", "docs", "plugins/examples", "plugins/sdk/include", "pytest.ini")
    for name in TODAYS:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(ROOT / name)
    for name in ("excuses.py", "excused.txt"):
        shutil.copy(Path(__file__).with_name(name), folder / "tests")


def pytest(folder, *words, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *words]
    return subprocess.run(command, cwd=folder, env=os.environ | environment).returncode


def main(*words):
    make_ordinary()
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="jobcache-release-1-") as name:
        old = Path(name)
        lay_out_old_tests(old)
        if wrong := mistakes(old):
            sys.exit("\n".join(f"tests/releases/excused.txt: {each}" for each in wrong))
        release = Path(os.environ.get("JOBCACHE_RELEASE_1") or build_release()).resolve()
        if release == BUILD or not (release / "bin/jobcache").exists():
            sys.exit(f"JOBCACHE_RELEASE_1 must name a build of {COMMIT[:7]}; {release} is none")
        os.environ["JOBCACHE_BUILD"] = str(BUILD)

        print("== Release 1 beside today's build", flush=True)
        beside = pytest(ROOT, "tests/releases/beside", *words, JOBCACHE_RELEASE_1=str(release))
        print("== Release 1's tests against today's build", flush=True)
        suites = [f"tests/{suite}" for suite in SUITES]
        today = {"PYTHONPATH": str(old / "tests"), "JOBCACHE_TODAY": str(ROOT)}
        against = pytest(old, "-p", "excuses", *suites, *words, **today)
    return 0 if {beside, against} - {NO_TESTS} == {0} else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
