"""Fills a store with a made-up fleet's last days, as its master would have written them.

The fleet applies its highstate by schedule. A bad nginx setting, a full disk, a busy package
manager and a missing pillar each break some minions, three minions have died, and a few have
drifted. An operator has run a deploy, an orchestration and some commands.
"""

from __future__ import annotations

import argparse
import datetime
import heapq
import itertools
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jobcache

HOUR = 3600
States = dict[str, dict[str, Any]]

# Each state is an sls, an id, a function and one or more names.
COMMON = [
    ("common.packages", "base-packages", "pkg.installed", "base-packages"),
    ("common.users", "operators", "user.present", "deploy monitor backup"),
    ("common.ssh", "sshd-config", "file.managed", "/etc/ssh/sshd_config"),
    ("common.ssh", "sshd", "service.running", "ssh"),
    ("common.time", "chrony-config", "file.managed", "/etc/chrony/chrony.conf"),
    ("common.time", "chrony", "service.running", "chrony"),
    ("common.kernel", "swappiness", "sysctl.present", "vm.swappiness"),
    ("monitoring", "node-exporter", "service.running", "node-exporter"),
]
ROLES = {
    "web": [
        ("nginx", "nginx-site", "file.managed", "/etc/nginx/sites-enabled/shop"),
        ("nginx", "nginx-config-test", "cmd.run", "nginx"),
        ("nginx", "nginx", "service.running", "nginx"),
    ],
    "api": [("shop.api", "shop-api", "service.running", "shop-api")],
    "worker": [
        ("shop.worker", "worker-packages", "pkg.installed", "libvips42"),
        ("shop.worker", "worker-stamp", "cmd.run", "/opt/shop/stamp"),
    ],
    "db": [("postgres", "wal-archive", "file.directory", "/srv/wal /srv/wal/old")],
    "cache": [("redis", "redis-config", "file.managed", "/etc/redis/redis.conf")],
}
SHARES = ["web", "api", "worker", "web", "db", "api", "web", "cache", "worker", "web"]
GOOD = {
    "pkg": "All specified packages are already installed",
    "user": "User {} is present and up to date",
    "file": "{} is in the correct state",
    "service": "The service {} is already running",
    "sysctl": "Sysctl value {} = 10 is already set",
    "cmd": "unless condition is true",
}
SSH_DIFF = "--- \n+++ \n@@ -32 +32 @@\n-PermitRootLogin yes\n+PermitRootLogin no\n"
NGINX_ERROR = (
    'nginx: [emerg] unknown directive "http3" in /etc/nginx/sites-enabled/shop:14\n'
    "nginx: configuration file /etc/nginx/nginx.conf test failed"
)
NO_PILLAR = (
    "Rendering SLS 'base:redis' failed: Jinja variable 'dict object' has no attribute "
    "'maxmemory'; line 7"
)


