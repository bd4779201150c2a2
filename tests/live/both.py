"""A returner that hands each of a master's calls to local_cache and to jobcache."""

import salt.loader

_loaded = []


def _returners():
    if not _loaded:
        _loaded.append(salt.loader.returners(dict(__opts__), {}))  # noqa: F821
    return _loaded[0]


def _both(function, *args, **kwargs):
    for name in ("local_cache", "jobcache"):
        _returners()[f"{name}.{function}"](*args, **kwargs)


def prep_jid(nocache=False, passed_jid=None):
    jid = _returners()["jobcache.prep_jid"](nocache, passed_jid)
    return _returners()["local_cache.prep_jid"](nocache, jid)


def save_load(jid, load, minions=None):
    # Salt spares the cache of that name the call which comes with a known job's return.
    if "return" not in load or not _returners()["local_cache.get_load"](jid):
        _returners()["local_cache.save_load"](jid, load, minions)
    _returners()["jobcache.save_load"](jid, load, minions)


def get_load(jid):
    return _returners()["jobcache.get_load"](jid)


def returner(load):
    _both("returner", load)


def update_endtime(jid, time):
    _both("update_endtime", jid, time)
