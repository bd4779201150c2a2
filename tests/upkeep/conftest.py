import json

import pytest

from support.stories import Master, run_command

HOUR = 3600


class Site(Master):
    """A master with a configuration on disk, whose clock stands still unless it is told."""

    def __init__(self, url, folder, keep_jobs_seconds=24 * HOUR, id="master1", **settings):
        salts = {"keep_jobs_seconds": keep_jobs_seconds, "id": id, "cachedir": str(folder)}
        clock = {"now": settings.pop("now")} if "now" in settings else {}
        super().__init__(url, step=0, **clock, **salts, **settings)
        self.folder, self.settings = folder, settings
        self.opts = salts | {"jobcache": {"url": url} | settings}
        (folder / "master").write_text(json.dumps(self.opts))

    def command(self, *words):
        return run_command("-c", self.folder, *words)

    def jids(self):
        return {row["jid"] for row in self.cache.jobs(limit=0, all=True)}

    def after(self, seconds):
        """The jobs that are left by the upkeep of that much later. A sudden leap would be taken
        for a wrong clock, so the rounds on the way grow longer step by step."""
        steps, end = [0], self.now + seconds
        while sum(steps) < seconds:
            steps.append(min(max(2 * steps[-1], HOUR), seconds - sum(steps)))
        for step in steps if seconds > HOUR else [seconds]:
            self.now = min(self.now + step, end)
            while not self.cache.upkeep()["finished"]:
                assert self.cache.expire(dry_run=True), "raises what keeps upkeep from finishing"
        return self.jids()


@pytest.fixture
def site(fresh_url, tmp_path_factory):
    """site(url, **settings): a master, by default with a file store of its own."""
    return lambda url=None, **settings: Site(
        url or fresh_url("file"), tmp_path_factory.mktemp("master"), **settings
    )


@pytest.fixture
def dead_url(tmp_path):
    """A Redis that is not running."""
    return f"redis+unix://{tmp_path}/redis.sock"
