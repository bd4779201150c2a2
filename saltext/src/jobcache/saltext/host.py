"""The cache as a Salt process has it."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Mapping
from typing import Any

from .. import Cache, Error, _codec, _config

log = logging.getLogger("jobcache")


def _extension(code: int, data: bytes) -> Any:
    if code == _codec.CONSTANT:
        try:
            name, value = _codec.unpack(data)
            return importlib.import_module("salt.defaults")._Constant(name, value)
        except (ImportError, AttributeError, TypeError, ValueError):
            pass
    return _codec.extension(code, data)


def _sendable(value: Any) -> Any:
    """Salt cannot send text that is no UTF-8, so that becomes bytes, as on Salt's own wire."""
    if isinstance(value, dict):
        return {_sendable(key): _sendable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_sendable, value))
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            return value.encode(errors="surrogateescape")
    return value


def unpack(packed: bytes) -> Any:
    return _codec.unpack(packed, _extension, _sendable)


class _SaltCache(Cache):
    def _unpack(self, row: bytes) -> Any:
        return unpack(row)


_caches: dict[bytes, Cache] = {}  # By configuration: one a process, unless it loads several.


class Host:
    """Costs nothing to make: the cache is opened by the first call that needs it.

    A process's hosts share one cache, which serves a call at a time, unless `shared` is off.
    """

    def __init__(self, opts: Mapping[str, Any], shared: bool = True) -> None:
        self.opts = opts
        self._caches = _caches if shared else {}
        self.is_syndic = opts.get("__role") == "syndic"
        self.stores_returns = bool(opts.get("job_cache", True)) and not opts.get("ext_job_cache")
        self._cache: Cache | None = None
        self._last_cause = ""

    def cache(self) -> Cache:
        return self._cache or self._open()

    def _open(self) -> Cache:
        key = _config.to_json(self.opts)
        if key not in self._caches:
            try:
                # Salt cannot be made to refuse a start, so a wrong setting must not stop storing.
                self._caches.setdefault(key, _SaltCache.from_config(self.opts, lenient=True))
            except Error as error:
                if str(error) != self._last_cause:
                    log.error("jobcache cannot start: %s", error)
                self._last_cause = str(error)
                raise
        self._cache = self._caches[key]
        return self._cache
