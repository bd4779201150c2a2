"""Whatever happens to the store, minions are as in a model that forgets nothing."""

import multiprocessing
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import jobcache
from support.moving import export_of, import_into
from support.stories import NOON, a_return, iso, state

MINIONS = [f"m{number}" for number in range(6)]
ABANDON_AFTER = 3600
# A state is in every highstate, in some, or in none.
ALWAYS, SOMETIMES, NEVER = ["base", "web"], ["old", "new"], ["deploy"]
ARGUMENTS = {
    "highstate": [],
    "broken": [],
    "dev": ["saltenv=dev"],
    "fewer": ["exclude=web"],
    "sls": ["app"],
    "dry": ["test=True"],
    "ping": [],
}
SCOPES = {"highstate": "base", "broken": "base", "dry": "base", "dev": "dev"}
HIGHSTATES = ("highstate", "broken", "dev", "fewer")
RULES = [
    [],
    [{"function": "*", "keep": "5m"}],
    [{"outcome": "failed", "keep": "30d"}, {"origin": "scheduled", "keep": "10m"}],
    [{"outcome": "succeeded", "keep": "30d"}, {"function": "state.*", "keep": "5m"}],
]


@dataclass
class Answer:
    time: int
    jid: str
    minion: str
    kind: str
    scheduled: bool
    states: dict = field(default_factory=dict)

    @property
    def function(self):
        return "test.ping" if self.kind == "ping" else "state.apply"

    @property
    def good(self):
        return self.kind != "broken" and "failed" not in self.states.values()

    def load(self):
        value = {"ping": True, "broken": ["No top file"]}.get(self.kind, {})
        for name, ending in self.states.items():
            result = {"failed": False, "pending": None}.get(ending, True)
            value |= state(name, result, {"diff": "+"} if ending == "changed" else {}, ending)
        fields = {"fun": self.function, "fun_args": ARGUMENTS[self.kind]}
        if self.scheduled:
            fields |= {"schedule": self.kind, "tgt": self.minion, "tgt_type": "glob"}
        return a_return(self.jid, self.minion, value, 0 if self.good else 2, **fields)


def draw_states(rng, kind, minion):
    if kind in ("ping", "broken"):
        return {}
    names = {"sls": rng.sample(ALWAYS + NEVER, 2), "fewer": ["base"], "dev": ["trial"]}.get(
        kind, ALWAYS + [name for name in SOMETIMES if rng.random() < 0.7]
    )
    endings = ["ok", "ok", "pending" if kind == "dry" else "changed"] * 2 + ["failed"]
    states = {name: rng.choice(endings) for name in names}
    if minion == "m5" and "base" in states and rng.random() < 0.93:
        states["base"] = "failed"  # For longer than a record keeps each time.
    if kind in HIGHSTATES and "failed" in states.values() and rng.random() < 0.3:  # failhard
        first = list(states.values()).index("failed")
        states = dict(list(states.items())[:first + 1])
    return states


