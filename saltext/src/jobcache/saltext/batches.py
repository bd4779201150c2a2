"""The file in which Salt 3008 keeps a batch's progress: <cachedir>/jobs/xx/xxx.../.batch.p

All slices of a batch share one jid, and each is published to its own minions only. Only that file,
and the event that it is written from, name the whole batch.
Salt leaves the file's removal to `local_cache`.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import time
from pathlib import Path
from typing import Any

from .. import Error, _codec
from .host import Host

log = logging.getLogger("jobcache")

_ABANDONED_SECONDS = 86400  # Whoever drives a batch rewrites its file every few seconds.
_REMEMBERED = 1000
_TRIMMED = "VALUE_TRIMMED"


def _read(path: str | Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        return dict(_codec.unpack(file.read()))


class Batches:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._folder = f"{host.opts.get('cachedir')}/jobs"
        self._noted: set[str] = set()  # The file grows with each return, so it is read once.
        self._last_complaint = ""

    def note(self, jid: str, state: Any = None) -> None:
        """If this job is a batch, stores its whole roster. Never raises.

        `state` is what the batch's event told, which comes before the file.
        """
        try:
            if jid in self._noted:
                return
            if state is None:
                if not os.access(path := self._path(jid), os.R_OK):
                    return
                state = _read(path)
            # Salt trims what is too long for an event. The batch's ping then has to tell.
            if state == _TRIMMED:
                state = {"all_minions": _TRIMMED, "tgt": _TRIMMED}
            minions = [] if state["all_minions"] == _TRIMMED else state["all_minions"]
            self._host.cache().save_roster(jid, minions, batch_target=state["tgt"])
        except (Error, OSError, KeyError, TypeError, ValueError) as error:
            log.error("jobcache did not store the minions of the batch %.99r: %r", jid, error)
            return
        if len(self._noted) >= _REMEMBERED:
            self._noted.clear()
        self._noted.add(jid)

    def _path(self, jid: str) -> str:
        algorithm = self._host.opts.get("hash_type", "sha256")
        digest = hashlib.new(algorithm, _codec.text(jid)[0]).hexdigest()
        return f"{self._folder}/{digest[:2]}/{digest[2:]}/.batch.p"

    def remove_finished(self) -> None:
        """Their files hold arguments and returns, which no retention or redaction would reach."""
        complaint = ""
        for path in Path(self._folder).glob("*/*/.batch.p"):
            try:
                if self._is_over(path):
                    path.unlink()
                    with contextlib.suppress(OSError):  # local_cache may have files in it.
                        path.parent.rmdir()
            except FileNotFoundError:
                pass
            except (OSError, TypeError, ValueError) as error:
                complaint = f"jobcache cannot remove {path}: {error}"
        if complaint and complaint != self._last_complaint:
            log.warning("%s", complaint)
        self._last_complaint = complaint

    @staticmethod
    def _is_over(path: Path) -> bool:
        if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
            return True
        state = _read(path)
        return bool(state.get("halted")) or not (state.get("pending") or state.get("active"))
