"""Fuzzes the parsers with libFuzzer, under ASan and UBSan.

A target is `void fuzz_NAME(std::string_view input)` in NAME.cpp, named in entry.cpp. seeds/NAME.py
has `seeds()`, which yields bytes, and LONGEST, the size of the longest input to try.

The corpus grows from run to run in build/fuzz/NAME/corpus, and a finding is saved beside it. To
repeat one: FUZZ_TARGET=NAME build/fuzz/bin/fuzz FILE
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

from support.paths import BUILD

PROGRAM = BUILD / "bin" / "fuzz"
TARGETS = sorted(path.stem for path in Path(__file__).with_name("seeds").glob("*.py"))


def seeds_of(name):
    return importlib.import_module(f"fuzz.seeds.{name}")


def write_seeds(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds_of(name).seeds()):
        (folder / str(number)).write_bytes(seed)


def fuzz(name, seconds):
    """Prints how it went. True if nothing was found."""
    folder = BUILD / name
    write_seeds(name, folder / "seeds")
    (folder / "corpus").mkdir(exist_ok=True)
    options = [f"-max_total_time={seconds}", f"-max_len={seeds_of(name).LONGEST}", "-timeout=25"]
    options += ["-print_final_stats=1", "-print_funcs=0"]
    print(f"{name}: fuzzing for {seconds} s; see {folder / 'log'}", flush=True)
    with open(folder / "log", "w") as log:
        command, env = [PROGRAM, *options, "corpus", "seeds"], os.environ | {"FUZZ_TARGET": name}
        status = subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log).returncode
    lines = (folder / "log").read_text(errors="replace").splitlines()
    if status != 0:
        print("\n".join([line for line in lines if not re.match(r"#\d", line)][-80:]))
    runs = re.findall(r"number_of_executed_units: (\d+)", "\n".join(lines)) or ["0"]
    print(f"{name}: {int(runs[-1]):,} executions,", "a FINDING" if status else "no finding")
    return status == 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("names", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(TARGETS):
        parser.error(f"there is no target '{name}'; choose from {', '.join(TARGETS)}")
    clean = [fuzz(name, max(arguments.seconds, 1)) for name in arguments.names or TARGETS]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
