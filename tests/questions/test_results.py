"""summary and show."""

import contextlib
import sqlite3

import msgpack

from support.stories import Master, objects, state


def groups(master, jid="j"):
    return [(row["outcome"], row["minions"], row["return"]) for row in master.cache.summary(jid)]


def test_summary_groups_identical_results_the_largest_first_and_the_missing_last(master):
    old, new = {"openssl": "3.0.11", "zlib": "1"}, {"openssl": "3.0.15", "zlib": "1"}
    master.run("j", {"a": old, "b": new, "c": dict(reversed(new.items()))}, "pkg.version")
    master.answer("j", "d", new, 1)
    master.cache.save_minions("j", ["x", "y", "z"])
    assert groups(master) == [
        ("succeeded", ["b", "c"], new),
        ("failed", ["d"], new),
        ("succeeded", ["a"], old),
        ("missing", ["x", "y", "z"], None),
    ]
    assert "\n2 succeeded  b c\n  openssl: 3.0.15\n" in master.command("summary", "j").stdout


def test_summary_tells_apart_values_that_only_look_alike(master):
    values = [1, 1.0, True, "1", b"1", [1], [[1]], [[], 1], [1, []], {}, [], None, "",
              {"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": "b"}, {"b": "a"}, [1, 2], [2, 1]]
    master.run("j", {f"m{number}": value for number, value in enumerate(values)})
    assert len(groups(master)) == len(values)


def test_state_runs_are_grouped_by_what_failed_or_changed_whatever_the_timings(master):
    def run(comment, duration, quiet):
        changed = state("conf", changes={"diff": str(duration)}, comment="updated", number=1)
        failed = state("svc", False, comment=comment, duration=duration, number=2)
        return state(quiet) | changed | failed

    values = {"a": run("no unit", 1, "p"), "b": run("no unit", 2, "q"), "c": run("masked", 1, "p")}
    master.run("j", values | {"d": state("p"), "e": state("q")}, "state.apply")
    first, quiet, other = master.cache.summary("j")
    assert (first["minions"], quiet["minions"], other["minions"]) == (["a", "b"], ["d", "e"], ["c"])
    assert [tuple(entry.values()) for entry in first["states"]] == [
        ("svc", "file.managed", "/etc/svc", "failed", "no unit"),
        ("conf", "file.managed", "/etc/conf", "changed", "updated"),
    ]
    assert (quiet["states"], quiet["return"]) == ([], None)


def test_state_runs_that_differ_only_by_the_minions_own_id_are_one_group(master):
    def run(word):
        return state(f"{word}.pem", changes={"diff": "+"}, comment=f"{word}: webbed {word}")

    values = {"web": run("web"), "web2": run("web2"), "web3": run("web33")}
    master.run("j", values | {"mail": run("mail"), "relay": run("mail")}, "state.apply")
    assert [
        (row["minions"], row["states"][0]["name"], row["states"][0]["comment"])
        for row in master.cache.summary("j")
    ] == [
        (["mail", "relay"], "/etc/mail.pem", "mail: webbed mail"),
        (["web", "web2"], "/etc/<minion>.pem", "<minion>: webbed <minion>"),
        (["web3"], "/etc/web33.pem", "web33: webbed web33"),
    ]


def test_the_summary_table_has_every_failure_but_only_a_few_changes(master):
    states = {}
    for number in range(20):
        states |= state(f"bad{number}", False) | state(f"new{number}", changes={"diff": "+"})
    master.run("j", {"a": states}, "state.apply")
    table = master.command("summary", "j").stdout
    assert (table.count("  failed   bad"), table.count("  changed  new")) == (20, 5)
    assert table.endswith("and 15 more changed\n")


def test_only_show_summary_and_wait_returns_read_payloads(fresh_url):
    master = Master(fresh_url("sqlite"))
    master.run("j", {"a": state("x"), "b": state("x", False)}, "state.apply")
    master.cache.save_minions("j", ["c"])
    master.cache.ask("follow")
    with contextlib.closing(sqlite3.connect(master.url.partition("://")[2])) as database, database:
        database.execute("UPDATE facts SET payload = x'00'")
    others = [["wait", "j", "--timeout=0"], ["jobs", "--minion=a"], ["stats"]]
    for words in ALL_COMMANDS + others:
        assert ("damaged" in master.command(*words).stderr) == (words in READERS), words


