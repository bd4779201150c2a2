"""The runner and the engine module, called as Salt calls them."""

import inspect
import multiprocessing
import time

import msgpack
import pytest
from support.command import output_of
from support.daemon import wait_until
from support.redis import Redis
from support.replay import load_module
from support.stories import Master, a_return

import jobcache

GOOD, FAILING, UNFINISHED = (f"2026010112000{second}000000" for second in range(3))


@pytest.fixture
def runner(opts):
    master = Master(f"file://{opts['cachedir']}/jobcache", now=time.time() - 60)
    master.run(GOOD, {"web01": True, "web02": True})
    master.publish(FAILING, ["web01"], "cmd.run")
    master.answer(FAILING, "web01", "boom", retcode=3)
    master.publish(UNFINISHED, ["web01", "db01"])
    master.answer(UNFINISHED, "web01")
    return load_module("runners", opts)


@pytest.mark.parametrize(
    "jids, retcode",
    [([GOOD], 0), ([FAILING], 1), ([UNFINISHED], 3), ([FAILING, UNFINISHED], 3), (["nojob"], 4)],
)
def test_status_gives_the_exit_status_of_the_command(runner, jids, retcode):
    answer = runner.status(*jids)
    assert [job["jid"] for job in answer["jobs"]] == jids and answer == runner.status(jids)
    assert answer["retcode"] == runner.__context__["retcode"] == retcode


def test_show_gives_3_as_the_command_does_if_a_named_minion_has_not_returned(runner):
    assert runner.show(UNFINISHED)["retcode"] == 0
    assert runner.show(UNFINISHED, "web01", "web01")["retcode"] == 0
    assert runner.show(UNFINISHED, "web01", "db01")["retcode"] == runner.__context__["retcode"] == 3


def test_a_jid_that_yaml_made_a_number_is_found(runner, opts):
    assert runner.status(int(GOOD))["retcode"] == 0
    jobcache.Cache.from_config(opts).save_return(a_return(f"{GOOD}_77", "web01"))
    unique = load_module("runners", opts | {"unique_jid": True})
    assert unique.show(int(f"{GOOD}_77"))["returns"][0]["jid"] == f"{GOOD}_77"


def test_wait_names_who_is_missing_unless_they_are_ignored(runner):
    answer = runner.wait(UNFINISHED, timeout=0.01)
    assert (answer["retcode"], answer["jobs"][0]["missing"]) == (3, ["db01"])
    assert runner.wait(UNFINISHED, ignore="db*", timeout=60)["retcode"] == 0


def test_no_parameter_is_keyword_only_which_salt_3006_would_drop(runner):
    functions = [f for f in vars(runner).values() if inspect.isfunction(f)]
    assert len(functions) >= 8 and not any(f.__code__.co_kwonlyargcount for f in functions)
    assert runner.status(UNFINISHED, ignore="db*", __pub_user="ops")["retcode"] == 0
    assert "'timeuot'" in runner.wait(UNFINISHED, timeuot=1)["error"]


def test_each_listing_answers_in_plain_values(runner):
    def column(answer, key, field):
        assert msgpack.unpackb(msgpack.packb(answer, strict_types=True)) == answer
        assert (answer["retcode"], answer["partial"]) == (0, False)
        return [row[field] for row in answer[key]]

    assert column(runner.jobs(), "jobs", "jid") == [UNFINISHED, FAILING, GOOD]
    assert column(runner.jobs(failed=True), "jobs", "jid") == [FAILING]
    assert column(runner.active(), "jobs", "jid") == [UNFINISHED]
    assert column(runner.latest(function="cmd.*"), "returns", "retcode") == [3]
    assert column(runner.summary(GOOD), "groups", "minions") == [["web01", "web02"]]
    assert column(runner.show(GOOD, "web02"), "returns", "minion") == ["web02"]
    assert runner.stats()["stats"]["returns"] == 4


def test_arguments_may_all_be_text_as_pepper_sends_them(runner):
    (job,) = runner.jobs(limit="1", failed="True", all="false", metadata="{}")["jobs"]
    assert job["jid"] == FAILING
    assert "'limit'" in runner.jobs(limit="many")["error"]


def test_a_question_without_an_answer_gives_its_cause(runner, opts, dead_url):
    down = load_module("runners", opts | {"jobcache.url": dead_url})
    for answer, retcode, cause in [
        (runner.jobs(since="teatime"), 2, "teatime"),
        (runner.show("nojob"), 4, "nojob"),
        (down.jobs(), 5, "refused"),
    ]:
        assert answer["retcode"] == retcode and cause in answer["error"]


def test_an_answer_from_the_spool_is_marked_and_fails(opts, dead_url):
    opts["jobcache.url"] = dead_url
    load_module("returners", opts).returner(a_return("job", "web01"))
    answer = load_module("runners", opts).show("job")
    assert (len(answer["returns"]), answer["partial"], answer["retcode"]) == (1, True, 5)


def test_the_engine_drains_the_spool_and_follows_it_once_the_store_is_back(opts):
    with Redis() as server:
        opts["jobcache.url"] = server.url
        server.daemon.kill()
        start = load_module("engines", opts).start
        engine = multiprocessing.get_context("fork").Process(target=start, args=(0.01,))
        engine.start()
        try:
            load_module("returners", opts).returner(a_return("job", "web01"))
            server.daemon.start()
            other_master = jobcache.Cache(server.url, timeout=60)
            wait_until(lambda: other_master.status("job")[0]["succeeded"], "the drained return")
            record = ("--scan", "--pattern", "*jobcache: minions *")
            wait_until(lambda: output_of("redis-cli", "-p", server.port, *record), "the record")
            assert engine.is_alive()
        finally:
            engine.kill()
            engine.join()
