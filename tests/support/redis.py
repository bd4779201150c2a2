"""Real Redis servers on loopback: one alone, one with a replica and sentinels, and a cluster."""

import contextlib
import functools
import itertools
import socket
import subprocess
import tempfile
from pathlib import Path

from support.daemon import Daemon, free_port, wait_until

_prefixes = (f"test{number}" for number in itertools.count())


class RedisError(Exception):
    """An error reply."""


@functools.cache
def is_redis_6():
    """Whether the servers on PATH are."""
    return b" v=6." in subprocess.check_output(["redis-server", "--version"])


def _read_reply(stream):
    line = stream.readline()
    if not line:
        raise ConnectionResetError("Redis hung up")
    mark, rest = line[:1], line[1:-2]
    if mark == b"-":
        raise RedisError(rest.decode())
    if mark == b"+":
        return rest
    number = int(rest)
    if mark == b":":
        return number
    if number < 0:
        return None
    if mark == b"$":
        return stream.read(number + 2)[:-2]
    return [_read_reply(stream) for _ in range(number)]


class _Servers:
    """A context manager around `_start`, which leaves its clean-up on `_stack`."""

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def fresh_url(self):
        return f"{self.url}{'&' if '?' in self.url else '?'}prefix={next(_prefixes)}"

    def _url(self, variant, rest):
        if self._tls:
            return f"rediss{variant}://{rest}?ssl_ca_certs={self._tls.ca}"
        return f"redis{variant}://{rest}"


