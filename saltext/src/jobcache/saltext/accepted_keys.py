"""Tells the cache whose keys this master has accepted, so that a deleted minion is retired."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from .host import Host


def _accepted(opts: Mapping[str, Any]) -> list[str] | None:
    """None where there are no keys to read, as on a minion."""
    if opts.get("keys.cache_driver", "localfs_key") != "localfs_key":
        with importlib.import_module("salt.key").get_key(opts) as keys:
            return list(keys.list_keys()["minions"])
    # Salt's own listing takes a folder that it cannot read for an empty one.
    pki_dir = opts.get("cluster_pki_dir" if opts.get("cluster_id") else "pki_dir")
    if not pki_dir or not os.path.isdir(folder := os.path.join(pki_dir, "minions")):
        return None
    return [name for name in os.listdir(folder) if not name.startswith(".")]


def _resources(opts: Mapping[str, Any], minions: list[str]) -> list[str]:
    """From Salt 3008 a minion may manage resources, which answer like minions under its key."""
    module = sys.modules.get("salt.utils.resource_registry")  # Such a master has loaded it.
    if module is None:
        return []
    registry = module.get_registry(opts)
    by_type = (registry.get_resources_for_minion(minion) for minion in minions)
    return [name for each in by_type for names in each.values() for name in names]


def note_accepted_keys(host: Host) -> None:
    if (minions := _accepted(host.opts)) is not None:
        host.cache().ask("accepted_keys", minions=minions + _resources(host.opts, minions))
