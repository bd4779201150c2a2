"""
Salt's ``jobs`` runner, with four functions answered by jobcache.

``jobcache salt-config --jobs-runner`` switches it on. Arguments and shapes are Salt's. The other
functions are Salt's own, and so are these four whenever they are asked about another job cache.
"""

from __future__ import annotations

import datetime
import importlib
import inspect
import os
import sys
import types
from typing import Any

sys.path.insert(0, _tree := os.path.realpath(__file__).rsplit(os.sep, 4)[0])  # See ../__init__.py.
try:
    from jobcache import Cache
    from jobcache.saltext.host import Host
finally:
    sys.path.remove(_tree)

__opts__: dict[str, Any]


def _stock(name: str) -> Any:
    """Salt's function of that name, run among this module's globals, where the loader puts its."""
    function = getattr(_salts, name)
    return types.FunctionType(function.__code__, globals(), name, function.__defaults__)


def _cache(ext_source: str | None) -> Cache | None:
    """None if Salt would ask another returner."""
    asked = __opts__.get("ext_job_cache") or ext_source or __opts__["master_job_cache"]
    return Host(__opts__).cache() if asked == "jobcache" else None


def _globs(given: Any) -> list[str]:
    if isinstance(given, (list, tuple)):
        return [str(glob) for glob in given]
    return [glob.strip() for glob in str(given).split(",")] if given else []


def _time(given: Any) -> datetime.datetime | None:
    if not given:
        return None
    time: datetime.datetime = _salts.dateutil_parser.parse(str(given))
    return time if time.tzinfo else time.replace(tzinfo=datetime.timezone.utc)  # As jids are.


def _is_flat(metadata: Any) -> bool:
    """Whether the store can compare these values as Python would."""
    return not metadata or (
        isinstance(metadata, dict) and all(type(v) in (str, int, bool) for v in metadata.values())
    )


def _search(cache: Cache, function: Any, target: Any, **more: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    filters = {"function": _globs(function), "target": _globs(target), **more}
    cache.stream("salt.get_jids", found.update, **filters)
    return found


def list_jobs(
    ext_source: str | None = None,
    outputter: str | None = None,
    search_metadata: Any = None,
    search_function: Any = None,
    search_target: Any = None,
    start_time: Any = None,
    end_time: Any = None,
    display_progress: bool = False,
) -> Any:
    """The store does the filtering."""
    arguments = dict(locals())
    can_read_times = _salts.DATEUTIL_SUPPORT or not (start_time or end_time)
    if not can_read_times or not _is_flat(search_metadata) or not (cache := _cache(ext_source)):
        return _stock("list_jobs")(**arguments)
    filters = {"metadata": search_metadata, "since": _time(start_time), "until": _time(end_time)}
    jobs = _search(cache, search_function, search_target, **filters)
    return {"outputter": outputter, "data": jobs} if outputter else jobs


def last_run(
    ext_source: str | None = None,
    outputter: str | None = None,
    metadata: Any = None,
    function: Any = None,
    target: Any = None,
    display_progress: bool = False,
) -> Any:
    """The store is searched from its newest job, and only as far as the first match."""
    arguments = dict(locals())
    if not _is_flat(metadata) or not (cache := _cache(ext_source)):
        return _stock("last_run")(**arguments)
    for jid in _search(cache, function, target, metadata=metadata, last=1):
        return _stock("print_job")(jid, ext_source)
    return False


def exit_success(jid: Any, ext_source: str | None = None) -> Any:
    """A minion is True by jobcache's verdict, and all are True only if the job succeeded."""
    if not (cache := _cache(ext_source)):
        return _stock("exit_success")(jid, ext_source)
    (job,) = cache.status(jid)
    minions = dict.fromkeys(job["succeeded"], True)
    minions |= dict.fromkeys([*job["failed"], *job["missing"], *job["conflicting"]], False)
    if job["exit_status"] != 0 and all(minions.values()):
        return dict.fromkeys(minions, False)
    return minions


def active(display_progress: bool = False) -> Any:
    """
    ``Outstanding`` names every minion that owes a return. One that did not answer just now, because
    it is busy or down, is among the ``Running`` too: with its last known pid, or None.
    """
    jobs = _stock("active")(display_progress)
    if not (cache := _cache(None)):
        return jobs
    for row in cache.active():
        jid = row["jid"]
        if jid not in jobs:
            (load,), (status,) = cache.ask("salt.get_load", jid=jid), cache.status(jid)
            load.pop("Minions", None)
            jobs[jid] = _stock("_format_jid_instance")(jid, load)
            jobs[jid] |= {"Running": [], "Returned": status["succeeded"] + status["failed"]}
        running = jobs[jid]["Running"]
        answered = {minion for entry in running for minion in entry}
        for each in row["outstanding"]:
            if each["minion"] not in answered and each["state"] != "not-running":
                running.append({each["minion"]: each["pid"]})
        jobs[jid]["Outstanding"] = [each["minion"] for each in row["outstanding"]]
    return jobs


def _adopt_the_rest() -> None:
    """A module in runner_dirs replaces Salt's whole, so this one takes on all that it lacks."""
    for name, value in vars(_salts).items():
        is_its_function = inspect.isfunction(value) and value.__module__ == _salts.__name__
        if name not in globals():
            globals()[name] = _stock(name) if is_its_function else value
        elif is_its_function:
            ours = globals()[name]
            ours.__doc__ = f"{inspect.getdoc(value)}\n\nWith jobcache: {inspect.getdoc(ours)}"


_salts = importlib.import_module("salt.runners.jobs")
_adopt_the_rest()
