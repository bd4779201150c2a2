"""A pytest plugin for release 1's tests. It skips those that excused.txt lists, and makes sure that
the others meet today's product."""

import os
from pathlib import Path

import pytest


def reasons():
    """By the name of the test."""
    lines = Path(__file__).with_name("excused.txt").read_text().splitlines()
    entries = (line.partition(" # ") for line in lines if line.strip() and line[0] != "#")
    return {name.strip(): reason.strip() for name, _, reason in entries}


def mistakes(release):
    """What is wrong with the list, given the folder of the release's sources."""
    found = []
    for name, reason in reasons().items():
        file, _, test = name.partition("[")[0].partition("::")
        path = release / file
        if not (test and path.is_file() and f" {test}(" in path.read_text()):
            found.append(f"release 1 has no test {name}; write FILE::TEST # REASON")
        elif not reason:
            found.append(f"{name} needs a reason, after ' # '")
    return found


def pytest_collection_modifyitems(items):
    excused = reasons()
    for item in items:
        if reason := excused.get(item.nodeid) or excused.get(item.nodeid.partition("[")[0]):
            item.add_marker(pytest.mark.skip(reason=f"excused: {reason}"))


@pytest.fixture(scope="session", autouse=True)
def todays_product():
    import jobcache
    from support.paths import COMMAND

    build, checkout = (Path(os.environ[name]) for name in ("JOBCACHE_BUILD", "JOBCACHE_TODAY"))
    assert Path(jobcache.__file__).resolve().is_relative_to(checkout / "saltext")
    assert COMMAND == build / "bin/jobcache"
    jobcache.version()  # Loads the library.
    assert f"{build}/lib/libjobcache.so" in Path("/proc/self/maps").read_text()
