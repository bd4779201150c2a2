"""What an operator sees."""

import time
import unicodedata

import pytest

from support.stories import Master, state
from support.terminal import as_seen, on_terminal

JID = "20260101120000000000"
TARGET = "G@role:web and G@env:production"
MINIONS = [f"web{number:02}.東京.prod.example.com" for number in range(30)]
TABLES = [f"status {JID}", f"summary {JID}", "active", "jobs", "latest", "stats", "events"]
TABLES += ["expire --dry-run --keep=1m"]


@pytest.fixture
def look(fresh_url):
    master = Master(fresh_url("file"), now=time.time() - 600)
    master.publish(JID, MINIONS, "state.apply", arg=["web.nginx"], tgt=TARGET, user="sudo_annabel")
    for minion in MINIONS[:20]:
        master.answer(JID, minion, state("conf", changes={"diff": "+"}, comment="long " * 50))
    master.answer(JID, MINIONS[20], state("service", False), 2)
    master.cache.save_events([{"tag": "salt/auth", "data": {"pub": "\x1b[2J" * 999}}])
    return lambda words, **more: on_terminal("--url", master.url, *words.split(), **more)


def width(line):
    return sum(1 + (unicodedata.east_asian_width(character) == "W") for character in line)


@pytest.mark.parametrize("columns", [80, 200])
def test_tables_fit_the_terminal(look, columns):
    for words in TABLES:
        lines = as_seen(look(words, columns=columns))
        assert len(lines) > 2 and max(map(width, lines)) <= columns, lines
        assert "".join(lines).isprintable()


def test_a_narrow_terminal_loses_the_least_telling_parts_first(look):
    assert "  state.apply web" in as_seen(look("jobs"))[1]
    assert as_seen(look("latest"))[1].startswith("web00.東京.prod")
    first, second, *_ = as_seen(look(f"status {JID}"))
    assert first == f"{JID}  incomplete  state.apply web.nginx"
    assert second.startswith(f"  on {TARGET}  by sudo_annabel  ")
    assert as_seen(look(f"status {JID}", columns=200))[0].startswith(first + second[:40])
    assert "…" not in look("jobs", columns=200) + look("latest", columns=200)


def test_colour_is_for_terminals_and_not_under_no_color(look):
    for words in [*TABLES, f"show {JID}"]:
        assert "\x1b[0m" in look(words), words
        assert "\x1b[0m" not in look(words, NO_COLOR="1"), words
    assert "\x1b" not in look("jobs", TERM="dumb") + look("jobs --out=json")


def test_wait_draws_a_progress_bar_and_wipes_it(look):
    written = look(f"wait {JID} --timeout=0.1")
    assert f"Returned [{'#' * 21}{'.' * 9}] 21/30" in written
    assert as_seen(written)[0].startswith(JID) and "Returned" not in "".join(as_seen(written))
