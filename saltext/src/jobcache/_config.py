"""The part of a Salt configuration that the library reads, as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

SALT_KEYS = frozenset(
    ["cachedir", "id", "job_cache_store_endtime", "keep_jobs", "keep_jobs_seconds", "unique_jid"]
)


def _plain(value: object) -> object:
    """What JSON lacks becomes text, so that the library can name the setting if it is wrong."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, int) or isinstance(value, float) and math.isfinite(value):
        return value
    return str(value)


def _may_be_ours(key: str, value: object) -> bool:
    """Also a key like jobcache_url or jobcahce.url, for the library to name as a mistake."""
    if "." not in key and not isinstance(value, dict):
        return key.startswith("jobcache")
    first = key.partition(".")[0].lower()
    return first.startswith("jobcache") or len(first) < 11 and len({*first} & {*"jobcache"}) > 4


def to_json(opts: Mapping[str, Any], more: Iterable[str] = ()) -> bytes:
    wanted = SALT_KEYS.union(more)
    ours = {key: opts[key] for key in opts if key in wanted or _may_be_ours(str(key), opts[key])}
    return json.dumps(_plain(ours), sort_keys=not more).encode()  # Order counts in `engines`.


def from_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key if key in SALT_KEYS else f"jobcache.{key}": value
        for key, value in settings.items()
        if value is not None
    }
