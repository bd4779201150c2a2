"""Calls the returner as jobcache does, with no Salt and no network."""

import json
import runpy
import unittest
from pathlib import Path
from unittest import mock

MODULE = str(Path(__file__).parent / "_returners" / "@NAME@.py")
OPTS = {"@NAME@.url": "https://alerts.example.com/salt"}
returner = runpy.run_path(MODULE, {"__opts__": OPTS})["returner"]

FAILED = {"jid": "20260102030405060708", "fun_args": [], "success": False}
RETURNS = [
    FAILED | {"id": "web1", "fun": "cmd.run", "retcode": 127, "return": "deploy: not found"},
    FAILED | {"id": "web2", "fun": "cmd.run", "retcode": 1, "return": b"no text: \xff"},
    FAILED | {"id": "web3", "fun": "state.apply", "retcode": 1, "return": ["No top file"]},
    # A whole job, from a mirror that sends `jobs`.
    FAILED | {"id": "master1", "fun": "test.ping", "retcode": 3, "return": {"missing": ["web4"]}},
]


@mock.patch("urllib.request.urlopen")
class ReturnerTest(unittest.TestCase):
    def test_each_return_is_posted(self, urlopen):
        for ret in RETURNS:
            returner(ret)
        posted = [json.loads(call.args[0].data) for call in urlopen.call_args_list]
        self.assertEqual([body["id"] for body in posted], [ret["id"] for ret in RETURNS])

    def test_a_failure_is_raised_so_that_it_is_tried_again(self, urlopen):
        urlopen.side_effect = ConnectionRefusedError
        self.assertRaises(OSError, returner, RETURNS[0])
