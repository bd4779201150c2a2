"""Python values to msgpack and back, in the encoding that Salt uses."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import msgpack  # type: ignore[import]

from ._errors import InvalidError

DATETIME = 78
CONSTANT = 79
_DATETIME_FORMAT = "%Y%m%dT%H:%M:%S.%f"
_KEPT_BUFFER = 1 << 20
_LONGEST_IN_OUTLINE = 4096

# Making a Packer costs more than packing a small return. A list's pop and append are atomic, so
# each thread has the one that it took to itself.
_idle_packers: list[Any] = []


def _packable(value: Any) -> Any:
    if isinstance(value, int):  # One beyond 64 bits, such as a jid.
        return str(value)
    if isinstance(value, datetime.date):
        return msgpack.ExtType(DATETIME, value.strftime(_DATETIME_FORMAT).encode())
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (Sequence, Set)):
        return list(value)
    if type(value).__module__ == "salt.defaults":
        return msgpack.ExtType(CONSTANT, pack((value.name, value.value)))
    raise TypeError(f"msgpack has no form for a {type(value).__name__}")


def pack(value: object) -> bytes:
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = msgpack.Packer(strict_types=True)  # Faster, and enough for what a master receives.
    try:
        packed: bytes = packer.pack(value)
    except (TypeError, ValueError, OverflowError):
        return _pack_unusual(value)
    if len(packed) < _KEPT_BUFFER:  # A Packer never gives its buffer back.
        _idle_packers.append(packer)
    return packed


def _pack_unusual(value: object) -> bytes:
    """Text from os.fsdecode gets its bytes back; any other lone surrogate is kept as well."""
    try:
        try:
            packed = msgpack.packb(value, default=_packable, unicode_errors="surrogateescape")
        except UnicodeEncodeError:
            packed = msgpack.packb(value, default=_packable, unicode_errors="surrogatepass")
    except (TypeError, ValueError) as error:
        raise InvalidError(f"cannot store this value: {error}") from None
    return bytes(packed)


def outline(value: Any) -> Any:
    """Without its long texts and lists, which leaves what tells how a return ended."""
    if isinstance(value, Mapping):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, (str, bytes, list, tuple)) and len(value) > _LONGEST_IN_OUTLINE:
        return "[jobcache: not stored: out of memory]"
    return [outline(item) for item in value] if isinstance(value, (list, tuple)) else value


def extension(code: int, data: bytes) -> Any:
    if code == DATETIME:
        try:
            return datetime.datetime.strptime(data.decode(), _DATETIME_FORMAT)
        except ValueError:
            pass
    return msgpack.ExtType(code, data)


def _hashable(key: Any) -> Any:
    if isinstance(key, dict):
        key = list(key.items())
    return tuple(map(_hashable, key)) if isinstance(key, (list, tuple)) else key


def _any_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    return {_hashable(key): value for key, value in pairs}


def unpack(
    packed: bytes,
    ext_hook: Callable[[int, bytes], Any] = extension,
    if_unusual: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """A value with text that is no UTF-8, or with a list for a key, goes through `if_unusual`."""
    try:
        return msgpack.unpackb(packed, ext_hook=ext_hook, strict_map_key=False)
    except (UnicodeDecodeError, TypeError):
        return if_unusual(
            msgpack.unpackb(
                packed,
                ext_hook=ext_hook,
                strict_map_key=False,
                unicode_errors="surrogateescape",
                object_pairs_hook=_any_keys,
            )
        )


def text(value: str | bytes | int) -> tuple[bytes, int]:
    """A jid or an id, as the pointer and size that the C API takes."""
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    if isinstance(value, str):
        try:
            value = value.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            value = str(value).encode(errors="surrogatepass")
    if not isinstance(value, bytes):
        raise InvalidError(f"a jid or an id is text, not a {type(value).__name__}")
    return value, len(value)


def sized(value: object) -> tuple[bytes, int]:
    """As the pointer and size that the C API takes. Bytes are taken to be msgpack already."""
    packed = value if isinstance(value, bytes) else pack(value)
    return packed, len(packed)
