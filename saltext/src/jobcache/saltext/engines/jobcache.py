"""
Ship queued writes to the job store and the mirrors, and note the runners that the master starts.

.. code-block:: yaml

    engines:
      - jobcache: {}
"""

from __future__ import annotations

import contextvars
import functools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

sys.path.insert(0, _tree := os.path.realpath(__file__).rsplit(os.sep, 4)[0])  # See ../__init__.py.
try:
    from jobcache import Error, UnavailableError
    from jobcache.saltext import returner_mirrors
    from jobcache.saltext.bus import Listener
    from jobcache.saltext.expected import Expected
    from jobcache.saltext.host import Host
finally:
    sys.path.remove(_tree)

log = logging.getLogger("jobcache")

__opts__: dict[str, Any]

_INTERVAL = 0.2

_Step = Callable[[], bool]  # True if there is more to do at once.


def _repeat(step: _Step, what: str, pause: float) -> NoReturn:
    last_cause = ""
    while True:
        try:
            has_more, last_cause = step(), ""
            if has_more:
                continue
        except UnavailableError:
            pass  # The library logs the start and the end of an outage.
        except Exception as error:
            if str(error) != last_cause:
                log.error("jobcache cannot %s: %s", what, error)
            last_cause = str(error)
        time.sleep(pause)


def _repeat_in_thread(step: _Step, what: str, pause: float) -> None:
    in_loader = contextvars.copy_context().run  # Salt's __opts__ may need the loader's context.
    threading.Thread(target=lambda: in_loader(_repeat, step, what, pause), daemon=True).start()


def _ship(host: Host, destination: int) -> bool:
    (report,) = host.cache().ask("ship", destination=destination)
    return bool(report["drained"] and not report["finished"])


def _follow(host: Host) -> bool:
    return not host.cache().ask("follow")[0]["finished"]


def _count_destinations(host: Host, pause: float) -> int:
    while True:
        try:
            return int(host.cache().ask("destinations")[0])
        except Error:  # The host has logged why it cannot start.
            time.sleep(pause)


def start(interval: float = _INTERVAL) -> NoReturn:
    """Look for spooled writes every ``interval`` seconds."""
    if not isinstance(interval, (int, float)) or not interval > 0:
        log.error(
            "jobcache: the engine's interval is %r, not seconds above 0; using %s",
            interval,
            _INTERVAL,
        )
        interval = _INTERVAL
    if (listener := Listener(__opts__)).is_needed():
        _repeat_in_thread(listener.listen, "follow the master's events", 0.1)
    if __opts__.get("order_masters"):
        expected = Expected(Host(__opts__, shared=False))
        _repeat_in_thread(expected.close_rosters, "note that its syndics were heard", 0.5)
    host = Host(__opts__)
    if (destinations := _count_destinations(host, interval)) > 1:
        returner_mirrors.serve(__opts__)
    # Each task has a thread and a cache of its own, so that a slow one holds up nothing else.
    step = functools.partial(_follow, Host(__opts__, shared=False))
    _repeat_in_thread(step, "keep the minions' records", interval)
    for mirror in range(1, destinations):
        step = functools.partial(_ship, Host(__opts__, shared=False), mirror)
        _repeat_in_thread(step, "feed a mirror", interval)
    _repeat(lambda: _ship(host, 0), "drain its spool", interval)
