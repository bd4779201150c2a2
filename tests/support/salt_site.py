"""Real Salt daemons on loopback, run by the Python that SALT_PYTHON names."""

import getpass
import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from support.command import clean_environment, output_of, run
from support.daemon import Daemon, free_port, wait_until
from support.paths import COMMAND
from support.stories import objects

SALT_PYTHON = os.environ.get("SALT_PYTHON")
PATIENCE = 300  # Seconds. Salt's daemons start slowly on a busy machine.

RUN_RUNNERS = """
import json, sys
import salt.config, salt.output, salt.runner
opts = salt.config.master_config(sys.argv[1])
opts["output_indent"] = None  # JSON on one line.
functions = salt.runner.RunnerClient(opts).functions
for name, arguments in json.loads(sys.argv[2]):
    print(salt.output.out_format(functions[name](**arguments), sys.argv[3], opts))
"""

needs_salt = pytest.mark.skipif(not SALT_PYTHON, reason="SALT_PYTHON names no Python with Salt")


def salt_release():
    code = "import salt.version; print(salt.version.__saltstack_version__.major)"
    return int(output_of(SALT_PYTHON, "-c", code))


def salt_config(url=None, *flags):
    """What `jobcache salt-config` prints."""
    return output_of(COMMAND, "salt-config", *(["--url", url] if url else []), *flags)


def minion_settings(url):
    """What a minion needs in order to use the returner."""
    (settings,) = objects(output_of(COMMAND, "salt-config", "--out", "json"))
    return {"returner_dirs": settings["returner_dirs"], "jobcache.url": url}


