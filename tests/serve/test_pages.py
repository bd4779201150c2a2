"""How an open page follows the store, and what that costs and tells."""

import time

from support.daemon import wait_until
from support.redis import Redis
from support.serving import token_grant
from support.stories import Master

ACCESS = [token_grant("web", ["web*"], True), token_grant("admin", ["*"], True)]


def test_a_page_changes_only_with_what_its_reader_may_see(master, serve):
    server = serve(master.url, access=ACCESS)
    master.publish("live", ["web1", "db1"])
    tags = {who: server.get("/jobs/live", who).headers["ETag"] for who in ("web", "admin")}

    def poll(who):
        return server.get("/jobs/live", who, If_None_Match=tags[who])

    assert (poll("web").status, poll("admin").status) == (304, 304)
    master.answer("live", "db1")
    wait_until(lambda: poll("admin").status == 200, "db1's answer")
    assert poll("web").status == 304
    assert server.get("/jobs/live", "web").headers["ETag"] == tags["web"]
    master.answer("live", "web1", "web1 is done")
    wait_until(lambda: "web1 is done" in poll("web").text, "web1's answer")


def test_a_limited_reader_sees_time_pass_whether_or_not_others_answer(fresh_url, serve):
    master = Master(fresh_url("file"))
    master.run("old", {"web1": True})
    server = serve(master.url, access=ACCESS)
    master.now = time.time()
    master.run("job", {"web1": True})
    time.sleep(1)  # The server has seen the last write.
    page = server.get("/jobs?since=4s", "web")
    assert "No job matches" not in page.text

    def poll():
        return server.get("/jobs?since=4s", "web", If_None_Match=page.headers["ETag"]).text

    wait_until(lambda: "No job matches" in poll(), "the job to grow too old", 20)


def test_polls_of_an_unchanged_store_share_one_drawing(serve):
    with Redis() as redis:
        master = Master(redis.fresh_url())
        master.run("job", {"web1": True})
        server = serve(master.url)

        def cost_of(count, **headers):
            before = int(redis.info("stats")["total_commands_processed"])
            for _ in range(count):
                server.get("/jobs/job", **headers)
            return int(redis.info("stats")["total_commands_processed"]) - before

        tag = server.get("/jobs/job").headers["ETag"]
        assert cost_of(50, If_None_Match=tag) < cost_of(50) / 5
        assert server.log.read_text().count("read /jobs/job") == 1 + 1 + 50  # One for the polls.


def test_assets_need_no_token_and_only_they_are_served(master, serve):
    server = serve(master.url)
    style = server.get("/", "").text.partition("href='/assets")[2].partition("'")[0]
    asset = server.get(f"/assets{style}", "")
    assert asset.status == 200
    assert server.get(f"/assets{style}", "", If_None_Match=asset.headers["ETag"]).status == 304
    assert server.get("/assets/store.cpp", "").status == 404
    assert server.get("/nowhere").status == 404
