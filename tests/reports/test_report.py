"""What `jobcache report` says, and how much."""

import html
import re
import time

import pytest

from support.stories import run_command, state

LIMIT = 5_000_000


class Page:
    def __init__(self, done):
        self.status, self.source = done.returncode, done.stdout
        self.verdict = self.text("<h1>(.*?)</h1>")
        self.tone = self.text("<header class='(.*?)'")
        self.has_green = "<div class='unproven'>" not in self.source

    def text(self, pattern):
        markup = re.search(pattern, self.source, re.S)[1]
        return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())

    def __getitem__(self, section):
        return self.text(f"<section id='{section}'>(.*?)</section>")


def report(master, *words):
    return Page(master.command("report", *words))


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text)


def test_a_job_shows_causes_before_consequences_then_the_missing_and_the_diffs(master):
    diff = state("conf", changes={"diff": "-old\n+new\n"})
    follows = state("service", False, comment="One or more requisite failed: web.check")
    master.publish("j", list("abcdef"), "state.apply")
    for minion in "ab":
        output = {"stderr": "bad directive", "pid": ord(minion)}
        master.answer("j", minion, diff | follows | state("check", False, output, "exit 1"), 2)
    master.answer("j", "c", follows, 2)
    master.answer("j", "d", ["Rendering failed"], 1)
    master.now += 2.5
    master.answer("j", "e", diff)
    page = report(master, "j", "--diffs")
    assert (page.status, page.verdict) == (3, "Incomplete: 1 of 6 minions missing, 4 failed")
    causes = ["check", "2 minions", "a b bad directive exit 1", "Rendering failed", "service"]
    assert in_order(page["causes"], *causes, "3 minions", "a b c")
    assert page["out"].endswith(" f") and "a,b,c,d,f state.apply" in page["retry"]
    assert in_order(page["changes"], "3 minions", "a b On a : -old +new", "e -old +new")
    assert in_order(page["timeline"], "the last after 2.5s", "1 succeeded 4 failed")
    assert "+new" not in report(master, "j").source


def test_a_state_named_after_its_minion_is_one_cause_and_keeps_its_output(master):
    runs = {name: state(f"key-{name}", False, {"stderr": "denied"}) for name in ("a", "b")}
    master.run("j", runs, "state.apply")
    assert in_order(report(master, "j")["causes"], "key-<minion>", "2 minions", "a b denied")


@pytest.mark.parametrize("words, section", [(["j"], "causes"), ([], "failing")])
class TestCauses:
    def test_a_state_with_names_counts_a_minion_once_and_shows_them(self, master, words, section):
        fields = {"result": False, "changes": {}, "__id__": "users"}
        run = {
            f"user_|-users_|-{name}_|-present": fields | {"name": name, "comment": f"no {name}"}
            for name in ("ann", "bob", "cy")
        }
        master.run("j", dict.fromkeys(["m1", "m2"], run), "state.apply")
        text = report(master, *words)[section]
        assert text.count("user.present") == 1 and "2 minions Names: ann bob cy m1 m2" in text

    def test_errors_are_one_cause_if_only_a_pid_differs(self, master, words, section):
        errors = {"a": "locked by 4411", "b": "locked by 5522", "c": "no such package"}
        runs = {name: state("pkg", False, {"stderr": text}) for name, text in errors.items()}
        master.run("j", runs, "state.apply")
        own = "a b On a : locked by 4411" if words else "a locked by 4411 b locked by 5522"
        parts = ["2 minions", own, "1 minion", "c no such package"]
        assert in_order(report(master, *words)[section], *parts)

    def test_the_end_of_a_long_error_is_kept(self, master, words, section):
        long = {"stdout": "noise\n" * 9000, "stderr": "warning\n" * 9000 + "the real error"}
        master.run("j", {"a": state("make", False, long, "Command run")}, "state.apply")
        assert in_order(report(master, *words)[section], "the real error", "Command run")

    def test_ignored_minions_leave_no_trace(self, master, words, section):
        master.now = time.time() - 60
        master.run("j", {"a": state("x"), "lab": state("x", False, comment="oops")}, "state.apply")
        page = report(master, *words, "--ignore", "lab*")
        assert (page.status, page.tone) == (0, "ok") and "oops" not in page.source


