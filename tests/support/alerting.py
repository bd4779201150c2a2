"""Highstates of two states, for the tests of messages about minions."""

import itertools

from support.stories import a_return, state

JIDS = map("run{}".format, itertools.count())


def highstate(minion, *failing, comment="no such package"):
    states = {}
    for number, name in enumerate(("nginx", "ntp")):
        states |= state(name, name not in failing, comment=comment, number=number)
    retcode = 2 if failing else 0
    return a_return(next(JIDS), minion, states, retcode, "state.highstate", tgt=minion, fun_args=[])


def run(master, minion, *failing, **more):
    master.now += 1
    master.cache.save_return(highstate(minion, *failing, **more))
