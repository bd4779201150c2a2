"""The rules of docs/highstates.md, for a store that forgets nothing and gets its news in order."""

from dataclasses import dataclass, field

from support.stories import a_return, iso, state

ABANDON_AFTER = 3600
LAPSE = 30 * 86400
ARGUMENTS = {
    "highstate": [],
    "broken": [],
    "dev": ["saltenv=dev"],
    "fewer": ["exclude=web"],
    "sls": ["app"],
    "dry": ["test=True"],
    "ping": [],
}
FUNCTIONS = {"ping": "test.ping", "kill": "state.soft_kill"}
SCOPES = {"highstate": "base", "broken": "base", "dry": "base", "dev": "dev"}
HIGHSTATES = ("highstate", "broken", "dev", "fewer")


@dataclass(frozen=True)
class Job:
    time: float
    jid: str
    kind: str
    minions: tuple
    arguments: tuple

    def load(self):
        load = {"cmd": "publish", "jid": self.jid, "arg": list(self.arguments), "tgt": "*"}
        return load | {"user": "root", "fun": FUNCTIONS.get(self.kind, "state.apply")}


@dataclass(frozen=True)
class Answer:
    time: float
    jid: str
    kind: str
    minion: str
    arguments: tuple
    scheduled: bool = False
    states: dict = field(default_factory=dict)  # To ok, changed, failed, pending or skipped.

    @property
    def ended_well(self):
        return self.kind != "broken" and "failed" not in self.states.values()

    def load(self):
        value = {"ping": True, "kill": True, "broken": [self.jid]}.get(self.kind, {})
        for name, ending in self.states.items():
            result = {"failed": False, "pending": None}.get(ending, True)
            one = state(name, result, {"diff": "+"} if ending == "changed" else {}, self.jid)
            for fields in one.values() if ending == "skipped" else ():
                fields["__state_ran__"] = False
            value |= one
        fields = {"fun": FUNCTIONS.get(self.kind, "state.apply"), "fun_args": list(self.arguments)}
        if self.scheduled:
            fields |= {"schedule": self.kind, "tgt": self.minion, "tgt_type": "glob"}
        return a_return(self.jid, self.minion, value, 0 if self.ended_well else 2, **fields)


