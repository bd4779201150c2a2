"""A job cache for Salt masters. This package needs no Salt; `jobcache.saltext` is what Salt loads.

    with jobcache.Cache("file:///var/cache/jobs") as cache:
        jid = cache.new_jid()
        cache.save_load(jid, {"fun": "test.ping", "arg": [], "tgt": "web*"}, ["web01", "web02"])
        cache.save_return({"jid": jid, "id": "web01", "return": True, "retcode": 0})
        cache.status(jid)[0]["missing"]
"""

from ._cache import Cache, Row, Rows
from ._errors import Error, FailedError, InvalidError, UnavailableError, UnknownJobError
from ._native import version

__all__ = [
    "Cache",
    "Error",
    "FailedError",
    "InvalidError",
    "Row",
    "Rows",
    "UnavailableError",
    "UnknownJobError",
    "version",
]
