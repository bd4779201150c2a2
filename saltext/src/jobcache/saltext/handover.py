"""Keeps Salt from acting on a mask.

In a few places Salt reads results back from the cache and hands them on. For the jobs that it is
known to read back, the master holds the returns as they came, in <cachedir>/jobcache-handover, and
for some minutes only. Of any other job Salt's client is not given a masked result, and so takes
the real one from the event bus.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from .. import _codec
from .host import Host, unpack

log = logging.getLogger("jobcache")

_IDLE_SECONDS = 300
_MASKED = re.compile(r"(?<!\*)\*{10}(?!\*)|\[jobcache: not stored")
_READERS = {  # Salt's functions that act on what they read, and how their files' names end.
    "pub_ret": ("master.py", "masterapi.py"),  # For publish.publish on a minion.
    "minion_publish": ("masterapi.py",),
    "get_cli_returns": ("client/__init__.py",),
    "get_full_returns": ("client/__init__.py",),
    "_salt": ("clouds/lxc.py",),
}


def _salt_will_act() -> bool:
    """Salt calls get_jid alike for a person who looks and for itself; only the stack tells."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.endswith(_READERS.get(frame.f_code.co_name, ())):
        frame = frame.f_back
    return frame is not None


def _name_for(text: object) -> str:
    return hashlib.sha256(_codec.text(str(text))[0]).hexdigest()


class Handover:
    def __init__(self, host: Host) -> None:
        self._cachedir = host.opts.get("cachedir")
        self._root = f"{self._cachedir}/jobcache-handover"

    def expect(self, jid: str, load: Mapping[str, Any]) -> None:
        """At a publish: makes room for the returns, if Salt will read them back."""
        kwargs = load.get("kwargs")
        by_minion = isinstance(kwargs, Mapping) and "id" in kwargs
        if not self._cachedir or not (by_minion or str(load.get("fun")).startswith("lxc.")):
            return
        try:
            Path(self._root).mkdir(0o700, exist_ok=True)
            Path(self._root, _name_for(jid)).mkdir(0o700, exist_ok=True)
        except OSError as error:
            log.error("jobcache cannot hand over the secrets in job %s: %s", jid, error)

    def hold(self, ret: Mapping[str, Any]) -> None:
        """Before a return is stored."""
        if not os.access(self._root, os.F_OK):  # As on most masters.
            return
        if not os.access(folder := f"{self._root}/{_name_for(ret.get('jid'))}", os.F_OK):
            return
        try:
            with tempfile.NamedTemporaryFile(dir=folder, prefix=".") as file:
                file.write(_codec.pack(ret.get("return")))
                file.flush()
                with contextlib.suppress(FileExistsError):  # As in the store, the first stays.
                    os.link(file.name, f"{folder}/{_name_for(ret.get('id'))}")
        except OSError as error:
            log.error("jobcache cannot hand over the secrets in job %s: %s", ret["jid"], error)

    def for_reader(self, jid: str, returns: dict[str, Any]) -> dict[str, Any]:
        """What get_jid gives, of what is stored."""
        if not _salt_will_act():
            return returns
        folder = Path(self._root, _name_for(jid))
        with contextlib.suppress(OSError):
            os.utime(folder)  # It is still wanted.
        for minion, ret in list(returns.items()):
            if _MASKED.search(repr(ret["return"])):
                try:
                    ret["return"] = unpack((folder / _name_for(minion)).read_bytes())
                except OSError:
                    del returns[minion]
        return returns

    def remove_idle(self) -> None:
        with contextlib.suppress(OSError):  # There is none, or another process is at it too.
            for folder in Path(self._root).iterdir():
                if folder.stat().st_mtime < time.time() - _IDLE_SECONDS:
                    shutil.rmtree(folder)
