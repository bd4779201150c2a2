"""Makes an installation of the portable build independent of the system's libraries.

    bundle.py PREFIX CONDA

CONDA holds the environments `tools` and `libraries`. Each library that the installation needs from
the latter is copied in under a name of our own, so that neither it nor the copy in Salt's Python
can take the other's place. The licences go beside the manual.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

BUNDLED = "lib/jobcache/bundled"
LICENCES = "share/doc/jobcache/licences"

COMPILED_IN = """cli11 libboost-headers libstdcxx-devel_linux-64 msgpack-cxx rapidjson re2 xxhash
    yaml zstd-static""".split()
WITHOUT_NOTICE = {"blessing", "GPL-3.0-only WITH GCC-exception-3.1"}  # SQLite's and libstdc++'s.

# Some packages name these licences but hold only another's text. The LGPL 3 builds on the GPL 3.
GNU_LICENCES = ["LGPL-2.1", "LGPL-3", "GPL-3"]
PREFACE = f"""\
jobcache carries these libraries, as conda-forge built them. Each one's recipe, which names its
source and its patches, is at https://github.com/conda-forge.

Those under the LGPL are shared objects of their own, in {BUNDLED}. Only their symbols
were stripped, and their names and search paths changed. You may replace one with your own build.
"""


def bundle_libraries(prefix: Path, conda: Path) -> set[str]:
    """Gives the file names that they had."""

    def patchelf(*words: str | Path) -> str:
        return subprocess.check_output([conda / "tools/bin/patchelf", *words], text=True)

    folder = prefix / BUNDLED
    waiting = [prefix / "bin/jobcache", *prefix.rglob("*.so")]
    folder.mkdir()
    copied = set()
    while waiting:
        binary = waiting.pop()
        needed = set(patchelf("--print-needed", binary).split()) - {"libgcc_s.so.1"}
        if "libstdc++.so.6" in needed:
            sys.exit(f"{binary} needs libstdc++; see cmake/portable/libraries.yml")
        ours = sorted(name for name in needed if (conda / "libraries/lib" / name).exists())
        patchelf("--remove-rpath", binary)  # The compiler adds its own folder.
        for name in ours:
            copy = folder / f"jobcache-{name}"
            if name not in copied:
                copied.add(name)
                shutil.copyfile(conda / "libraries/lib" / name, copy)
                copy.chmod(0o755)  # rpm looks for the needs of executable files only.
                subprocess.run(["strip", "--strip-unneeded", copy], check=True)
                patchelf("--set-soname", copy.name, copy)
                waiting.append(copy)
            patchelf("--replace-needed", name, copy.name, binary)
        if ours:
            patchelf("--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}", binary)
    return copied


def packages_in(environment: Path) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(environment.glob("conda-meta/*.json"))]


def copy_licences(prefix: Path, conda: Path, libraries: set[str]) -> None:
    files = {f"lib/{name}" for name in libraries}
    carried = [each for each in packages_in(conda / "libraries") if files & set(each["files"])]
    both = packages_in(conda / "tools") + packages_in(conda / "libraries")
    known = {each["name"]: each for each in both}
    lines = [PREFACE]
    (prefix / LICENCES).mkdir()
    for name in GNU_LICENCES:
        shutil.copy(Path("/usr/share/common-licenses", name), prefix / LICENCES)
    for package in [*carried, *(known[name] for name in COMPILED_IN)]:
        about = Path(package["extracted_package_dir"], "info")
        home = json.loads((about / "about.json").read_text()).get("home", "")
        lines.append("{name} {version} ({build}): {license}  ".format(**package) + home)
        if package["license"] not in WITHOUT_NOTICE:
            shutil.copytree(about / "licenses", prefix / LICENCES / package["name"])
    (prefix / LICENCES / "README").write_text("\n".join([*lines, ""]))
    subprocess.run(["chmod", "-R", "a-s,u=rwX,go=rX", prefix / LICENCES], check=True)


if __name__ == "__main__":
    prefix, conda = map(Path, sys.argv[1:])
    copy_licences(prefix, conda, bundle_libraries(prefix, conda))
