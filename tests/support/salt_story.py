"""A day of a master with the minions web01 and web02, and a dead one."""

from support.salt_site import Minion

STATES = """
fine: test.succeed_with_changes
broken: test.fail_without_changes
"""
SCHEDULE = {"tick": {"function": "test.echo", "args": ["tock"], "hours": 9, "run_on_start": True}}


def live_through(site, master, **settings):
    """Starts the minions and runs a job of each kind. Gives each job's status, by name."""
    minions = [
        Minion(site, "web01", master, schedule=SCHEDULE, **settings),
        Minion(site, "web02", master, multiprocessing=True, **settings),
    ]
    for minion in minions:
        minion.wait_until_ready()
    master.add_dead_minion("dead01", like="web01")
    (master.root / "states" / "demo.sls").write_text(STATES)
    statuses = {
        "ping": master.finish("web*", "test.ping"),
        "states": master.finish("web01", "state.apply", "demo"),
        "dead": master.finish("--metadata", "{ticket: OPS-1}", "*", "test.arg", "1.0", "key=mine"),
        "several": master.finish("web02", "test.ping,test.echo", ",hello"),
    }
    master.runner("test.arg", "given")
    minions[1].json("salt-call", "test.echo", "called")

    def status_of(*filters):
        (job,) = master.wait_until(lambda: master.ask("jobs", *filters), f"a job with {filters}")
        return master.ask("status", job["jid"])[0]

    return statuses | {
        "scheduled": status_of("--function", "test.echo", "--minion", "web01"),
        "called": status_of("--target", "web02", "--since", newest(master, "runner.test.arg")),
        "runner": status_of("--function", "runner.test.arg"),
    }


def newest(master, function):
    return master.ask("jobs", "--function", function)[0]["started"]
