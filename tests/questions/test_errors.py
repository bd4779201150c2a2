import pytest

import jobcache
from support.stories import Master, objects, run_command


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("status nothing", 4, "'nothing'"),
        ("show nothing", 4, "'nothing'"),
        ("show nothing a --out=json", 4, "'nothing'"),
        ("summary nothing", 4, "'nothing'"),
        ("summary nothing --out=json", 4, "'nothing'"),
        ("wait nothing --timeout=0", 4, "'nothing'"),
        ("status", 2, "JID"),
        ("status j --expect=a,,b", 2, "expected minion"),
        pytest.param("status " + "j" * 3000, 2, "jid", id="a long jid"),
        ("jobs --since=yesterday", 2, "--since: 'yesterday' is not a time; give an age such as 2h"),
        ("jobs --until=2026-02-30", 2, "--until: '2026-02-30' is not a time"),
        ("active --since=2026", 2, "--since: '2026' is not a time"),
        ("jobs --cursor=next", 2, "'next' is not a cursor"),
        ("jobs --metadata==x", 2, "KEY=GLOB"),
        ("jobs --limit=-1", 2, "--limit"),
        ("wait j --timeout=soon", 2, "--timeout"),
        ("latest --older-than=old", 2, "--older-than"),
    ],
)
def test_an_error_has_its_message_and_its_exit_status(master, words, status, message):
    master.run("j", {"a": True})
    done = master.command(*words.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_cursor_that_is_cut_or_altered_anywhere_is_refused(master):
    master.run("j", {"a": True})
    cursor = master.cache.jobs()[0]["cursor"]
    for at in range(1, len(cursor)):
        for wrong in (cursor[:at], cursor[:at] + "01"[cursor[at] == "0"] + cursor[at + 1:]):
            with pytest.raises(jobcache.InvalidError, match="not a cursor"):
                master.cache.jobs(cursor=wrong)


@pytest.mark.parametrize("question", "status wait active jobs latest summary returns".split())
def test_a_misspelt_argument_is_refused_by_name(master, question):
    with pytest.raises(jobcache.InvalidError, match="minoin"):
        master.cache.ask(question, minoin="a")


QUESTIONS = ["status j", "wait j --timeout=0", "show j", "show j a", "summary j", "active", "jobs",
             "jobs --minion=a", "latest"]


@pytest.fixture
def cut_off(tmp_path):
    """A master whose Redis is not running, and the command with that master's configuration."""
    url = f"redis+unix://{tmp_path}/redis.sock"
    (tmp_path / "master").write_text(f"cachedir: {tmp_path}\njobcache.url: {url}\n")
    return Master(url, cachedir=str(tmp_path)), lambda *words: run_command("-c", tmp_path, *words)


@pytest.mark.parametrize("words", QUESTIONS)
def test_an_outage_is_an_error_and_an_answer_from_the_spool_is_marked_partial(cut_off, words):
    master, command = cut_off
    done = command(*words.split(), "--out=json")
    assert (done.returncode, done.stdout) == (5, "") and done.stderr
    master.run("j", {"a": True})
    master.publish("k", ["a"])
    done = command(*words.split(), "--out=json")
    assert done.returncode == 5 and "partial" in done.stderr
    assert objects(done.stdout)[0]["jid"] in ("j", "k")


def test_in_an_outage_a_job_that_the_spool_lacks_is_not_called_unknown(cut_off):
    master, _ = cut_off
    master.run("j", {"a": True})
    rows = master.cache.status("j", "elsewhere")
    assert rows.partial and [row["state"] for row in rows] == ["unreachable"] * 2