def test_other_results_are_grouped_and_the_exit_status_is_that_of_status(master):
    master.run("good", {"a": "3.0.15", "b": "3.0.15", "c": "3.0.11"}, "pkg.version")
    page = report(master, "good")
    assert (page.status, page.tone, page.verdict) == (0, "ok", "Succeeded on 3 minions")
    assert page.has_green and "3.0.15 2 minions a b 3.0.11 1 minion c" in page["results"]
    master.answer("good", "c", "differs")
    page = report(master, "good")
    assert (page.status, page.tone) == (1, "failed") and "differ" in page["causes"]
    master.answer("stray", "a")
    page = report(master, "stray")
    assert (page.status, page.verdict) == (3, "Incomplete: the outcome is not known")


def test_a_run_is_judged_whole_from_any_of_its_jobs(orchestrated):
    page = report(orchestrated, "one", "--run", "--diffs")
    assert (page.status, page.tone) == (3, "missing") and page["out"].endswith(" c")
    assert in_order(page["causes"], "step prepare", "b no disk")
    assert in_order(page["steps"], "prepare failed", "deploy incomplete")
    assert in_order(page["changes"], "step deploy", "+more")


def test_an_orchestration_counts_no_master_and_puts_a_step_before_what_required_it(master):
    master.publish("orch", None, "runner.state.orchestrate", id="master1", tgt="master1")
    master.run("one", {"a": state("x"), "b": state("x", False)}, "state.sls")
    failed = {"result": False, "changes": {}}
    steps = {
        "salt_|-two_|-two_|-state": failed | {"__jid__": "one", "comment": "Run failed"},
        "salt_|-three_|-three_|-state": failed | {"comment": "One or more requisite failed: two"},
    }
    master.run_runner("orch", "runner.state.orchestrate", {"data": {"m": steps}, "retcode": 1})
    page = report(master, "orch", "--run")
    assert (page.status, page.verdict) == (1, "Failed on 1 of 2 minions")
    assert in_order(page["causes"], "step two", "Run failed", "requisite failed")


def test_a_job_whose_minions_are_all_ignored_did_not_run_on_the_master(master):
    master.run("j", {"a": True})
    assert report(master, "j", "--ignore", "*").verdict == "Succeeded on 0 minions"


def test_a_batch_shows_its_slices_and_not_its_ping(master):
    master.run("ping", {"a": True, "b": True})
    for minion in "ab":
        master.run(minion, {minion: "done"}, "cmd.run", tgt=[minion], tgt_type="list")
    page = report(master, "a", "--run")
    assert page.status == 0 and "done 2 minions" in page["results"]
    assert "Slices" in page["steps"] and "2 succeeded" in page["timeline"]


def test_a_dry_run_is_called_one_and_is_not_green(master):
    master.run("j", {"a": state("x", None), "b": state("x")}, "state.apply", arg=["test=True"])
    page = report(master, "j")
    assert (page.status, page.verdict) == (0, "Dry run. 1 of 2 minions would change")
    assert not page.has_green


def test_one_dry_minion_does_not_make_a_deploy_a_dry_run(master):
    master.publish("j", ["a", "b"], "state.apply")
    master.answer("j", "a", state("x", changes={"diff": "+1"}))
    master.answer("j", "b", state("x", None), fun_args=["test=True"])
    page = report(master, "j")
    assert page.verdict == "Succeeded on 2 minions"
    assert "applies nothing, on 1 minion" in page.text("<div id='notes'>(.*?)</div>")


