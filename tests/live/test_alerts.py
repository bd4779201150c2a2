"""The guide's alert, on a real master."""

import re

from support.paths import ROOT
from support.salt_site import Master, needs_salt, salt_config
from support.webhook import Webhook

pytestmark = needs_salt


def test_a_state_that_breaks_is_mended_and_a_minion_that_stops_make_three_posts(site):
    blocks = re.findall("```yaml\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.S)
    (example,) = [block for block in blocks if "send: [minions]" in block]
    with Webhook() as hook:
        mirror = re.sub("https://.*", hook.url, example)
        settings = {"jobcache.abandon_after": "20s"}
        master = Master(site, "master1", salt_config() + mirror, **settings)
        site.minions({"web01": master})
        (master.root / "states/top.sls").write_text("base: {'*': [web]}")

        def highstate(function):
            (master.root / "states/web.sls").write_text(f"nginx: test.{function}_without_changes")
            master.finish("web01", "state.apply")

        highstate("fail")
        highstate("succeed")
        site.daemons.pop().kill()
        master.publish("web01", "test.ping")
        master.wait_until(lambda: len(hook.messages()) >= 3, "the posts")

    posts = [line["text"].strip("`\n") for line in hook.messages()]
    assert [post.split()[:2] for post in posts] == [
        ["web01:", change] for change in ("failing", "recovered", "silent")
    ]
    assert "nginx: Failure!" in posts[0] and master.errors() == []
