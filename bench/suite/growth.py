"""Whether ten times the input costs no more than about ten times as much, along each axis."""

from __future__ import annotations

import functools
import json
import sys
from dataclasses import replace

from . import growth_writer
from .growth_writer import JID, MINION, Shape
from .programs import Cost, cost_of, output_of
from .session import Session
from .tables import Figure, print_table, times

MOST_GROWTH = 13

# Each is a command line. Those that change a store come last.
COMMANDS = f"""\
status {JID}
wait {JID} --timeout 1s
retry {JID}
summary {JID}
status {JID} --out junit
show {JID}
show {JID} --out json
report {JID}
jobs --limit 0
jobs --failed --limit 0
jobs --minion {MINION} --limit 0
active
latest
minions
states --failing
states --slowest
history {MINION}
diff {MINION}
report
events
stats
verify
export
import
expire --keep 1ms""".splitlines()

# N along each axis, at which the work outweighs starting a process.
AXES = {"minions": 2000, "states": 3000, "functions": 2000, "jobs": 2000, "bytes": 2_000_000}


def _least_cost(url: str, words: list[str]) -> Cost:
    """The best of three, unless one takes long or changes the store."""
    costs = [cost_of(url, *words, verdicts=True)]
    while len(costs) < 3 and costs[0].seconds < 0.2 and words[0] not in ("import", "expire"):
        costs.append(cost_of(url, *words, verdicts=True))
    return min(costs, key=lambda cost: cost.seconds)


def _costs(session: Session, backend: str, shape: Shape) -> dict[str, Cost]:
    with session.fresh(backend) as store, session.fresh(backend) as copy:
        lines = copy.folder / "export.jsonl"
        writer = (sys.executable, growth_writer.__file__, store.url, json.dumps(vars(shape)))
        written = json.loads(output_of(*writer))
        costs = {name: Cost(seconds, 0) for name, seconds in written.items()}
        for command in COMMANDS:
            if command == "export":
                costs[command] = cost_of(store.url, command, output=lines)
            elif command == "import":
                costs[command] = _least_cost(copy.url, [command, str(lines)])
            elif shape.functions == 1 or not command.startswith("diff"):
                costs[command] = _least_cost(store.url, command.split())
        return costs


def _along(session: Session, backend: str, axis: str) -> list[Figure]:
    size = session.scaled(AXES[axis])
    shapes = (replace(Shape(), **{axis: count}) for count in (size, 10 * size))
    small, large = (_costs(session, backend, shape) for shape in shapes)
    ratios = {name: large[name].seconds / small[name].seconds for name in small}
    memory = {name: large[name].memory / small[name].memory for name in small if small[name].memory}
    ratios["memory, at worst"] = max(memory.values())
    return [Figure(name, ratio, times, at_most=MOST_GROWTH) for name, ratio in ratios.items()]


def ten_times_the_input(session: Session) -> None:
    """Every question and write at N and 10N minions, states, functions, jobs and bytes."""
    for backend in session.backends:
        found = session.each(functools.partial(_along, session, backend), AXES)
        columns = {f"{session.scaled(AXES[axis]):,} {axis}": found[axis] for axis in found}
        print_table(f"What ten times as many cost on {backend}", columns)
