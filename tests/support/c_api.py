"""jobcache_ask as a C program would call it, in JSON."""

import contextlib
import ctypes
import json

from support.paths import BUILD

STOPPED = 3
_JSON = 1
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def ask_in_c(config, question, each, **arguments):
    """Gives every row to `each`, which returns true to stop. Returns the jobcache_status."""
    library = ctypes.CDLL(str(BUILD / "lib" / "libjobcache.so"))
    cache, request, raised = ctypes.c_void_p(), json.dumps(arguments).encode(), []

    @_Callback
    def take(_context, row, size):
        try:
            return bool(each(json.loads(ctypes.string_at(row, size))))
        except BaseException as error:
            raised.append(error)
            return True

    assert library.jobcache_open(json.dumps(config).encode(), None, ctypes.byref(cache)) == 0
    with contextlib.ExitStack() as stack:
        stack.callback(library.jobcache_close, cache)
        size = ctypes.c_size_t(len(request))
        status = library.jobcache_ask(cache, question.encode(), _JSON, request, size, take, None)
    if raised:
        raise raised[0]
    return status