class MinionModel:
    def __init__(self, name):
        self.name, self.answers, self.jobs, self.runs, self.kills = name, {}, set(), [], {}
        self.left = 0  # By `forget`.

    def add(self, news):
        if news.kind == "kill":
            self.kills.setdefault(news.arguments[0], []).append(news)
        if isinstance(news, Job):
            self.jobs.add(news)
        elif news.time <= self.answers.get(news.jid, news).time:
            self.answers[news.jid] = news
            self.runs = sorted(self.answers.values(), key=lambda answer: answer.time)

    @property
    def last_seen(self):
        return self.runs[-1].time if self.runs else 0

    @property
    def is_listed(self):
        return bool(self.answers or self.jobs) and self.left <= self.last_seen

    def succeeded(self, run):
        def stopped(kill):
            return kill.time <= run.time and not set(kill.arguments[1:]) & set(run.states)

        return run.ended_well and not any(map(stopped, self.kills.get(run.jid, [])))

    def is_good(self, run):
        is_real = "pending" not in run.states.values()
        return run.kind in HIGHSTATES and is_real and self.succeeded(run)

    def failures(self):
        """For each (kind of trouble, state), the runs in which it ended so since it was cleared."""
        found = {}
        for run in self.runs:
            dry = run.kind == "dry"
            for name, ending in run.states.items():
                begins = {"failed": "would fail" if dry else "failing", "pending": "pending"}
                if ending in begins:
                    found.setdefault((begins[ending], name), []).append(run)
                if ending not in ("failed", "skipped"):
                    found.pop(("would fail", name), None)
                if ending in ("ok", "changed"):
                    found.pop(("pending", name), None)
                    found.pop(("failing", None if dry else name), None)
            if run.kind == "broken":
                found.setdefault(("failing", "highstate"), []).append(run)
            elif run.kind == "highstate":
                found.pop(("failing", "highstate"), None)
            if run.kind in ("highstate", "dev") and self.succeeded(run):
                for (what, name), runs in list(found.items()):
                    in_scope = any(SCOPES.get(each.kind) == SCOPES[run.kind] for each in runs)
                    if in_scope and run.states.get(name) != "pending":
                        del found[what, name]
        return found

    def changes(self):
        """Likewise for the states that changed in each of their last runs."""
        found, whole = {}, []

        def parts(run, name, runs):
            in_scope = any(SCOPES.get(each.kind) == SCOPES[run.kind] for each in runs)
            return in_scope and run.states.get(name) != "changed"

        for run in (run for run in self.runs if run.kind != "dry"):
            passed = not {"failed", "pending"} & set(run.states.values())
            if run.kind in ("highstate", "dev") and passed:
                whole.append(run)
            for name, ending in run.states.items():
                if ending == "changed":
                    found.setdefault(name, []).append(run)
                elif ending != "skipped":
                    found.pop(name, None)
            for name, runs in found.items():
                for other in whole:
                    if runs and other.time > runs[0].time and parts(other, name, runs):
                        runs[:] = [each for each in runs if each.time > other.time]
        return {("flapping", name): runs for name, runs in found.items() if len(runs) >= 3}

    def troubles(self, now):
        highstates = [run for run in self.runs if run.kind in HIGHSTATES]
        lasting = {"base", "dev" if highstates and highstates[-1].kind == "dev" else "base"}
        found = {
            key: runs
            for key, runs in (self.failures() | self.changes()).items()
            if now < runs[-1].time + LAPSE or lasting & {SCOPES.get(run.kind) for run in runs}
        }
        return {
            (what, name): runs
            for (what, name), runs in found.items()
            if what != "would fail" or ("failing", name) not in found
        }

    def interval(self):
        usual = []
        for kind in ARGUMENTS:
            times = [run.time for run in self.runs if run.scheduled and run.kind == kind][-4:]
            gaps = sorted(after - before for before, after in zip(times, times[1:]))
            if len(gaps) > 1 and self.last_seen - times[-1] <= 3 * gaps[len(gaps) // 2]:
                usual.append(gaps[len(gaps) // 2])
        return min(usual, default=None)

    def missed(self):
        return [job for job in self.jobs if job.time > self.last_seen]

    def row(self, now):
        troubles = self.troubles(now)
        highstates = [run for run in self.runs if run.kind in HIGHSTATES]
        good = [run.time for run in highstates if self.is_good(run)]
        mended = max((run.time for run in highstates if self.succeeded(run)), default=0)
        failed = [run.time for run in highstates if run.time > mended][:1]
        failed += [runs[0].time for (what, _), runs in troubles.items() if what == "failing"]
        silent = [job.time + (60 if job.kind == "ping" else ABANDON_AFTER) for job in self.missed()]
        if interval := self.interval():
            silent.append(self.last_seen + max(3.5 * interval, 60))
        last = highstates[-1] if highstates else None
        silent = [time for time in silent if time <= now]
        return {
            "minion": self.name,
            "last_seen": iso(self.last_seen) if self.answers else None,
            "highstate": last and (last.jid, self.succeeded(last)),
            "last_good": iso(good[-1]) if good else None,
            "failing_since": iso(min(failed)) if failed else None,
            "since_exact": True,
            "failing": sum(what == "failing" for what, _ in troubles),
            "pending": sum(what in ("pending", "would fail") for what, _ in troubles),
            "missed": len(self.missed()),
            "silent": bool(silent),
            "silent_since": iso(min(silent)) if silent else None,
        }

    def state_rows(self, now):
        return {
            (what, name): {
                "since": iso(runs[0].time),
                "since_exact": True,
                "jid": runs[0].jid,
                "runs": len(runs),
                "comment": [run.jid for run in (runs if what == "flapping" else runs[-1:])],
            }
            for (what, name), runs in self.troubles(now).items()
        }
