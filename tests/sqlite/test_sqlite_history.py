"""The index by minion, which takes the returns of large jobs late and many at a time."""

import random

from support.command import jobcache as command
from support.sqlite import sql
from support.stories import NOON, Master, a_return

FLEET = [f"web{n}" for n in range(400)]


def answers(cache):
    latest = [(row["minion"], row["jid"]) for row in cache.latest()]
    rare = [(row["minion"], row["jid"]) for row in cache.latest(function="pkg.upgrade")]
    jobs = [[job["jid"] for job in cache.jobs(minion=name, limit=0)] for name in FLEET[::67]]
    return latest, rare, jobs


def test_answers_are_those_of_the_file_backend_at_every_stage(url, path, fresh_url):
    masters = [Master(each, keep_jobs_seconds=600) for each in (url, fresh_url("file"))]
    chance, stages = random.Random(1), []
    for step in range(90):
        # Mostly a new job; else latecomers, or repeats that came earlier and so replace.
        job = step if chance.random() < 0.75 else chance.randint(max(step - 40, 0), step)
        now = NOON + 10 * chance.choice([step, step, job - 0.5])
        fun = "pkg.upgrade" if job % 11 == 0 else "test.ping"
        names = chance.sample(FLEET, chance.choice([1, 20, 31, 32, 100, 400, 400]))
        for master in masters:
            master.now = now
            master.cache.save_returns(a_return(f"job{job}", name, fun=fun) for name in names[5:])
            for name in names[:5]:
                master.answer(f"job{job}", name, fun=fun)
            if step % 10 == 9:
                master.cache.expire()
        if step % 6 == 5:
            assert answers(masters[0].cache) == answers(masters[1].cache)
        if step % 2 == 1:
            stage = sql(path, "SELECT count(*), sum(length(key) > 0) > 0 FROM backlog").split("|")
            stages.append((int(stage[0]), stage[1] == "1"))
    assert any(half_entered for _, half_entered in stages)
    assert max(waiting for waiting, _ in stages) <= 32
    verified = command("--url", url, "verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_verify_finds_a_damaged_index_and_repair_rebuilds_it(url, path):
    master = Master(url)
    master.run("job", {"web1": True, "web2": True})
    sql(path, "UPDATE history SET key = CAST('ghost' AS BLOB) WHERE key = CAST('web1' AS BLOB)")
    verified = command("--url", url, "verify")
    assert verified.returncode == 1
    assert "1 facts are missing from the index" in verified.stdout + verified.stderr
    assert "lead to no fact" in verified.stdout + verified.stderr
    command("--url", url, "verify", "--repair")
    assert command("--url", url, "verify").returncode == 0
    assert [row["minion"] for row in master.cache.latest()] == ["web1", "web2"]
