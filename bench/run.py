"""Measures every backend, and prints each figure beside its goal. Run it as ./dev bench."""

from __future__ import annotations

import argparse
import signal
import sys
import time
from collections.abc import Callable

from suite import masking
from suite import fleet, growth, history, housekeeping, machine, native, room, shapes, soak
from suite import console, sizing, spooling, through_master, through_salt
from suite import digests, records, writes
from suite.session import Session, say
from suite.stores import BACKENDS

# In this order: `large` grows the stores that `questions` filled.
SECTIONS: dict[str, Callable[[Session], None]] = {
    "native": native.beside_the_floor,
    "writers": native.many_writers,
    "salt": through_salt.beside_stock_caches,
    "searches": through_salt.searches,
    "master": through_master.near_stores,
    "distant": through_master.distant_stores,
    "mirror": through_master.slow_mirror,
    "spool": spooling.spooled_writes,
    "alerts": spooling.alert_backlog,
    "payloads": history.streaming_payloads,
    "masking": masking.cost_of_defaults,
    "room": room.highstates,
    "fleet": fleet.highstate_questions,
    "records": records.questions,
    "minions": records.large_fleet,
    "console": console.screens_and_browsers,
    "digests": digests.questions,
    "writes": writes.beside_another_build,
    "shapes": shapes.awkward_jobs,
    "growth": growth.ten_times_the_input,
    "expiry": housekeeping.expiry,
    "import": housekeeping.importing,
    "limits": sizing.limits,
    "disks": sizing.disks,
    "soak": soak.soak,
    "questions": history.questions,
    "large": history.ten_times_the_size,
}


def parse_arguments() -> argparse.Namespace:
    summaries = [f"  {name:10} {section.__doc__}" for name, section in SECTIONS.items()]
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Starts the servers, measures every backend, and prints Markdown tables.",
        epilog="\n".join(["sections:", *summaries, "", "The stores are made under TMPDIR."]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument(
        "--backend", action="append", choices=BACKENDS, help="only this one; repeatable"
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies every size and duration (default: 1)"
    )
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section {name!r}; choose from {', '.join(SECTIONS)}")
    if not arguments.scale > 0:
        parser.error("--scale must be over 0")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    backends = [name for name in BACKENDS if name in (arguments.backend or BACKENDS)]
    print(machine.description(arguments.scale), flush=True)
    with Session(backends, arguments.scale) as session:
        for name, section in SECTIONS.items():
            if name in (arguments.sections or SECTIONS):
                began = time.monotonic()
                say(f"== {name}")
                try:
                    section(session)
                except Exception:
                    session.report_failure(name)
                say(f"== {name} took {time.monotonic() - began:.0f} s")
    return 1 if session.failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
