"""Importing JSON Lines as rawfile_json writes them, however the file was saved."""

import gzip
import json
import subprocess

import pytest
from support import replay
from support.command import clean_environment, jobcache
from support.moving import import_into, records_of, tally
from support.paths import COMMAND
from support.stories import a_return

JID = "20200301120000000001"
VALUES = {"web01": "caf\u00e9 \U0001f600 \u2028", "web02": {"$bytes": "its own key"}, "db01": 1.0}
LINES = [json.dumps(a_return(JID, *item), ensure_ascii=False) for item in VALUES.items()]
TEXT = "\n".join(LINES) + "\n"

SAVED = {
    "plain": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "blank lines": ("\n" + TEXT.replace("\n", "\n \t\n\n")).encode(),
    "no final newline": TEXT.rstrip().encode(),
    "joined files": b"".join(f"{line}\r\n".encode("utf-8-sig") for line in LINES),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": TEXT.rstrip().encode("utf-16-be"),
    "zeros after a crash": TEXT.replace("\n", "\n\0\0\0").encode(),
}


@pytest.fixture
def store(fresh_url):
    return fresh_url("file")


def saved(folder, content):
    path = folder / "events"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def results(url, jid=JID):
    return {id: found["return"] for id, found in replay.load_returner(url).get_jid(jid).items()}


@pytest.mark.parametrize("form", SAVED)
def test_plain_returns_are_read_however_they_were_saved(store, tmp_path, form):
    report = import_into(store, saved(tmp_path, SAVED[form]))
    assert (report["imported"], report["skipped"]) == (tally(1, 3), 0)
    assert repr(results(store)) == repr(dict(sorted(VALUES.items())))


def test_a_dash_reads_standard_input_and_the_counts_are_a_table(store):
    command = [COMMAND, "--url", store, "import", "-"]
    options = {"input": TEXT.encode(), "capture_output": True, "env": clean_environment()}
    done = subprocess.run(command, **options)
    assert [line.split() for line in done.stdout.decode().splitlines()] == [
        ["JOBS", "RETURNS", "EVENTS"],
        ["Imported", "1", "3", "0"],
        ["Already", "there", "0", "0", "0"],
        ["Skipped:", "0"],
    ]


def test_each_bad_line_is_reported_by_number_and_the_others_are_kept(store, tmp_path):
    bad = {
        LINES[0][:40].encode(): "not valid JSON",
        b"[1, 2]": "not a JSON object",
        b'{"hello": 1}': "it is no return",
        b'{"id": "a", "return": 1}': "no 'jid'",
        b'{"id": "a", "jid": "1"}': "no 'return'",
        b'{"id": "caf\xe9", "jid": "1", "return": 1}': "not UTF-8",
        b'{"id": "a", "jid": "1", "return": 1, "retcode": "1"}': "without quotes",
        b'{"tag": "a", "data": {}}': "is missing",
        b'{"tag": "a", "data": {"_stamp": "1/2/2024"}}': "but is '1/2/2024'",
        b'{"id": "a", "jid": "j", "return": 1, "_stamp": "1/2/2024"}': "but is '1/2/2024'",
        b'{"kind": "nocache", "jid": "1", "parts": "3"}': "'parts' must be a whole number",
        b'{"kind": "poem"}': "'kind' must be one of",
        b'{"kind": "nocache", "jid": "1", "time": "noon"}': "'time' must be",
        b'{"kind": "nocache", "jid": "1", "time": "9999-12-31T23:59:59-05:00"}': "'time' must be",
        b"[" * 5000: "nested too deeply",
    }
    content = b"\r\n".join([LINES[0].encode(), b"", *bad, LINES[1].encode()])
    report = import_into(store, saved(tmp_path, content), status=1)
    assert (report["imported"], report["skipped"]) == (tally(1, 2), len(bad))
    for number, (message, why) in enumerate(zip(report["stderr"].splitlines(), bad.values()), 3):
        assert f"line {number} of " in message and why in message


@pytest.mark.parametrize(
    "content, cure",
    [
        (gzip.compress(TEXT.encode()), "zcat"),
        (json.dumps(a_return(JID, "a"), indent=2), "jq -c ."),
        (json.dumps([a_return(JID, "a")], indent=2), "jq -c '.[]'"),
        (b"SQLite format 3\0", "sqlite:///"),
        ("hello", "line 1"),
    ],
    ids=["gzip", "indented", "array", "database", "text"],
)
def test_a_file_of_another_kind_is_refused_with_the_cure(store, tmp_path, content, cure):
    done = jobcache("--url", store, "import", saved(tmp_path, content))
    assert done.returncode == 2 and cure in done.stderr


def test_an_empty_input_as_a_failed_export_leaves_is_warned_of(store):
    assert "holds no jobs" in import_into(store, "-")["stderr"]


def test_returns_that_no_master_numbered_become_a_job_each_and_only_once(store, tmp_path):
    path = saved(tmp_path, "".join(json.dumps(a_return("req", "a", n)) + "\n" for n in range(3)))
    assert import_into(store, path)["imported"] == tally(3, 3)
    assert import_into(store, path)["already_there"] == tally(3, 3)
    jids = replay.load_returner(store).get_jids()
    assert sorted(results(store, jid)["a"] for jid in jids) == [0, 1, 2]


def test_returns_and_events_keep_their_times(store, tmp_path):
    lines = [
        a_return(JID, "stamped", float("nan"), _stamp="2020-03-01T12:00:07.000000"),
        a_return(JID, "unstamped"),
        {"tag": "salt/auth", "data": {"_stamp": "2020-03-01T12:30:00.000000"}},
    ]
    import_into(store, saved(tmp_path, "\n".join(map(json.dumps, lines))))
    assert [(line["kind"], line["time"][11:]) for line in records_of(store)] == [
        ("load", "12:00:00.000001Z"),
        ("return", "12:00:07.000000Z"),
        ("return", "12:00:00.000001Z"),
        ("event", "12:30:00.000000Z"),
    ]


def test_a_success_that_gained_quotes_does_not_turn_an_exported_failure_green(fresh_url, tmp_path):
    data = {"jid": "j", "id": "a", "fun": "cmd.run", "return": "no", "success": "false"}
    line = {"kind": "return", "jid": "j", "time": "2026-12-25", "succeeded": False, "data": data}
    (tmp_path / "jobs.jsonl").write_text(json.dumps(line))
    report = import_into(fresh_url("file"), tmp_path / "jobs.jsonl", status=2)
    assert "without quotes" in report["stderr"]
