"""Signing in to `jobcache serve` with a Salt account, checked by a real salt-api."""

from support.daemon import free_port
from support.salt_site import Master, listens, needs_salt, salt_config
from support.serving import Server
from support.stories import Master as Writer

pytestmark = needs_salt


def test_salt_api_checks_the_password_and_the_grant_decides_what_is_seen(site, fresh_url, tmp_path):
    url, port = fresh_url("file"), free_port()
    master = Master(
        site,
        "master",
        salt_config(url),
        sharedsecret="the password",
        external_auth={"sharedsecret": {"alice": [".*"], "bob": [".*"]}},
        rest_cherrypy={"host": "127.0.0.1", "port": port, "disable_ssl": True},
    )
    master.wait_until_it_listens()
    master.start("salt-api")
    master.wait_until(lambda: listens("127.0.0.1", port), "salt-api")
    Writer(url).run("both", {"web1": "web says", "db1": "db says"}, "cmd.run")

    access = [{"users": ["alice", "carol"], "minions": ["web*"], "results": True}]
    salt_api = {"url": f"http://127.0.0.1:{port}", "eauth": "sharedsecret"}
    with Server(tmp_path, url, access=access, salt_api=salt_api) as server:

        def sign_in(user, password="the password"):
            return server.sign_in(user=user, password=password)

        entered = master.wait_until(lambda: (it := sign_in("alice")).status == 303 and it, "alice")
        assert sign_in("alice", "wrong").status == 401
        assert sign_in("bob").status == 403  # Salt knows him, but he has no grant.
        assert sign_in("carol").status == 303  # She has a grant, and may run nothing in Salt.
        seen = server.get("/api/v1/returns?jid=both", Cookie=entered.cookie)
        assert [row["return"] for row in seen.rows] == ["web says"]
        assert "the password" not in server.log.read_text()
