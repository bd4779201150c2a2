"""Whatever happens to the store, minions are as in a model that forgets nothing.

JOBCACHE_TEST_SEEDS=500 tries that many histories."""

import collections
import contextlib
import copy
import dataclasses
import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import jobcache
from support.backups import restorable_store
from support.fleet_model import ARGUMENTS, HIGHSTATES, LAPSE, Answer, Job, MinionModel
from support.moving import export_of, import_into
from support.stories import NOON

KINDS = ["file", "sqlite", "postgres", "redis", "sentinel", "cluster"]
MINIONS = ["never", "dies", "usual", "healthy", "flaps", "fails"]
ALWAYS, SOMETIMES, NEVER = ["base", "web"], ["old", "new"], ["app"]  # In the highstate.
RETENTIONS = [
    {},
    {"rules": [{"function": "*", "keep": "5m"}]},
    {"rules": [{"outcome": "failed", "keep": "30d"}, {"origin": "scheduled", "keep": "10m"}]},
    {"rules": [{"outcome": "succeeded", "keep": "30d"}, {"function": "state.*", "keep": "5m"}]},
    {"keep_jobs_seconds": 1},
    {"max_size": 20_000},
]
# A record has the newest eight times of a streak. News that is later than that may leave it short.
KEPT = 8


def draw_states(rng, kind, minion):
    names = {
        "ping": [],
        "broken": [],
        "sls": rng.sample(ALWAYS + SOMETIMES + NEVER, 2),
        "fewer": ["base", "old"],
        "dev": ["trial", "web"],
    }.get(kind, ALWAYS + [name for name in SOMETIMES if rng.random() < 0.7])
    endings = ["ok", "ok", "pending" if kind == "dry" else "changed"] * 3 + ["failed", "skipped"]
    if minion == "healthy" and kind == "highstate":
        endings += ["ok"] * 40
    states = {name: rng.choice(endings) for name in names}
    if minion in ("flaps", "fails") and "base" in states and rng.random() < 0.93:
        states["base"] = "failed" if minion == "fails" else "ok" if kind == "dry" else "changed"
    if kind == "highstate" and rng.random() < 0.05:  # The state has `test: True`.
        states["web"] = "pending"
    if kind in HIGHSTATES and "failed" in states.values() and rng.random() < 0.3:  # failhard
        states = dict(list(states.items())[:list(states.values()).index("failed") + 1])
    return states


class Site:
    """Three masters of one store, which share a clock."""

    def __init__(self, url, retention):
        self.url, self.now = url, NOON
        self.settings = {"keep_jobs_seconds": 7200, "timeout": 60} | retention
        self.masters = []
        with self.closed():
            pass

    @contextlib.contextmanager
    def closed(self):
        for cache in self.masters:
            cache.close()
        yield
        self.masters = [
            jobcache.Cache(self.url, clock=lambda: self.now, id=f"master{number}", **self.settings)
            for number in range(3)
        ]

    def write(self, news, master):
        """With the time at which a master received it, as from a spool."""
        now, self.now = self.now, news.time
        if isinstance(news, Job):
            self.masters[master].save_load(news.jid, news.load(), list(news.minions))
        else:
            self.masters[master].save_return(news.load())
        self.now = now

    def follow_twice_at_once(self):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda cache: cache.ask("follow"), self.masters[:2]))

    def kill(self, question, seconds):
        child = multiprocessing.get_context("fork").Process(
            target=self.masters[0].ask, args=[question]
        )
        child.start()
        time.sleep(seconds)
        child.kill()
        child.join()


