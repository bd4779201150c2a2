"""Learns from the master's event bus what Salt never tells a returner."""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping
from typing import Any

from .batches import Batches
from .host import Host

_WANTED = re.compile(rb"salt/(run|batch)/[^/\n]+/new\n")
# These only ask about jobs, and would find themselves among the running ones.
_QUERIES = ("runner.jobs.", "runner.jobcache.")


class Listener:
    """For one thread. It has its own cache, so it and the shipper never wait for each other."""

    def __init__(self, opts: Mapping[str, Any]) -> None:
        self._opts = opts
        self._host = Host(opts, shared=False)
        self._batches = Batches(self._host)
        self._bus: Any = None

    def is_needed(self) -> bool:
        is_master = self._opts.get("__role") == "master"
        return is_master and self._opts["master_job_cache"] == "jobcache"

    def listen(self) -> bool:
        """Takes the next event. False if none came, which Salt says at once while it has no bus."""
        self._bus = self._bus or self._connect()
        if event := self._bus.get_event(wait=60, full=True, auto_reconnect=True):
            self.hear(event["tag"], event["data"])
        return bool(event)

    def hear(self, tag: str, data: Mapping[str, Any]) -> None:
        """Stores what this event adds to a job, if anything."""
        if "__peer_id" in data or "id" in data:  # From another master of a cluster, or a minion.
            return
        if began := re.fullmatch("salt/run/([^/]+)/new", tag):
            self._runner_began(began[1], data)
        elif began := re.fullmatch("salt/batch/([^/]+)/new", tag):
            self._batches.note(began[1], data.get("state"))

    def _runner_began(self, jid: str, data: Mapping[str, Any]) -> None:
        function = str(data.get("fun"))
        will_return = self._host.stores_returns and self._opts.get("runner_returns", True)
        if will_return and function.startswith("runner.") and not function.startswith(_QUERIES):
            master = self._opts["id"]  # Salt makes the master both target and minion of a runner.
            load = {"jid": jid, "id": master, "tgt": master, "fun": function}
            load |= {"user": data.get("user"), "arg": data.get("fun_args", [])}
            self._host.cache().save_load(jid, load)

    def _connect(self) -> Any:
        events = importlib.import_module("salt.utils.event")
        bus = events.get_master_event(self._opts, self._opts["sock_dir"], listen=True)
        # Nearly all bytes on the bus are returns, which Salt would decode before it reads the tag.
        unpack = bus.unpack
        bus.unpack = lambda raw: unpack(raw) if _WANTED.match(raw) else ("", {})
        return bus
