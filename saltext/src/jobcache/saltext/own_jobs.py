"""A return can say that its minion ran the job by itself, and so is all that the job awaits.

Salt says so of the schedules and `salt-call`s that it draws a jid for. Said of a jid that is about
to be published, it would make that job succeed.
"""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Mapping
from typing import Any

from .. import UnavailableError
from .host import Host


class OwnJobs(threading.local):
    def __init__(self, host: Host) -> None:
        self._host = host
        self._drawn: object = None
        self._loaded: object = None

    def drew(self, jid: str) -> None:
        self._drawn = jid

    def loaded(self, jid: str) -> None:
        """Salt passes a return to save_load once, and twice if it drew the jid."""
        if jid == self._loaded:
            self._drawn = jid
        self._loaded = jid

    def check(self, ret: Mapping[str, Any]) -> None:
        """Gives the job a load without a target, if this return has no right to name one."""
        jid, self._loaded = self._loaded, None
        if jid != ret.get("jid") or jid == self._drawn or ret.get("cmd") != "_return":
            return
        if ret.get("tgt") != ret.get("id") and not ("schedule" in ret and "tgt" not in ret):
            return
        # A minion draws the jid of a schedule with a returner, and a peer those that it forwards.
        drawn_elsewhere = "tgt" not in ret or self._host.opts.get("cluster_id")
        if drawn_elsewhere and re.fullmatch(r"\d{20}(_\d+)?", str(jid)):
            return
        cache = self._host.cache()
        with contextlib.suppress(UnavailableError):
            if cache.ask("salt.get_load", jid=jid)[0]:
                return
        cache.save_load(str(jid), {"cmd": "_return", "jid": jid, "fun": ret.get("fun")})