class History:
    def __init__(self, url, seed):
        self.rng, self.site = random.Random(seed), Site(url, RETENTIONS[seed % len(RETENTIONS)])
        self.minions = {name: MinionModel(name) for name in MINIONS}
        self.written, self.late = [], []
        self.far_late = set()  # Minions that had news which came later than a record allows for.
        self.met = collections.Counter()

    def deliver(self, news):
        self.site.write(news, self.rng.randrange(3))
        self.written.append(news)
        for name in news.minions if isinstance(news, Job) else [news.minion]:
            minion = self.minions[name]
            newer = {each.jid for each in [*minion.runs, *minion.jobs] if each.time > news.time}
            if len(newer) >= KEPT and news not in [*minion.runs, *minion.jobs]:
                self.far_late.add(name)
            if news.kind == "kill":
                self.met["late kill" if news.arguments[0] in minion.answers else "kill"] += 1
            minion.add(news)

    def send(self, news, chance_of_delay):
        self.late.append(news) if self.rng.random() < chance_of_delay else self.deliver(news)

    def tick(self):
        self.site.now += 2
        return self.site.now

    def soft_kill(self, jid, minion, delay, *before):
        job = Job(self.tick(), f"kill-{jid}-{minion}", "kill", (minion,), (jid, *before))
        answer = Answer(self.tick(), job.jid, "kill", minion, job.arguments)
        for news in (job, answer):
            self.send(news, delay)

    def answer(self, jid, kind, minion, scheduled):
        rng, states = self.rng, draw_states(self.rng, kind, minion)
        chance = rng.random() if states and kind != "dry" else 1
        if chance < 0.12:
            ran = rng.randint(1, len(states))
            before = list(states)[ran:][:rng.randrange(2)]
            states = dict(list(states.items())[:ran])
            self.soft_kill(jid, minion, rng.choice([0, 1, 1]), *before)
        elif chance < 0.15:  # It names a state that has run already.
            self.soft_kill(jid, minion, 0, next(iter(states)))
        answer = Answer(self.tick(), jid, kind, minion, tuple(ARGUMENTS[kind]), scheduled, states)
        self.send(answer, 0 if 0.12 <= chance < 0.15 else 0.25)
        if 0.15 <= chance < 0.18:  # The run has ended.
            self.soft_kill(jid, minion, 0.5)

    def run_a_job(self, jid, dead):
        rng = self.rng
        self.site.now += rng.choice([20, 200, 900, 2500])
        kind = rng.choice(["highstate"] * 6 + ["ping", "sls", "sls", "dry"] + list(ARGUMENTS))
        targets = rng.sample(MINIONS, 4)
        scheduled = kind in ("highstate", "dry") and rng.random() < 0.5
        if not scheduled:
            self.send(Job(self.tick(), jid, kind, tuple(targets), tuple(ARGUMENTS[kind])), 0.1)
        for minion in targets:
            if minion not in dead and rng.random() < 0.9:
                self.answer(f"{jid}-{minion}" if scheduled else jid, kind, minion, scheduled)
        while self.late and rng.random() < 0.3 + 0.05 * len(self.late):
            self.deliver(self.late.pop(rng.randrange(len(self.late))))
        again = rng.choice(self.written[-60:] or [None])
        if isinstance(again, Answer) and rng.random() < 0.3:  # Perhaps a peer's copy.
            self.deliver(dataclasses.replace(again, time=again.time + rng.choice([0, 0.125])))

    def do_upkeep(self):
        rng, site = self.rng, self.site
        master = rng.choice(site.masters)
        event = rng.choice(["follow", "expire", "check"] * 3 + ["upkeep", "race", "kill", "forget"])
        if event in ("follow", "expire", "upkeep"):
            master.ask(event)
        elif event == "race":
            site.follow_twice_at_once()
        elif event == "kill":
            site.kill(rng.choice(["follow", "expire"]), rng.random() * 0.03)
        elif event == "check":
            self.check()
        elif (minion := self.minions[rng.choice(MINIONS)]).answers:
            minion.left = self.tick()
            master.ask("forget", minion=minion.name)

    def check(self):
        cache, now = self.rng.choice(self.site.masters), self.site.now
        listed = [self.minions[name] for name in sorted(MINIONS) if self.minions[name].is_listed]
        rows = cache.minions()
        assert rows.exit_status == 0
        assert [row["minion"] for row in rows] == [minion.name for minion in listed]
        for row, minion in zip(rows, listed):
            run = row["highstate"]
            row["highstate"] = run and (run["jid"], run["succeeded"])
            right = minion.row(now)
            if not row["since_exact"]:
                self.allow(minion, row, right, "failing_since", "since_exact")
            if row["missed"] >= KEPT and row["missed"] < right["missed"]:
                self.allow(minion, row, right, "silent_since", "missed")
            assert row == right
            self.check_states(cache, minion, now)
            self.check_history(cache, minion)
        for query, kinds in (
            ({}, [*ARGUMENTS, "kill"]),
            ({"function": "test.*"}, ["ping"]),
            ({"highstate": True}, HIGHSTATES),
        ):
            right = {
                minion.name: (run.jid, minion.succeeded(run))
                for minion in listed
                for run in minion.runs
                if run.kind in kinds
            }
            rows = cache.latest(**query)
            assert {row["minion"]: (row["jid"], row["succeeded"]) for row in rows} == right

    def allow(self, minion, row, right, since, *others):
        """The only excuse: news came far too late for a long streak. Its start is a bound."""
        assert minion.name in self.far_late and (right[since] or "") <= (row[since] or "~")
        right |= {key: row[key] for key in (since, *others)}
        self.met["bound"] += 1

    def check_states(self, cache, minion, now):
        found = {}
        for what in ("failing", "pending", "flapping"):
            for row in cache.states(minion=minion.name, **{what: True}):
                found["would fail" if what == "failing" and row["dry"] else what, row["id"]] = row
        rights = minion.state_rows(now)
        assert found.keys() == rights.keys(), minion.name
        for key, right in rights.items():
            assert found[key]["comment"] in right.pop("comment")
            row = {name: found[key][name] for name in right}
            if not row["since_exact"]:
                self.allow(minion, row, right, "since", "since_exact", "jid", "runs")
            if KEPT < row["runs"] < right["runs"]:
                assert minion.name in self.far_late
                right["runs"] = row["runs"]
            assert row == right, (minion.name, key)
            self.met[key[0]] += 1

    def check_history(self, cache, minion):
        """Expiry may take any run but the latest, the last highstate and the last good one."""
        runs = [run for run in reversed(minion.runs) if run.kind in (*HIGHSTATES, "sls")]
        found = [(row["jid"], row["succeeded"]) for row in cache.history(minion.name, limit=0)]
        stay = [run for run in runs if run.kind in HIGHSTATES][:1]
        stay += [run for run in runs if minion.is_good(run)][:1]
        jids = {jid for jid, _ in found} | {run.jid for run in stay}
        assert found == [(run.jid, minion.succeeded(run)) for run in runs if run.jid in jids]

    def live(self, steps, dead):
        for _ in range(steps):
            self.met["steps"] += 1
            self.run_a_job(f"job{self.met['steps']}", dead)
            self.do_upkeep()