class Redis(_Servers):
    """One server. `durable` syncs every write to disk; `settings` are lines for its config.

    With the `Certificates` in `tls`, its port speaks only that.
    """

    def __init__(self, *settings, durable=False, program="redis-server", tls=None, port=None):
        self._settings, self._program, self._tls = list(settings), program, tls
        self.port = port or free_port()
        if durable:
            self._settings += ["appendonly yes", "appendfsync always"]

    def _start(self):
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="redis-")))
        self.socket, self.dump = folder / "socket", folder / "dump.rdb"
        self.address = f"127.0.0.1:{self.port}"
        self.url = self._url("", f"{self.address}/0")
        lines = ["bind 127.0.0.1", f"port {self.port}", f"unixsocket {self.socket}"]
        if self._program == "redis-server":
            lines += ['save ""', "repl-diskless-sync-delay 0"]
            lines += [] if is_redis_6() else ["shutdown-timeout 0"]
        if self._tls:
            lines += ["port 0", f"tls-port {self.port}", f"tls-ca-cert-file {self._tls.ca}"]
            lines += [f"tls-cert-file {self._tls.certificate}", f"tls-key-file {self._tls.key}"]
            lines += ["tls-auth-clients no", "tls-replication yes", "tls-cluster yes"]
        (folder / "config").write_text("\n".join([*lines, f"dir {folder}", *self._settings, ""]))
        self.daemon = Daemon([self._program, folder / "config"], folder / "log", self._ready)
        self._stack.callback(self.daemon.kill)
        self.daemon.start()

    def _ready(self):
        try:
            return self.command("PING")
        except RedisError as error:
            return str(error).startswith("NOAUTH")
        except OSError:
            return False

    def command(self, *words, db=0):
        """Runs one command on a connection of its own. Text comes back as bytes."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            connection.connect(str(self.socket))
            with connection.makefile("rb") as stream:
                for command in [("SELECT", db), words] if db else [words]:
                    parts = [w if isinstance(w, bytes) else str(w).encode() for w in command]
                    body = b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
                    connection.sendall(b"*%d\r\n%s" % (len(parts), body))
                    reply = _read_reply(stream)
                return reply

    def info(self, section):
        lines = self.command("INFO", section).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)


class Sentinel(_Servers):
    """A primary and its replica in `servers`, watched by three `sentinels`."""

    SERVICE = "jobs"

    def __init__(self, durable=False, tls=None):
        self._durable, self._tls = durable, tls

    def _start(self):
        def start(*settings, **options):
            return self._stack.enter_context(Redis(*settings, tls=self._tls, **options))

        primary = start(durable=self._durable)
        replica = start(f"replicaof 127.0.0.1 {primary.port}", durable=self._durable)
        self.servers = [primary, replica]
        wait_until(lambda: "state=online" in primary.info("replication").get("slave0", ""), "sync")
        settings = [
            f"sentinel monitor {self.SERVICE} 127.0.0.1 {primary.port} 2",
            f"sentinel known-replica {self.SERVICE} 127.0.0.1 {replica.port}",
        ]
        self.sentinels = [start(*settings, program="redis-sentinel") for _ in range(3)]
        hosts = ",".join(sentinel.address for sentinel in self.sentinels)
        self.url = self._url("+sentinel", f"{hosts}/{self.SERVICE}")

    def primary(self):
        """The server that the first sentinel takes for the primary."""
        _, port = self.sentinels[0].command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.SERVICE)
        return next(server for server in self.servers if server.port == int(port))

    def elect(self):
        """Waits until the sentinels have replaced a primary that is dead. They are impatient only
        meanwhile, so that a busy machine starts no other failover."""

        def set_patience(down_after, failover):
            for sentinel in self.sentinels:
                words = ["down-after-milliseconds", down_after, "failover-timeout", failover]
                sentinel.command("SENTINEL", "SET", self.SERVICE, *words)

        old = self.primary()
        set_patience(500, 4000)
        wait_until(lambda: self.primary() is not old, "the sentinels to elect", seconds=120)
        set_patience(30_000, 180_000)

    def fail_over(self):
        """Has the replica promoted. The old primary goes on running, and is told much later."""
        old = self.primary()

        def begun():
            with contextlib.suppress(RedisError):  # Until the sentinel has heard from the replica.
                return self.sentinels[0].command("SENTINEL", "FAILOVER", self.SERVICE)

        wait_until(begun, "a replica fit for promotion")
        wait_until(lambda: self.primary() is not old, "the failover")


class Cluster(_Servers):
    """Three primaries in `nodes`, with a third of the slots each."""

    def __init__(self, durable=False, tls=None):
        self._durable, self._tls = durable, tls

    def _start(self):
        self.nodes, self._members = [], []
        for index in range(3):
            node = self._start_node()
            first, end = (16384 * i // 3 for i in (index, index + 1))
            node.command("CLUSTER", "ADDSLOTS", *range(first, end))
            node.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            self._introduce(node)
            self.nodes.append(node)
        for node in self.nodes:
            wait_until(lambda: b"cluster_state:ok" in node.command("CLUSTER", "INFO"), "a cluster")
        self.url = self._url("+cluster", ",".join(node.address for node in self.nodes))

    def _start_node(self):
        bus_port = free_port()
        settings, port = ["cluster-enabled yes", f"cluster-port {bus_port}"], None
        if is_redis_6():  # Its bus is always 10,000 above its port.
            settings, port = settings[:1], bus_port - 10_000
        node = Redis(*settings, durable=self._durable, tls=self._tls, port=port)
        self._stack.enter_context(node)
        self._members.append((node, bus_port))
        return node

    def _introduce(self, node):
        for other, bus_port in self._members:
            if other is not node:
                node.command("CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)

    def add_replica(self, primary):
        replica = self._start_node()
        self._introduce(replica)
        primary_id = primary.command("CLUSTER", "MYID")
        wait_until(lambda: primary_id in replica.command("CLUSTER", "NODES"), "the nodes to meet")
        replica.command("CLUSTER", "REPLICATE", primary_id)
        wait_until(lambda: "state=online" in primary.info("replication").get("slave0", ""), "sync")
        return replica

    @contextlib.contextmanager
    def moving(self, slot, source, target):
        """Moves a slot as `redis-cli --cluster reshard` does. Yields a function that moves some of
        its keys; the rest follow when the block ends."""
        source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)

        def move_keys(count):
            keys = source.command("CLUSTER", "GETKEYSINSLOT", slot, count)
            if keys:
                source.command("MIGRATE", "127.0.0.1", target.port, "", 0, 60000, "KEYS", *keys)
            return keys

        yield move_keys
        while move_keys(100):
            pass
        for node in [target, source, *(n for n in self.nodes if n not in (source, target))]:
            node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