def test_beside_a_state_run_the_other_functions_of_a_job_still_count(master):
    values = {
        minion: {"state.apply": state("x", duration=ord(minion)), "test.echo": word}
        for minion, word in zip("abc", ["hi", "hi", "ho"])
    }
    master.run("j", values, ["state.apply", "test.echo"])
    assert groups(master) == [
        ("succeeded", ["a", "b"], {"test.echo": "hi"}),
        ("succeeded", ["c"], {"test.echo": "ho"}),
    ]


def test_a_result_that_was_not_kept_is_said_to_be_so(fresh_url):
    master = Master(fresh_url("file"), rules=[{"function": "cmd.run", "store": "outcome"}])
    master.run("j", {"a": "one", "b": "two"}, "cmd.run")
    (group,) = master.cache.summary("j")
    assert (group["count"], group["withheld"], group["return"]) == (2, "by-rule", None)
    for command in ("show", "summary"):
        assert "not kept" in master.command(command, "j").stdout


def test_show_prints_failed_minions_first_and_their_failed_states_first(master):
    changed = state("conf", changes={"diff": "-old\n+new\n"}, comment="updated", number=1)
    failed = state("svc", False, comment=["no such unit", "see the journal"], number=2)
    master.run("j", {"a": state("dir"), "b": state("dir") | changed | failed}, "state.apply")
    master.cache.save_minions("j", ["c"])
    done = master.command("show", "j")
    assert done.returncode == 0
    assert done.stdout.split("\n", 2)[2] == (
        "b  failed  states: 1 failed, 1 changed, 1 unchanged\n"
        "  failed   svc  file.managed /etc/svc  1 ms\n"
        "           no such unit\n"
        "           see the journal\n"
        "  changed  conf  file.managed /etc/conf  1 ms\n"
        "           updated\n"
        "             diff:\n"
        "               -old\n"
        "               +new\n"
        "  ok       dir  file.managed /etc/dir  1 ms\n"
        "\n"
        "a  succeeded  states: 0 failed, 0 changed, 1 unchanged\n"
        "  ok       dir  file.managed /etc/dir  1 ms\n"
        "\n"
        "missing  c\n"
    )


def test_show_fetches_named_minions_and_tells_of_one_that_has_not_returned(master):
    master.run("j", {"a": "first", "b": "second"})
    done = master.command("show", "j", "b", "b")
    assert (done.returncode, done.stdout.count("second"), "first" in done.stdout) == (0, 1, False)
    done = master.command("show", "j", "b", "c", "--out", "json")
    assert (done.returncode, [row["return"] for row in objects(done.stdout)]) == (3, ["second"])
    assert "no return from 'c'" in done.stderr


EVIL = "\x1b]0;x\x07\x1b[2J\r\x00\x9b\u202e"
READERS = [["show", "j"], ["summary", "j"], ["wait", "j", "--returns", "--timeout=0"]]
ALL_COMMANDS = [*READERS, ["status", "j"], ["jobs"], ["active"], ["latest"]]


def test_no_control_character_of_a_minion_reaches_the_terminal(master):
    run = state(EVIL, False, {EVIL: EVIL}, EVIL)
    master.run("j", {"a" + EVIL: {EVIL: [EVIL]}, "b": run}, EVIL, user=EVIL, tgt=EVIL, arg=[EVIL])
    master.cache.save_minions("j", ["c" + EVIL])
    for words in ALL_COMMANDS:
        for form in ("table", "json", "yaml"):
            done = master.command(*words, "--out", form)
            assert done.stdout and (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_json_is_valid_for_any_payload(master):
    deep = []
    for _ in range(400):
        deep = [deep]
    values = [float("nan"), float("-inf"), b"\xff\x00", 2**64 - 1, {1: 2, None: 3, (1,): 4}, deep,
              msgpack.ExtType(78, b"20240229T12:30:01.000005"), msgpack.ExtType(5, b"\xfe"),
              {"a_|-b_|-c_|-d": {"result": False, "comment": b"\xff", "changes": 7}},
              {"_|-_|-_|-": None}]
    minions = {b"\xfe%d" % number: value for number, value in enumerate(values)}
    master.run("j", minions, arg=values[:5], kwargs={"metadata": values[:5]})
    master.cache.save_minions("j", [b"\xff"])
    for words in ALL_COMMANDS:
        assert objects(master.command(*words, "--out", "json").stdout), words
        assert master.command(*words).stdout, words
    rows = objects(master.command("show", "j", "--out", "json").stdout)
    assert (len(rows), rows[3]["return"], rows[5]["return"]) == (len(values), 2**64 - 1, deep)