def live_through(kind, seed, steps, fresh_url, tmp_path):
    with restorable_store(kind, fresh_url) as (url, back_up):
        history = History(url, seed)
        site = history.site
        offline = site.closed if kind in ("file", "sqlite") else contextlib.nullcontext
        history.live(steps // 4, ["never"])

        with offline():
            restore = back_up()
        then, history.written = copy.deepcopy(history.minions), []
        history.live(steps // 8, ["never"])
        with offline():
            restore()
        history.minions, lost = then, list(history.written)
        history.check()
        for news in lost:  # They come again, as from a mirror.
            history.deliver(news)
        history.live(steps // 3, ["never"])

        (tmp_path / "export").write_text(export_of(site.url))
        with site.closed():
            site.url = fresh_url(history.rng.choice(["file", "sqlite"]))
            import_into(site.url, tmp_path / "export")
    history.check()
    history.live(steps // 3, ["never", "dies"])

    for wait in (86400, LAPSE):
        site.now += wait
        site.masters[0].expire(keep="1s")
        while history.late and wait < LAPSE:
            history.deliver(history.late.pop())
        history.check()
    return history.met


@pytest.mark.parametrize("kind", KINDS)
def test_every_backend_answers_as_the_model(kind, fresh_url, tmp_path):
    met = live_through(kind, KINDS.index(kind), 64, fresh_url, tmp_path)
    assert all(met[each] for each in ("failing", "pending", "flapping", "kill", "late kill"))


SEEDS = range(100, 100 + int(os.environ.get("JOBCACHE_TEST_SEEDS", 4)))
# A kill comes again after its run's job has expired, and a peer's copy of a run eight runs late.
RARE_CASES = [117, 124, 208]


@pytest.mark.parametrize("seed", sorted({*SEEDS, *RARE_CASES}))
def test_other_histories_too(fresh_url, tmp_path, seed):
    live_through("file", seed, 96, fresh_url, tmp_path)
