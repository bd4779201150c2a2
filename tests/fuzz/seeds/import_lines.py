"""Starts from a line of each kind."""

import json

LONGEST = 2048

JID = "20261225084420151201"
ODD = [{"$bytes": "AP8="}, {"$text": "/w=="}, {"$float": "nan"}, {"$ext": [78, "MjAyNg=="]}, 1.0]
RETURN = {"id": "web01", "jid": JID, "fun": "cmd.run", "return": ODD, "retcode": 0}
LOAD = {"fun": "test.arg", "arg": ["password=x", {"$map": [[1, 2]]}], "tgt": "*", "key": "k"}
WITHHELD = {"reason": "by-rule", "digest": "0123456789abcdef", "retcode": 2, "states_ok": 1}
STAMP = "2026-12-25T08:44:20.151201"
EXPORTED = [
    {"kind": "load", "source": "published", "started": STAMP, "data": LOAD},
    {"kind": "minions", "minions": ["web01"], "dropped": ["typo"], "syndic": "far"},
    {"kind": "return", "data": RETURN},
    {"kind": "return", "succeeded": False, "withheld": WITHHELD, "data": RETURN},
    {"kind": "event", "tag": "a/b", "msgpack": "yj+AAAA=", "data": 1.0},
    {"kind": "conflict", "minion": "web01"},
    {"kind": "end_time", "end_time": "2026, Dec 25 08:45:01.661122"},
    {"kind": "nocache"},
]
PLAIN = [RETURN, RETURN | {"jid": "req"}, {"tag": "salt/auth", "data": {"_stamp": STAMP}}]


def seeds():
    head = {"jid": JID, "time": STAMP + "Z", "master": "master1"}
    for line in [*(head | line for line in EXPORTED), *PLAIN]:
        text = json.dumps(line)
        yield b"\xfe" + text.encode() + b"\n"
        yield b"\x05" + f"{text}\r\n\r\n{text}".encode("utf-8-sig")
        yield b"\x08" + text.encode("utf-16")