class Model:
    def __init__(self):
        self.answers, self.calls = [], []

    def of(self, minion):
        own = [answer for answer in self.answers if answer.minion == minion]
        return sorted(own, key=lambda answer: answer.time)

    def streaks(self, minion):
        """For each (condition, state), the runs in which it has ended so since it was cleared."""
        found = {}
        for run in self.of(minion):
            dry = run.kind == "dry"
            for name, ending in run.states.items():
                begins = {"failed": "would fail" if dry else "failing", "pending": "pending"}
                if ending in begins:
                    found.setdefault((begins[ending], name), []).append(run)
                if ending != "failed":
                    found.pop(("would fail", name), None)
                if ending not in begins:
                    found.pop(("pending", name), None)
                    found.pop(("failing", None if dry else name), None)
            if run.kind == "broken":
                found.setdefault(("failing", "highstate"), []).append(run)
            elif run.kind in ("highstate", "dry"):
                found.pop(("failing", None if dry else "highstate"), None)
            if run.kind in ("highstate", "dev") and run.good:
                for key, runs in list(found.items()):
                    if any(SCOPES.get(each.kind) == SCOPES[run.kind] for each in runs):
                        del found[key]
        return found

    def interval(self, minion):
        own, usual = self.of(minion), []
        for kind in ARGUMENTS:
            times = [run.time for run in own if run.scheduled and run.kind == kind][-4:]
            gaps = sorted(after - before for before, after in zip(times, times[1:]))
            if len(gaps) > 1 and own[-1].time - times[-1] <= 3 * gaps[len(gaps) // 2]:
                usual.append(gaps[len(gaps) // 2])
        return min(usual, default=None)

    def row(self, minion, now):
        own, streaks = self.of(minion), self.streaks(minion)
        seen = own[-1].time if own else 0
        highstates = [run for run in own if run.kind in HIGHSTATES]
        good = [run.time for run in highstates if run.good]
        failed = [run.time for run in highstates if run.time > max(good, default=0)][:1]
        failed += [runs[0].time for (what, _), runs in streaks.items() if what == "failing"]
        missed = [call for call in self.calls if minion in call[2] and call[0] > seen]
        silent = [at + (60 if kind == "ping" else ABANDON_AFTER) for at, kind, _ in missed]
        if interval := self.interval(minion):
            silent.append(seen + 3.5 * interval)
        return {
            "minion": minion,
            "last_seen": iso(seen) if own else None,
            "highstate": highstates[-1].jid if highstates else None,
            "last_good": iso(good[-1]) if good else None,
            "failing_since": iso(min(failed)) if failed else None,
            "failing": sum(what == "failing" for what, _ in streaks),
            "pending": sum(what != "failing" for what, _ in streaks),
            "missed": len(missed),
            "silent": min(silent, default=now + 1) <= now,
        }

    def check(self, cache, now):
        called = {minion for call in self.calls for minion in call[2]}
        known = [minion for minion in MINIONS if minion in called or self.of(minion)]
        rows = cache.minions()
        assert rows.exit_status == 0 and [row["minion"] for row in rows] == known
        for row in rows:
            right = self.row(row["minion"], now)
            row["highstate"] = row["highstate"] and row["highstate"]["jid"]
            if not row["since_exact"]:
                assert right.pop("failing_since") <= row["failing_since"]
            assert {name: row[name] for name in right} == right
            self.check_states(cache, row["minion"])
        for query, counts in (
            ({}, lambda run: True),
            ({"function": "test.*"}, lambda run: run.kind == "ping"),
            ({"highstate": True}, lambda run: run.kind in HIGHSTATES),
        ):
            runs = sorted(filter(counts, self.answers), key=lambda run: run.time)
            right = {run.minion: (run.jid, run.good) for run in runs}
            found = {row["minion"]: (row["jid"], row["succeeded"]) for row in cache.latest(**query)}
            assert found == right

    def check_states(self, cache, minion):
        right = self.streaks(minion)
        for what, name in list(right):
            if what == "failing":
                right.pop(("would fail", name), None)
        found = {("pending", row["id"]): row for row in cache.states(pending=True, minion=minion)}
        for row in cache.states(failing=True, minion=minion):
            found["would fail" if row["dry"] else "failing", row["id"]] = row
        assert found.keys() == right.keys(), minion
        for key, row in found.items():
            first = right[key][0]
            if row["since_exact"]:
                assert (row["since"], row["jid"]) == (iso(first.time), first.jid), (minion, key)
            assert iso(first.time) <= row["since"] and row["runs"] <= len(right[key])


class Site:
    """Three masters of one store, which share a clock."""

    def __init__(self, url, rules):
        self.url, self.rules, self.now = url, rules, NOON
        self.masters = [self.open(f"master{number}") for number in range(3)]

    def open(self, name):
        settings = {"id": name, "keep_jobs_seconds": 7200, "rules": self.rules}
        return jobcache.Cache(self.url, clock=lambda: self.now, timeout=60, **settings)

    def reopen(self, url, meanwhile=lambda: None):
        for cache in self.masters:
            cache.close()
        meanwhile()
        self.url = url
        self.masters = [self.open(f"master{number}") for number in range(3)]

    def deliver(self, rng, answer):
        """With the time at which a master received it, as from a spool."""
        now, self.now = self.now, answer.time
        rng.choice(self.masters).save_return(answer.load())
        self.now = now

    def publish(self, call, jid):
        at, kind, minions = call
        now, self.now = self.now, at
        load = {"cmd": "publish", "jid": jid, "arg": ARGUMENTS[kind], "tgt": "*", "user": "root"}
        load["fun"] = "test.ping" if kind == "ping" else "state.apply"
        self.masters[0].save_load(jid, load, minions)
        self.now = now

    def follow_twice_at_once(self):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda cache: cache.ask("follow"), self.masters[:2]))

    def kill_a_follower(self, rng):
        child = multiprocessing.get_context("fork").Process(
            target=self.masters[0].ask, args=["follow"]
        )
        child.start()
        time.sleep(rng.random() * 0.02)
        child.kill()
        child.join()


def live_through(url, seed, steps, fresh_url, tmp_path):
    rng, model = random.Random(seed), Model()
    site = Site(url, RULES[seed % len(RULES)])
    late, since_backup, backup = [], [], None

    def do(write, *arguments):
        since_backup.append((write, arguments))
        write(*arguments)

    def deliver(answer):
        do(site.deliver, rng, answer)
        model.answers.append(answer)

    for step in range(steps):
        site.now += rng.choice([20, 200, 900, 2500])
        kind = rng.choice(["highstate"] * 5 + ["ping", "sls", "dry"] + list(ARGUMENTS))
        targets = rng.sample(MINIONS, 4)
        scheduled = kind in ("highstate", "dry") and rng.random() < 0.5
        if not scheduled:
            model.calls.append((site.now, kind, targets))
            do(site.publish, model.calls[-1], f"job{step}")
        for minion in targets:
            if minion == "m0" or (minion == "m1" and step > steps * 0.6) or rng.random() < 0.1:
                continue
            site.now += 1
            jid = f"job{step}-{minion}" if scheduled else f"job{step}"
            answer = Answer(site.now, jid, minion, kind, scheduled, draw_states(rng, kind, minion))
            late.append(answer) if rng.random() < 0.25 else deliver(answer)
        while late and rng.random() < 0.45:
            deliver(late.pop(rng.randrange(len(late))))
        if model.answers and rng.random() < 0.2:
            site.deliver(rng, rng.choice(model.answers[-40:]))

        event = rng.choice(["follow", "expire", "check"] * 3 + ["race", "kill", "none"])
        if event == "follow":
            rng.choice(site.masters).ask("follow")
        elif event == "race":
            site.follow_twice_at_once()
        elif event == "kill":
            site.kill_a_follower(rng)
        elif event == "expire":
            rng.choice(site.masters).expire()
        elif event == "check":
            model.check(rng.choice(site.masters), site.now)

        if step == steps // 4:
            backup, since_backup = take_backup(site, tmp_path), []
        if step == steps // 3:  # The writes that the backup lacks come again, from a mirror.
            backup()
            for write, arguments in since_backup:
                write(*arguments)
        if step == steps * 2 // 3:
            (tmp_path / "export").write_text(export_of(site.url))
            site.reopen(fresh_url(rng.choice(["file", "sqlite"])))
            import_into(site.url, tmp_path / "export")

    site.now += 86400
    site.masters[0].expire(keep="1s")
    model.check(site.masters[1], site.now)


def take_backup(site, tmp_path):
    """Gives the function that restores it. A server's is an export, imported over the store."""
    scheme, _, path = site.url.partition("://")
    if scheme not in ("file", "sqlite"):
        (tmp_path / "backup").write_text(export_of(site.url))
        return lambda: import_into(site.url, tmp_path / "backup")
    folder = Path(path).parent
    site.reopen(site.url, lambda: shutil.copytree(folder, tmp_path / "backup"))

    def restore():
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "backup", folder)

    return lambda: site.reopen(site.url, restore)


def test_every_backend_answers_as_the_model(any_url, fresh_url, tmp_path):
    live_through(any_url, len(any_url.partition(":")[0]), 50, fresh_url, tmp_path)


@pytest.mark.parametrize("seed", range(100, 104))
def test_other_histories_too(fresh_url, tmp_path, seed):
    live_through(fresh_url("file"), seed, 100, fresh_url, tmp_path)
