"""Whatever happens to the server, each acknowledged return is there once afterwards."""

import pytest
from support.daemon import wait_until
from support.relay import Relay
from support.steady import SteadyWriter


@pytest.mark.parametrize(
    "harm, cure", [("stop", "start"), ("kill", "start"), ("freeze", "thaw")], ids=lambda name: name
)
def test_no_return_is_lost_with_the_server(server, harm, cure, tmp_path, logged):
    with SteadyWriter(server.fresh_url(), tmp_path) as master:
        getattr(server.daemon, harm)()
        master.advance()
        assert logged("outage: ")
        getattr(server.daemon, cure)()
        wait_until(lambda: logged("outage")[-1].startswith("outage over"), "a probe")
        master.advance()
    master.verify()


def test_no_return_is_lost_or_doubled_when_replies_are(server, tmp_path):
    with Relay(server.port) as relay:
        with SteadyWriter(relay.relayed(server.fresh_url()), tmp_path) as master:
            # The plugin repeats a call once, so only the longer run of cuts reaches the spool.
            for times in (1, 1, 4):
                goal = relay.cuts + times
                relay.cut(times, containing=b"minion-")
                wait_until(lambda: relay.cuts == goal, "the cuts")
                master.advance(5)
        master.verify()


def test_a_master_that_does_not_spool_loses_nothing_that_it_acknowledged(server, tmp_path):
    with SteadyWriter(server.fresh_url(), tmp_path, on_outage="fail") as master:
        server.daemon.kill()
        master.advance()
        before = len(master.acknowledged)
        server.daemon.start()
        wait_until(lambda: len(master.acknowledged) > before + 20, "writes to succeed again")
    assert len(master.refused) >= 38
    master.verify()
