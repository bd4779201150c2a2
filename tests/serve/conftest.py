import contextlib

import pytest

from support.serving import Server
from support.stories import Master


@pytest.fixture
def master(fresh_url):
    """Has one job on web1 and db1, and one that web1 alone ran."""
    master = Master(fresh_url("file"))
    master.run("both", {"web1": "web says", "db1": "db says"}, "cmd.run", arg=["an argument"])
    master.run("own", {"web1": "web says"}, "cmd.run", arg=["an argument"], tgt="web*")
    return master


@pytest.fixture
def serve(tmp_path):
    """serve(url, **settings): a running server."""
    with contextlib.ExitStack() as stack:
        servers = []

        def start(url, **settings):
            servers.append(Server(tmp_path / f"server{len(servers)}", url, **settings))
            return stack.enter_context(servers[-1])

        yield start