def test_the_fleet_shows_what_the_questions_answer(master):
    master.now = time.time() - 3 * 3600 - 60
    for number in range(3):
        master.now += 3600
        master.publish(f"j{number}", ["bad", "dead", "drifts", "flaps", "torn"], "state.apply")
        master.answer(f"j{number}", "bad", state("nginx", number == 0, comment="no unit"))
        master.answer(f"j{number}", "drifts", state("motd", duration=2500))
        master.answer(f"j{number}", "flaps", state("clock", changes={"set": number}))
        master.answer(f"j{number}", "torn", ["Rendering failed"], 1)
    master.run("dry", {"drifts": state("motd", None)}, "state.apply", arg=["test=True"])
    page = report(master)
    assert (page.status, page.verdict) == (0, "5 minions: 2 failing, 1 silent, 1 drifted")
    assert in_order(page["failing"], "highstate", "torn Rendering failed", "in job j0")
    assert in_order(page["failing"], "nginx", "bad no unit First on bad", "in job j1")
    assert "dead never 3" in page["silent"]
    assert "motd" in page["drifted"] and "clock" in page["flapping"]
    assert in_order(page["slowest"], "motd", "2,500 ms", "clock")
    assert page.text("</div><div class='tiles'>(.*?)<form") == "2 failing 1 silent 1 drifted 1 good"
    assert "5 silent" in report(master, "--silent-after=1s").verdict


def test_a_fleet_is_green_only_if_all_have_a_good_highstate_and_no_later_failure(master):
    master.now = time.time() - 60
    master.run("ping", {"a": True})
    assert report(master).tone == "idle"
    master.run("whole", {"a": state("x")}, "state.apply")
    assert report(master).tone == "ok"
    master.run("part", {"a": state("x", False)}, "state.apply", arg=["web"])
    assert report(master).tone == "failed"


@pytest.mark.parametrize(
    "words, column, minions", [("", "summary", 2), ("j", "summary", 2), ("j", "payload", 600)]
)
def test_damage_is_never_green(damaged, words, column, minions):
    page = report(damaged(column, minions), *words.split())
    assert (page.status, page.tone, page.has_green) == (3, "missing", False)
    assert "damage" in page.text("<div id='notes'>(.*?)</div>")


@pytest.mark.parametrize("words", ["", "j", "j --run"])
def test_an_answer_from_the_spool_is_never_green(cut_off, words):
    page = Page(cut_off("report", *words.split()))
    assert (page.status, page.has_green) == (5, False) and page.verdict.startswith("Partial")


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("nothing", 4, "'nothing'"),
        ("--run", 2, "--run needs a JID"),
        ("j --silent-after=1h", 2, "give no JID"),
        ("--out=json", 2, "--out takes html, not 'json'"),
    ],
)
def test_an_error_prints_no_page(master, words, status, message):
    master.run("j", {"a": True})
    done = master.command("report", *words.split())
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr


def test_a_store_that_was_never_written_is_no_empty_fleet(tmp_path):
    done = run_command("--url", f"file://{tmp_path}/typo", "report")
    assert done.returncode != 0 and not done.stdout


def test_5000_minions_that_all_differ_stay_under_the_limit_and_the_page_says_what_it_lacks(master):
    def states(number):
        text = f"{number}\n" + "<" * (7000 if number < 300 else 10)
        return state(f"f{number}", False, comment=text) | state(f"c{number}", True, {"diff": text})

    master.run("j", {f"{n}{'&' * 100}": states(n) for n in range(5000)}, "state.apply")
    job, fleet = report(master, "j"), report(master)
    assert job.verdict == "Failed on 5,000 of 5,000 minions"
    assert len(job.source.encode()) < LIMIT and len(fleet.source.encode()) < LIMIT
    for section in (job["causes"], job["changes"], fleet["failing"], fleet["minions"]):
        assert re.search(r"Left out: [\d,]+ more (cause|state|minion)s", section)
    shown = fleet["minions"].count("failing")
    left = re.search(r"Left out: (\S+)", fleet["minions"])[1]
    assert shown + int(left.replace(",", "")) == 5000
