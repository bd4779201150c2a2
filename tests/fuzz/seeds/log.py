"""Logs as docs/file-format.md describes them, with every checksum 0."""

import struct

LONGEST = 2048

FACT, START, ERASURE, SEAL, CONTINUED = 1, 2, 3, 4, 0x80


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def text(value):
    return number(len(value)) + value


def log(*records):
    out, births = b"", {}
    for tag, job, kind, key, payload in records:
        fields = bytes([tag])
        if tag != SEAL:
            age = len(out) - births.setdefault(job, len(out))
            fields += text(job) + number(age) + number(5) + text(b"")
        if tag & 15 == FACT:
            fields += bytes([kind]) + text(key) + text(b"m1") + b"\2\0" + bytes(8) + text(b"sum")
        out += struct.pack("<5I", 0, len(fields), len(payload), 0, 0) + fields + payload
    return out


def seeds():
    job = [(FACT | CONTINUED, b"a", 1, b"", b"load"), (FACT, b"a", 3, b"web", b"up")]
    others = [
        (FACT, b"b", 2, b"roster", b""),
        (FACT | 1 << 4, b"events", 4, b"e", b"data"),
        (START, b"a", 0, b"", b""),
        (FACT, b"c", 3, b"db", b"down"),
        (ERASURE, b"c", 0, b"", b""),
    ]
    long_names = [(FACT, bytes([65 + n]) * 200, 3, b"k" * 200, b"") for n in range(4)]
    for records in (job, job + others, job + others + [(SEAL, b"", 0, b"", b"")], long_names):
        yield b"\0" + log(*records)
        for offset in range(0, 400, 50):
            yield b"\1" + struct.pack("<HB", offset, 1) + log(*records)
