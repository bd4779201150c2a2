"""Every backend against a plain model, on seeded random histories."""

import random
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import pytest

from support.stories import NOON, Master, a_return, iso

MINIONS = ["db1", "db2", "web1", "web2", "web3", "wéb 4", "jid", "master1"]
FUNCTIONS = ["test.ping"] * 4 + ["user.add", "cmd.run", "saltutil.running"] * 2 + ["pkg.version"]
HIDDEN = ["saltutil.running", "runner.jobs.active"]


@dataclass
class Job:
    jid: str
    started: int
    fun: str
    user: str = "root"
    targets: tuple = ()
    ticket: str = ""
    runner: bool = False
    nocache: bool = False
    conflict: bool = False
    expected: set = field(default_factory=set)
    returns: dict = field(default_factory=dict)  # minion: (time, value, retcode)

    def minions(self, succeeded):
        return sorted(m for m, (_, _, code) in self.returns.items() if (code == 0) == succeeded)

    def missing(self):
        return sorted(self.expected - set(self.returns))

    def exit_status(self):
        if self.missing() or not self.expected:
            return 3
        return 1 if self.minions(False) or self.conflict else 0


def write_history(master, rng):
    """Jobs overlap, and many facts share an instant."""
    jobs = []

    def begin():
        jid = f"{rng.choice('abc')}-{len(jobs)}"
        job = Job(jid, master.now, rng.choice(FUNCTIONS), rng.choice(["root", "ann", "anton"]))
        jobs.append(job)
        kind = rng.choice(["glob"] * 5 + ["list", "foreign", "runner", "nocache"])
        if kind == "runner":
            job.fun, job.user = rng.choice(["runner.jobs.active", "runner.manage.up"]), "root"
            job.runner, job.expected, job.targets = True, {"master1"}, ("master1",)
            job.returns["master1"] = (master.now, True, 0)
            master.run_runner(jid, job.fun)
        elif kind == "foreign":
            answer(job)
        else:
            minions = rng.sample(MINIONS, rng.randint(1, 4))
            job.targets = (*minions, "typo") if kind == "list" else (rng.choice(["*", "web*"]),)
            job.expected = set(job.targets if kind == "list" else minions)
            job.ticket, job.nocache = rng.choice(["", "CHG-1", "CHG-2"]), kind == "nocache"
            if job.nocache:
                master.cache.set_nocache(jid)
            load = {"tgt": list(job.targets) if kind == "list" else job.targets[0]}
            load["tgt_type"] = "list" if kind == "list" else "glob"
            load["kwargs"] = {"metadata": {"ticket": job.ticket}} if job.ticket else {}
            master.publish(jid, minions, job.fun, user=job.user, **load)

    def answer(job):
        owing = [minion for minion in job.missing() if minion != "typo"]
        minion = rng.choice(owing if owing and rng.random() < 0.9 else MINIONS)
        given = (master.now, rng.choice(["a", "a", "b"]), rng.choice([0, 0, 0, 0, 2]))
        if minion in job.returns:
            if job.returns[minion][0] == master.now or rng.random() < 0.8:
                return
            job.conflict |= job.returns[minion][1:] != given[1:]
        elif not job.nocache:
            job.returns[minion] = given
        master.cache.save_return(a_return(job.jid, minion, *given[1:], job.fun, user=job.user))

    def add_slice(job):
        minions = rng.sample(MINIONS, 2)
        job.expected |= set(minions)
        master.cache.save_minions(job.jid, minions)

    for _ in range(700):
        master.now += rng.choice([0, 0, 1])
        open_jobs = [job for job in jobs[-rng.choice([3, 3, 40]):] if not job.runner]
        action = rng.choices([None, answer, add_slice], [20, 78, 2])[0]
        action(rng.choice(open_jobs)) if action and open_jobs else begin()
    return sorted(jobs, key=lambda job: (job.started, job.jid), reverse=True)


