"""Corrects the master's guess at who will answer a publish."""

from __future__ import annotations

import copy
import importlib
import logging
import re
from collections.abc import Mapping
from typing import Any

from .host import Host

log = logging.getLogger("jobcache")

_CACHED_DATA = {"grain": ["grains"], "pillar": ["pillar"], "compound": ["grains", "pillar"]}


class Expected:
    """Costs nothing to make: Salt's own matcher is opened by the first publish."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._matcher: Any = None

    def correct(self, jid: str, load: Mapping[str, Any], listed: list[str]) -> list[str]:
        """Stores what the master's list lacks or overstates, and gives the list to publish with.

        Call it before the publish is stored, so that no reader judges the job by that alone.
        """
        opts, cache = self._host.opts, self._host.cache()
        if opts.get("order_masters") and opts.get("master_job_cache") == "jobcache":
            cache.save_roster(jid, [], syndics="awaited")
        if opts.get("__role") != "master" or "pki_dir" not in opts:
            return listed
        try:
            if self._matcher is None:
                self._matcher = importlib.import_module("salt.utils.minions").CkMinions(opts)
            uncached = self._uncached(load, listed)
            resources, excused = self._resources(load, listed)
        except Exception as error:  # These are Salt's internals, and the job must go out.
            log.error("jobcache cannot check who should answer job %s: %r", jid, error)
            return listed
        if uncached:
            cache.save_roster(jid, [], dropped=sorted(uncached), uncached=True)
        if excused:
            cache.save_roster(jid, [], excused=sorted(excused))
        return sorted(resources.union(listed) - excused)

    def close_rosters(self) -> bool:
        """Lets the jobs succeed whose syndics have had their time to add minions."""
        if self._host.opts.get("order_masters"):
            self._host.cache().ask("salt.syndics_heard", wait=self._host.opts.get("syndic_wait", 5))
        return False

    def _uncached(self, load: Mapping[str, Any], listed: list[str]) -> set[str]:
        """Those that the target may match by grains or pillar of which the master knows nothing."""
        kind = load.get("tgt_type", "glob")
        family = kind.partition("_")[0]
        if family not in _CACHED_DATA or not self._host.opts.get("minion_data_cache"):
            return set()
        salts, unknown = self._matcher, set()
        accepted = set(salts._pki_minions())

        def matching(expr: str, delimiter: str, greedy: bool, data: str, **more: Any) -> Any:
            found = salts._check_cache_minions(expr, delimiter, greedy, data, **more)["minions"]
            lacking = {minion for minion in accepted if not self._has_cached(minion, data)}
            unknown.update(lacking)
            return {"minions": sorted(lacking.union(found)), "missing": []}

        # Nearly always all have their data, and Salt need not read it a second time.
        kinds = _CACHED_DATA[family]
        if all(self._has_cached(minion, data) for minion in accepted for data in kinds):
            return set()
        generous = copy.copy(salts)
        generous._check_cache_minions = matching
        delimiter = (load.get("kwargs") or {}).get("delimiter", ":")
        matched = generous.check_minions(load["tgt"], kind, delimiter)["minions"]
        return unknown.intersection([*matched, *listed])

    def _has_cached(self, minion: str, data: str) -> bool:
        place = (data, minion) if self._is_3008() else (f"minions/{minion}", "data")
        return bool(self._matcher.cache.contains(*place))

    def _is_3008(self) -> bool:
        return hasattr(type(self._matcher), "registry")

    def _resources(self, load: Mapping[str, Any], listed: list[str]) -> tuple[set[str], set[str]]:
        """The resources that will answer besides, and the listed names that will not."""
        if not self._is_3008():
            return set(), set()
        minion = importlib.import_module("salt.minion").Minion
        function, target = load.get("fun"), load.get("tgt")
        runs_inline = isinstance(function, str) and function in minion._MERGE_RESOURCE_FUNS
        if isinstance(function, str) and not (runs_inline or function in minion._NO_RESOURCE_FUNS):
            return set(), set()
        try:
            registry = self._matcher.registry
            if not registry.stats()["primary"].get("occupied"):
                return set(), set()
        except ImportError:  # Without xxhash the master itself knows of no resources.
            return set(), set()
        accepted = set(self._matcher._pki_minions())
        managed = {
            name: set().union(*registry.get_resources_for_minion(name).values())
            for name in accepted
        }
        if not runs_inline:
            return set(), set().union(*managed.values()).intersection(listed) - accepted
        # A minion that runs states on its resources sends their returns in place of its own.
        reached = set(listed)
        if load.get("tgt_type", "glob") == "glob" and re.search(r"[*?\[]", str(target)):
            reached.update(*(managed.get(name, ()) for name in listed))
        return reached, {name for name in listed if reached.intersection(managed.get(name, ()))}
