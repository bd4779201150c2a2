"""`jobcache check-plugin` passes sound plugins, catches flawed ones and spares stored data."""

import json
import os
import re

import pytest
from support import plugins
from support.command import jobcache
from support.paths import ROOT
from support.stories import Master

# Flaws that an author could write, as edits of the LMDB example. FLAW switches one on.
KEEP = "if (receipts[i].verdict != JOBCACHE_KEPT) table.set(key, encode(fact));"
REMOVE = "for (const string& key : keys) table.set(key, std::nullopt);"
EDITS = {
    "namespace {\n": """
        namespace {
        bool flaw(const std::string& name) { return name == std::getenv("FLAW"); }
        int returns = 0;
    """,
    KEEP: f"""
        const bool is_return = fact.kind == JOBCACHE_KIND_RETURN;
        if (flaw("drops a write") && is_return && ++returns % 100 == 0) continue;
        if (flaw("last return wins") && is_return) table.set(key, encode(fact));
        {KEEP}
    """,
    REMOVE: f"""
        if (flaw("expires half a job") && keys.size() > 3) keys = {{&keys[2], &keys.back()}};
        {REMOVE}
    """,
}
CAUGHT_BY = {
    "drops a write": "eight writers at once lose nothing and repeat nothing",
    "last return wins": "the earliest return wins and only a different one is a conflict",
    "expires half a job": "a job expires whole once its newest write is due",
}
UNAFFECTED = "a fact comes back as it was put"


@pytest.fixture(scope="module")
def flawed(installed, tmp_path_factory):
    source = plugins.copy_example("lmdb", tmp_path_factory.mktemp("flawed"))
    code = (source / "lmdb.cpp").read_text()
    for sound, edited in EDITS.items():
        assert code.count(sound) == 1
        code = code.replace(sound, edited)
    (source / "lmdb.cpp").write_text(code)
    return plugins.build_project(source, installed)


def test_dropping_a_write_letting_the_last_return_win_or_expiring_half_a_job_is_caught(
    flawed, tmp_path
):
    for number, (flaw, promise) in enumerate(CAUGHT_BY.items()):
        words = ["check-plugin", "--plugin-dir", flawed, "--only", promise, "--only", UNAFFECTED]
        sound = jobcache(*words, f"lmdb://{tmp_path}/sound", env={"FLAW": ""})
        assert (sound.returncode, sound.stdout.count("kept  ")) == (0, 2), sound.stdout

        done = jobcache(*words, f"lmdb://{tmp_path}/{number}", env={"FLAW": flaw})
        assert done.returncode == 1, flaw
        assert f"kept    {UNAFFECTED}\n" in done.stdout
        assert re.search(f"BROKEN  {promise}\n.+\n +expected: .+\n +came: .+\n", done.stdout)
        assert done.stdout.endswith("Promises of a store: 1 kept, 1 broken.\n")
        if flaw == "last return wins":
            breach = done.stdout[done.stdout.index("BROKEN"):].split("\n\n")[0]
            assert breach in (ROOT / "docs/plugins.md").read_text()


def test_a_store_that_makes_itself_when_it_may_not_is_caught(tmp_path):
    opening = f'static int make() {{ return fclose(fopen("{tmp_path}/store", "w")); }}'
    plugins.skeleton(tmp_path / "odd.so", "table.open = (void*)make", opening)
    words = ["check-plugin", "--plugin-dir", tmp_path, f"odd://{tmp_path}/store", "--only", "may c"]
    assert "expected: ABSENT" in jobcache(*words).stdout
    again = jobcache(*words, "--out", "json")
    row = json.loads(again.stdout)
    assert (again.returncode, row["kept"]) == (0, None) and "the store exists" in row["skipped"]


def test_a_store_that_holds_data_is_refused_and_left_alone(url):
    master = Master(url)
    master.run("precious", {"web1": True})
    done = jobcache("check-plugin", url)
    assert (done.returncode, done.stdout) == (2, "")
    assert "holds data" in done.stderr and "new or empty store" in done.stderr
    assert master.cache.status("precious")[0]["succeeded"] == ["web1"]


def test_a_store_that_holds_only_events_is_refused(fresh_url):
    master = Master(fresh_url("file"))
    master.cache.save_events([{"tag": "salt/auth", "data": {}}])
    assert "holds data" in jobcache("check-plugin", master.url).stderr
    assert len(master.cache.events()) == 1


def test_a_checked_store_is_left_empty_and_can_be_checked_again(fresh_url, tmp_path):
    url = fresh_url("file")
    for _ in range(2):
        assert plugins.check_plugin(tmp_path, url, "--only", UNAFFECTED) == (0, {UNAFFECTED: None})


@pytest.mark.parametrize(
    "body, words, came",
    [
        ("raise(SIGTERM);", [], "it crashed (Terminated)"),
        ("exit(3);", [], "it exited early, with status 3"),
        ("pause();", ["--timeout", "200ms"], "it hung"),
        ('call->fail(call, "no \\033[2Jway");', [], r"the error: odd://: no \x1b[2Jway"),
    ],
)
def test_a_plugin_that_dies_hangs_or_fails_breaks_a_promise(tmp_path, body, words, came):
    put = f"static int put(void* s, jobcache_call* call) {{ {body} return 5; }}"
    plugins.skeleton(tmp_path / "odd.so", "table.put = (void*)put", put)
    status, breaches = plugins.check_plugin(tmp_path, "odd://", "--only", UNAFFECTED, *words)
    assert status == 1
    assert breaches[UNAFFECTED].endswith(f"came:     {came}")


def test_what_a_plugin_prints_goes_to_standard_error_even_if_it_then_crashes(tmp_path):
    put = 'static int put() { printf("got here"); return raise(SIGTERM); }'
    plugins.skeleton(tmp_path / "odd.so", "table.put = (void*)put", put)
    words = ["--plugin-dir", tmp_path, "--out", "json", "--only", UNAFFECTED]
    done = jobcache("check-plugin", "odd://", *words)
    assert done.stderr == "got here"
    assert json.loads(done.stdout)["promise"] == UNAFFECTED


def test_the_check_stops_at_a_store_that_cannot_be_emptied(tmp_path):
    functions = f"""
        static int put() {{ return fclose(fopen("{tmp_path}/used", "w")); }}
        static int scan(void* s, jobcache_call* call) {{
          if (access("{tmp_path}/used", F_OK) == 0) call->job(call, (jobcache_bytes){{"j", 1}}, 1);
          return 0;
        }}
    """
    changes = "table.put = (void*)put, table.scan = (void*)scan"
    plugins.skeleton(tmp_path / "odd.so", changes, functions)
    done = jobcache("check-plugin", "--plugin-dir", tmp_path, "odd://")
    assert done.returncode == 1
    assert "BROKEN  erasing every job empties the store" in done.stdout
    assert re.search(r"0 kept, 2 broken, \d+ not tried", done.stdout)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["nosuch://"], "unknown URL scheme 'nosuch'"),
        (["file://relative"], "three slashes"),
        (["jsonl://relative"], "three slashes"),
        (["file://{folder}/jobs", "--only", "flying"], "no promise has the words 'flying'"),
        (["file://{folder}/jobs", "--only", "erase", "--only", "flying"], "the words 'flying'"),
        (["file://{folder}/jobs", "--timeout", "0"], "--timeout"),
    ],
)
def test_wrong_use_is_named_and_creates_nothing(tmp_path, words, cause):
    done = jobcache("check-plugin", *(word.format(folder=tmp_path) for word in words))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert os.listdir(tmp_path) == []
