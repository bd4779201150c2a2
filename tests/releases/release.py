"""Release 1's sources, from the history."""

import subprocess
import sys

from support.paths import ROOT

COMMIT = "b8f488b1f481aa393a479d7a641043bc760a4b18"


def extract(folder, *paths):
    """Puts these paths of the release, or all of it, into the folder."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, *paths], capture_output=True)
    if archive.returncode != 0:
        sys.exit(
            f"{archive.stderr.decode().strip()}\n"
            f"Release 1 is built from commit {COMMIT[:7]}, which git cannot find here. Use a clone "
            "with the whole history; `git fetch --unshallow` completes a shallow one."
        )
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