def listens(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


class Node:
    """One machine: a folder with its own configuration, keys, cache and logs."""

    def __init__(self, site, name):
        self.site, self.name = site, name
        self.root = site.folder / name
        self.etc = self.root / "etc"
        self.etc.mkdir(parents=True)

    def configure(self, role, settings):
        common = {
            "id": self.name,
            "user": getpass.getuser(),
            "root_dir": str(self.root),
            "pki_dir": f"pki/{role}",
            "cachedir": f"cache/{role}",
            "sock_dir": f"run/{role}",
            "log_file": f"{role}.log",
            "log_level": "quiet",
            "log_level_logfile": "info",
            "interface": "127.0.0.1",
            "master": "127.0.0.1",
            "enable_fqdns_grains": False,
            "enable_gpu_grains": False,
        }
        (self.etc / role).write_text(json.dumps(common | settings))

    def words(self, program):
        """How to run one of Salt's programs here, wherever Salt has put its scripts."""
        entry = "salt_main" if program == "salt" else program.replace("-", "_")
        script = self.site.folder / f"run-{program}"
        if not script.exists():
            script.write_text(f"import salt.scripts\nsalt.scripts.{entry}()\n")
        return [SALT_PYTHON, str(script), "-c", str(self.etc)]

    def start(self, program, *words):
        output = self.root / f"{program}.out"
        command = [*self.words(program), *words]
        daemon = Daemon(command, output, lambda: True, env=clean_environment())
        self.site.daemons.append(daemon.start())

    def run(self, program, *words):
        return run(*self.words(program), *words, timeout=PATIENCE)

    def json(self, program, *words):
        done = self.run(program, "--out=json", *words)
        try:
            return json.loads(done.stdout)
        except ValueError:
            raise AssertionError(f"{words}:\n{done.stdout}\n{done.stderr}") from None

    def log(self):
        return "".join(path.read_text(errors="replace") for path in self.root.glob("*.log"))

    def wait_until(self, condition, what):
        def holds():
            for daemon in self.site.daemons:
                assert daemon.process.poll() is None, Path(daemon.log).read_text()
            return condition()

        return wait_until(holds, f"{what} on {self.name}", PATIENCE)


class Master(Node):
    """`drop_in` is the text of master.d/jobcache.conf."""

    def __init__(self, site, name, drop_in, **settings):
        super().__init__(site, name)
        self.settings = {
            "interface": "127.0.0.1",
            "publish_port": free_port(),
            "ret_port": free_port(),
            "auto_accept": True,
            "worker_threads": 2,
            "timeout": PATIENCE,
            "jobcache.timeout": 60,
            "file_roots": {"base": [str(self.root / "states")]},
            "pillar_roots": {"base": [str(self.root / "pillar")]},
        } | settings
        self.configure("master", self.settings)
        for folder in ("etc/master.d", "states", "pillar"):
            (self.root / folder).mkdir()
        (self.etc / "master.d" / "jobcache.conf").write_text(drop_in)
        self.start("salt-master")

    def wait_until_it_listens(self):
        address = (self.settings["interface"], self.settings["ret_port"])
        self.wait_until(lambda: listens(*address), "the master")

    def add_dead_minion(self, name, like):
        """Accepts a key that no minion uses."""
        keys = Path(self.settings.get("cluster_pki_dir", self.root / "pki/master")) / "minions"
        shutil.copy(keys / like, keys / name)

    def salt(self, *words):
        """What `salt` prints for a job that succeeds, by minion."""
        words = (*self.words("salt"), "--out=json", "--out-indent=-1", *words)
        rows = objects(output_of(*words, timeout=PATIENCE))
        return {minion: value for row in rows for minion, value in row.items()}

    def runner(self, *words):
        return self.json("salt-run", *words)

    def printed_by_runners(self, calls, out="nested"):
        """For a list of (function, arguments). In one process: salt-run takes seconds to start."""
        words = (self.etc / "master", json.dumps(calls), out)
        return output_of(SALT_PYTHON, "-c", RUN_RUNNERS, *words, timeout=PATIENCE)

    def publish(self, *words):
        """Sends a job, and gives its jid without waiting."""
        done = self.run("salt", "--async", *words)
        assert done.returncode == 0 and "job ID" in done.stdout, done.stdout + done.stderr
        return done.stdout.split()[-1]

    def senders(self, returns_file, prefix, minions, connections, count):
        """The command that sends this master a burst of returns: see senders.py."""
        script = Path(__file__).with_name("senders.py")
        words = (self.settings["ret_port"], self.root, returns_file, prefix)
        return [SALT_PYTHON, "-I", *map(str, (script, *words, minions, connections, count))]

    def ask(self, *words):
        """The rows that the jobcache command gives for this master's configuration."""
        done = run(COMMAND, "-c", self.etc, "--out", "json", *words, timeout=2 * PATIENCE)
        assert done.returncode != 2, done.stderr
        return objects(done.stdout)

    def finish(self, *words, ignore="dead*"):
        """Sends a job, and gives its status when the minions have answered."""
        jid = self.publish(*words)
        self.ask("wait", jid, "--timeout", PATIENCE, "--ignore", ignore)
        return self.ask("status", jid)[0]

    def errors(self):
        """What its log says against jobcache."""
        lines = self.log().splitlines()
        bad = [line for line in lines if "[ERROR" in line or "[CRITICAL" in line]
        return [line for line in bad if "jobcache" in line or "returner" in line.lower()]


def joining(master):
    """The settings of a minion of this master."""
    return {
        "master": master.settings["interface"],
        "master_port": master.settings["ret_port"],
        "acceptance_wait_time": 1,
        "auth_timeout": 60,
        "return_retry_timer": 60,
        "return_retry_timer_max": 90,
        "mine_enabled": False,
        "multiprocessing": False,
    }


class Minion(Node):
    def __init__(self, site, name, master, **settings):
        super().__init__(site, name)
        self.configure("minion", joining(master) | settings)
        master.wait_until_it_listens()
        self.start("salt-minion")

    def wait_until_ready(self):
        self.wait_until(lambda: "Minion is ready to receive requests" in self.log(), "the minion")


class Site:
    """Ends every daemon of its nodes on leaving. SALT_KEEP_FILES=1 leaves their folders."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="salt-"))  # Short, for the sockets in it.
        self.daemons = []
        return self

    def __exit__(self, *_):
        for daemon in self.daemons:
            daemon.kill()
        if not os.environ.get("SALT_KEEP_FILES"):
            shutil.rmtree(self.folder, ignore_errors=True)

    def minions(self, masters, **settings):
        """Starts a minion for each name in `masters`, and waits until all are ready."""
        started = [Minion(self, name, master, **settings) for name, master in masters.items()]
        for minion in started:
            minion.wait_until_ready()
        return started
