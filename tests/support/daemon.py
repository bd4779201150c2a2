"""A server process on loopback that a test starts, breaks and stops."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path


def free_port():
    """Left in TIME_WAIT: for a minute the kernel picks it for no one, but a server may bind it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=60):
    """Polls until `condition()` is truthy, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return result


def descendants(pid):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_text().rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = list(children.get(pid, []))
    for child in found:
        found.extend(children.get(child, []))
    return found


class Daemon:
    """Runs `command` in the foreground. `ready()` says when it serves; `options` go to Popen."""

    def __init__(self, command, log, ready, stop_signal=signal.SIGTERM, **options):
        self.command = [str(word) for word in command]
        self.log, self.ready, self.stop_signal, self.options = log, ready, stop_signal, options
        self.process = None

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )
        try:
            wait_until(lambda: self.process.poll() is not None or self.ready(), self.command[0])
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command[0]} ended:\n{Path(self.log).read_text()}")
        except BaseException:
            self.kill()
            raise
        return self

    def _signal_all(self, number):
        if self.process is None or self.process.poll() is not None:
            return
        os.kill(self.process.pid, signal.SIGSTOP)  # So that it starts no child meanwhile.
        for pid in [*descendants(self.process.pid), self.process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def kill(self):
        self._signal_all(signal.SIGKILL)
        if self.process:
            self.process.wait()

    def stop(self):
        if self.process is None:
            return
        self.thaw()
        self.process.send_signal(self.stop_signal)
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
