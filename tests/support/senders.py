"""Sends returns to a real master, over the channel that minions use. Runs in Salt's Python.

    senders.py PORT FOLDER RETURNS_FILE PREFIX MINIONS CONNECTIONS COUNT

Each minion is a process, whose connections each send COUNT returns, one after another. Their jids
are PREFIX-0, PREFIX-1 and so on. Prints the time when all begin, and the time when all have ended.
"""

import json
import multiprocessing
import os
import resource
import sys
import threading
import time
from pathlib import Path

import msgpack
import salt.channel.client
import salt.config

FORK = multiprocessing.get_context("fork")
PATIENCE = 280


def be_minion(port, home, samples, prefix, connections, count, gate):
    (home / "pki").mkdir(parents=True, exist_ok=True)
    config = {"id": home.name, "root_dir": str(home), "pki_dir": "pki", "master": "127.0.0.1"}
    (home / "minion").write_text(json.dumps(config | {"master_port": port}))
    opts = salt.config.minion_config(str(home / "minion"))
    opts.update({"master_uri": f"tcp://127.0.0.1:{port}", "master_ip": "127.0.0.1"})
    one_at_a_time = threading.Lock()

    def send(first):
        with one_at_a_time:
            channel = salt.channel.client.ReqChannel.factory(opts)
            channel.send({"cmd": "_file_envs", "id": home.name}, timeout=PATIENCE)  # Signs in.
        gate.wait()
        for number in range(first, first + count):
            own = {"cmd": "_return", "id": home.name, "jid": f"{prefix}-{number}"}
            channel.send(samples[number % len(samples)] | own, timeout=PATIENCE, tries=1)
        gate.wait()

    threading.excepthook = lambda failure: (sys.__excepthook__(*failure[:3]), gate.abort())
    threads = [threading.Thread(target=send, args=[n * count]) for n in range(connections)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    os._exit(0)


def main(port, folder, returns_file, prefix, *numbers):
    minions, connections, count = map(int, numbers)
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    with open(returns_file, "rb") as file:
        samples = list(msgpack.Unpacker(file))
    gate = FORK.Barrier(minions * connections + 1, timeout=PATIENCE)
    for number in range(minions):
        own = (Path(folder, f"sender{number}"), samples[number::minions] or samples, prefix)
        arguments = (int(port), *own, connections, count, gate)
        FORK.Process(target=be_minion, args=arguments, daemon=True).start()
    for _ in ("begun", "ended"):
        gate.wait()
        print(time.time(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
