"""Minions that store their own returns."""

from support.salt_site import Master, minion_settings, needs_salt, salt_config

pytestmark = needs_salt


def test_as_ext_job_cache_it_joins_the_masters_load_and_the_minions_returns(site, fresh_url):
    url = fresh_url("redis")
    drop_in = salt_config(url).replace("master_job_cache:", "ext_job_cache:")
    master = Master(site, "master1", drop_in)
    site.minions({"web01": master, "web02": master}, **minion_settings(url))
    master.add_dead_minion("dead01", like="web01")

    status = master.finish("*", "test.echo", "hello")
    assert (status["succeeded"], status["missing"]) == (["web01", "web02"], ["dead01"])
    assert {row["master"] for row in master.ask("show", status["jid"])} == {"web01", "web02"}
    job = master.runner("jobs.list_job", status["jid"])
    assert (job["Target"], job["Arguments"]) == ("*", ["hello"])
    assert job["Result"]["web01"]["return"] == "hello"
    assert master.errors() == []
