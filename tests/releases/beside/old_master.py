"""A master of release 1, in a process of its own: old_master.py URL

It reads pickled calls of its returner's functions, and writes what each gave or raised.
"""

import pickle
import sys

from support import replay


def serve(url):
    settings = {"jobcache.timeout": 60, "keep_jobs_seconds": 86400}
    returner = replay.load_returner(url, id="old", **settings)
    while sys.stdin.buffer.peek(1):
        name, args, kwargs = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(returner, name)(*args, **kwargs)
        except Exception as error:
            answer = RuntimeError(f"release 1's {name} raised {error!r}")
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
