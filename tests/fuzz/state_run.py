"""A few states at a time of the recorded highstates."""

import gzip
from pathlib import Path

import msgpack

SOURCES = ["core/src/base/*.cpp", "core/src/facts/*.cpp"]
FLAGS = ["-lre2", "-lzstd"]
OPTIONS = ["-max_len=4096"]


def seeds():
    for path in sorted((Path(__file__).parents[1] / "data").glob("highstates-*.msgpack.gz")):
        with gzip.open(path) as file:
            for number, load in enumerate(msgpack.Unpacker(file)):
                states = list(load["return"].items())[10 * number:][:6]
                yield msgpack.packb({**load, "return": dict(states)})
