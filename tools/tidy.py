"""Runs clang-tidy on the files given: tidy.py BUILD_FOLDER FILE...

Nearly all of clang-tidy's time goes into the standard headers, so files that are compiled alike are
checked as one translation unit, which is five times as fast. Files whose private names clash are
taken apart again.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BATCH = 25
Flags = tuple[str, ...]

# For files that the build does not compile, such as the examples.
INCLUDES = ("plugins/sdk/include", "core/include", "core/src", "cli", "returners/file")
DEFAULT_FLAGS = tuple(f"-I{ROOT / folder}" for folder in INCLUDES)


def flags_by_file(build: Path) -> dict[str, Flags]:
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = re.sub(r"-isystem ", "-isystem", entry["command"])
        kept = ("-I", "-isystem", "-D", "-std")
        found[entry["file"]] = tuple(word for word in shlex.split(command) if word.startswith(kept))
    return found


def findings(files: list[str], flags: Flags) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=Path(files[0]).suffix) as unit:
        unit.write("".join(f'#include "{file}"\n' for file in files))
        unit.flush()
        options = ["--quiet", f"--config-file={ROOT}/.clang-tidy"]
        done = subprocess.run(
            ["clang-tidy", *options, unit.name, "--", *flags, "-w", "-ferror-limit=0"],
            capture_output=True,
            text=True,
        )
    if done.returncode == 0:
        return ""
    errors = re.findall(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-error]$", done.stdout, re.M)
    if len(files) == 1 or not errors:
        return done.stdout or done.stderr
    apart = [file for file in files[1:] if file in errors] or files[len(files) // 2:]
    return findings([file for file in files if file not in apart], flags) + findings(apart, flags)


def main(build: str, *names: str) -> int:
    known = flags_by_file(Path(build))
    alike = defaultdict(list)
    for path in (Path(name).resolve() for name in names):
        if path.suffix in (".c", ".cpp"):  # Headers are checked where they are included.
            standard = "-std=c11" if path.suffix == ".c" else "-std=c++20"
            flags = known.get(str(path), (*DEFAULT_FLAGS, standard, "-D_DEFAULT_SOURCE"))
            alike[path.suffix, flags].append(str(path))
    batches = [
        (files[start:start + BATCH], flags)
        for (_, flags), files in alike.items()
        for start in range(0, len(files), BATCH)
    ]
    batches.sort(key=lambda batch: -len(batch[0]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda batch: findings(*batch), batches))
    print(report, end="")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
