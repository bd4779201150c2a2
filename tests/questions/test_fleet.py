"""minions, states, history, diff and jobs --grep."""

import random
import subprocess
import tarfile

import msgpack
import pytest

from support.command import output_of
from support.highstates import TREES, highstate
from support.paths import DATA, ROOT
from support.stories import Master, a_return, iso, objects, state

BUSY = ['The function "state.apply" is running as PID 7 and was started at noon with jid 1']
ARGUMENTS = {"highstate": [], "refused": [], "broken": [], "sls": ["web"], "dry": ["test=True"]}
ENDINGS = {"ok": True, "changed": True, "failed": False, "pending": None}


def states_of(endings, duration=1.0):
    found = {}
    for name, ending in endings.items():
        changes = {"diff": f"+{name}", "pid": duration} if ending in ("changed", "pending") else {}
        found |= state(name, ENDINGS[ending], changes, f"{name} is {ending}", duration)
    return {key: fields | {"__sls__": "web"} for key, fields in found.items()}


class Model:
    """A random fleet in memory, and the same in a store."""

    def __init__(self, master, seed):
        rng = random.Random(seed)
        self.runs = {f"m{number}": [] for number in range(8)}  # Newest first.
        for number in range(90):
            kind = rng.choice(["highstate"] * 5 + ["ping"] * 8 + list(ARGUMENTS))
            jid, targets = f"job{number}", rng.sample(list(self.runs), 6)
            fun = "test.ping" if kind == "ping" else "state.apply"
            master.publish(jid, targets, fun, arg=ARGUMENTS.get(kind, []))
            for minion in targets:
                if minion == "m0" or (minion == "m1" and number > 60) or rng.random() < 0.1:
                    continue
                endings, duration = self.draw(rng, kind, minion), rng.randrange(100)
                value = {"refused": BUSY, "broken": ["Rendering failed"], "ping": True}
                master.answer(jid, minion, value.get(kind) or states_of(endings, duration))
                if kind not in ("ping", "refused"):
                    run = dict(jid=jid, time=iso(master.now), kind=kind, duration=duration)
                    self.runs[minion].insert(0, run | {"states": endings})

    @staticmethod
    def draw(rng, kind, minion):
        if kind == "broken":
            return {}
        # Some runs have more changes and failures than a summary names.
        names = [f"s{number}" for number in range(140 if minion == "m7" else 5)]
        names = [name for name in names if rng.random() < (0.5 if kind == "sls" else 0.95)]
        choices = ["ok", "pending"] if kind == "dry" else ["ok", "failed"] + ["changed"] * 3
        if minion == "m7" and kind != "dry":
            choices += ["failed"] * 4
        return {name: rng.choice(choices) for name in names or ["s0"]}

    def real(self, minion):
        return [run for run in self.runs[minion] if run["kind"] != "dry"]


def check(cache, model):
    for minion in model.runs:
        runs = model.real(minion)
        assert [row["jid"] for row in cache.history(minion, limit=0)] == [r["jid"] for r in runs]
        assert [(row["jid"], row["result"]) for row in cache.history(minion, state="s[1]")] == [
            (run["jid"], run["states"]["s1"])
            for run in runs
            if run["states"].get("s1") in ("changed", "failed")
        ]
        listed = [run for run in runs if run["states"]]
        for new, old in zip(listed[:3], listed[1:]):
            differing = {name for name, _ in old["states"].items() ^ new["states"].items()}
            assert {row["id"] for row in cache.diff(minion, old["jid"], new["jid"])} == differing


def test_every_backend_gives_the_history_and_the_differences_of_the_model(url):
    master = Master(url)
    check(master.cache, Model(master, 0))


def test_a_plugin_of_the_first_abi_keeps_highstates_whole_and_answers_too(tmp_path):
    source = (ROOT / "plugins/templates/store.c").read_text()
    source = source.replace("call->guarded_kinds", "0").replace(".guards_kinds = 1,", "")
    (tmp_path / "first.c").write_text(source)
    words = ("-shared", "-fPIC", f"-I{ROOT}/tests/plugins/abi-1", "first.c", "-lsqlite3")
    output_of("cc", *words, "-o", "first.so", cwd=tmp_path)
    master = Master(f"first://{tmp_path}/jobs.db", plugin_dirs=[str(tmp_path)])
    check(master.cache, Model(master, 0))

    loads = [highstate(tree, 0, run, f"{tree}{run}") for tree in TREES for run in range(3)]
    master.cache.save_returns(loads)
    master.cache.expire(keep="1d")
    for load in loads:
        (found,) = master.cache.returns(load["jid"])
        assert msgpack.packb(found["return"]) == msgpack.packb(load["return"])
    assert len(master.cache.diff(loads[0]["id"], "web0", "web1")) > 250

    def answers():
        return master.cache.states(failing=True), master.cache.minions()

    master.now += 7200
    before = answers()
    master.cache.expire(keep="1s")
    assert master.cache.jobs() == [] and before[0] and answers() == before


def test_a_store_of_format_1_answers_as_its_copy_does(tmp_path):
    with tarfile.open(DATA / "cases-format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old")
    asked = 0
    for number, folder in enumerate(sorted({log.parent for log in tmp_path.rglob("*.log")})):
        old, new = Master(f"file://{folder}", 2**32), Master(f"file://{tmp_path}/{number}", 2**32)
        (tmp_path / "lines").write_text("\n".join(old.cache.export()))
        new.cache.import_(str(tmp_path / "lines"))
        for flag in ("failing", "pending", "flapping", "slowest"):
            rows = old.cache.states(**{flag: True})
            assert rows == new.cache.states(**{flag: True})
            asked += len(rows)
        for row in old.cache.minions():
            runs = [[run["jid"] for run in one.cache.history(row["minion"])] for one in (old, new)]
            assert runs[0] == runs[1]
    assert asked > 0


