"""A Salt returner that posts each return to the web address in the setting `@NAME@.url`."""

from __future__ import annotations

import json
import urllib.request
from typing import Any

__opts__: dict[str, Any]  # The master's configuration, which Salt puts here.


def returner(ret: dict[str, Any]) -> None:
    """Raise, and jobcache calls again later with the same return."""
    body = json.dumps({key: ret[key] for key in ("jid", "id", "fun", "return")}, default=repr)
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(__opts__["@NAME@.url"], body.encode(), headers)
    urllib.request.urlopen(request, timeout=10).close()
