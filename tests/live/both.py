"""A returner that hands each of a master's calls to local_cache and to jobcache.

With the setting `recording`, it also appends each writing call to that file.
"""

import time

import salt.loader
import salt.payload

_loaded = []


def _returners():
    if not _loaded:
        _loaded.append(salt.loader.returners(dict(__opts__), {}))  # noqa: F821
    return _loaded[0]


def _record(call, *args, result=None, **kwargs):
    if path := __opts__.get("recording"):  # noqa: F821
        entry = {"call": call, "args": args, "kwargs": kwargs, "result": result}
        with open(path, "ab", buffering=0) as file:
            file.write(salt.payload.dumps(entry | {"time": time.time()}, use_bin_type=True))


def _record_batch_file(jid):
    if batches := getattr(salt.utils, "batch_state", None):
        if state := batches.read_batch_state(jid, __opts__):  # noqa: F821
            _record("batch_file", jid, state)


def _both(function, *args):
    _record(function, *args)
    for name in ("local_cache", "jobcache"):
        _returners()[f"{name}.{function}"](*args)


def prep_jid(nocache=False, passed_jid=None):
    jid = _returners()["jobcache.prep_jid"](nocache, passed_jid)
    _record("prep_jid", nocache=nocache, passed_jid=passed_jid, result=jid)
    return _returners()["local_cache.prep_jid"](nocache, jid)


def save_load(jid, load, minions=None):
    _record_batch_file(jid)
    _record("save_load", jid, load, minions=minions)
    # Salt spares the cache of that name the call which comes with a known job's return.
    if "return" not in load or not _returners()["local_cache.get_load"](jid):
        _returners()["local_cache.save_load"](jid, load, minions)
    _returners()["jobcache.save_load"](jid, load, minions)


def get_load(jid):
    return _returners()["jobcache.get_load"](jid)


def returner(load):
    _record_batch_file(load["jid"])
    _both("returner", load)


def update_endtime(jid, time):
    _both("update_endtime", jid, time)


def event_return(events):
    """Only for the recording, where it stands for the bus that the engine listens to."""
    for event in events:
        if event["tag"].startswith("salt/") and event["tag"].endswith("/new"):
            _record_batch_file(event["data"]["jid"])
            _record("event", event["tag"], event["data"])
