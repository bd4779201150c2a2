"""The file in which Salt 3008 keeps a batch's progress: <cachedir>/jobs/xx/xxx.../.batch.p

All slices of a batch share one jid, and each is published to its own minions only. That file alone
names the whole run. Salt leaves its removal to `local_cache`.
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


def _read(path: str | Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        return dict(_codec.unpack(file.read()))


class Batches:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._folder = f"{host.opts.get('cachedir')}/jobs"
        self._noted: set[str] = set()  # The file grows with each return, so it is read once.
        self._last_complaint = ""

    def note(self, jid: str) -> None:
        """If this job is a batch, stores its whole roster. Never raises."""
        try:
            if jid in self._noted or not os.access(path := self._path(jid), os.R_OK):
                return
            state = _read(path)
            self._host.cache().save_roster(jid, state["all_minions"], batch_target=state["tgt"])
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
