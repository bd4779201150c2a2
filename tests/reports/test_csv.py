"""Listings as CSV."""

import csv
import json

import pytest

from support.stories import objects, state

LISTINGS = ["jobs", "active", "latest", "minions", "states --failing", "states --slowest",
            "history b", "history b --state=*", "diff b", "show new", "summary new", "events"]


def rows(master, *words):
    return list(csv.DictReader(master.command(*words, "--out=csv").stdout.splitlines()))


def agrees(cell, value):
    if isinstance(value, str) or value is None:
        return cell == (value or "")
    return cell.split() == value or json.loads(cell) == value


@pytest.mark.parametrize("words", LISTINGS)
def test_a_listing_has_the_rows_and_keys_of_its_json(master, words):
    master.run("old", {"b": state("x"), "c": state("x")}, "state.apply")
    master.publish("new", ["a", "b", "c"], "state.apply", metadata={"ticket": 7})
    master.answer("new", "b", state("x", False, {"k": 1}, 'no, "not" this') | state("added"), 2)
    master.answer("new", "c", state("x", None))
    master.cache.save_events([{"tag": "salt/key", "data": {"id": "a"}}])
    expected = objects(master.command(*words.split(), "--out=json").stdout)
    found = rows(master, *words.split())
    if words == "show new":
        last = {column: cell for column, cell in found.pop().items() if cell}
        assert last == {"type": "missing", "jid": "new", "minion": "a", "succeeded": "false"}
    assert len(found) == len(expected) > 0
    for row, whole in zip(found, expected):
        assert {column.split(".")[0] for column in row} == set(whole)
        for column, cell in row.items():
            value = whole
            for key in column.split("."):
                value = (value or {}).get(key)
            assert column == "age" or agrees(cell, value), column
        for key in {"counts", "states", "before", "after"} & set(whole) - set(row):
            assert {f"{key}.{inner}" for inner in whole[key] or ()} <= set(row)


def test_no_text_is_a_formula_and_no_row_takes_two_lines(master):
    cells = {"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@x": "'@x", " =x": "' =x", "＝x": "'＝x",
             "\t=x": r"\t=x", "a\r\n=x": r"a\r\n=x", 'a;"=x': "a;'\"=x", 'a",=x': 'a",=x'}
    master.run("j", {text: text for text in cells})
    master.answer("j", "number", -1, -9)
    master.answer("j", "list", ["=a", "b"])
    found = {row["minion"]: row for row in rows(master, "show", "j")}
    assert (found["number"]["return"], found.pop("number")["retcode"]) == ("-1", "-9")
    assert found.pop("list")["return"] == "'=a b"
    assert {name: row["return"] for name, row in found.items()} == {c: c for c in cells.values()}
