"""Checks that includes run one way.

A layer of the core includes only itself and those before it. The command and the benchmark include
only the core's public headers and base/, its support library.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The folders of core/src, lowest first. "." is the files that lie beside them.
LAYERS = """base salt privacy codec facts config store bases spool storage . fleet slices questions
mirrors expiry transfer repair erase doctor api""".split()


def includes(file: Path) -> list[str]:
    return re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)


def layer_of(path: Path) -> str:
    return path.parts[0] if len(path.parts) > 1 else "."


def problems(root: Path) -> Iterator[str]:
    core = root / "core/src"
    for file in sorted(core.rglob("*.[ch]pp")):
        name, own = file.relative_to(root), layer_of(file.relative_to(core))
        if own not in LAYERS:
            yield f"{name}: give the folder {own} a place in LAYERS, in tools/layers.py"
            continue
        for header in includes(file):
            if layer_of(Path(header)) not in LAYERS[: LAYERS.index(own) + 1]:
                yield f"{name} includes {header}, which is not in a layer below its own"
    for file in sorted([*root.glob("cli/**/*.[ch]pp"), *root.glob("bench/**/*.[ch]pp")]):
        for header in includes(file):
            if (core / header).exists() and not header.startswith("base/"):
                yield f"{file.relative_to(root)} includes {header}, which is private to the core"


if __name__ == "__main__":
    sys.exit("\n".join(problems(ROOT)) or None)
