"""
Move spooled writes to the job store as soon as it is back from an outage.

.. code-block:: yaml

    engines:
      - jobcache: {}
"""

from __future__ import annotations

import logging
import os
import sys
import time
from typing import Any, NoReturn

sys.path.insert(0, _tree := os.path.realpath(__file__).rsplit(os.sep, 4)[0])  # See ../__init__.py.
try:
    from jobcache import Error, UnavailableError
    from jobcache.saltext.host import Host
finally:
    sys.path.remove(_tree)

log = logging.getLogger("jobcache")

__opts__: dict[str, Any]

_BUDGET_SECONDS = 5


def start(interval: float = 1) -> NoReturn:
    """Look for spooled writes every ``interval`` seconds."""
    if not isinstance(interval, (int, float)) or not interval > 0:
        log.error("jobcache: the engine's interval is %r, not seconds above 0; using 1", interval)
        interval = 1
    host, last_cause = Host(__opts__), ""
    while True:
        try:
            report = host.cache().drain(_BUDGET_SECONDS)
            last_cause = ""
            if report["drained"] and not report["finished"]:
                continue
        except UnavailableError:
            pass  # The library logs the start and the end of an outage.
        except Error as error:
            if str(error) != last_cause:
                log.error("jobcache cannot drain its spool: %s", error)
            last_cause = str(error)
        time.sleep(interval)
