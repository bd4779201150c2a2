"""Batches, orchestrations and killed jobs on a master with web01, web02 and the dead dead01."""

import json
from datetime import datetime, timezone

from support.salt_site import PATIENCE, salt_release

WAIT_FOR_THE_DEAD = 8  # Seconds, in which the living must have answered.
SETTINGS = {"nodegroups": {"webs": "L@web01,typo"}, "gather_job_timeout": 3}

# What `status --run` must say of each run: its exit status, and who is missing.
VERDICTS = {
    "batch": (0, []),
    "batch with a dead minion": (3, ["dead01"]),
    "orchestration": (0, []),
    "orchestration with a missing minion": (3, ["dead01"]),
    "orchestration with a batch": (3, ["dead01"]),
    "nodegroup": (3, ["typo"]),
    "nodegroup in a compound": (3, ["typo"]),
    "killed": (1, []),
}


def step(kind, **arguments):
    return {f"salt.{kind}": [{key: value} for key, value in arguments.items()]}


def nesting(inner):
    return {
        "first": step("state", tgt="web*", sls="fine"),
        "inner": step("runner", name="state.orchestrate", mods=inner),
    }


def echo(target, text, **more):
    return {"echo": step("function", name="test.echo", tgt=target, arg=[text], **more)}


STATES = {
    "fine": {"fine": "test.succeed_with_changes"},
    "whole": nesting("whole_inner"),
    "whole_inner": echo("web*", "inner"),
    "holed": nesting("holed_inner"),
    "holed_inner": echo("*", "inner", timeout=WAIT_FOR_THE_DEAD, expect_minions=False),
    "batched": echo("*", "step", timeout=WAIT_FOR_THE_DEAD, batch=1),
}


def run_them(master):
    """Gives a jid of each run, by name: of a batch before 3008, that of its first slice."""
    for name, states in STATES.items():
        (master.root / "states" / f"{name}.sls").write_text(f"#!json\n{json.dumps(states)}")

    def oldest_since(began, function):
        return master.ask("jobs", "--function", function, "--since", began)[-1]["jid"]

    def ran(function, program, *words):
        began = datetime.now(timezone.utc).isoformat()
        master.run(program, *words)
        return oldest_since(began, function)

    def batch(*words, command=("test.echo", "slice")):
        return ran(command[0], "salt", "--batch-size", 1, *words, *command)

    def orchestration(name):
        return ran("runner.state.orchestrate", "salt-run", "state.orchestrate", name)

    jids = {
        "batch": batch("web*"),
        "batch with a dead minion": batch("-t", WAIT_FOR_THE_DEAD, "-E", "web|dead"),
        "batch that halted": batch("--failhard", "web*", command=("cmd.run", "exit 3")),
        "orchestration": orchestration("whole"),
        "orchestration with a missing minion": orchestration("holed"),
        "orchestration with a batch": orchestration("batched"),
        "nodegroup": master.finish("-N", "webs", "test.true", ignore="typo")["jid"],
        "nodegroup in a compound": master.finish("-C", "N@webs", "test.true", ignore="typo")["jid"],
        "killed": killed(master),
    }
    if salt_release() >= 3008:
        jid = master.publish("--batch-size", 1, "--batch-wait", 2, "web*", "test.echo", "slice")
        master.wait_until(lambda: len(master.ask("show", jid)) == 2, "the second slice")
        jids["batch in the master"] = jid
    return jids


def killed(master):
    jid = master.publish("web02", "test.sleep", 2 * PATIENCE)
    master.wait_until(lambda: master.salt("web02", "saltutil.find_job", jid)["web02"], "the job")
    master.finish("web*", "saltutil.kill_job", jid)
    return jid
