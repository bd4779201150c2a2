"""The Cache class: jobcache.h with Python values."""

from __future__ import annotations

import ctypes
import datetime
import logging
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, Union

from . import _codec, _config, _native
from ._codec import pack, sized, text
from ._errors import InvalidError
from ._receiver import Receiver

log = logging.getLogger("jobcache")

Payload = Union[Mapping[str, Any], bytes]  # Bytes are msgpack, and are stored as they are.
Clock = Callable[[], float]
Each = Callable[[Any], object]
SomeCache = TypeVar("SomeCache", bound="Cache")
Names = Union[str, list[str], tuple[str, ...], set[str]]


class Rows(list[Any]):
    """An answer. It is `partial` if the store was unreachable and only the spool was read."""

    partial = False
    exit_status = 0  # That of the command.


class Row(dict[str, Any]):
    """An answer of one row; with the attributes of Rows."""

    partial = False
    exit_status = 0


@_native.LogCallback  # type: ignore[misc]
def _log(_context: int | None, level: int, message: bytes) -> None:
    log.log(level, "%s", message.decode(errors="backslashreplace"))


def _microseconds(clock: Clock) -> int:
    try:
        return round(clock() * 1e6)
    except Exception:  # ctypes would hand the library an arbitrary number.
        log.exception("the clock failed; using the system's")
        return time.time_ns() // 1000


def _check(status: int) -> None:
    if status:
        raise _native.failure(status)


def _ids(minions: Iterable[str]) -> tuple[bytes, int]:
    if isinstance(minions, (str, bytes)):
        raise InvalidError("minions is a list of ids, not one text")
    return sized(list(minions))


def _flat(names: Iterable[Names]) -> list[str]:
    """Names given one by one, or in lists."""
    groups = (name if isinstance(name, (list, tuple, set)) else [name] for name in names)
    return [name for group in groups for name in group]


def _argument(value: object) -> object:
    if isinstance(value, datetime.datetime):
        return value.astimezone(datetime.timezone.utc).isoformat()
    if isinstance(value, datetime.date):
        return value.isoformat()
    return f"{value.total_seconds():f}s" if isinstance(value, datetime.timedelta) else value


