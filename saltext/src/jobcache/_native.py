"""libjobcache.so: where it is, and jobcache.h in the terms of ctypes."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p

from ._errors import Error, FailedError, InvalidError, UnavailableError, UnknownJobError

PARTIAL = 1
MSGPACK = 0
JID_SIZE = 48
_ERRORS = {2: InvalidError, 4: UnknownJobError, 5: UnavailableError}

RowCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)
LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
ClockCallback = ctypes.CFUNCTYPE(c_int64, c_void_p)


class Host(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("context", c_void_p),
        ("log", LogCallback),
        ("now", ClockCallback),
        ("lenient", c_int),
    ]


def _path() -> str:
    if chosen := os.environ.get("JOBCACHE_LIBRARY"):
        return chosen
    package = os.path.dirname(os.path.realpath(__file__))
    in_wheel = os.path.join(package, "lib", "libjobcache.so")
    in_prefix = os.path.normpath(os.path.join(package, "..", "..", "..", "libjobcache.so"))
    for path in (in_wheel, in_prefix):
        if os.path.exists(path):
            return path
    raise InvalidError(
        f"libjobcache.so is neither at {in_wheel} nor at {in_prefix}: "
        "install jobcache again, or set JOBCACHE_LIBRARY to the library's path"
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Loaded at first use, because Salt imports this package in processes that never need it."""
    path = _path()
    try:
        native = ctypes.CDLL(path)
    except OSError as error:
        raise InvalidError(f"cannot load {path}: {error}") from None
    cache, data = c_void_p, (c_char_p, c_size_t)
    native.jobcache_version.restype = c_char_p
    native.jobcache_last_error.restype = c_char_p
    native.jobcache_open.argtypes = (c_char_p, POINTER(Host), POINTER(cache))
    native.jobcache_close.argtypes = (cache,)
    native.jobcache_close.restype = None
    native.jobcache_new_jid.argtypes = (cache, c_char_p)
    native.jobcache_set_nocache.argtypes = (cache, *data)
    native.jobcache_save_load.argtypes = (cache, *data, *data, *data)
    native.jobcache_save_minions.argtypes = (cache, *data, *data, *data)
    native.jobcache_save_return.argtypes = (cache, *data, POINTER(c_int))
    native.jobcache_save_returns.argtypes = (cache, *data)
    native.jobcache_save_end_time.argtypes = (cache, *data, c_char_p)
    native.jobcache_save_events.argtypes = (cache, *data)
    native.jobcache_ask.argtypes = (cache, c_char_p, c_int, *data, RowCallback, c_void_p)
    return native


def failure(status: int) -> Error:
    """The exception for a status that this thread has just been given."""
    message = library().jobcache_last_error().decode(errors="backslashreplace")
    return _ERRORS.get(status, FailedError)(message)


def version() -> str:
    """The version of the library in use."""
    return str(library().jobcache_version().decode())
