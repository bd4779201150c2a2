"""A move makes no job greener than it was, and doubt lasts only until the rest arrives."""

import json
import resource
import subprocess

import pytest
from support.command import clean_environment, jobcache
from support.moving import export_of, import_into
from support.paths import COMMAND
from support.plugins import skeleton
from support.stories import Master, a_return, objects

import jobcache as library

JIDS = ["before", "conflict", "stray", "after"]
TRUTH = dict(zip(JIDS, ["succeeded", "failed", "failed", "succeeded"]))


def states(url):
    with library.Cache(url) as cache:
        listed = {row["jid"]: row["state"] for row in cache.jobs()}
        asked = {jid: row["state"] for jid, row in zip(JIDS, cache.status(*JIDS))}
    assert listed == {jid: state for jid, state in asked.items() if state != "unknown"}
    return asked


@pytest.fixture
def source(tmp_path):
    """Two of its jobs have failed by their last record alone."""
    master = Master(f"file://{tmp_path}/source", step=3600)
    master.run("before", {"a": True})
    master.run("conflict", {"a": True})
    master.answer("conflict", "a", "differs")
    master.run("stray", {"a": True})
    master.answer("stray", "needle", "failed", 1)
    master.run("after", {"a": True})
    master.cache.close()
    assert states(master.url) == TRUTH
    return master.url


def take(url, lines):
    command = [COMMAND, "--url", url, "import", "-"]
    options = {"capture_output": True, "text": True, "env": clean_environment()}
    return subprocess.run(command, input="".join(lines), **options)


@pytest.mark.parametrize("way", ["import", "export", "filtered export"])
@pytest.mark.parametrize("size", [1, 6], ids=["one byte", "a stretch"])
def test_the_doubt_of_a_damaged_store_travels_with_its_jobs(source, fresh_url, tmp_path, way, size):
    (log,) = (tmp_path / "source").glob("*.log")
    log.write_bytes(log.read_bytes().replace(b"needle", b"?" * size + b"needle"[size:], 1))
    doubted = ["stray"] if size == 1 else JIDS[:3]
    wanted = TRUTH | dict.fromkeys(doubted, "incomplete")
    assert states(source) == wanted

    own = Master(fresh_url("sqlite"))
    own.run("own", {"a": True})
    if way == "import":
        import_into(own.url, source, status=1)
    else:
        filters = ["--function", "test.*"] if way == "filtered export" else []
        take(own.url, jobcache("--url", source, "export", *filters).stdout)
    rows = own.cache.status(*JIDS, "own")
    assert [row["state"] for row in rows] == [*wanted.values(), "succeeded"]

    assert jobcache("--url", source, "verify", "--repair").returncode == 0
    assert states(source) == wanted


def without_counts(line):
    fields = json.loads(line)
    return json.dumps({key: fields[key] for key in fields.keys() - {"part", "parts"}}) + "\n"


@pytest.mark.parametrize("harm", ["cut", "spoilt", "left out", "spoilt in an older export"])
def test_no_missing_line_turns_a_job_green_and_the_whole_export_mends_it(source, fresh_url, harm):
    whole = export_of(source).splitlines(keepends=True)
    lines = list(map(without_counts, whole[1:-1])) if "older" in harm else whole
    for at in range(1, len(lines)):
        rest = [] if harm == "cut" else lines[at + 1:]
        spoilt = [lines[at][:10] + "\n"] if "spoilt" in harm else []
        done = take(url := fresh_url("file"), lines[:at] + spoilt + rest)
        if harm == "cut":
            assert done.returncode != 0 and "cut short" in done.stderr
        elif spoilt or rest:
            assert done.returncode == len(spoilt)
        if at > 1 or harm != "cut":
            found = states(url)
            assert all(found[jid] in (TRUTH[jid], "incomplete", "unknown") for jid in JIDS), at
        if "older" not in harm:
            assert take(url, whole).returncode == 0 and states(url) == TRUTH


def test_verify_names_a_job_that_a_cut_export_left_in_doubt(source, fresh_url):
    whole = export_of(source).splitlines(keepends=True)
    take(url := fresh_url("file"), whole[:2])
    done = jobcache("--url", url, "verify")
    assert done.returncode == 1 and "import the whole export" in done.stdout + done.stderr
    take(url, whole)
    assert jobcache("--url", url, "verify").returncode == 0


def test_older_and_filtered_exports_import_without_complaint(source, fresh_url):
    lines = export_of(source).splitlines(keepends=True)
    assert take(url := fresh_url("file"), map(without_counts, lines[1:-1])).returncode == 0
    assert states(url) == TRUTH
    assert take(url := fresh_url("file"), [x for x in lines if '"after"' in x]).returncode == 0
    assert states(url)["after"] == "succeeded"


@pytest.mark.skipif("libasan" in open("/proc/self/maps").read(), reason="ASan aborts at the cap")
def test_a_line_too_large_for_memory_is_refused_by_name_and_the_next_is_kept(fresh_url, tmp_path):
    for megabytes in (12, 48):
        with open(tmp_path / "lines", "w") as file:
            file.write(json.dumps(a_return("huge", "a", "x" * (megabytes << 20))) + "\n")
            file.write(json.dumps(a_return("next", "a")) + "\n")
        done = subprocess.run(
            [COMMAND, "--url", url := fresh_url("file"), "import", tmp_path / "lines"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (40 << 20, 40 << 20)),
            capture_output=True,
            text=True,
            env=clean_environment(),
        )
        assert done.returncode == 1 and "line 1 of" in done.stderr and "memory" in done.stderr
        assert [row["jid"] for row in library.Cache(url).jobs()] == ["next"]
    (tmp_path / "lines").unlink()


WARNS = """
static int warns(void* store, jobcache_call* call, const jobcache_read_query* query) {
  if (query->job_count == 1 && query->jobs[0].size == 3) call->warn(call, "skipped a record");
  return JOBCACHE_PLUGIN_OK;
}
"""


@pytest.mark.parametrize("reports, state", [(0, "incomplete"), (1, "unknown")])
def test_a_warning_is_a_loss_unless_the_plugin_reports_its_losses(tmp_path, reports, state):
    changes = f"table.read = warns, table.reports_losses = {reports}"
    skeleton(tmp_path / "warns.so", changes, WARNS)
    words = ["--plugin-dir", tmp_path, "--url", "warns://", "--out=json", "status", "job"]
    assert objects(jobcache(*words).stdout)[0]["state"] == state