class Fleet:
    def __init__(self, url: str, size: int) -> None:
        self.end = self.now = time.time()
        self.cache = jobcache.Cache(url, clock=lambda: self.now, id="salt1", keep_jobs_seconds=0)
        self.chance = random.Random(1)
        self.agenda: list[tuple[float, int, Callable[[], object]]] = []
        self.order = itertools.count()
        self.numbers = {
            f"{SHARES[n % 10]}{n:03}.{('fra', 'ams', 'iad')[n % 3]}": n for n in range(size)
        }
        self.dead = {name: 5 * HOUR for name, n in self.numbers.items() if n in (11, 32, 53)}

    def at(self, moment: float, action: Callable[[], object]) -> None:
        if moment < self.end:
            heapq.heappush(self.agenda, (moment, next(self.order), action))

    def play(self) -> None:
        while self.agenda:
            self.now, _, action = heapq.heappop(self.agenda)
            action()
        self.now = self.end
        self.cache.expire(keep="forever")  # Erases nothing, and brings the records up to date.

    def named(self, prefix: str = "") -> list[str]:
        return [name for name in self.numbers if name.startswith(prefix)]

    def trouble(self, minion: str, state: str, name: str, dry: bool) -> dict[str, Any]:
        """How a state's result differs from a good one, at this moment."""
        number, age = self.numbers[minion], (self.end - self.now) / HOUR
        bad_nginx = minion.endswith("ams") and number % 4 == 0 and age < 9
        pid = self.chance.randrange(1000, 60000)
        if state == "nginx-config-test" and bad_nginx and not dry:
            output = {"pid": pid, "retcode": 1, "stdout": "", "stderr": NGINX_ERROR}
            return {"result": False, "comment": 'Command "nginx -t" run', "changes": output}
        if state == "nginx" and bad_nginx and not dry:
            comment = "One or more requisite failed: nginx.nginx-config-test"
            return {"result": False, "comment": comment}
        if state == "worker-packages" and number % 50 == 2 and age < 3 and not dry:
            held = f"E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process {pid}"
            return {"result": False, "comment": f"Problem installing {name}:\n{held}"}
        if state == "wal-archive" and number % 400 == 14 and age < 20 and not dry:
            return {"result": False, "comment": f"[Errno 28] No space left on device: '{name}'"}
        if state == "node-exporter" and number % 3 == 2 and 14 < age < 16:
            return {"result": False, "comment": "Service node-exporter failed to start"}
        if state == "worker-stamp" and not dry:
            return {"comment": f'Command "{name}" run', "changes": {"pid": pid, "retcode": 0}}
        if state == "sshd-config" and dry and number % 17 == 5:
            comment = f"The file {name} is set to be changed"
            return {"result": None, "comment": comment, "changes": {"diff": SSH_DIFF}}
        return {}

    def highstate(self, minion: str, dry: bool = False) -> States | list[str]:
        if self.numbers[minion] % 300 == 27 and self.end - self.now < 2.5 * HOUR:
            return [NO_PILLAR]
        states: States = {}
        for sls, state, function, names in COMMON + ROLES[SHARES[self.numbers[minion] % 10]]:
            module, verb = function.split(".")
            for name in names.split():
                usual = {"pkg": 900, "service": 60}.get(module, 12)
                states[f"{module}_|-{state}_|-{name}_|-{verb}"] = {
                    **{"name": name, "result": True, "comment": GOOD[module].format(name)},
                    **{"changes": {}, "__id__": state, "__sls__": sls, "__run_num__": len(states)},
                    "start_time": f"{datetime.datetime.utcfromtimestamp(self.now):%H:%M:%S.%f}",
                    "duration": round(usual * self.chance.uniform(0.7, 1.6), 3),
                    **self.trouble(minion, state, name, dry),
                }
        return states

    def answer(self, jid: str, minion: str, fun: str, result: Any, **fields: Any) -> None:
        if self.end - self.now < self.dead.get(minion, 0):
            return
        value = result(minion)
        failed = fun.startswith("state.") and (
            isinstance(value, list) or any(state["result"] is False for state in value.values())
        )
        outcome = {"return": value, "retcode": 2 * failed, "success": not failed}
        jid = jid or self.cache.new_jid()
        self.cache.save_return({"jid": jid, "id": minion, "fun": fun, **outcome, **fields})

    def schedule(self, minion: str, days: float, every: float) -> None:
        fields = {"schedule": "highstate", "arg": [], "tgt": minion, "tgt_type": "glob"}
        apply = partial(self.answer, "", minion, "state.apply", self.highstate, **fields)
        moment = self.end - self.chance.uniform(0.2 * HOUR, every)
        while moment > self.end - days * 24 * HOUR:
            self.at(moment, apply)
            moment -= every

    def publish(self, target: str, fun: str, arguments: list[Any], result: Any, **load: Any) -> str:
        jid, minions = self.cache.new_jid(), self.named(target.rstrip("*"))
        load = {"cmd": "publish", "jid": jid, "fun": fun, "arg": arguments, "user": "ops", **load}
        self.cache.save_load(jid, {**load, "tgt": target, "tgt_type": "glob"}, minions)
        for minion in minions:
            delay = self.chance.lognormvariate(2.5 if fun.startswith("state.") else -0.5, 0.5)
            answer = partial(self.answer, jid, minion, fun, result, fun_args=arguments)
            self.at(self.now + delay, answer)
        return jid

    def deploy(self, role: str, release: str) -> str:
        def states(minion: str) -> States:
            changes = {"new": f"/opt/shop/releases/{release}"}
            link = {"name": "/opt/shop/current", "result": True, "changes": changes}
            link |= {"comment": "Created new symlink", "__id__": "current", "__sls__": "deploy"}
            return {"file_|-current_|-/opt/shop/current_|-symlink": link}

        load: dict[str, Any] = {"user": "ci", "kwargs": {"metadata": {"release": release}}}
        return self.publish(f"{role}*", "state.apply", ["deploy"], states, **load)

    def orchestrate(self, release: str) -> None:
        jid, fun = self.cache.new_jid(), "runner.state.orchestrate"
        load = {"jid": jid, "fun": fun, "user": "ci", "tgt": "salt1_master", "id": "salt1_master"}
        steps: States = {}

        def step(role: str) -> None:
            fields = {"result": True, "changes": {}, "__run_num__": len(steps)}
            key = f"salt_|-deploy-{role}_|-deploy-{role}_|-state"
            steps[key] = {**fields, "__jid__": self.deploy(role, release)}

        for number, role in enumerate(["api", "worker", "web"]):
            self.at(self.now + 1 + 70 * number, partial(step, role))
        value = {**load, "success": True, "return": {"data": {"salt1": steps}, "retcode": 0}}
        result = {**load, "fun_args": ["orch.release"], "return": value}
        self.at(self.now + 220, partial(self.cache.save_return, result))

    def operate(self) -> None:
        def openssl(minion: str) -> str:
            return "3.0.15-1~deb12u1" if self.numbers[minion] % 9 else "3.0.11-1~deb12u2"

        dry_run = partial(self.highstate, dry=True)
        jobs: list[tuple[float, Callable[[], object]]] = [
            (18, partial(self.orchestrate, "2.41.0")),
            (7, partial(self.deploy, "api", "2.41.1")),
            (2, partial(self.publish, "*", "test.ping", [], lambda _: True)),
            (1.5, partial(self.publish, "*", "pkg.version", ["openssl"], openssl)),
            (0.6, partial(self.publish, "*", "state.apply", [], self.highstate)),
            (0.1, partial(self.publish, "*", "state.apply", ["test=True"], dry_run)),
        ]
        for hours_ago, job in jobs:
            self.at(self.end - hours_ago * HOUR, job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="of a store that holds nothing else")
    parser.add_argument("--minions", type=int, default=120)
    parser.add_argument("--days", type=float, default=3)
    parser.add_argument("--hours", type=float, default=2, help="between a minion's highstates")
    arguments = parser.parse_args()
    fleet = Fleet(arguments.url, arguments.minions)
    for minion in fleet.named():
        fleet.schedule(minion, arguments.days, arguments.hours * HOUR)
    fleet.operate()
    fleet.play()


if __name__ == "__main__":
    main()