def test_the_slowest_go_by_their_median(master):
    durations = {"steady": [50, 60, 70], "once": [1, 2, 9000], "old": ["80.5 ms"] * 3}
    for run in range(3):
        value = {}
        for name, each in durations.items():
            value |= state(name, duration=each[run])
        master.run(f"job{run}", {"a": value}, "state.apply")
    rows = master.cache.states(slowest=True)
    assert [(r["id"], r["duration"]) for r in rows] == [("old", 80.5), ("steady", 60), ("once", 2)]
    assert master.cache.states(slowest=True, since=iso(master.now), limit=1)[0]["id"] == "once"
    assert master.cache.states(slowest=True, minion="b") == []


def test_what_is_no_missed_job_and_no_minion(master):
    master.run("job", {"a": True})
    master.publish("probe", ["a"], "saltutil.find_job")
    master.run_runner("runner", "runner.manage.up")
    master.cache.save_return(a_return("nightly", "b", schedule="s", tgt="b", tgt_type="glob"))
    master.publish("typo", [], tgt=["c"], tgt_type="list")
    assert [(row["minion"], row["silent"]) for row in master.cache.minions()] == [
        ("a", False),
        ("b", False),
    ]
    master.now += 7200
    assert len(master.cache.minions(silent=True, silent_after="1h")) == 2


def test_a_run_dated_in_the_future_hides_no_failure(master):
    master.now += 86400
    for number in range(9):
        master.run(f"ahead{number}", {"a": state("x")}, "state.apply")
    master.now -= 86400
    master.run("now", {"a": state("x", False)}, "state.apply")
    assert [row["jid"] for row in master.cache.states(failing=True)] == ["now"]


def test_the_tables_tell_what_went_wrong(master):
    for jid, endings in {
        "good": {"conf": "changed", "gone": "ok"},
        "bad": {"conf": "failed", "gone": "ok"},
        "worse": {"conf": "failed", "new\x1b": "ok"},
    }.items():
        master.run(jid, {"a": states_of(endings, 1234.5), "b": ["No top file"]}, "state.apply")
    rows = objects(master.command("diff", "a", "--out", "json").stdout)
    assert [(row["id"], row["difference"]) for row in rows] == [
        ("conf", "ended"),
        ("new\x1b", "added"),
        ("gone", "not run"),
    ]
    for words, expected in {
        "diff a": "changed -> failed",
        "states --failing": "bad        conf is failed",
        "states --slowest": "1,235 ms",
        "history a": "worse",
        "history a --state /etc/conf": "+conf",
        "minions": "failed",
        "show good a": "in web  1,235 ms",
    }.items():
        done = master.command(*words.split())
        assert done.returncode == 0 and expected in done.stdout and "\x1b" not in done.stdout
    assert "No top file" in master.command("states", "--failing").stdout
    wrong = ["states", "states --failing --slowest", "diff a good", "diff b", "diff a good nil"]
    assert [master.command(*words.split()).returncode for words in wrong] == [2, 2, 2, 3, 4]


def test_grep_searches_arguments_and_returns(master):
    master.run("short", {"a": True}, arg=[{"name": "a needle"}])
    master.run("long", {"a": True}, arg=["x" * 3000 + "needle"])
    master.run("none", {"needle": True})
    master.run("value", {f"m{n:03}": {"k": [n == 149 and "needles", 4711]} for n in range(150)})
    assert [job["jid"] for job in master.cache.jobs(grep="needle")] == ["value", "long", "short"]
    first, second = master.cache.jobs(grep="needle", limit=2)
    assert master.cache.jobs(grep="needle", cursor=second["cursor"])[0]["jid"] == "short"
    assert master.command("jobs", "--grep", "471").stdout.split()[0] == first["jid"]


def test_promtool_accepts_the_gauges(master):
    master.run("job", {'a"\\\n': state("x", False), "b": state("x")}, "state.apply")
    master.publish("ping", ["c"])
    text = master.command("minions", "--out", "prometheus").stdout
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    series = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    counts = [series[f"jobcache_minions{name}"] for name in ("", "_failing", "_silent", "_pending")]
    assert counts == ["3", "1", "1", "0"]


@pytest.mark.parametrize("scheduled", [False, True])
@pytest.mark.parametrize("fewer", ["exclude=db", {"__kwarg__": True, "whitelist": ["web"]}])
def test_leaving_a_failed_state_out_does_not_clear_it(master, fewer, scheduled):
    jids = (f"job{number}" for number in range(9))

    def failing_after(arguments, **endings):
        jid, fields = next(jids), {"fun": "state.apply", "fun_args": arguments}
        if scheduled:
            master.now += 1
            fields |= {"schedule": "hourly", "tgt": "a"}
        else:
            master.publish(jid, ["a"], "state.apply", arg=arguments)
        master.answer(jid, "a", states_of(endings), **fields)
        states = [row["id"] for row in master.cache.states(failing=True)]
        return len(master.cache.minions(failed=True)), states

    assert failing_after([fewer], web="failed") == (1, ["web"])
    assert failing_after([fewer], web="ok") == (0, [])
    assert failing_after([], web="ok", db="failed") == (1, ["db"])
    assert failing_after([fewer], web="ok") == (1, ["db"])
    assert failing_after([fewer], web="ok") == (1, ["db"])
    assert failing_after([{"exclude": []}], web="ok") == (0, [])
