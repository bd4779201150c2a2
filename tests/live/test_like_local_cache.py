"""`salt-run jobs.*` on the same jobs in local_cache and in jobcache."""

import shutil
from pathlib import Path

from support.salt_site import Master, needs_salt, salt_config
from support.salt_story import live_through

pytestmark = needs_salt


def test_the_jobs_runners_print_what_they_print_on_local_cache(site):
    (site.folder / "returners").mkdir()
    shutil.copy(Path(__file__).with_name("both.py"), site.folder / "returners")
    drop_in = salt_config().replace("master_job_cache: jobcache", "master_job_cache: both")
    settings = {"module_dirs": [str(site.folder)], "job_cache_store_endtime": True}
    # With two workers, the end time that local_cache wrote last need not be the latest.
    master = Master(site, "master1", drop_in, worker_threads=1, **settings)
    jobs = live_through(site, master)

    def start_of(name):
        return jobs[name]["started"].rstrip("Z")

    questions = [  # No search by function alone: Salt's own code fails on a job with several.
        ("jobs.list_jobs", {}),
        ("jobs.list_jobs", {"search_target": "web01"}),
        ("jobs.list_jobs", {"search_metadata": {"ticket": "OPS-1"}}),
        ("jobs.list_jobs", {"search_function": "state.*,test.e*", "search_target": "web01"}),
        ("jobs.list_jobs", {"start_time": start_of("states"), "end_time": start_of("dead")}),
        ("jobs.list_jobs_filter", {"count": 3}),
        ("jobs.last_run", {"target": "web01"}),
    ]
    for jid in [*(job["jid"] for job in jobs.values()), "20200101000000000000"]:
        questions += [(f"jobs.{name}", {"jid": jid}) for name in ("list_job", "print_job")]
        questions.append(("jobs.lookup_jid", {"jid": jid, "missing": True}))

    def printed(cache, *flags):
        drop_in = salt_config(None, *flags).replace("cache: jobcache", f"cache: {cache}")
        (master.etc / "master.d" / "jobcache.conf").write_text(drop_in)
        return master.printed_by_runners(questions)

    ours = printed("jobcache")
    assert "Minion did not return" in ours and "OPS-1" in ours and "tock" in ours
    assert ours.splitlines() == printed("local_cache").splitlines()
    assert ours.splitlines() == printed("jobcache", "--jobs-runner").splitlines()
    assert ours.splitlines() == printed("local_cache", "--jobs-runner").splitlines()
    assert master.errors() == []
