"""
Keep jobs and their returns in jobcache.

.. code-block:: yaml

    master_job_cache: jobcache
    jobcache.url: postgresql://salt@db.example.com/jobs

It also serves as ``ext_job_cache``, as ``event_return`` and with ``--return jobcache``.
"""

from __future__ import annotations

import gc
import logging
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

log = logging.getLogger("jobcache")

sys.path.insert(0, _tree := os.path.realpath(__file__).rsplit(os.sep, 4)[0])  # See ../__init__.py.
try:
    from jobcache import Error, InvalidError
    from jobcache.saltext.accepted_keys import note_accepted_keys
    from jobcache.saltext.batches import Batches
    from jobcache.saltext.expected import Expected
    from jobcache.saltext.handover import Handover
    from jobcache.saltext.host import Host
    from jobcache.saltext.own_jobs import OwnJobs
except ImportError as _error:  # Salt would only say "does not support function prep_jid".
    log.error("jobcache cannot start: %s has no working package around it: %s", __file__, _error)
    raise
finally:
    sys.path.remove(_tree)

# No value here: other threads keep calling while a loader executes this file again.
_host: Host
_batches: Batches
_expected: Expected
_handover: Handover
_own_jobs: OwnJobs
_last_answered: object


def __init__(opts: Mapping[str, Any]) -> None:
    global _host, _batches, _expected, _handover, _own_jobs, _last_answered
    _host = Host(opts)
    _batches, _last_answered = Batches(_host), None
    _expected, _handover, _own_jobs = Expected(_host), Handover(_host), OwnJobs(_host)


def prep_jid(nocache: bool = False, passed_jid: str | None = None) -> str:
    """Draw a new jid, or give back the one that was passed."""
    if passed_jid is not None and not nocache:  # Salt does this for every return.
        return passed_jid
    try:
        jid = _host.cache().new_jid() if passed_jid is None else passed_jid
        if nocache:
            _host.cache().set_nocache(jid)
    except Error as error:  # The message that Salt gives the operator names no cause.
        log.error("jobcache cannot start a job: %s", error)
        raise
    _own_jobs.drew(jid)
    return jid


def save_load(jid: str, load: Mapping[str, Any], minions: Iterable[str] | None = None) -> None:
    """Store what was published, and to whom."""
    # Salt passes every return here just before it calls returner(), which derives the same load.
    # One with "Minions" comes from a syndic, and says more than the return that follows it.
    from_syndic = "Minions" in load and _host.opts.get("order_masters", True)
    if minions is None and "return" in load and _host.stores_returns and not from_syndic:
        return _own_jobs.loaded(jid)
    if minions is not None:
        _batches.note(jid)  # First, so that no reader takes a slice for the whole job.
        _handover.expect(jid, load)
    try:
        if minions is not None:
            minions = _expected.correct(jid, load, list(minions))
        _host.cache().save_load(jid, load, minions)
    except Error as error:
        log.error("jobcache did not store the load of job %s: %s", jid, error)
        if minions is not None:  # Else raising would lose the returns that a syndic sent with it.
            raise


def save_minions(jid: str, minions: Iterable[str], syndic_id: str | None = None) -> None:
    """Add to the minions that should answer."""
    try:
        _host.cache().save_minions(jid, minions, syndic_id)
    except Error as error:
        log.error("jobcache did not store the minions of job %s: %s", jid, error)
        raise


def returner(load: dict[str, Any]) -> bool:
    """Store one minion's return. False if it was there already."""
    global _last_answered
    if (jid := load.get("jid")) == "req":
        load["jid"] = prep_jid(nocache=load.get("nocache", False))
    elif jid != _last_answered and isinstance(jid, str) and "tgt" not in load:
        _batches.note(jid)  # `salt --async -b` writes its file after publishing the first slice.
        _last_answered = jid
    _handover.hold(load)
    try:
        _own_jobs.check(load)
        return _host.cache().save_return(load)
    except Error as error:  # The message that Salt logs names neither job nor minion.
        jid, minion = load.get("jid"), load.get("id")
        log.error("jobcache did not store the return of %.99r to job %.99r: %s", minion, jid, error)
        raise


def update_endtime(jid: str, time: str) -> None:
    """Store when a job's latest return came."""
    try:
        _host.cache().save_end_time(jid, time)
    except Exception as error:  # Raising would cost salt-run its output.
        log.error("jobcache did not store the end time of job %s: %s", jid, error)


def event_return(events: Iterable[Mapping[str, Any]]) -> None:
    """Store events of the master's bus. One that cannot be stored is logged, and costs no other."""
    batch = list(events)
    try:
        _host.cache().save_events(batch)
    except InvalidError as error:  # Salt never offers a batch again.
        if len(batch) == 1:
            log.error("jobcache did not store the event %.99r: %s", batch[0].get("tag"), error)
            return
        for event in batch:
            event_return([event])


def clean_old_jobs() -> None:
    """Drain the spool, expire what is due, keep to the size cap and clear finished batches."""
    try:
        _handover.remove_idle()
        _batches.remove_finished()
        _host.cache().ask("upkeep")
        _expected.close_rosters()
        note_accepted_keys(_host)
    except Exception as error:  # Raising would crash the maintenance process, again and again.
        log.error("jobcache put its upkeep off: %s", error)


def _one(question: str, **arguments: Any) -> Any:
    return _host.cache().ask(question, **arguments)[0]


def _merged(question: str, **arguments: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    if collecting := gc.isenabled():  # If not, another thread may be about to switch it back on.
        gc.disable()  # It would walk the growing answer many times, and find nothing to free.
    try:
        _host.cache().stream(question, merged.update, **arguments)
    finally:
        if collecting:
            gc.enable()
    return merged


def get_load(jid: str) -> Any:
    """A job's load with its ``Minions``; empty if the job is unknown."""
    _batches.note(jid)  # The `salt` command asks after a publish, and can read what it wrote.
    try:
        return _one("salt.get_load", jid=jid)
    except Error as error:
        if not _host.is_syndic:
            raise
        # Raising would keep salt-syndic from forwarding the job's returns.
        log.warning("jobcache: job %s is forwarded without its load: %s", jid, error)
        return {}


def get_jid(jid: str) -> dict[str, Any]:
    """A job's returns, by minion."""
    return _handover.for_reader(jid, _merged("salt.get_jid", jid=jid))


def get_jids() -> dict[str, Any]:
    """Every job, by jid."""
    return _merged("salt.get_jids")


def get_jids_filter(count: int, filter_find_job: bool = True) -> Any:
    """The latest ``count`` jobs, oldest first."""
    return _one("salt.get_jids_filter", count=count, filter_find_job=bool(filter_find_job))


def get_fun(fun: str) -> dict[str, Any]:
    """Each minion's latest return of this function."""
    return _merged("salt.get_fun", fun=fun)


def get_minions() -> Any:
    """The minions that have a stored return."""
    return _one("salt.get_minions")


def get_endtime(jid: str) -> Any:
    """When a job's latest return came; False if that was not stored."""
    return _one("salt.get_endtime", jid=jid)
