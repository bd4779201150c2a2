import pytest

from support.stories import objects, state

FINE, BROKEN = state("a"), state("a") | state("b", result=False)
SEVERAL = {"fun": ["test.ping", "cmd.run"], "return": {"test.ping": True, "cmd.run": ""}}
ORDERED = SEVERAL | {"return": [True, ""]}


def runner(fun, value, success=True):
    return {"fun": fun, "tgt": "m", "return": {"fun": fun, "return": value, "success": success}}


def orchestration(states, retcode):
    value = {"data": {"master1": states}, "outputter": "highstate", "retcode": retcode}
    return runner("runner.state.orchestrate", value)


SUCCESSES = {
    "true": {"return": True, "retcode": 0, "success": True},
    "false with retcode 0": {"return": False, "retcode": 0, "success": True},
    "empty text": {"return": "", "retcode": 0, "success": True},
    "empty map": {"return": {}, "retcode": 0, "success": True},
    "nil": {"return": None, "retcode": 0},
    "retcode 0 as text": {"return": "x", "retcode": "0"},
    "a retcode of False": {"return": "x", "retcode": False},
    "salt-ssh": {"fun": "test.ping", "return": True},
    "nothing but a value": {"return": "x"},
    "states": {"fun": "state.apply", "return": FINE, "retcode": 0},
    "states under test=True": {"fun": "state.apply", "return": state("a", None), "retcode": 0},
    "a list of states' names": {"fun": "state.show_states", "return": ["a", "b"], "retcode": 0},
    "several functions": SEVERAL | {"retcode": {"test.ping": 0, "cmd.run": 0}},
    "several in order": ORDERED | {"retcode": [0, 0], "success": [True, True]},
    "runner": runner("runner.manage.down", []),
    "wheel": runner("wheel.key.list_all", {"minions": []}),
    "orchestration": orchestration(FINE, 0),
}
FAILURES = {
    "exit 3 with output": {"return": "failing", "retcode": 3, "success": False},
    "retcode alone": {"return": "failing", "retcode": 3, "success": True},
    "success alone": {"return": "'no.such' is not available.", "success": False},
    "a retcode as text": {"return": "failing", "retcode": "1", "success": True},
    "a retcode of True": {"return": "failing", "retcode": True, "success": True},
    "killed by a signal": {"return": "", "retcode": -9},
    "a state, with retcode 0": {"fun": "state.apply", "return": BROKEN, "retcode": 0},
    "a state, over salt-ssh": {"fun": "state.apply", "return": BROKEN},
    "rendering": {"fun": "state.apply", "return": ["Rendering SLS failed"], "retcode": 1},
    "rendering, over salt-ssh": {"fun": "state.apply", "return": ["Rendering SLS failed"]},
    "one of several by retcode": SEVERAL | {"retcode": {"test.ping": 0, "cmd.run": 1}},
    "one of several by success": SEVERAL | {"success": {"test.ping": True, "cmd.run": False}},
    "one of several in order": ORDERED | {"retcode": [0, 1], "success": [True, False]},
    "states among several": {"fun": ["state.apply"], "return": {"state.apply": BROKEN}},
    "runner": runner("runner.salt.cmd", "Exception occurred", success=False),
    "orchestration": orchestration(BROKEN, 1),
}


@pytest.mark.parametrize("shapes, outcome", [(SUCCESSES, "succeeded"), (FAILURES, "failed")])
def test_every_shape_of_return_has_the_right_outcome(master, shapes, outcome):
    for name, fields in shapes.items():
        master.cache.save_return({"jid": name, "id": "m"} | fields)
    rows = master.cache.status(*shapes)
    assert [row["jid"] for row in rows if row[outcome] != ["m"]] == []


def verdict(master, *words):
    done = master.command("status", *words, "--out", "json")
    rows = objects(done.stdout)
    assert done.returncode == max(row["exit_status"] for row in rows)
    return done.returncode, *rows


def test_missing_outranks_failed_which_outranks_success(master):
    master.publish("j", ["c", "b", "a"])
    master.answer("j", "a")
    master.answer("j", "b", "no", 3)
    code, row = verdict(master, "j")
    assert (code, row["state"]) == (3, "incomplete")
    lists = [row[name] for name in ("expected", "succeeded", "failed", "missing")]
    assert lists == [["a", "b", "c"], ["a"], ["b"], ["c"]]
    master.answer("j", "c")
    assert verdict(master, "j")[0] == 1
    master.run("k", {"a": True})
    assert verdict(master, "k")[0] == 0
    assert verdict(master, "k", "j", "k")[0] == 1


