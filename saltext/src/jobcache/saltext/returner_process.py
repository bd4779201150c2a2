"""The process in which one Salt returner runs as a mirror, so that it can be killed if it hangs.

Its standard input is a connection to the engine. Each request is a line of JSON as sinks get it,
and is answered by any number of log records, and then None or a Fault.
"""

from __future__ import annotations

import base64
import contextlib
import importlib
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

# What Python, and then what database drivers, raise for input that they do not expect.
_FAULTS_OF_THE_FACT = {"AttributeError", "LookupError", "TypeError", "ValueError"}
_FAULTS_OF_THE_FACT |= {"DataError", "IntegrityError", "ProgrammingError"}


class Fault(NamedTuple):
    cause: str
    may_be_the_facts: bool = False
    is_fatal: bool = True  # The process is of no more use.


def _fault_of(error: BaseException) -> Fault:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    kinds = {kind.__name__ for kind in type(error).__mro__}
    cause = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
    return Fault(cause, bool(kinds & _FAULTS_OF_THE_FACT) and "OSError" not in kinds, False)


class _Log(logging.Handler):
    """Many returners, Salt's postgres among them, catch a failure, log it and return as usual."""

    def __init__(self, engine: Connection) -> None:
        super().__init__()
        self._engine = engine
        self.module = ""
        self.swallowed: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == self.module and record.levelno >= logging.ERROR and sys.exc_info()[1]:
            self.swallowed = sys.exc_info()[1]
        else:
            self._engine.send((record.name, record.levelno, self.format(record)))


def _untagged(value: dict[str, Any]) -> Any:
    if len(value) == 1:
        ((tag, text),) = value.items()
        try:
            if tag in ("$bytes", "$text"):
                return base64.b64decode(text, validate=True)
            if tag == "$float":
                return float(text)
        except (TypeError, ValueError):
            pass
    return value


def _calls(line: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    """The returner's functions that Salt would call for this, each with its arguments."""
    kind, data = line["kind"], line["data"]
    if kind in ("load", "return"):  # With these, their sender would set the returner's options.
        data = {k: v for k, v in data.items() if k not in ("ret_kwargs", "ret_config")}
    if kind == "load":
        yield "save_load", line["jid"], data
    elif kind == "event":
        yield "event_return", [{"tag": line["tag"], "data": data}]
    elif kind == "return":
        if "tgt" in data:  # Nobody published it: a schedule, salt-call or a runner.
            yield "save_load", line["jid"], {k: v for k, v in data.items() if k != "return"}
        ret = {"fun": line["function"], "fun_args": [], "retcode": int(not line["succeeded"])}
        ret |= data
        if not isinstance(ret.get("success"), bool):  # Absent, or a map that fits no SQL column.
            ret["success"] = line["succeeded"]
        yield "returner", ret
    elif kind == "job":
        job = {"jid": line["jid"], "id": line["master"], "fun": line["function"]}
        job |= {"fun_args": [], "retcode": data["exit_status"], "success": line["succeeded"]}
        yield "returner", job | {"return": data}
    elif kind == "minion":
        change = {"jid": line["jid"], "id": line["minion"], "fun": "jobcache.minions"}
        change |= {"fun_args": [], "retcode": int(not line["succeeded"])}
        yield "returner", change | {"success": line["succeeded"], "return": data}


def _load(name: str, role: str, conf_file: str) -> dict[str, Any]:
    opts = getattr(importlib.import_module("salt.config"), f"{role}_config")(conf_file)
    minion = importlib.import_module("salt.minion").MasterMinion(opts, states=False, rend=False)
    functions = {
        function: minion.returners[f"{name}.{function}"]
        for function in ("returner", "save_load", "event_return")
        if f"{name}.{function}" in minion.returners
    }
    if not functions:
        why = minion.returners.missing_fun_string(f"{name}.returner")
        raise ImportError(f"{why} Check the name, and run 'salt-run saltutil.sync_returners'")
    return functions


def _deliver(line: bytes, functions: Mapping[str, Any], log: _Log) -> Fault | None:
    try:
        for name, *arguments in _calls(json.loads(line, object_hook=_untagged)):
            if function := functions.get(name):
                log.module, log.swallowed = function.__module__, None
                function(*arguments)
                if log.swallowed:
                    return _fault_of(log.swallowed)
    except Exception as error:
        return _fault_of(error)
    return None


def main(name: str, role: str, conf_file: str, level: str, timeout: str) -> None:
    engine = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends when the engine does.
    log = _Log(engine)
    try:
        functions = _load(name, role, conf_file)
    except Exception as error:
        return engine.send(Fault(f"cannot be loaded: {error}"))
    logging.basicConfig(handlers=[log], level=int(level), force=True)
    engine.send(None)
    with contextlib.suppress(EOFError, OSError):  # The engine has ended.
        while True:
            line = engine.recv_bytes()
            signal.alarm(2 * int(timeout))  # In case the engine is no longer there to kill it.
            fault = _deliver(line, functions, log)
            signal.alarm(0)
            engine.send(fault)
