"""A throwaway copy of this system, in which a test can install packages as root."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.command import clean_environment

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can install packages")


@contextlib.contextmanager
def sandbox():
    """Yields sh(script), which gives its output and must succeed.

    The scripts share their processes and a loopback of their own. All that they change outside /tmp
    is gone afterwards.
    """
    words = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-net", "--unshare-ipc"]
    words += ["--cap-add", "ALL", "--ro-bind", "/", "/", "--bind", "/tmp", "/tmp", "--chdir", "/"]
    words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run", "--dir", "/run/lock"]
    for folder in ("/etc", "/usr", "/var"):
        words += ["--overlay-src", folder, "--tmp-overlay", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = clean_environment(PATH="/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        subprocess.Popen([*words, "sh"], env=environment, **pipes) as shell,
    ):

        def sh(script):
            line = f"sh -ec {shlex.quote(script)} </dev/null >{folder}/out 2>{folder}/err; echo $?"
            print(line, file=shell.stdin, flush=True)
            status = shell.stdout.readline()
            out, err = (Path(folder, name).read_text() for name in ("out", "err"))
            assert status == "0\n", f"{script}\n{out}{err}"
            return out

        yield sh
