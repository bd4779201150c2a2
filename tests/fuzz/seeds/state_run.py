"""A few states at a time of the recorded highstates."""

import gzip

import msgpack
from support.paths import DATA

LONGEST = 4096


def seeds():
    for path in sorted(DATA.glob("highstates-*.msgpack.gz")):
        with gzip.open(path) as file:
            for number, load in enumerate(msgpack.Unpacker(file)):
                states = list(load["return"].items())[10 * number:][:6]
                yield msgpack.packb({**load, "return": dict(states)})