def passes(job, function="*", user="*", since=0, until=2 * NOON, **given):
    involved = set() if job.runner else job.expected | set(job.returns)
    conditions = {
        "target": lambda glob: any(fnmatchcase(target, glob) for target in job.targets),
        "minion": lambda globs: any(fnmatchcase(m, glob) for m in involved for glob in globs),
        "metadata": lambda wanted: job.ticket and fnmatchcase(job.ticket, wanted["ticket"]),
        "failed": lambda _: job.minions(False),
        "incomplete": lambda _: job.exit_status() == 3 and not job.nocache,
        "all": lambda _: True,
    }
    return (
        fnmatchcase(job.fun, function)
        and fnmatchcase(job.user, user)
        and since <= job.started <= until
        and ("all" in given or job.fun not in HIDDEN)
        and all(conditions[name](value) for name, value in given.items())
    )


def random_filter(rng):
    choices = {
        "function": ["user.*", "*.[pr]*", "cmd.run"],
        "user": ["an*", "root"],
        "target": ["web*", "db1"],
        "minion": [["web1"], ["typo"], ["master1"], ["db?"], ["wéb 4", "db2"], ["nobody"]],
        "metadata": [{"ticket": "CHG-1"}, {"ticket": "*"}],
        "since": [NOON + rng.randrange(200)],
        "until": [NOON + rng.randrange(100, 300)],
        "failed": [True],
        "incomplete": [True],
        "all": [True],
    }
    names = rng.choices([*choices, "minion", "minion"], k=rng.randint(0, 3))
    return {name: rng.choice(choices[name]) for name in names}


def check_status(cache, jobs):
    for job, row in zip(jobs, cache.status(*(job.jid for job in jobs)), strict=True):
        assert (row["jid"], row["exit_status"]) == (job.jid, job.exit_status())
        assert (row["expected"], row["missing"]) == (sorted(job.expected), job.missing())
        assert (row["succeeded"], row["failed"]) == (job.minions(True), job.minions(False))
        assert bool(row["conflicting"]) == job.conflict


def check_jobs(cache, jobs, rng):
    for given in [{"all": True}, *(random_filter(rng) for _ in range(30))]:
        asked = given | {name: iso(given[name]) for name in ("since", "until") if name in given}
        rows, limit = [], rng.choice([7, 40, 0])
        while page := cache.jobs(**asked, limit=limit, cursor=rows[-1]["cursor"] if rows else None):
            assert len(page) <= (limit or len(jobs))
            rows += page
        assert [(row["jid"], row["started"], row["counts"]) for row in rows] == [
            (job.jid, iso(job.started), counts_of(job)) for job in jobs if passes(job, **given)
        ], given


def counts_of(job):
    counts = {"succeeded": len(job.minions(True)), "failed": len(job.minions(False))}
    return counts | {"expected": len(job.expected) or None, "missing": len(job.missing())}


def check_active(cache, jobs):
    assert [(row["jid"], [m["minion"] for m in row["outstanding"]]) for row in cache.active()] == [
        (job.jid, job.missing()) for job in jobs if job.missing() and passes(job, incomplete=True)
    ]


def check_latest(cache, jobs):
    for given in [{}, {"all": True}, {"function": "pkg.*"}, {"function": "no.such"}]:
        newest = {}
        for job in jobs:
            if passes(job, **given) and not job.runner:
                for minion, (time, _, code) in job.returns.items():
                    newest[minion] = max(newest.get(minion, ()), (iso(time), job.jid, code))
        rows = cache.latest(**given)
        found = [(row["minion"], (row["time"], row["jid"], row["retcode"])) for row in rows]
        assert found == sorted(newest.items()), given


def check_summary(cache, jobs):
    for job in jobs[:30]:
        groups = {(None, None): job.missing()} if job.missing() else {}
        for minion, (_, value, code) in sorted(job.returns.items()):
            groups.setdefault((value, code), []).append(minion)
        rows = cache.summary(job.jid)
        assert {(row["return"], row["retcode"]): row["minions"] for row in rows} == groups


@pytest.mark.parametrize("seed", range(3))
def test_every_backend_answers_as_the_model_does(url, seed):
    rng = random.Random(seed)
    master = Master(url, step=0, rules=[{"function": "runner.jobs.*", "store": "everything"}])
    jobs = write_history(master, rng)
    assert len(jobs) > 100 and {job.exit_status() for job in jobs} == {0, 1, 3}
    check_status(master.cache, jobs)
    check_jobs(master.cache, jobs, rng)
    check_active(master.cache, jobs)
    check_latest(master.cache, jobs)
    check_summary(master.cache, jobs)