def named(question: str, values: Iterable[Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Gives `values` the names of the question's parameters, in order.

    A positional parameter that repeats takes all that are left, and also goes by its singular.
    """
    found, rest = dict(arguments), list(values)
    for parameter in _native.questions()[question]["parameters"]:
        name, singular = parameter["name"], parameter["placeholder"].lower()
        if parameter["repeats"] and parameter["use"] != "option":
            given = [found.pop(name, None), found.pop(singular, None), *rest]
            found[name], rest = _flat(each for each in given if each is not None), []
        elif rest and name not in found:
            found[name] = rest.pop(0)
    if rest:
        raise InvalidError(f"{question} takes no further argument, such as {rest[0]!r}")
    return found


class Cache:
    """A job cache. Safe to share between threads and to use on both sides of a fork.

    `settings` are the `jobcache.*` keys of a Salt configuration without that prefix, and Salt's own
    `keep_jobs_seconds`, `unique_jid`, `job_cache_store_endtime`, `id` and `cachedir`. `clock` gives
    seconds since 1970, in place of the system's clock.
    """

    def __init__(self, url: str | None = None, *, clock: Clock | None = None, **settings: Any):
        self._open(_config.from_settings({"url": url, **settings}), False, clock)

    @classmethod
    def from_config(
        cls: type[SomeCache],
        opts: Mapping[str, Any],
        *,
        lenient: bool = False,
        clock: Clock | None = None,
    ) -> SomeCache:
        """From Salt's options. If `lenient`, a wrong setting is logged and switches expiry off."""
        cache = cls.__new__(cls)
        cache._open(opts, lenient, clock)
        return cache

    def _open(self, opts: Mapping[str, Any], lenient: bool, clock: Clock | None) -> None:
        self._library = _native.library()
        self._host = _native.Host(ctypes.sizeof(_native.Host), log=_log, lenient=lenient)
        if clock is not None:
            given = clock
            self._host.now = _native.ClockCallback(lambda _: _microseconds(given))
        handle = ctypes.c_void_p()
        _check(self._library.jobcache_open(_config.to_json(opts), self._host, handle))
        self._handle: ctypes.c_void_p | None = handle
        self._release = weakref.finalize(self, self._library.jobcache_close, handle)
        self._release.atexit = False  # A daemon thread may still be using it.

    def close(self) -> None:
        """Optional: nothing is lost without it. No other thread may be using the cache."""
        self._handle = None
        self._release()

    def __enter__(self: SomeCache) -> SomeCache:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _live(self) -> ctypes.c_void_p:
        if self._handle is None:
            raise InvalidError("this cache has been closed")
        return self._handle

    def _unpack(self, row: bytes) -> Any:
        return _codec.unpack(row)

    # Writing

    def new_jid(self) -> str:
        """A jid that no other process of this store has drawn."""
        jid = ctypes.create_string_buffer(_native.JID_SIZE)
        _check(self._library.jobcache_new_jid(self._live(), jid))
        return jid.value.decode()

    def set_nocache(self, jid: str) -> None:
        """From now on this job's returns are not kept."""
        _check(self._library.jobcache_set_nocache(self._live(), *text(jid)))

    def save_load(self, jid: str, load: Payload, minions: Iterable[str] | None = None) -> None:
        """With `minions`, a publish. Without: a load from salt-ssh, a syndic or a return."""
        ids = (None, 0) if minions is None else _ids(minions)
        _check(self._library.jobcache_save_load(self._live(), *text(jid), *sized(load), *ids))

    def save_minions(self, jid: str, minions: Iterable[str], syndic: str | None = None) -> None:
        """Adds to the minions that should answer."""
        arguments = (*text(jid), *_ids(minions), *text(syndic or ""))
        _check(self._library.jobcache_save_minions(self._live(), *arguments))

    def save_roster(
        self, jid: str, minions: list[str], batch_target: Names | None = None, **more: Any
    ) -> None:
        """The minions and the target of a whole batch, or other corrections of who answers."""
        roster = sized({"minions": minions, "batch_target": batch_target or [], **more})
        _check(self._library.jobcache_save_roster(self._live(), *text(jid), *roster))

    def save_return(self, payload: Payload) -> bool:
        """False if this minion's return was there already."""
        # Written without the helpers: a master calls this for every return.
        try:
            packed = payload if isinstance(payload, bytes) else pack(payload)
        except MemoryError:
            self.save_return(pack(_codec.outline(payload)))
            raise InvalidError(
                "there is not enough memory for this return, so only its outline and its outcome "
                "are kept. Raise the master's memory limit to keep such returns"
            ) from None
        added = ctypes.c_int()
        handle = self._handle or self._live()
        if status := self._library.jobcache_save_return(handle, packed, len(packed), added):
            raise _native.failure(status)
        return added.value != 0

    def save_returns(self, payloads: Iterable[Payload]) -> None:
        """As one write. If any is malformed, none is stored."""
        packed = [sized(payload)[0] for payload in payloads]
        array = b"".join([b"\xdd", len(packed).to_bytes(4, "big"), *packed])
        _check(self._library.jobcache_save_returns(self._live(), array, len(array)))

    def save_end_time(self, jid: str, end_time: str) -> None:
        """`end_time` is in Salt's form: "2026, Dec 25 08:45:01.661122"."""
        _check(self._library.jobcache_save_end_time(self._live(), *text(jid), text(end_time)[0]))

    def save_events(self, events: Iterable[Mapping[str, Any]]) -> None:
        """Each is {"tag": ..., "data": ...}."""
        _check(self._library.jobcache_save_events(self._live(), *sized(list(events))))

    # Asking

    def stream(self, question: str, each: Each, /, **arguments: Any) -> bool:
        """Calls `each` with every row as it comes, and returns whether the answer is partial.

        `each` may use the cache, and may raise to end the answer.
        """
        packed = pack({name: _argument(value) for name, value in arguments.items()})
        request = (text(question)[0], _native.MSGPACK, packed, len(packed))
        with Receiver(lambda row: each(self._unpack(row))) as receiver:
            callback = _native.RowCallback(receiver.on_row)
            status = self._library.jobcache_ask(self._live(), *request, callback, None)
        if status != _native.PARTIAL:
            _check(status)
            return False
        log.warning("the job store is unreachable: this answer is partial, from the spool alone")
        return True

    def ask(self, question: str, /, **arguments: Any) -> Rows:
        """All the rows of an answer. docs/api.md lists the questions and their arguments."""
        rows = Rows()
        rows.partial = self.stream(question, rows.append, **arguments)
        rows.exit_status = self._library.jobcache_exit_status()
        return rows

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Every question is a method. `import` is spelt `import_`."""
        question = name.removesuffix("_")
        if name.startswith("_") or question not in _native.questions():
            raise AttributeError(f"a Cache has no attribute {name!r}")
        ask = self._ask_one if _native.questions()[question]["one_row"] else self.ask
        return lambda *values, **arguments: ask(question, **named(question, values, arguments))

    def _ask_one(self, question: str, /, **arguments: Any) -> Row:
        rows = self.ask(question, **arguments)
        row = Row(rows[-1])
        row.partial, row.exit_status = rows.partial, rows.exit_status
        return row

    # These are written out for type checkers and subclasses.

    def status(self, *jids: Names, **arguments: Any) -> Rows:
        """For each job, known or not: who succeeded, who failed and who is missing."""
        return self.ask("status", jids=_flat(jids), **arguments)

    def wait(
        self,
        *jids: Names,
        on_return: Each | None = None,
        on_progress: Each | None = None,
        **arguments: Any,
    ) -> Rows:
        """Blocks until all expected minions have returned or `timeout` is over; then as status."""
        rows = Rows()
        takers = {"status": rows.append, "return": on_return, "progress": on_progress}

        def take(row: dict[str, Any]) -> None:
            if taker := takers.get(row["type"]):
                taker(row)

        rows.partial = self.stream(
            "wait", take, jids=_flat(jids), returns=bool(on_return), **arguments
        )
        rows.exit_status = self._library.jobcache_exit_status()
        return rows

    def active(self, **filters: Any) -> Rows:
        """The jobs that still lack returns, newest first."""
        return self.ask("active", **filters)

    def jobs(self, **filters: Any) -> Rows:
        """A page of jobs, newest first."""
        return self.ask("jobs", **filters)

    def latest(self, **filters: Any) -> Rows:
        """Each minion's most recent run."""
        return self.ask("latest", **filters)

    def summary(self, jid: str, **options: Any) -> Rows:
        """A job's minions, grouped by identical result."""
        return self.ask("summary", jid=jid, **options)

    def returns(self, jid: str, *minions: Names) -> Rows:
        """The returns of these minions, or of all. `stream` takes a large job in little memory."""
        return self.ask("returns", jid=jid, minions=_flat(minions))

    def events(self, **filters: Any) -> Rows:
        """Stored events, oldest first."""
        return self.ask("events", **filters)

    def stats(self) -> Row:
        """What the store holds, and what waits in the spool."""
        return self._ask_one("stats")

    # Upkeep

    def expire(self, **arguments: Any) -> Rows:
        """Erases what is due. Gives a row for each job, and then one of totals."""
        return self.ask("expire", **arguments)

    def upkeep(self, **arguments: Any) -> Row:
        """What a master does at intervals: drain, expire and keep to the size cap."""
        return self._ask_one("upkeep", **arguments)

    def drain(self, budget: float | str = 10) -> Row:
        """Moves spooled writes to the store and the mirrors, for about `budget` seconds at most."""
        return self._ask_one("drain", budget=budget)