def test_an_unexpected_minion_does_not_hide_a_missing_one_in_the_table_of_jobs(master):
    master.publish("j", ["a", "b"])
    master.answer("j", "a")
    master.answer("j", "stranger")
    assert " 2/3" in master.command("jobs").stdout


def test_python_takes_jids_and_minions_one_by_one_or_in_lists(master):
    master.run("j", {"a": True, "b": True})
    master.run("k", {"a": True})
    assert master.cache.status(["j", "k"]) == master.cache.status("j", "k")
    assert master.cache.wait(["j"], "k") == master.cache.status("j", "k")
    assert [row["minion"] for row in master.cache.returns("j", ["b"])] == ["b"]


def test_a_name_that_the_master_dropped_from_a_list_is_missing(master):
    master.run("j", {"a": True}, tgt=["a", "typo"], tgt_type="list")
    code, row = verdict(master, "j")
    assert (code, row["missing"]) == (3, ["typo"])
    code, row = verdict(master, "j", "--ignore", "x,ty*")
    assert (code, row["expected"], row["ignored"]) == (0, ["a"], ["typo"])


def test_an_unknown_list_of_minions_is_said_and_is_green_only_with_expect(master):
    master.answer("j", "a")
    code, row = verdict(master, "j")
    assert (code, row["expected_known"], row["succeeded"]) == (3, False, ["a"])
    assert "not known which minions" in master.command("status", "j").stdout
    assert verdict(master, "j", "--ignore", "*")[0] == 3
    assert verdict(master, "j", "--expect", "a")[0] == 0
    assert verdict(master, "j", "--expect", "a,b")[1]["missing"] == ["b"]


def test_an_expected_minion_need_answer_in_only_one_slice_of_a_batch(master):
    master.run("slice1", {"a": True})
    master.run("slice2", {"b": True})
    assert verdict(master, "slice1", "slice2", "--expect", "a,b")[0] == 0
    code, *rows = verdict(master, "slice1", "slice2", "--expect", "a,b", "--expect", "asleep")
    assert (code, [row["missing"] for row in rows]) == (3, [["asleep"], ["asleep"]])


def test_a_failure_counts_even_from_a_minion_that_was_not_expected(master):
    master.run("j", {"a": True})
    master.answer("j", "surprise", "no", 1)
    code, row = verdict(master, "j")
    assert (code, row["expected"], row["failed"]) == (1, ["a"], ["surprise"])


def test_a_syndic_is_replaced_by_the_minions_that_it_reports(master):
    master.publish("j", ["syndic1"])
    assert verdict(master, "j")[1]["missing"] == ["syndic1"]
    master.cache.save_minions("j", ["a"], syndic="syndic1")
    master.answer("j", "a")
    assert verdict(master, "j")[0] == 0


def test_a_reused_jid_shows_its_conflict(master):
    master.run("j", {"a": True})
    master.run("j", {"a": "else"}, "cmd.run")
    code, row = verdict(master, "j")
    assert (code, row["reused"], row["conflicting"], row["failed"]) == (1, True, ["a"], [])
    assert "published again" in master.command("status", "j").stdout
    assert "conflict" in master.command("jobs").stdout


def test_a_nocache_job_says_so_and_is_never_green_nor_active(master):
    master.cache.set_nocache("j")
    master.run("j", {"a": True})
    assert verdict(master, "j", "--ignore", "a")[0] == 3
    for command in ("status", "wait", "show", "summary"):
        assert "returns are not kept" in master.command(command, "j").stdout
    assert master.cache.active() == master.cache.latest() == []


def test_a_jid_that_is_only_reserved_is_unknown_and_spoils_no_other_answer(master):
    master.run("j", {"a": True})
    reserved = master.cache.new_jid()
    code, unknown, known = verdict(master, reserved, "j", "--expect", "a")
    assert (code, unknown["state"], known["state"]) == (4, "unknown", "succeeded")
    assert [row["jid"] for row in master.cache.jobs(all=True)] == ["j"]


def test_the_table_names_every_failed_and_missing_minion_but_only_counts_the_rest(master):
    minions = [f"minion{number:04}" for number in range(1200)]
    master.run("j", dict.fromkeys(minions[100:], True))
    master.cache.save_minions("j", minions)
    lines = master.command("status", "j").stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert lines[1].split()[:2] == ["succeeded", "1,100"] and lines[1].endswith(" more")
    assert " ".join(lines[2:]).split() == ["missing", "100", *minions[:100]]
