"""
Ask jobcache whether a job is done, who failed and who is missing.

Each function gives a map with ``retcode``, which is the exit status of the ``jobcache`` command of
the same name and becomes that of ``salt-run``. A question that cannot be answered gives ``error``.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

sys.path.insert(0, _tree := os.path.realpath(__file__).rsplit(os.sep, 4)[0])  # See ../__init__.py.
try:
    from jobcache import Cache, Error, Row, Rows, UnavailableError
    from jobcache.saltext.host import Host
finally:
    sys.path.remove(_tree)

__opts__: dict[str, Any]
__context__: dict[str, Any]

_Answer = dict[str, Any]
_JID_DIGITS = 20
_INCOMPLETE = 3


def _jid(given: Any) -> Any:
    """YAML makes a number of a jid, and drops the underscore that unique_jid puts in it."""
    if type(given) is not int:
        return given
    digits = str(given)
    if len(digits) > _JID_DIGITS and __opts__.get("unique_jid"):
        return f"{digits[:_JID_DIGITS]}_{digits[_JID_DIGITS:]}"
    return digits


def _about(first: Any, more: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """The options come as ** because Salt 3006 does not see keyword-only parameters."""
    jids = [_jid(given) for given in (*(first if isinstance(first, list) else [first]), *more)]
    return {key: value for key, value in options.items() if key[:2] != "__"} | {"jids": jids}


def _filters(given: dict[str, Any]) -> dict[str, Any]:
    """pepper and HTML forms send every argument as text."""
    filters = dict(given)
    for name in ("all", "failed", "incomplete", "limit", "metadata"):
        if isinstance(text := filters.get(name), str):
            with contextlib.suppress(ValueError):  # The library then says what it takes.
                filters[name] = json.loads(text if name == "metadata" else text.lower())
    return filters


def _answer(key: str, ask: Callable[[Cache], Rows | Row]) -> _Answer:
    # Nothing that a minion names is a key here: Salt acts on "data", "outputter" and "retcode".
    answer: _Answer
    try:
        found = ask(Host(__opts__).cache())
    except Error as error:
        answer = {"error": str(error), "retcode": error.status}
    else:
        rows = list(found) if isinstance(found, Rows) else []
        statuses = [row.get("exit_status", 0) for row in rows]
        answer = {
            key: rows if isinstance(found, Rows) else dict(found),
            "partial": found.partial,
            "retcode": UnavailableError.status if found.partial else max(statuses, default=0),
        }
    __context__["retcode"] = answer["retcode"]
    return answer


def status(jid: Any, *more: Any, **options: Any) -> _Answer:
    """
    Who succeeded, who failed and who is missing, for one job or several.

    expect
        Minions that should answer besides those that the master listed.

    ignore
        Globs of minions that do not count.

    .. code-block:: bash

        salt-run jobcache.status 20261225084607189466 ignore='lab*'
    """
    return _answer("jobs", lambda cache: cache.ask("status", **_about(jid, more, options)))


def wait(jid: Any, *more: Any, **options: Any) -> _Answer:
    """
    Block until all expected minions have returned, then answer as ``status`` does.

    timeout
        How long to wait at most: seconds, or text such as ``5m``.

    grace
        How long a job may take to appear.

    settle
        End only once no minion has been added for this long.

    expect, ignore
        As in ``status``.

    .. code-block:: bash

        salt-run jobcache.wait 20261225084607189466 timeout=5m
    """
    arguments = _about(jid, more, options)
    return _answer("jobs", lambda cache: cache.wait(*arguments.pop("jids"), **arguments))


def active(
    function: Any = None,
    target: Any = None,
    minion: Any = None,
    user: Any = None,
    metadata: Any = None,
    since: Any = None,
    until: Any = None,
    all: bool = False,
) -> _Answer:
    """
    The jobs that still lack returns, with every outstanding minion. Filters as in ``jobs``.

    .. code-block:: bash

        salt-run jobcache.active function='state.*'
    """
    filters = _filters(locals())
    return _answer("jobs", lambda cache: cache.active(**filters))


def jobs(
    function: Any = None,
    target: Any = None,
    minion: Any = None,
    user: Any = None,
    metadata: Any = None,
    since: Any = None,
    until: Any = None,
    failed: bool = False,
    incomplete: bool = False,
    all: bool = False,
    limit: Any = None,
    cursor: Any = None,
) -> _Answer:
    """
    A page of jobs, newest first.

    function, target, minion, user
        A glob, or a list of them.

    metadata
        A map from keys to globs.

    since, until
        An age such as ``2h``, an ISO date, or a time in Salt's form.

    failed, incomplete
        Only jobs in which a minion failed, or is missing.

    all
        Also Salt's probes, and runners that only query the job cache.

    limit, cursor
        The size of a page (50), and the ``cursor`` of the last job of the page before.

    .. code-block:: bash

        salt-run jobcache.jobs function=state.apply failed=True since=2h
    """
    filters = _filters(locals())
    return _answer("jobs", lambda cache: cache.jobs(**filters))


def latest(
    function: Any = None, failed: bool = False, older_than: Any = None, all: bool = False
) -> _Answer:
    """
    Each minion's most recent run, of any function or of those that match ``function``.

    .. code-block:: bash

        salt-run jobcache.latest function='state.*' older_than=1d
    """
    filters = _filters(locals())
    return _answer("returns", lambda cache: cache.latest(**filters))


def summary(jid: Any) -> _Answer:
    """
    A job's minions, grouped by identical result.

    .. code-block:: bash

        salt-run jobcache.summary 20261225084607189466
    """
    return _answer("groups", lambda cache: cache.summary(_jid(jid)))


def show(jid: Any, minion: Any = None, *more: Any) -> _Answer:
    """
    The returns of a job: those of the named minions, or all.

    .. code-block:: bash

        salt-run jobcache.show 20261225084607189466 web01
    """
    named = minion if isinstance(minion, list) else [] if minion is None else [minion]
    named = [*named, *more]
    answer = _answer("returns", lambda cache: cache.returns(_jid(jid), *named))
    if answer["retcode"] == 0 and len(answer["returns"]) < len(set(map(str, named))):
        answer["retcode"] = __context__["retcode"] = _INCOMPLETE
    return answer


def stats() -> _Answer:
    """
    What the store holds, and what waits in this master's spool.

    .. code-block:: bash

        salt-run jobcache.stats
    """
    return _answer("stats", lambda cache: cache.stats())
