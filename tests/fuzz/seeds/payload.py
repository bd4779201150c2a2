"""What a real master handed over, and every type of msgpack."""

import msgpack
from support.paths import DATA

LONGEST = 4096


def seeds():
    with open(DATA / "calls-3007.msgpack", "rb") as file:
        for call in msgpack.Unpacker(file, strict_map_key=False):
            yield from (msgpack.packb(value) for value in call["args"] if isinstance(value, dict))
    odd = [b"\xff", "\0", 1.0, float("nan"), 2**64 - 1, -(2**63), {1: None}]
    odd.append(msgpack.ExtType(78, b"20261225T08:44:20.151201"))
    secrets = {"key": "k", "kwargs": {"token": "t"}, "arg": ["password=x", "a={pillar: 1}"]}
    yield msgpack.packb({"jid": "1", "id": "a", "fun": ["f", "g"], "return": odd, **secrets})
