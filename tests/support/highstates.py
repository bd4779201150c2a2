"""Fleets of highstates, made from runs that were recorded on Salt 3007.8."""

import datetime
import functools
import gzip
import random

import msgpack

from .paths import DATA

# "web" has 302 states of file and cmd, run 6 times on 4 minions. "apps" has 290 of 17 other
# functions, among them archive, git, ini, host, sqlite3 and pkg, run 4 times on 3 minions. In each
# the first run changes nearly everything, and a late one fails.
TREES = {"web": "highstates-3007.msgpack.gz", "apps": "highstates-apps-3007.msgpack.gz"}
OWN_NAMES = 5  # States of each minion that are named after something other than its id.


@functools.cache
def recorded(tree):
    """For each recorded minion, its runs in order."""
    runs = {}
    with gzip.open(DATA / TREES[tree]) as file:
        for load in msgpack.Unpacker(file):
            runs.setdefault(load["id"], []).append(load)
    return list(runs.values())


def minion_id(number):
    return f"{('web', 'frontend', 'eu-cache')[number % 3]}{number}.dc{number % 4}.example.com"


@functools.cache
def _timings(tree, model, run):
    """Each state's duration, and the pause before it, in microseconds."""
    found, end = [], None
    for state in recorded(tree)[model][run]["return"].values():
        start = datetime.datetime.strptime(state["start_time"], "%H:%M:%S.%f").timestamp() * 1e6
        found.append((state["duration"] * 1000, start - (end or start)))
        end = start + state["duration"] * 1000
    return found


@functools.cache
def _texts_with_host(tree, model, run):
    """For each state, the fields that name its minion."""
    source = recorded(tree)[model][run]
    host = source["id"].partition(".")[0]
    return [
        [name for name, value in state.items() if host in repr(value)]
        for state in source["return"].values()
    ]


def highstate(tree, number, run, jid="req"):
    """Run `run` of minion `number`. The first run is a first run, and the others take turns.

    Each timing is that of a recorded run, changed by up to 5%.
    """
    models = recorded(tree)
    model = number % len(models)
    run_of_model = run and 1 + (run - 1) % (len(models[0]) - 1)
    source = models[model][run_of_model]
    minion, rng = minion_id(number), random.Random(f"{number} {run}")
    old_host, host = source["id"].partition(".")[0], minion.partition(".")[0]
    own = random.Random(number)
    renamed = {index: f"-{own.getrandbits(32):08x}" for index in range(7, 280, 280 // OWN_NAMES)}

    def mine(value):
        if isinstance(value, str):
            return value.replace(source["id"], minion).replace(old_host, host)
        if isinstance(value, dict):
            return {mine(key): mine(item) for key, item in value.items()}
        return value

    states, clock = {}, rng.randrange(80_000_000_000)
    timings = _timings(tree, model, run_of_model)
    personal = _texts_with_host(tree, model, run_of_model)
    for index, (key, recorded_state) in enumerate(source["return"].items()):
        key, state = mine(key), {**recorded_state, "changes": {**recorded_state["changes"]}}
        for field in personal[index]:
            state[field] = mine(state[field])
        if index in renamed:
            module, state_id, name, function = key.split("_|-")
            state["name"] = name + renamed[index]
            state["comment"] = state["comment"].replace(name, state["name"])
            key = "_|-".join([module, state_id, state["name"], function])
        if "pid" in state["changes"]:
            state["changes"]["pid"] += number + 7 * run
        duration = round(timings[index][0] * rng.uniform(0.95, 1.05))
        clock += round(timings[index][1] * rng.uniform(0.95, 1.05))
        start = datetime.datetime.min + datetime.timedelta(0, 0, clock)
        state["start_time"], state["duration"] = start.time().isoformat(), duration / 1000
        clock += duration
        states[key] = state
    return {**source, "id": minion, "jid": jid, "pid": rng.randrange(32768), "return": states}
