"""status and wait as JUnit XML."""

from xml.etree import ElementTree

import pytest

from support.stories import state


def suites(done):
    """For each suite, how each test ended."""
    found = {}
    for suite in ElementTree.fromstring(done.stdout):
        tests = {test.get("name"): test[0].tag if len(test) else "passed" for test in suite}
        endings = list(tests.values())
        counts = [len(endings), *map(endings.count, ["failure", "error", "skipped"])]
        assert [int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")] == counts
        found[suite.get("name")] = tests
    return found


def junit(master, *words):
    done = master.command(*words, "--out=junit")
    assert done.returncode == master.command(*words).returncode
    return suites(done)


@pytest.mark.parametrize("words", ["status", "wait --timeout=0 --returns"])
def test_each_minion_is_a_test_and_a_missing_one_is_an_error(master, words):
    master.publish("j", ["good", "bad", "gone", "lab", "twice"], "state.apply")
    for minion in ("good", "twice"):
        master.answer("j", minion, state("x"))
    master.answer("j", "twice", state("y"))
    master.answer("j", "bad", state("nginx", False, {"stderr": "line 3"}, "no unit"), 2)
    words = [*words.split(), "j", "--ignore=lab"]
    tests = dict(good="passed", bad="failure", gone="error", lab="skipped", twice="failure")
    assert junit(master, *words) == {"j state.apply": {"(verdict)": "error"} | tests}
    root = ElementTree.fromstring(master.command(*words, "--out=junit").stdout)
    failure = root.find(".//failure")
    assert failure.get("message") == "failed: nginx"
    assert failure.text == "nginx (file.managed): no unit\nstderr: line 3\n"


def test_diffs_are_left_out_unless_asked_for(master):
    changes = {"diff": "+unknown-secret", "ret": {"a": {"diff": "+unknown-secret"}}}
    master.run("j", {"a": state("x", False, changes)}, "state.apply")
    assert "unknown-secret" not in master.command("status", "j", "--out=junit").stdout
    assert "unknown-secret" in master.command("status", "j", "--out=junit", "--diffs").stdout


def test_a_pending_change_does_not_pass_and_changes_can_fail(master):
    master.run("j", {"a": state("x", None), "b": state("x", True, {"k": 1})}, "state.apply")
    (tests,) = junit(master, "status", "j").values()
    assert tests == {"(verdict)": "passed", "a": "skipped", "b": "passed"}
    (tests,) = junit(master, "status", "j", "--fail-on-changes").values()
    assert set(tests.values()) == {"failure"}


def test_each_step_of_a_run_is_a_suite(orchestrated):
    whole, *steps = junit(orchestrated, "status", "one", "--run").items()
    assert whole[1]["(verdict)"] == "error" and "a" not in whole[1]
    assert dict(steps) == {
        "one prepare": {"(verdict)": "failure", "a": "passed", "b": "failure"},
        "two deploy": {"(verdict)": "error", "a": "passed", "c": "error"},
    }


def test_the_verdict_is_an_error_where_no_minion_is_to_blame(master):
    master.run("j", {"a": True})
    master.answer("stray", "a")
    for words in ("status nothing", "status stray", "wait j --settle=1h --timeout=0"):
        (tests,) = junit(master, *words.split()).values()
        assert tests["(verdict)"] == "error", words


def test_nothing_passes_beside_damage_or_an_outage(damaged, cut_off):
    done = [damaged("summary").command("status", "j", "--out=junit")]
    done += [cut_off("status", jid, "--out=junit") for jid in ("j", "elsewhere")]
    assert [each.returncode for each in done] == [3, 5, 5]
    for each in done:
        (tests,) = suites(each).values()
        assert tests["(verdict)"] == "error" and "passed" not in tests.values()


def test_any_bytes_make_valid_xml_and_stay_text(master, hostile):
    master.publish("j", [hostile], hostile)
    master.answer("j", hostile, hostile.encode() + bytes(range(256)) + "é".encode() * 5000, 1)
    root = ElementTree.fromstring(master.command("status", "j", "--out=junit").stdout)
    as_text = hostile.replace("\x01\x1b\uffff", r"\x01\x1b\uffff")
    assert {each.tag for each in root.iter()} == {"testsuites", "testsuite", "testcase", "failure"}
    test = root[0][1]
    assert test.get("name") == as_text and test[0].text.startswith(as_text)
    assert test[0].text.endswith("é…")
